//! The protocols that Agora knows by name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::entry::EntryReader;
use super::yaml::{self, YamlError, YamlNode};
use crate::domain::spelling::nearest;
use crate::domain::text::one_line;
use crate::domain::{Failure, Protocol};

const BUILT_IN: &str = include_str!("../../config/protocols.yaml");

/// The prototype's catalogs define these. Here they are fixed, so they are passed over.
const FIXED_SECTIONS: &[&str] = &["fault_types", "bug_categories"];
const MOST_WARNINGS: usize = 20;
/// Under the home. It has a folder for each adapter, which may hold its own catalog entry.
pub const ADAPTERS_FOLDER: &str = "adapters";
pub const ENTRY_FILE: &str = "catalog-entry.yaml";

#[derive(Debug, Clone)]
pub struct Catalog {
    protocols: Vec<Protocol>,
}

impl Catalog {
    /// Reads `config`, else `config/protocols.yaml` under the home, else the built-in catalog. Then it
    /// adds the entries of the home's adapters.
    pub fn load(home: &Path, config: Option<&Path>) -> Result<Self> {
        let (built_in, home) = (Self::built_in(home)?, absolute(home)?);
        let read = |file: &Path| {
            let text = yaml::read(file, super::MAX_FILE_BYTES)?;
            Self::parse(&text, &file.display().to_string(), &home, Some(&built_in))
        };
        let usual = home.join(super::CATALOG_FILE);
        let file = config.or(usual.symlink_metadata().is_ok().then_some(&usual));
        let mut catalog = file.map_or_else(|| Ok(built_in.clone()), read)?;
        let folders = std::fs::read_dir(home.join(ADAPTERS_FOLDER)).into_iter().flatten().flatten();
        let entries: BTreeSet<PathBuf> = folders.map(|it| it.path().join(ENTRY_FILE)).collect();
        for file in entries.iter().filter(|file| file.is_file()) {
            read(file)?.protocols.into_iter().for_each(|entry| catalog.add_adapted(entry));
        }
        Ok(catalog)
    }

    /// An entry that is listed already gains only the adapter, and only if it has none.
    fn add_adapted(&mut self, entry: Protocol) {
        match self.protocols.iter_mut().find(|it| folded(&it.name) == folded(&entry.name)) {
            Some(listed) => listed.adapter = listed.adapter.take().or(entry.adapter),
            None => self.protocols.push(entry),
        }
    }

    pub fn built_in(home: &Path) -> Result<Self> {
        Self::parse(BUILT_IN, "the built-in catalog", &absolute(home)?, None)
    }

    pub fn protocols(&self) -> &[Protocol] {
        &self.protocols
    }

    /// The entry with this name, in any letter case.
    pub fn find(&self, name: &str) -> Result<&Protocol> {
        self.named(name).ok_or_else(|| {
            let near = nearest(name, self.protocols.iter().map(|protocol| protocol.name.as_str()));
            let hint = near.first().map(|n| format!(" Did you mean `{n}`?")).unwrap_or_default();
            Failure::usage(format!(
                "unknown protocol `{}`.{hint} `agora --list` shows the catalog; \
                 a path to a checkout works too",
                one_line(name, 80)
            ))
        })
    }

    /// The entry that is published as this module, crate or artifact.
    pub fn by_package(&self, name: &str) -> Option<&Protocol> {
        self.protocols.iter().find(|entry| entry.packages.iter().any(|known| known.name == name))
    }

    fn named(&self, name: &str) -> Option<&Protocol> {
        let wanted = folded(name);
        self.protocols.iter().find(|protocol| folded(&protocol.name) == wanted)
    }

    fn parse(text: &str, file: &str, home: &Path, built_in: Option<&Self>) -> Result<Self> {
        let mut reader = EntryReader { home, warnings: Vec::new() };
        let catalog = yaml::parse(text).and_then(|root| Self::read(&root, &mut reader, built_in));
        for warning in reader.warnings.iter().take(MOST_WARNINGS) {
            tracing::warn!("{file}: {warning}");
        }
        catalog.map_err(|flaw| Failure::usage(format!("{file}:{}: {}", flaw.line, flaw.message)))
    }

    fn read(
        root: &YamlNode,
        reader: &mut EntryReader,
        built_in: Option<&Self>,
    ) -> Result<Self, YamlError> {
        let mut protocols: Vec<Protocol> = Vec::new();
        let mut names: BTreeSet<String> = BTreeSet::new();
        for (key, section) in root.fields()? {
            if key != "protocols" {
                if !FIXED_SECTIONS.contains(&key.as_str()) {
                    reader.ignore(&key, section, &["protocols"]);
                }
                continue;
            }
            let names_alone = section.names()?;
            let entries = match &names_alone {
                Some(names) => names.iter().map(|(name, entry)| (*name, entry)).collect(),
                None => section.entries()?,
            };
            for (name, entry) in entries {
                if !names.insert(folded(name)) {
                    return Err(entry.flaw("is listed twice; letter case does not count"));
                }
                let known = built_in.and_then(|catalog| catalog.named(name));
                let protocol = reader.read(name, entry, known)?;
                if built_in.is_some() {
                    reader.check_path(entry, &protocol, known);
                }
                protocols.push(protocol);
            }
        }
        if protocols.is_empty() {
            return Err(root.flaw("needs a `protocols:` key with at least one entry below it"));
        }
        Ok(Self { protocols })
    }
}

fn folded(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

fn absolute(home: &Path) -> Result<PathBuf> {
    std::path::absolute(home)
        .map_err(|error| Failure::usage(format!("--home {}: {error}", home.display())))
}
