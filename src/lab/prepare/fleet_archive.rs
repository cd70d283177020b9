//! Packs a target's code into an archive, so that another machine can build it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::TargetSpec;
use super::target_spec::Code;
use crate::config::{Catalog, decode_text_lossy};
use crate::domain::{Blob, Failure, Protocol, Revision};
use crate::lab::Lab;
use crate::lab::checkout::{self, Checkout, CheckoutRecord, Content};
use crate::lab::file_tree;
use crate::lab::host::git;
use crate::lab::scratch::Scratch;

const MAX_BYTES: u64 = 64 << 20;

/// It holds no credentials.
#[derive(Serialize, Deserialize)]
pub struct TargetArchive {
    protocol: Protocol,
    code: ArchivedCode,
    adapter: ArchivedFiles,
}

#[derive(Serialize, Deserialize)]
enum ArchivedCode {
    Package { name: String, version: Option<String> },
    Clone { url: String, rev: Option<String> },
    Files(ArchivedFiles),
}

type ArchivedFiles = BTreeMap<String, ArchivedFile>;

#[derive(Serialize, Deserialize)]
enum ArchivedFile {
    Plain(Blob),
    Program(Blob),
    Link(String),
}

/// What only the sender knows of an archive's code.
pub struct ArchiveOrigin {
    protocol: Protocol,
    checkout: Option<CheckoutRecord>,
}

impl ArchiveOrigin {
    /// Makes the receiver's `revision` name the sender's checkout, so that it replays there.
    pub fn restore(&self, revision: &mut Revision) {
        revision.protocol = self.protocol.clone();
        if let Some(CheckoutRecord { origin, files, layout, complete }) = self.checkout.clone() {
            let resolved = std::mem::replace(&mut revision.files, files).into_iter();
            revision
                .files
                .extend(resolved.filter(|(path, _)| checkout::is_lockfile(path.as_ref())));
            (revision.origin, revision.layout, revision.complete) = (origin, layout, complete);
        }
    }
}

/// Its files last as long as it does.
pub struct UnpackedTarget {
    pub spec: TargetSpec,
    _folder: Scratch,
}

impl Lab {
    /// Leaves out private files, what configures a tool, and each file with one of `secrets`.
    pub async fn pack(
        &self,
        spec: &TargetSpec,
        secrets: &[String],
    ) -> Result<(TargetArchive, ArchiveOrigin)> {
        let (mut checkout, language) = (None, spec.protocol.language);
        let code = match spec.code.clone() {
            Code::Package { name, version } => ArchivedCode::Package { name, version },
            Code::Clone { url, rev } => {
                ArchivedCode::Clone { url: git::without_credentials(&url), rev }
            }
            _ => {
                let read = Checkout::read(self, spec.checkout_dir()?, language).await?;
                let files = archive_files(&read, secrets)?;
                checkout = Some(read.record(self).await);
                ArchivedCode::Files(files)
            }
        };
        let adapter = match &spec.protocol.adapter {
            Some(adapter) => {
                archive_files(&Checkout::read(self, &adapter.path, language).await?, secrets)?
            }
            None => ArchivedFiles::new(),
        };
        let protocol = super::target_spec::without_secrets(&spec.protocol);
        Ok((
            TargetArchive { protocol: protocol.clone(), code, adapter },
            ArchiveOrigin { protocol, checkout },
        ))
    }

    pub fn unpack(&self, archive: TargetArchive, catalog: &Catalog) -> Result<UnpackedTarget> {
        let (TargetArchive { mut protocol, code, adapter }, folder) =
            (archive, self.cache.scratch()?);
        if let Some(entry) = &mut protocol.adapter {
            entry.path = folder.path().join("adapter");
            extract(&adapter, &entry.path)?;
        }
        let code = match code {
            ArchivedCode::Package { name, version } => Code::Package { name, version },
            ArchivedCode::Clone { url, rev } => Code::Clone { url, rev },
            ArchivedCode::Files(files) => {
                extract(&files, &folder.path().join("src"))?;
                Code::Checkout(folder.path().join("src"))
            }
        };
        Ok(UnpackedTarget {
            spec: TargetSpec::from_elsewhere(protocol, code, catalog),
            _folder: folder,
        })
    }
}

fn archive_files(checkout: &Checkout, secrets: &[String]) -> Result<ArchivedFiles> {
    let (mut files, mut bytes) = (ArchivedFiles::new(), 0);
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
        match ArchivedFile::read(content)? {
            file if file.holds(secrets) => {
                tracing::warn!("{name} holds a secret, so it is not sent")
            }
            file => drop(files.insert(name.into_owned(), file)),
        }
    }
    Ok(files)
}

impl ArchivedFile {
    fn read(content: &Content) -> Result<Self> {
        if let Content::Link(to) = content {
            return Ok(Self::Link(to.to_string_lossy().into_owned()));
        }
        let kind = if content.is_executable() { Self::Program } else { Self::Plain };
        Ok(kind(Blob(content.bytes()?.into_owned())))
    }

    fn holds(&self, secrets: &[String]) -> bool {
        let (Self::Plain(Blob(bytes)) | Self::Program(Blob(bytes))) = self else { return false };
        let text = decode_text_lossy(bytes);
        secrets.iter().any(|secret| text.contains(secret))
    }
}

fn extract(files: &ArchivedFiles, into: &Path) -> Result<()> {
    fs::create_dir_all(into)?;
    for (name, file) in files.iter().filter(|(name, _)| !checkout::configures_host(name)) {
        let bytes = match file {
            ArchivedFile::Plain(blob) | ArchivedFile::Program(blob) => &blob.0[..],
            ArchivedFile::Link(_) => &[],
        };
        // This refuses a name that leaves the folder, and follows no link.
        file_tree::write(into, name, bytes)?;
        let path = into.join(crate::domain::paths::relative_path(name).unwrap_or_default());
        match file {
            ArchivedFile::Plain(_) => {}
            ArchivedFile::Program(_) => {
                fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?
            }
            ArchivedFile::Link(to) => {
                fs::remove_file(&path)?;
                std::os::unix::fs::symlink(to, &path)?;
            }
        }
    }
    Ok(())
}
