//! A target as a value, so that a machine with another disk can build it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::cache::Scratch;
use super::checkout::{self, Checkout, KeptFiles};
use super::spec::Code;
use super::{Lab, TargetSpec, git, tree};
use crate::config::Catalog;
use crate::domain::{Blob, Failure, Origin, Protocol, Revision};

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
    checkout: Option<(Origin, KeptFiles, bool)>,
}

impl Sender {
    /// Makes the receiver's `revision` name the sender's checkout, so that it replays there.
    pub fn restore(&self, revision: &mut Revision) {
        revision.protocol = self.protocol.clone();
        if let Some((origin, files, complete)) = self.checkout.clone() {
            let resolved = std::mem::replace(&mut revision.files, files).into_iter();
            revision
                .files
                .extend(resolved.filter(|(path, _)| checkout::is_lockfile(path.as_ref())));
            (revision.origin, revision.complete) = (origin, complete);
        }
    }
}

/// Its files last as long as it does.
pub struct Unpacked {
    pub spec: TargetSpec,
    _folder: Scratch,
}

impl Lab {
    /// Leaves out what git ignores, what configures a tool, and each file with one of `secrets`.
    pub async fn pack(&self, spec: &TargetSpec, secrets: &[String]) -> Result<(Parcel, Sender)> {
        let mut checkout = None;
        let code = match spec.code.clone() {
            Code::Package { name, version } => Contents::Package { name, version },
            Code::Clone { url, rev } => {
                Contents::Clone { url: git::without_credentials(&url), rev }
            }
            _ => {
                let read = Checkout::read(self, spec.checkout_dir()?).await?;
                let files = self.gather(&read, secrets).await?;
                checkout = Some(read.record(self).await);
                Contents::Files(files)
            }
        };
        let adapter = match &spec.protocol.adapter {
            Some(adapter) => {
                self.gather(&Checkout::read(self, &adapter.path).await?, secrets).await?
            }
            None => Files::new(),
        };
        let protocol = super::spec::without_secrets(&spec.protocol);
        Ok((Parcel { protocol: protocol.clone(), code, adapter }, Sender { protocol, checkout }))
    }

    async fn gather(&self, checkout: &Checkout, secrets: &[String]) -> Result<Files> {
        let host = self.host().at(&checkout.dir);
        let shown = match git::state(&host).await {
            Some((_, changed)) => Some(&git::tracked(&host).await | &changed.into_iter().collect()),
            None => None,
        };
        let (mut files, mut bytes) = (Files::new(), 0);
        for relative in &checkout.files {
            let (name, path) = (relative.to_string_lossy(), checkout.dir.join(relative));
            let is_ignored = shown.as_ref().is_some_and(|shown| !shown.contains(relative));
            if (is_ignored && !checkout::is_lockfile(relative)) || checkout::configures_host(&name)
            {
                continue;
            }
            bytes += path.symlink_metadata()?.len();
            if bytes > MAX_BYTES {
                return Err(Failure::usage(format!(
                    "{} is over {} MB, too large to send to workers. Give its catalog entry a `url` \
                     and a `rev` instead of a `path`",
                    checkout.dir.display(),
                    MAX_BYTES >> 20
                )));
            }
            match File::read(&path)? {
                file if file.holds(secrets) => {
                    tracing::warn!("{name} holds a secret, so it is not sent")
                }
                file => drop(files.insert(name.into_owned(), file)),
            }
        }
        Ok(files)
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

impl File {
    fn read(path: &Path) -> Result<Self> {
        if let Ok(link) = fs::read_link(path) {
            return Ok(Self::Link(link.to_string_lossy().into_owned()));
        }
        let is_program = path.metadata()?.permissions().mode() & 0o100 != 0;
        Ok(if is_program { Self::Program } else { Self::Plain }(Blob(fs::read(path)?)))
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
        let path = into.join(crate::domain::text::relative_path(name).unwrap_or_default());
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
