//! The mutants: each changes one line of a published package.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::rig::support::Home;
use crate::rig::support::export::run_in;
use crate::rig::support::sim::etcd_source;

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
        if self.library == "raft" {
            return etcd_source(home, "v3.7.0");
        }
        home.write("user/src/lib.rs", "");
        home.write("user/Cargo.toml", "package.name = 'user'\ndependencies.raft = '=0.7.0'\n");
        let metadata =
            run_in(home.path().join("user"), "cargo", &["metadata", "--format-version=1"])
                .exits(0)
                .json();
        let package =
            metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "raft");
        Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned()
    }
}
