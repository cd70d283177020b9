//! An adapter in the making, and the changes that a model may make to it.
//!
//! Dependencies are fetched outside the sandbox. So a model writes only source files, and can name
//! only packages from the usual registry or, in Go, those that the library itself requires.

use std::collections::BTreeMap;
use std::fs;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{Language, paths};
use crate::lab::{self, Target};
use crate::sim::{self, AdapterFiles, CONTRACT_FILE, INSIDE_FOLDER, MODEL_WRITTEN};
use crate::syntax;
use crate::tools::replace_code;

const CARGO_MANIFEST: &str = "Cargo.toml.in";
const MAX_BYTES: usize = 200_000;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct DraftUpdate {
    /// In Markdown: each rule that the library sets for its caller, with the file and line that state
    /// it, and what the adapter leaves out. Needed once; it replaces any earlier one.
    #[serde(default)]
    contract: Option<String>,
    /// Whole source files. Each replaces the file of its path, and an empty one deletes it.
    #[serde(default)]
    files: Vec<SourceFile>,
    /// Smaller changes, made after `files`.
    #[serde(default)]
    edits: Vec<Edit>,
    /// Rust only: crates to add or change. Name the library itself to turn its features on.
    #[serde(default)]
    crates: Vec<Crate>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct SourceFile {
    path: String,
    content: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Edit {
    path: String,
    /// Enough to be unique.
    old_code: String,
    new_code: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Crate {
    name: String,
    /// Such as `1.2`. It is ignored for the library.
    #[serde(default)]
    version: String,
    #[serde(default)]
    features: Vec<String>,
}

/// What an update may refer to.
pub struct DraftRules {
    language: Language,
    library: String,
    /// The Go modules that may be imported.
    modules: Vec<String>,
}

impl DraftRules {
    pub fn of(target: &Target) -> Self {
        let go_mod =
            fs::read_to_string(sim::library_dir(target).join("go.mod")).unwrap_or_default();
        let required = go_mod.lines().filter_map(|line| {
            let mut words = line.split_whitespace().skip_while(|word| *word == "require");
            let (module, version) = (words.next()?, words.next()?);
            version.starts_with('v').then(|| module.to_owned())
        });
        let library = lab::library_name(target);
        let modules =
            required.chain(lab::gopath_folders(target).into_keys()).chain([library.clone()]);
        Self { language: target.language(), modules: modules.collect(), library }
    }

    fn source_path(&self, written: &str) -> Result<String, String> {
        let path = paths::relative_path(written).unwrap_or_default();
        let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
        let (is_in_place, places) = match self.language {
            Language::Go => (
                !path.contains('/') || path.starts_with(&format!("{INSIDE_FOLDER}/")),
                format!("NAME.go or {INSIDE_FOLDER}/FOLDER/NAME.go"),
            ),
            _ => (path.starts_with("src/"), "src/NAME.rs".to_owned()),
        };
        match is_plain && is_in_place && Language::of_path(&path) == Some(self.language) {
            true => Ok(path),
            false => Err(format!("you may write only {places}, and `{written}` is no such path")),
        }
    }

    /// Go looks up an import in the network only if its first part has a dot.
    fn check_imports(&self, path: &str, source: &str) -> Result<(), String> {
        if let Some((line, what)) = syntax::first_error(Language::Go, source) {
            return Err(format!("{path} has a syntax error at line {line} ({what})"));
        }
        let is_allowed = |import: &String| {
            let is_local = !import.split('/').next().unwrap_or_default().contains(['.', '\\']);
            is_local
                || self.modules.iter().any(|it| format!("{import}/").starts_with(&format!("{it}/")))
        };
        match syntax::go_imports(source).iter().find(|import| !is_allowed(import)) {
            Some(import) => Err(format!(
                "{path} imports {import}. Only the standard library, the SDK, the library and the \
                 modules in its go.mod may be imported"
            )),
            None => Ok(()),
        }
    }
}

/// Each file's text, by its path.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Draft(pub BTreeMap<String, String>);

impl Draft {
    /// `None` unless all of them are text.
    pub fn of(files: AdapterFiles) -> Option<Self> {
        let files =
            files.into_iter().map(|(path, bytes)| Some((path, String::from_utf8(bytes).ok()?)));
        files.collect::<Option<_>>().map(Self)
    }

    pub fn has_contract(&self) -> bool {
        self.0.contains_key(CONTRACT_FILE)
    }

    /// The draft after `update`, or why that is refused.
    pub fn revised(&self, update: &DraftUpdate, rules: &DraftRules) -> Result<Self, String> {
        let mut files = self.0.clone();
        if let Some(contract) = update.contract.as_ref().filter(|it| !it.trim().is_empty()) {
            files.insert(CONTRACT_FILE.to_owned(), format!("{}\n", contract.trim()));
        }
        for SourceFile { path, content } in &update.files {
            let path = rules.source_path(path)?;
            match content.trim().is_empty() {
                true => files.remove(&path),
                false => files.insert(path, content.clone()),
            };
        }
        for Edit { path, old_code, new_code } in &update.edits {
            let path =
                if path == CONTRACT_FILE { path.clone() } else { rules.source_path(path)? };
            let file = files.get_mut(&path).ok_or(format!("there is no {path} to edit"))?;
            *file = replace_code(file, old_code, new_code)
                .map_err(|why| format!("{path}: {why}"))?
                .text;
        }
        for dependency in &update.crates {
            let manifest = files.get_mut(CARGO_MANIFEST).ok_or("`crates` needs a Cargo.toml.in")?;
            *manifest = dependency.added_to(manifest, &rules.library)?;
        }
        for (path, source) in files.iter().filter(|(path, it)| self.0.get(*path) != Some(it)) {
            if path.ends_with(".go") {
                rules.check_imports(path, source)?;
            }
        }
        if let Some(contract) =
            files.get_mut(CONTRACT_FILE).filter(|it| !it.starts_with(MODEL_WRITTEN))
        {
            *contract = format!("{MODEL_WRITTEN}\n\n{contract}");
        }
        let revised = Self(files);
        if !revised.has_contract() {
            Err("write down the library's `contract` too".to_owned())
        } else if revised == *self {
            Err("it changes nothing".to_owned())
        } else if revised.0.values().map(String::len).sum::<usize>() > MAX_BYTES {
            Err(format!("an adapter may have at most {} kB", MAX_BYTES / 1000))
        } else {
            Ok(revised)
        }
    }
}

impl Crate {
    fn added_to(&self, manifest: &str, library: &str) -> Result<String, String> {
        let is_plain = |text: &str, extra: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let same = |a: &str, b: &str| a.trim().replace('-', "_") == b.replace('-', "_");
        let is_library = same(&self.name, library);
        if !is_plain(&self.name, "-_")
            || same(&self.name, "agora-sdk")
            || !is_library && !is_plain(&self.version, ".-+=^~")
            || !self.features.iter().all(|feature| is_plain(feature, "-_+"))
        {
            return Err(format!(
                "`{}` needs a crate's plain name, version and features",
                self.name
            ));
        }
        let (name, source) = match is_library {
            true => (library.replace('-', "_"), "@LIBRARY@".to_owned()),
            false => (self.name.clone(), format!("version = {}", json!(self.version))),
        };
        let line = format!("{name} = {{ {source}, features = {} }}", json!(self.features));
        let (head, rest) =
            manifest.split_once("[dependencies]").ok_or("no [dependencies] to add to")?;
        let others =
            rest.lines().filter(|it| !it.split_once('=').is_some_and(|(key, _)| same(key, &name)));
        Ok(format!("{head}[dependencies]\n{line}{}\n", others.collect::<Vec<&str>>().join("\n")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revised(language: Language, mut update: serde_json::Value) -> Result<Draft, String> {
        let manifest = "[dependencies]\nagora-sdk = { @SDK@ }\nmy_lib = { @LIBRARY@ }\n";
        let draft = Draft([(CARGO_MANIFEST.into(), manifest.into())].into());
        let rules = DraftRules {
            language,
            library: "my-lib".into(),
            modules: vec!["example.com/lib".into()],
        };
        update["contract"] = json!("Rules.");
        draft.revised(&serde_json::from_value(update).unwrap(), &rules)
    }

    #[test]
    fn only_source_files_in_their_places_are_written() {
        let write = |language, path: &str| {
            revised(language, json!({"files": [{"path": path, "content": "package main"}]}))
        };
        for path in ["main.go", "./disk.go", "_inside/core/peek.go"] {
            assert!(write(Language::Go, path).is_ok(), "{path}");
        }
        for path in [
            "go.mod",
            "go.mod.in",
            "go.work",
            "../a.go",
            "/a.go",
            "agora-sdk/node.go",
            "_inside/../../a.go",
        ] {
            assert!(write(Language::Go, path).is_err(), "{path}");
        }
        for path in
            ["build.rs", "Cargo.toml.in", ".cargo/config.toml", "src/../build.rs", "src/a.go"]
        {
            assert!(write(Language::Rust, path).is_err(), "{path}");
        }
    }

    #[test]
    fn go_imports_only_what_the_library_already_needs() {
        let import = |path: &str| {
            let content = format!("package main\n/*\nfunc f() {{}}\n*/\nimport x {path}\n");
            revised(Language::Go, json!({"files": [{"path": "main.go", "content": content}]}))
        };
        for path in [r#""fmt""#, r#""agora/sdk""#, r#""example.com/lib/core""#] {
            assert!(import(path).is_ok(), "{path}");
        }
        for path in [r#""example.com/library""#, "`example.org/a`", r#""example\x2eorg/a""#] {
            assert!(import(path).unwrap_err().contains("may be imported"), "{path}");
        }
    }

    #[test]
    fn a_crate_is_one_plain_line_of_the_manifest() {
        let crates =
            json!([{"name": "my-lib", "features": ["serde"]}, {"name": "rand", "version": "0.8"}]);
        let draft = revised(Language::Rust, json!({"crates": crates})).unwrap();
        assert_eq!(
            draft.0[CARGO_MANIFEST],
            "[dependencies]\nrand = { version = \"0.8\", features = [] }\n\
             my_lib = { @LIBRARY@, features = [\"serde\"] }\nagora-sdk = { @SDK@ }\n"
        );
        for (name, version) in
            [("a", "1\", git = \"x"), ("a\n[patch]", "1"), ("agora_sdk", "1"), ("a", "")]
        {
            assert!(
                revised(Language::Rust, json!({"crates": [{"name": name, "version": version}]}))
                    .is_err()
            );
        }
    }
}
