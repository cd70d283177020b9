//! The mutants: each changes one line of a published package.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use crate::rig::support::Home;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Tuning,
    Blind,
}

#[derive(Deserialize)]
struct MutantFile {
    mutant: Vec<Mutant>,
}

#[derive(Deserialize)]
pub struct Mutant {
    pub name: String,
    pub library: String,
    file: String,
    line: usize,
    old: String,
    new: String,
}

impl Half {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tuning => "tuning",
            Self::Blind => "blind",
        }
    }

    pub fn mutants(self) -> Vec<Mutant> {
        let text = match self {
            Self::Tuning => include_str!("tuning.toml"),
            Self::Blind => include_str!("blind.toml"),
        };
        toml::from_str::<MutantFile>(text).unwrap().mutant
    }
}

impl Mutant {
    /// The unchanged release, as `--repo` names it.
    pub fn release(&self) -> &'static str {
        if self.library == "raft" { "raft@v3.7.0" } else { "raft-rs@0.7.0" }
    }

    /// Writes the changed package into `home`, and says where.
    pub fn plant(&self, home: &Home) -> PathBuf {
        home.copy_folder(&self.fetch(home), &self.library);
        let path = format!("{}/{}", self.library, self.file);
        let mut lines: Vec<String> = home.read(&path).split('\n').map(str::to_owned).collect();
        let line = &mut lines[self.line - 1];
        assert_eq!(line.matches(&self.old).count(), 1, "{} does not fit `{line}`", self.name);
        *line = line.replace(&self.old, &self.new);
        home.write(&path, lines.join("\n"));
        home.path().join(&self.library)
    }

    fn fetch(&self, home: &Home) -> PathBuf {
        let json = |program: &str, arguments: &[&str]| -> Value {
            let output = Command::new(program).args(arguments).current_dir(home.path()).output();
            serde_json::from_slice(&output.expect("install Go and Rust").stdout).unwrap()
        };
        if self.library == "raft" {
            let module = json("go", &["mod", "download", "-json", "go.etcd.io/raft/v3@v3.7.0"]);
            return module["Dir"].as_str().unwrap().into();
        }
        home.write("user/src/lib.rs", "");
        home.write("user/Cargo.toml", "package.name = 'user'\ndependencies.raft = '=0.7.0'\n");
        let metadata =
            json("cargo", &["metadata", "--format-version=1", "--manifest-path=user/Cargo.toml"]);
        let package =
            metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "raft");
        Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned()
    }
}
