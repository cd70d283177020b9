//! How each language's source and build files refer to other files of the project.
//!
//! Only what a build reads counts. A file that code opens as it runs may well be private.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::ignored_build_inputs::ReferenceSearch;
use crate::domain::Language;

const C_SOURCES: [&str; 6] = ["c", "cc", "cpp", "cxx", "s", "S"];
const OTHER_SOURCES: &str =
    "h hh hpp hxx inc inl ipp tcc def asm proto fbs capnp thrift y l cmake mk";
const THIRD_PARTY: [&str; 6] = ["third_party", "3rdparty", "vendor", "external", "extern", "deps"];
const C_BUILD_FILES: [&str; 6] =
    ["CMakeLists.txt", "Makefile", "GNUmakefile", "makefile", "Makefile.am", "Makefile.in"];

/// What the pattern's groups capture in `text`, match by match.
macro_rules! captured {
    ($pattern:literal, $text:expr) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));
        PATTERN
            .captures_iter($text)
            .filter_map(|found| found.iter().skip(1).flatten().next().map(|group| group.as_str()))
    }};
}

fn extension(file: &Path) -> &str {
    file.extension().and_then(|end| end.to_str()).unwrap_or_default()
}

fn file_name(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn is_c_input(file: &Path) -> bool {
    OTHER_SOURCES.split(' ').chain(C_SOURCES).any(|end| end == extension(file))
}

pub fn is_source(file: &Path) -> bool {
    is_c_input(file) || Language::of_path(file_name(file)).is_some()
}

pub struct ReferenceRules<'a> {
    language: Language,
    /// The folders of optional Go files, by import path.
    go_packages: HashMap<String, &'a Path>,
    /// Optional Java and Python files, by the name that code knows them under.
    modules: HashMap<&'a str, Vec<&'a Path>>,
    has_c_build_file: bool,
    /// The folders whose optional sources have been looked at.
    seen: HashSet<&'a Path>,
}

impl<'a> ReferenceRules<'a> {
    pub fn start(search: &mut ReferenceSearch<'a>, language: Language) -> Self {
        let mut rules = Self {
            language,
            go_packages: HashMap::new(),
            modules: HashMap::new(),
            has_c_build_file: C_BUILD_FILES.iter().any(|name| search.shows(Path::new(name))),
            seen: HashSet::new(),
        };
        let manifests: &[&str] = match language {
            Language::Go => &["go.mod", "go.work"],
            Language::Rust => &["Cargo.toml"],
            Language::Java => &["pom.xml"],
            _ => &["CMakeLists.txt"],
        };
        manifests.iter().for_each(|name| search.take_file(Path::new(name)));
        let mut folders = HashSet::new();
        for file in search.under(Path::new("")) {
            match (language, extension(file)) {
                (Language::Go, "go") if folders.insert(folder_of(file)) => {
                    let folder = folder_of(file);
                    rules.go_packages.insert(import_path(search, folder), folder);
                }
                (Language::Java, "java") if !is_gradle_output(search, file) => {
                    rules.add_module(file);
                }
                (Language::Python, "py" | "so") => rules.add_module(file),
                _ => {}
            }
        }
        rules
    }

    fn add_module(&mut self, file: &'a Path) {
        let name = file_name(file).split('.').next().unwrap_or_default();
        self.modules.entry(name).or_default().push(file);
    }

