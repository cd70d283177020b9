//! Exactly which code a finding was made on, in enough detail to get it again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::Protocol;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub protocol: Protocol,
    pub origin: Origin,
    /// What the origin alone does not give: uncommitted changes, lockfiles, and all of a small
    /// checkout outside git. `None` marks a deleted file.
    pub files: BTreeMap<String, Option<Blob>>,
    /// False where the changes were too large to keep.
    pub complete: bool,
    /// The compiler's own version line.
    pub toolchain: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Origin {
    Package {
        name: String,
        version: String,
    },
    /// `digest` covers the content of every file.
    Checkout {
        path: PathBuf,
        digest: String,
        git: Option<GitCommit>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GitCommit {
    pub commit: String,
    /// Without credentials.
    pub remote: Option<String>,
    /// The checkout's folder within the repository, empty or ending in `/`.
    pub prefix: String,
    pub dirty: bool,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Package { name, version } => write!(f, "{name}@{version}"),
            Self::Checkout { git: Some(git), .. } => {
                let changes = if git.dirty { " with uncommitted changes" } else { "" };
                write!(f, "commit {:.12}{changes}", git.commit)
            }
            Self::Checkout { digest, .. } => write!(f, "a folder with digest {digest:.12}"),
        }
    }
}

/// Bytes, stored as text where they are text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "StoredBlob", try_from = "StoredBlob")]
pub struct Blob(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredBlob {
    Text(String),
    Base64(String),
}

impl From<Blob> for StoredBlob {
    fn from(blob: Blob) -> Self {
        String::from_utf8(blob.0)
            .map_or_else(|bytes| Self::Base64(STANDARD.encode(bytes.as_bytes())), Self::Text)
    }
}

impl TryFrom<StoredBlob> for Blob {
    type Error = base64::DecodeError;

    fn try_from(stored: StoredBlob) -> Result<Self, Self::Error> {
        match stored {
            StoredBlob::Text(text) => Ok(Self(text.into_bytes())),
            StoredBlob::Base64(text) => STANDARD.decode(text).map(Self),
        }
    }
}
