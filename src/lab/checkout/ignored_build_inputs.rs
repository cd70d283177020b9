//! Finds the ignored files that a build needs: those that its source and its build files refer
//! to, and those that these refer to in turn.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::file_visibility::OptionalFiles;
use super::{Content, Files, file_includes};
use crate::domain::{Language, paths};

pub struct ReferenceSearch<'a> {
    shown: &'a Files,
    optional: &'a OptionalFiles,
    /// The optional files, by the last part of their names.
    by_name: HashMap<&'a OsStr, Vec<&'a Path>>,
    shown_by_name: HashMap<&'a OsStr, Vec<&'a Path>>,
    taken: BTreeSet<&'a Path>,
    unread: Vec<&'a Path>,
}

/// The names of the `optional` files that a build of `shown` needs.
pub fn find(shown: &Files, optional: &OptionalFiles, language: Language) -> Vec<PathBuf> {
    if optional.is_empty() {
        return Vec::new();
    }
    let mut search = ReferenceSearch {
        shown,
        optional,
        by_name: index(optional.keys()),
        shown_by_name: index(shown.keys()),
        taken: BTreeSet::new(),
        unread: shown.keys().map(PathBuf::as_path).collect(),
    };
    let mut rules = file_includes::ReferenceRules::start(&mut search, language);
    while let Some(file) = search.unread.pop() {
        rules.follow(&mut search, file);
    }
    search.taken.into_iter().map(Path::to_owned).collect()
}

fn index<'a>(names: impl Iterator<Item = &'a PathBuf>) -> HashMap<&'a OsStr, Vec<&'a Path>> {
    let mut index: HashMap<&OsStr, Vec<&Path>> = HashMap::new();
    for name in names {
        index.entry(name.file_name().unwrap_or_default()).or_default().push(name);
    }
    index
}

impl<'a> ReferenceSearch<'a> {
    fn content(&self, name: &Path) -> Option<&'a Content> {
        self.optional.get(name).map(|(_, content)| content).or_else(|| self.shown.get(name))
    }

    pub fn has(&self, name: &Path) -> bool {
        self.content(name).is_some()
    }

    pub fn text(&self, name: &Path) -> String {
        self.content(name).map(Content::text).unwrap_or_default()
    }

    /// Takes an optional file, if it is readable.
    pub fn take(&mut self, name: &'a Path) {
        let is_readable = |content: &Content| match content {
            Content::File(path) => std::fs::File::open(path).is_ok(),
            _ => true,
        };
        if !self.taken.contains(name) && self.content(name).is_some_and(is_readable) {
            self.taken.insert(name);
            self.unread.push(name);
        }
    }

    /// Takes the file at `path`, which may hold `.` and `..`.
    pub fn take_file(&mut self, path: &Path) {
        if let Some((name, _)) = inside(path).and_then(|path| self.optional.get_key_value(&path)) {
            self.take(name);
        }
    }

    pub fn take_ending(&mut self, tail: &Path) {
        self.ending_in(tail).into_iter().for_each(|name| self.take(name));
    }

    /// Takes the files at or under `path` that are `wanted`, which gets their names from there.
    pub fn take_under(&mut self, path: &Path, wanted: impl Fn(&Path) -> bool) {
        let Some(path) = inside(path) else { return };
        for name in self.under(&path) {
            if name.strip_prefix(&path).is_ok_and(&wanted) {
                self.take(name);
            }
        }
    }

    /// Takes the files that `pattern` matches from `folder`, or whose folder it matches.
    pub fn take_glob(&mut self, folder: &Path, pattern: &str, wanted: impl Fn(&Path) -> bool) {
        let wild = pattern.find(['*', '?', '[']);
        let cut = wild.map_or(pattern.len(), |at| pattern[..at].rfind('/').map_or(0, |at| at + 1));
        let (plain, rest) = pattern.split_at(cut);
        if self.under(&inside(&folder.join(plain)).unwrap_or_default()).is_empty() {
            return;
        }
        let Ok(glob) = globset::GlobBuilder::new(rest).literal_separator(true).build() else {
            return;
        };
        let glob = glob.compile_matcher();
        self.take_under(&folder.join(plain), |name| {
            let matched = name.ancestors().find(|part| glob.is_match(part));
            matched.and_then(|part| name.strip_prefix(part).ok()).is_some_and(&wanted)
        });
    }

    /// The optional files at or under `folder`.
    pub fn under(&self, folder: &Path) -> Vec<&'a Path> {
        let names = self.optional.range(folder.to_owned()..).map(|(name, _)| name.as_path());
        names.take_while(|name| name.starts_with(folder)).collect()
    }

    /// The optional files whose names end in `tail`.
    pub fn ending_in(&self, tail: &Path) -> Vec<&'a Path> {
        let named = tail.file_name().and_then(|name| self.by_name.get(name));
        named.into_iter().flatten().copied().filter(|name| name.ends_with(tail)).collect()
    }

    /// Whether a shown file, and no mere link, has a name that ends in `tail`.
    pub fn shows(&self, tail: &Path) -> bool {
        let named = tail.file_name().and_then(|name| self.shown_by_name.get(name));
        let mut named = named.into_iter().flatten();
        named.any(|name| name.ends_with(tail) && !self.optional.contains_key(*name))
    }
}