    /// Takes what `file`, which the build has, refers to.
    pub fn follow(&mut self, search: &mut ReferenceSearch<'a>, file: &'a Path) {
        use Language::{Cpp, Go, Java, JavaScript, Python, Rust};
        if file.iter().any(|part| part == "node_modules") {
            return;
        }
        match (self.language, file_name(file), extension(file)) {
            (Go, "go.mod" | "go.work", _) => go_manifest(search, file),
            (Go, _, "go") => self.go_source(search, file),
            (Rust, "Cargo.toml", _) => cargo_manifest(search, file),
            (Rust, "config" | "config.toml", _) if folder_of(file).ends_with(".cargo") => {
                let text = search.text(file);
                for vendor in captured!(r#"\bdirectory\s*=\s*["']([^"']+)"#, &text) {
                    search.take_under(&folder_of(folder_of(file)).join(vendor), |_| true);
                }
            }
            (Rust, _, "rs") => rust_source(search, file),
            (Cpp, name, end) if C_BUILD_FILES.contains(&name) || matches!(end, "cmake" | "mk") => {
                c_build_file(search, file);
            }
            (Go | Rust | Cpp, ..) if is_c_input(file) => {
                includes(search, file, &search.text(file));
                // With no build file, every source is compiled.
                if self.language == Cpp
                    && !self.has_c_build_file
                    && self.seen.insert(folder_of(file))
                {
                    search.take_under(folder_of(file), |name| {
                        is_beside(name) && C_SOURCES.contains(&extension(name))
                    });
                }
            }
            (Java, "pom.xml" | "build.xml" | "build.gradle" | "build.gradle.kts", _) => {
                java_build_file(search, file);
            }
            (Java, _, "java") if !self.modules.is_empty() => {
                let text = search.text(file);
                for word in text.split(|c: char| !c.is_alphanumeric() && c != '_') {
                    self.take_module(search, word, |search, class| {
                        let package = folder_of(class).file_name().unwrap_or_default();
                        !search.shows(&Path::new(package).join(file_name(class)))
                    });
                }
            }
            (Python, _, "py") if !self.modules.is_empty() => {
                let text = search.text(file);
                for line in captured!(r"(?m)^\s*(?:from|import) ([^(\n]*(?:\([^)]*)?)", &text) {
                    for word in line.split(|c: char| !c.is_alphanumeric() && c != '_') {
                        self.take_module(search, word, |search, module| {
                            folder_of(module) == folder_of(file)
                                || search.shows(&module.with_file_name("__init__.py"))
                        });
                    }
                }
            }
            (JavaScript, "package.json", _) | (JavaScript, _, "js" | "cjs" | "mjs" | "jsx") => {
                javascript(search, file);
            }
            _ => {}
        }
    }

    fn take_module(
        &self,
        search: &mut ReferenceSearch<'a>,
        name: &str,
        fits: impl Fn(&ReferenceSearch, &Path) -> bool,
    ) {
        for file in self.modules.get(name).into_iter().flatten() {
            if fits(search, file) {
                search.take(file);
            }
        }
    }

