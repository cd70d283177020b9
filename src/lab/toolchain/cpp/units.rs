//! The compilation units of a project's own build: how each compiles, and what a program links.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::domain::paths::normalise;

/// Added to every compilation. An old project's warnings are not its bugs.
pub const FLAGS: [&str; 4] = ["-g1", "-O0", "-w", "--coverage"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum SourceKind {
    /// The target's code, or a helper of its tests.
    #[default]
    Library,
    /// It defines GoogleTest tests.
    Tests,
    /// It has a `main` of its own.
    Program,
}

impl SourceKind {
    pub fn of(code: &str) -> Self {
        static TESTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(?:TYPED_)?TEST(?:_[FP])?\s*\(\s*\w+\s*,").expect("a valid pattern")
        });
        static MAIN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(?:\w+\s+)?int\s+main\s*\(").expect("a valid pattern")
        });
        match code {
            _ if TESTS.is_match(code) && !code.contains("namespace testing {") => Self::Tests,
            _ if MAIN.is_match(code) => Self::Program,
            _ => Self::Library,
        }
    }
}

/// One source file. Its paths are absolute.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    pub source: PathBuf,
    pub object: PathBuf,
    pub compiler: String,
    pub flags: Vec<String>,
    #[serde(rename = "role")]
    pub kind: SourceKind,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CppBuildInfo {
    pub units: Vec<Unit>,
    /// How a test compiles.
    pub flags: Vec<String>,
    pub libraries: Vec<String>,
}

pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["c", "cc", "cpp", "cxx"].iter().any(|known| end == *known))
}

/// The options that name a folder or a file, which is joined to them here.
pub const PATH_OPTIONS: [&str; 6] = ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-L"];

impl CppBuildInfo {
    /// Learns from one command of the compiler, which ran in `folder`.
    pub fn note(&mut self, folder: &Path, compiler: &str, arguments: &[&str]) {
        if arguments.iter().any(|word| matches!(*word, "-E" | "-M" | "-MM" | "-S")) {
            return;
        }
        let absolute = |path: &str| normalise(&folder.join(path));
        let (mut sources, mut flags, mut output) = (Vec::new(), Vec::new(), None);
        let mut words = arguments.iter().copied();
        while let Some(word) = words.next() {
            let mut value = |option: &str| match &word[option.len()..] {
                "" => words.next().unwrap_or_default(),
                joined => joined,
            };
            let starts =
                |options: &[&'static str]| options.iter().copied().find(|o| word.starts_with(o));
            if let Some(option) = starts(&PATH_OPTIONS) {
                let flag = format!("{option}{}", absolute(value(option)).display());
                if option == "-L" { self.link(flag) } else { flags.push(flag) }
            } else if let Some(option) = starts(&["-D", "-U"]) {
                flags.push(format!("{option}{}", value(option)));
            } else if let Some(option) = starts(&["-o", "-MF", "-MT", "-MQ", "-x"]) {
                let path = absolute(value(option));
                output = if option == "-o" { Some(path) } else { output };
            } else if starts(&["-fsanitize", "-fopenmp", "-pthread"]).is_some() {
                self.link(word.to_owned());
                flags.push(word.to_owned());
            } else if starts(&["-std=", "-f", "-m"]).is_some() {
                flags.push(word.to_owned());
            } else if starts(&["-l", "-Wl,-rpath,"]).is_some() {
                self.link(word.to_owned());
            } else if word.starts_with('-') {
                continue;
            } else if is_source(Path::new(word)) {
                sources.push(absolute(word));
            } else if word.ends_with(".a") || word.ends_with(".so") || word.contains(".so.") {
                self.link(absolute(word).display().to_string());
            }
        }
        let compiles_only = arguments.contains(&"-c");
        for source in sources {
            let beside = || folder.join(source.file_name().unwrap_or_default()).with_extension("o");
            let object =
                if compiles_only { output.clone().unwrap_or_else(beside) } else { PathBuf::new() };
            if self.units.iter().all(|unit| unit.source != source) {
                let (compiler, flags) = (compiler.to_owned(), flags.clone());
                self.units.push(Unit {
                    source,
                    object,
                    compiler,
                    flags,
                    kind: SourceKind::Library,
                });
            }
        }
    }

    pub fn link(&mut self, flag: String) {
        if !self.libraries.contains(&flag) {
            self.libraries.push(flag);
        }
    }

    /// A test compiles like the target's own tests, and sees every header that any file does.
    pub fn choose_flags(&mut self) {
        let model = self
            .units
            .iter()
            .max_by_key(|unit| (unit.kind == SourceKind::Tests, unit.compiler == "g++"));
        let is_for_c = |flag: &String| flag.starts_with("-std=") && !flag.contains("++");
        self.flags = model.map(|unit| unit.flags.clone()).unwrap_or_default();
        self.flags.retain(|flag| !is_for_c(flag));
        for flag in self.units.iter().flat_map(|unit| &unit.flags) {
            let is_folder = PATH_OPTIONS[..4].iter().any(|option| flag.starts_with(option));
            if is_folder && !self.flags.contains(flag) {
                self.flags.push(flag.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noted(commands: &[&str]) -> CppBuildInfo {
        let mut info = CppBuildInfo::default();
        for command in commands {
            info.note(Path::new("/p/build"), "g++", &command.split(' ').collect::<Vec<&str>>());
        }
        info
    }

    #[test]
    fn a_command_gives_absolute_paths_and_drops_what_only_serves_the_build_tool() {
        let info = noted(&[
            "-I ../inc -isystem/x -D A=1 -O3 -Werror -MD -MT a.cc -MF a.d -o o/a.o -c ../a.cc",
        ]);
        assert_eq!(info.units.len(), 1);
        assert_eq!(info.units[0].source, Path::new("/p/a.cc"));
        assert_eq!(info.units[0].object, Path::new("/p/build/o/a.o"));
        assert_eq!(info.units[0].flags, ["-I/p/inc", "-isystem/x", "-DA=1"]);
    }

    #[test]
    fn a_link_gives_its_libraries_once_and_a_dependency_scan_gives_nothing() {
        let info = noted(&["-MM b.cc", "a.cc -o t -Llib -lz libq.a", "a.cc -lz"]);
        assert_eq!(info.libraries, ["-L/p/build/lib", "-lz", "/p/build/libq.a"]);
        assert_eq!(info.units.len(), 1);
        assert_eq!(info.units[0].object, PathBuf::new());
    }
}
