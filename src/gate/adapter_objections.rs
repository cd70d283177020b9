//! What sceptics have held against a target's adapters. Asking again about the same files would
//! give a wrong adapter one chance after another.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::ENTRY_FILE;
use crate::domain::digest;
use crate::memory::{Documents, Memory};
use crate::sim;

/// That a sceptic is shown.
const MAX_EARLIER: usize = 5;

#[derive(Serialize, Deserialize)]
struct Objection {
    /// A digest of the adapter's files.
    adapter: String,
    reason: String,
}

pub struct Objections {
    documents: Documents,
    key: String,
    adapter: String,
    all: Vec<Objection>,
}

impl Objections {
    pub fn to(memory: &Memory, name: &str, folder: &Path) -> Result<Self> {
        let mut files = sim::read_folder(folder)?;
        files.remove(ENTRY_FILE);
        let adapter = digest(files.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes]));
        let (documents, key) = (memory.documents("adapt"), format!("{name}/objections.json"));
        let all = documents.load(&key)?.unwrap_or_default();
        Ok(Self { documents, key, adapter, all })
    }

    /// The one to the adapter as it is now.
    pub fn standing(&self) -> Option<&str> {
        self.all.iter().find(|it| it.adapter == self.adapter).map(|it| it.reason.as_str())
    }

    pub fn latest(&self) -> Vec<&str> {
        self.all.iter().rev().take(MAX_EARLIER).map(|it| it.reason.as_str()).collect()
    }

    pub fn add(&mut self, reason: &str) -> Result<()> {
        self.all.push(Objection { adapter: self.adapter.clone(), reason: reason.to_owned() });
        self.documents.save(&self.key, &self.all)
    }
}