/// `path` without `.` and `..`, unless it leaves the checkout.
fn inside(path: &Path) -> Option<PathBuf> {
    let top = Path::new("/\0");
    Some(paths::normalise(&top.join(path)).strip_prefix(top).ok()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the `ignored` files, those marked `+` are needed. Each is `name` or `name=text`.
    #[track_caller]
    fn check(language: Language, shown: &[&str], ignored: &[&str]) {
        let file = |entry: &&str| {
            let (name, text) = entry.split_once('=').unwrap_or((entry, ""));
            let content = Content::Kept { bytes: text.into(), executable: false };
            (PathBuf::from(name.trim_start_matches('+')), content)
        };
        let optional =
            ignored.iter().map(file).map(|(name, content)| (name.clone(), (name, content)));
        let found = find(&shown.iter().map(file).collect(), &optional.collect(), language);
        let wanted = ignored.iter().filter(|entry| entry.starts_with('+')).map(|e| file(e).0);
        assert_eq!(BTreeSet::from_iter(found), wanted.collect());
    }

    #[test]
    fn go_needs_its_packages_their_imports_and_what_they_embed() {
        let main = "a.go=package a\nimport (\n\tpb \"m/gen\"\n)\n//go:embed t/*.sql web\nvar f FS";
        let ignored = [
            "+b.go",
            "+mock_test.go",
            "mine_test.go=package a\nfunc TestA() {}",
            "tool.go=//go:build ignore",
            "+gen/x.go=import \"m/gen/deep\"",
            "+gen/deep/y.go",
            "gen/key.pem",
            "scratch/z.go",
            "+t/a.sql",
            "t/a.txt",
            "+web/css/a.css",
            "web/.token",
            "+vendor/modules.txt",
            "+go.sum",
        ];
        check(Language::Go, &["go.mod=module m", main], &ignored);
    }

    #[test]
    fn rust_needs_its_modules_what_they_include_and_what_its_build_script_names() {
        let shown = [
            "Cargo.toml",
            "src/lib.rs=mod a;\n// mod old;\nmod b { mod c; }\nfn f() { let path = \"key\"; }",
            "build.rs=read(dir.join(\"data\").join(\"table\"))",
            ".cargo/config.toml=[source.v]\ndirectory = \"crates\"",
        ];
        let ignored = [
            "+Cargo.lock",
            "+src/a.rs=include!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/gen/\", \"t.rs\"));",
            "+gen/t.rs=#[path = \"u.rs\"] mod x;",
            "+gen/u.rs",
            "+src/b/c.rs",
            "src/old.rs",
            "src/scratch/a.rs",
            "key",
            "+data/table",
            "data/other",
            "+crates/x/src/lib.rs",
        ];
        check(Language::Rust, &shown, &ignored);
    }

    #[test]
    fn cpp_needs_its_headers_and_the_sources_that_its_build_names() {
        let build = "CMakeLists.txt=file(GLOB s src/*.cc)\nconfigure_file(v.txt v.h)\n\
                     add_library(a ${G}/table.c)\nadd_custom_target(ship COMMAND scp key.pem host)";
        let ignored = [
            "+src/b.cc",
            "+gen/m.pb.h",
            "+gen/m.pb.cc",
            "+gen/table.c",
            "+v.txt",
            "key.pem",
            "scratch/try.cc",
            "libold.a",
        ];
        check(Language::Cpp, &[build, "src/a.cc=#include <m.pb.h>"], &ignored);
    }

    #[test]
    fn java_needs_classes_and_jars_but_no_resources() {
        let ignored = [
            "+gen/p/Wire.java",
            "+lib/x.jar",
            "build/generated/p/Wire.java",
            "scratch/Try.java",
            "src/main/resources/local.properties",
        ];
        check(Language::Java, &["build.gradle", "src/main/java/p/A.java=Wire w;"], &ignored);
    }

    #[test]
    fn scripts_need_what_they_import() {
        let shown = ["p/__init__.py=from . import _version"];
        check(Language::Python, &shown, &["+p/_version.py", "p/local.py"]);
        let shown = ["package.json={\"main\": \"dist/a\"}"];
        let ignored =
            ["+dist/a.js=require('./b')", "+dist/b.js", "+node_modules/m/i.js", "mine.js"];
        check(Language::JavaScript, &shown, &ignored);
    }
}
