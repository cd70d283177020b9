//! A target as a value, so that a machine with another disk can build it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::cache::Scratch;
use super::checkout::{self, Checkout, Content, Record};
use super::spec::Code;
use super::{Lab, TargetSpec, git, tree};
use crate::config::Catalog;
use crate::domain::{Blob, Failure, Protocol, Revision};

const MAX_BYTES: u64 = 64 << 20;

/// It holds no credentials.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    protocol: Protocol,
    code: Contents,
    adapter: Files,
}

#[derive(Serialize, Deserialize)]
enum Contents {
    Package { name: String, version: Option<String> },
    Clone { url: String, rev: Option<String> },
    Files(Files),
}

type Files = BTreeMap<String, File>;

#[derive(Serialize, Deserialize)]
enum File {
    Plain(Blob),
    Program(Blob),
    Link(String),
}

/// What only the sender knows of a parcel's code.
pub struct Sender {
    protocol: Protocol,
    checkout: Option<Record>,
}

impl Sender {
    /// Makes the receiver's `revision` name the sender's checkout, so that it replays there.
    pub fn restore(&self, revision: &mut Revision) {
        revision.protocol = self.protocol.clone();
        if let Some(Record { origin, files, layout, complete }) = self.checkout.clone() {
            let resolved = std::mem::replace(&mut revision.files, files).into_iter();
            revision
                .files
                .extend(resolved.filter(|(path, _)| checkout::is_lockfile(path.as_ref())));
            (revision.origin, revision.layout, revision.complete) = (origin, layout, complete);
        }
    }
}

/// Its files last as long as it does.
pub struct Unpacked {
    pub spec: TargetSpec,
    _folder: Scratch,
}

impl Lab {
    /// Leaves out private files, what configures a tool, and each file with one of `secrets`.
    pub async fn pack(&self, spec: &TargetSpec, secrets: &[String]) -> Result<(Parcel, Sender)> {
        let (mut checkout, language) = (None, spec.protocol.language);
        let code = match spec.code.clone() {
            Code::Package { name, version } => Contents::Package { name, version },
            Code::Clone { url, rev } => {
                Contents::Clone { url: git::without_credentials(&url), rev }
            }
            _ => {
                let read = Checkout::read(self, spec.checkout_dir()?, language).await?;
                let files = gather(&read, secrets)?;
                checkout = Some(read.record(self).await);
                Contents::Files(files)
            }
        };
        let adapter = match &spec.protocol.adapter {
            Some(adapter) => {
                gather(&Checkout::read(self, &adapter.path, language).await?, secrets)?
            }
            None => Files::new(),
        };
        let protocol = super::spec::without_secrets(&spec.protocol);
        Ok((Parcel { protocol: protocol.clone(), code, adapter }, Sender { protocol, checkout }))
    }

    pub fn unpack(&self, parcel: Parcel, catalog: &Catalog) -> Result<Unpacked> {
        let (Parcel { mut protocol, code, adapter }, folder) = (parcel, self.cache.scratch()?);
        if let Some(entry) = &mut protocol.adapter {
            entry.path = folder.path().join("adapter");
            lay(&adapter, &entry.path)?;
        }
        let code = match code {
            Contents::Package { name, version } => Code::Package { name, version },
            Contents::Clone { url, rev } => Code::Clone { url, rev },
            Contents::Files(files) => {
                lay(&files, &folder.path().join("src"))?;
                Code::Checkout(folder.path().join("src"))
            }
        };
        Ok(Unpacked { spec: TargetSpec::from_elsewhere(protocol, code, catalog), _folder: folder })
    }
}

fn gather(checkout: &Checkout, secrets: &[String]) -> Result<Files> {
    let (mut files, mut bytes) = (Files::new(), 0);
    for (relative, content) in &checkout.files {
        let name = relative.to_string_lossy();
        if checkout::is_outside(relative) || checkout::configures_host(&name) {
            continue;
        }
        bytes += content.size();
        if bytes > MAX_BYTES {
            return Err(Failure::usage(format!(
                "{} is over {} MB, too large to send to workers. Give its catalog entry a `url` \
                 and a `rev` instead of a `path`",
                checkout.dir.display(),
                MAX_BYTES >> 20
            )));
        }
        match File::read(content)? {
            file if file.holds(secrets) => {
                tracing::warn!("{name} holds a secret, so it is not sent")
            }
            file => drop(files.insert(name.into_owned(), file)),
        }
    }
    Ok(files)
}

impl File {
    fn read(content: &Content) -> Result<Self> {
        if let Content::Link(to) = content {
            return Ok(Self::Link(to.to_string_lossy().into_owned()));
        }
        let kind = if content.is_executable() { Self::Program } else { Self::Plain };
        Ok(kind(Blob(content.bytes()?.into_owned())))
    }

    fn holds(&self, secrets: &[String]) -> bool {
        let (Self::Plain(Blob(bytes)) | Self::Program(Blob(bytes))) = self else { return false };
        let text = crate::config::decode_text(bytes)
            .unwrap_or_else(|| String::from_utf8_lossy(bytes).into());
        secrets.iter().any(|secret| text.contains(secret))
    }
}

fn lay(files: &Files, into: &Path) -> Result<()> {
    fs::create_dir_all(into)?;
    for (name, file) in files.iter().filter(|(name, _)| !checkout::configures_host(name)) {
        let bytes = match file {
            File::Plain(blob) | File::Program(blob) => &blob.0[..],
            File::Link(_) => &[],
        };
        // This refuses a name that leaves the folder, and follows no link.
        tree::write(into, name, bytes)?;
        let path = into.join(crate::domain::paths::relative_path(name).unwrap_or_default());
        match file {
            File::Plain(_) => {}
            File::Program(_) => fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?,
            File::Link(to) => {
                fs::remove_file(&path)?;
                std::os::unix::fs::symlink(to, &path)?;
            }
        }
    }
    Ok(())
}
