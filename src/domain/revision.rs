//! Exactly which code a finding was made on, in enough detail to get it again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::Protocol;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub protocol: Protocol,
    pub origin: Origin,
    /// What the origin alone does not give: uncommitted changes, lockfiles, generated source, and
    /// all of a small checkout. `None` marks a deleted file. A path dependency's start with `../`.
    pub files: BTreeMap<String, Option<Blob>>,
    #[serde(default, skip_serializing_if = "Layout::is_plain")]
    pub layout: Layout,
    /// False where the changes were too large to keep.
    pub complete: bool,
    /// The compiler's own version line.
    pub toolchain: String,
}

/// What a checkout has besides the content of its files.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// Where each symbolic link leads.
    pub links: BTreeMap<String, String>,
    pub executable: BTreeSet<String>,
    /// The repositories inside it, by their folders.
    pub submodules: BTreeMap<String, GitCommit>,
    /// Only for a build that asks git.
    pub head: Option<GitHead>,
}

impl Layout {
    fn is_plain(&self) -> bool {
        *self == Self::default()
    }
}

/// All that a build may learn from git.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GitHead {
    pub commit: String,
    /// The commit's time, since 1970.
    pub seconds: u64,
    pub branch: Option<String>,
    /// The nearest one.
    pub tag: Option<String>,
    pub commits_since_tag: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Origin {
    Package {
        name: String,
        version: String,
    },
    /// `digest` covers the content of every file but the lockfiles and the private ones.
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

impl Origin {
    /// The same wherever the same code lies.
    pub fn content_id(&self) -> String {
        match self {
            Self::Checkout { digest, .. } => digest.clone(),
            package => package.to_string(),
        }
    }

    /// The release, or what stands for one in a checkout.
    pub fn version(&self) -> String {
        match self {
            Self::Package { version, .. } => version.clone(),
            checkout => checkout.to_string(),
        }
    }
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