    fn go_source(&mut self, search: &mut ReferenceSearch<'a>, file: &'a Path) {
        let (text, folder) = (search.text(file), folder_of(file));
        self.go_package(search, folder);
        let header = text.split("\nfunc ").next().unwrap_or_default();
        for import in captured!(r#"(?m)(?:^|\bimport\b\s*\(?)\s*(?:[\w.]+\s+)?"([^"\s]+)""#, header)
        {
            // Without a `go.mod`, only the end of an import path is known.
            let tails = import.match_indices('/').map(|(at, _)| &import[at..]);
            let mut paths = std::iter::once(import).chain(tails);
            if let Some(package) = paths.find_map(|path| self.go_packages.get(path).copied()) {
                self.go_package(search, package);
            }
        }
        for line in captured!(r"(?m)^\s*//go:embed (.*)", &text) {
            for pattern in
                shlex::split(&line.replace('\'', r"\'").replace('`', "\"")).unwrap_or_default()
            {
                let all = pattern.strip_prefix("all:");
                let is_plain =
                    |part: &std::ffi::OsStr| !part.to_string_lossy().starts_with(['.', '_']);
                let wanted = |below: &Path| all.is_some() || below.iter().all(is_plain);
                search.take_glob(folder, all.unwrap_or(&pattern), wanted);
            }
        }
        if header.contains("import \"C\"") {
            includes(search, file, header);
            search.take_under(folder, |name| is_beside(name) && is_c_input(name));
            libraries(header).into_iter().for_each(|library| search.take_ending(&library));
        }
    }

    /// Go compiles every file of a folder. An ignored test is its author's own, unless it only
    /// serves other tests.
    fn go_package(&mut self, search: &mut ReferenceSearch<'a>, folder: &'a Path) {
        if !self.seen.insert(folder) {
            return;
        }
        for file in search.under(folder).into_iter().filter(|file| folder_of(file) == folder) {
            let name = file_name(file);
            if matches!(extension(file), "go" | "s" | "syso") && !name.starts_with(['.', '_']) {
                let text = search.text(file);
                let is_test = name.ends_with("_test.go") && text.contains("\nfunc Test");
                if !is_test && !text.lines().any(|line| line.trim() == "//go:build ignore") {
                    search.take(file);
                }
            }
        }
    }
}

fn is_beside(name: &Path) -> bool {
    name.components().count() == 1
}

/// Starts with `/` where no module says how it begins.
fn import_path(search: &ReferenceSearch, folder: &Path) -> String {
    let module = folder.ancestors().find(|module| search.has(&module.join("go.mod")));
    let Some(module) = module else {
        let path = format!("/{}", folder.display());
        return path.split_once("/src/").map_or(&*path, |(_, import)| import).to_owned();
    };
    let manifest = search.text(&module.join("go.mod"));
    let name = captured!(r#"(?m)^\W*module\s+"?([^"\s]+)"#, &manifest).next().unwrap_or_default();
    let path = Path::new(name).join(folder.strip_prefix(module).unwrap_or(folder));
    path.to_string_lossy().trim_end_matches('/').to_owned()
}

fn go_manifest(search: &mut ReferenceSearch, file: &Path) {
    let folder = folder_of(file);
    for name in ["go.sum", "go.work.sum"] {
        search.take_file(&folder.join(name));
    }
    search.take_under(&folder.join("vendor"), |_| true);
    let text = search.text(file);
    for module in captured!(r#""(\.[^"]*)"|\s(\.\S*)"#, &text) {
        search.take_file(&folder.join(module).join("go.mod"));
    }
}

fn cargo_manifest(search: &mut ReferenceSearch, file: &Path) {
    let folder = folder_of(file);
    for name in
        "Cargo.lock src/lib.rs src/main.rs build.rs rust-toolchain rust-toolchain.toml".split(' ')
    {
        search.take_file(&folder.join(name));
    }
    for config in [".cargo/config.toml", ".cargo/config"].map(|name| folder.join(name)) {
        if !crate::domain::names_secret(&search.text(&config)) {
            search.take_file(&config);
        }
    }
    let text = search.text(file);
    for path in captured!(r#""([^"\n]+)"|'([^'\n]+)'"#, &text) {
        if path.ends_with(".rs") {
            search.take_file(&folder.join(path));
        }
        search.take_glob(folder, &format!("{path}/Cargo.toml"), |_| true);
    }
}

fn rust_source(search: &mut ReferenceSearch, file: &Path) {
    let (text, folder) = (search.text(file), folder_of(file));
    let code = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//"));
    let text: String = code.collect();
    let package = folder.ancestors().find(|package| search.has(&package.join("Cargo.toml")));
    let package = package.unwrap_or(folder);
    let stem = file_name(file).trim_end_matches(".rs");
    let parents: Vec<&str> = captured!(r"\bmod\s+(\w+)\s*\{", &text).chain([stem]).collect();
    for module in captured!(r"\bmod\s+(?:r#)?(\w+)\s*;", &text) {
        for tail in [format!("{module}.rs"), format!("{module}/mod.rs")].map(PathBuf::from) {
            for found in search.ending_in(&tail) {
                let Ok(below) = found.strip_prefix(folder) else { continue };
                let mut between = below.iter().rev().skip(tail.iter().count());
                if between.all(|part| parents.iter().any(|parent| part == *parent)) {
                    search.take(found);
                }
            }
        }
    }
    // `include_str!(concat!(env!("A"), "/b"))`, `#[path = "c"]`, `#[folder = "d"]` and their like.
    let embedded = captured!(
        r##"\b(?:\w*(?:include|embed)\w*|migrate)!\s*[({\[]\s*(?:concat!\s*\()?(?:\s*env!\s*\([^)]*\)\s*,)?((?:\s*r?#*"[^"\n]*"#*\s*,?)+)|\b(?:path|folder|grammar)\s*=\s*("[^"\n]+")\s*[,)\]]"##,
        &text
    );
    for strings in embedded {
        let path: String = strings.split('"').skip(1).step_by(2).collect();
        let path = path.trim_start_matches("$CARGO_MANIFEST_DIR").trim_start_matches('/');
        if path.contains(char::is_alphanumeric) {
            for base in [folder, package, &package.join("src")] {
                search.take_under(&base.join(path), |_| true);
            }
        }
    }
    if stem == "build" || text.contains("\"cargo:") {
        build_script(search, package, &text);
    }
}

/// A build script may put a path together, so each part of a file's name must be in one string.
fn build_script(search: &mut ReferenceSearch, package: &Path, text: &str) {
    let strings: Vec<&str> = captured!(r#""([^"\n]+)""#, text).collect();
    let parts: HashSet<&str> = strings.iter().flat_map(|each| each.split(['/', '='])).collect();
    for part in &parts {
        for found in search.ending_in(Path::new(part)) {
            let name = found.strip_prefix(package).unwrap_or(found);
            if name.iter().all(|part| parts.contains(&*part.to_string_lossy())) {
                search.take(found);
            }
        }
        search.take_ending(Path::new(&format!("lib{part}.a")));
    }
    for folder in strings.iter().filter(|each| each.contains(char::is_alphanumeric)) {
        search.take_under(&package.join(folder), is_c_input);
    }
}

/// A generated header comes with the source of its name.
fn includes(search: &mut ReferenceSearch, file: &Path, text: &str) {
    for header in captured!(r#"(?m)(?:#\s*include|^import|\.incbin)\s*["<]([^">\n]+)"#, text) {
        let beside = folder_of(file).join(header);
        search.take_file(&beside);
        if !search.has(&beside) && !search.shows(Path::new(header)) {
            search.take_ending(Path::new(header.trim_start_matches(['.', '/'])));
        }
    }
    for end in C_SOURCES {
        search.take_file(&file.with_extension(end));
    }
}

/// The names of the libraries that linker flags in `text` ask for.
fn libraries(text: &str) -> Vec<PathBuf> {
    let names = captured!(r"\s-l([\w+-]+)|\blib([\w+-]+)\.(?:a|so)\b", text);
    names.flat_map(|name| ["a", "so"].map(|end| format!("lib{name}.{end}").into())).collect()
}

/// A recipe may name any file, as one that deploys names a key. So only sources count.
fn c_build_file(search: &mut ReferenceSearch, file: &Path) {
    let (text, folder) = (search.text(file), folder_of(file));
    for word in captured!(r"([\w.*/+-]*[\w*]\.\w+)\b", &text) {
        // What came before a leading `/` was a variable.
        let path = Path::new(word.trim_start_matches('/'));
        if word.contains('*') && is_c_input(path) {
            let deep = folder_of(path).join("**").join(file_name(path));
            let pattern = if text.contains("GLOB_RECURSE") { &deep } else { path };
            search.take_glob(folder, &pattern.to_string_lossy(), |_| true);
        } else if is_c_input(path) {
            search.take_file(&folder.join(path));
            if word.starts_with('/') && !search.shows(path) {
                search.take_ending(path);
            }
        } else if extension(path) == "o" {
            for end in C_SOURCES {
                search.take_file(&folder.join(path).with_extension(end));
            }
        }
    }
    let read = captured!(
        r#"(?im)(?:\bconfigure_file\s*\(|\bfile\s*\(\s*(?:READ|STRINGS)\s)\s*"?(?:\$\{\w+\}/)?([^\s")]+)|^include\s+([^\s$]+)"#,
        &text
    );
    read.for_each(|path| search.take_file(&folder.join(path)));
    let built = captured!(
        r#"(?i)\badd_subdirectory\s*\(\s*"?(?:\$\{\w+\}/)?([^\s")]+)|\$\(MAKE\) -C\s*([^\s$]+)"#,
        &text
    );
    for part in built.map(|part| folder.join(part)) {
        if C_BUILD_FILES.iter().any(|name| !search.ending_in(&part.join(name)).is_empty()) {
            search.take_under(&part, |name| !matches!(extension(name), "o" | "d"));
        }
    }
    // Elsewhere, a library is the output of the user's own build.
    for library in libraries(&text) {
        for found in search.ending_in(&library) {
            if found.iter().any(|part| THIRD_PARTY.iter().any(|name| part == *name)) {
                search.take(found);
            }
        }
    }
}

fn is_gradle_output(search: &ReferenceSearch, file: &Path) -> bool {
    file.ancestors().filter(|folder| folder.ends_with("build")).any(|build| {
        ["build.gradle", "build.gradle.kts"]
            .iter()
            .any(|name| search.has(&build.with_file_name(name)))
    })
}

fn java_build_file(search: &mut ReferenceSearch, file: &Path) {
    let (text, folder) = (search.text(file), folder_of(file));
    for libraries in ["lib", "libs"] {
        search.take_under(&folder.join(libraries), |name| extension(name) == "jar");
    }
    search.take_under(&folder.join("src/main"), is_source);
    for jar in captured!(r"([\w./+-]+\.jar)\b", &text) {
        search.take_file(&folder.join(jar.trim_start_matches('/')));
    }
    for module in captured!(r"<module>\s*([^<]+?)\s*<", &text) {
        search.take_file(&folder.join(module).join("pom.xml"));
    }
}

fn javascript(search: &mut ReferenceSearch, file: &Path) {
    let (text, folder) = (search.text(file), folder_of(file));
    if file.ends_with("package.json") {
        search.take_file(&folder.join("package-lock.json"));
        search.take_under(&folder.join("node_modules"), |_| true);
    }
    let imported = captured!(
        r#"(?:\brequire\s*\(|\bfrom|\bimport\s*\(?)\s*["'](\.[^"'\n]*)|"(?:main|module|exports|default|require|import)"\s*:\s*"([^"]+)"#,
        &text
    );
    for path in imported {
        for end in ["", ".js", ".cjs", ".mjs", ".json", ".node", "/index.js"] {
            search.take_file(&folder.join(format!("{path}{end}")));
        }
    }
}
