//! Copies a target's source, for agents to edit or for use as a checkout.

use std::path::Path;

use anyhow::Result;

use super::TargetSpec;
use super::target_spec::Code;
use crate::domain::{digest, paths};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::checkout;
use crate::lab::file_tree::{self, CopyMode};
use crate::lab::scratch::Scratch;
use crate::lab::target::Target;
use crate::lab::toolchain;

/// A private folder that is removed when dropped. Its files may be hard links to the target's:
/// replace them, and never write into them.
pub struct WorkingCopy(pub(in crate::lab) Scratch);

impl WorkingCopy {
    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn add(&self, path: &str, bytes: &[u8]) -> Result<()> {
        if self.dir().join(path).exists() {
            Ok(())
        } else {
            file_tree::write(self.dir(), path, bytes)
        }
    }
}

impl Lab {
    pub async fn copy_source(&self, target: &Target) -> Result<WorkingCopy> {
        let copy = WorkingCopy(self.cache.scratch()?);
        let (from, to) = (target.source_dir().to_owned(), copy.dir().to_owned());
        blocking(move || file_tree::copy_all(&from, &to, CopyMode::Link)).await?;
        Ok(copy)
    }

    /// A writable checkout in the cache: the code under test, with `files` written over it.
    pub async fn checkout_of(
        &self,
        target: &Target,
        files: &[(&str, &[u8])],
    ) -> Result<TargetSpec> {
        let source = target.source_dir().to_owned();
        let own = if target.is_package() {
            toolchain::of(target.language()).checkout_files(target)
        } else {
            Vec::new()
        };
        let own = own.iter().map(|(path, bytes)| (*path, bytes.as_slice()));
        let files: Vec<(&str, &[u8])> = files.iter().copied().chain(own).collect();
        let parts = files.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes]);
        let key = digest(parts.chain([source.as_os_str().as_encoded_bytes()]));
        let mut entry = self.cache.entry(&format!("{}-copy", target.name()), &key).await?;
        let dir = entry.dir().join(paths::slug(target.name()));
        // Its path is shown to the user, who may have changed it since.
        let digest = || file_tree::digest_files(&dir, &file_tree::list(&dir, |_| false)?);
        if entry.reuse(|made: &String| digest().is_ok_and(|now| now == *made))?.is_none() {
            let to = dir.clone();
            blocking(move || file_tree::copy_all(&source, &to, CopyMode::Fresh)).await?;
            checkout::remove_tool_settings(&dir, target.withheld.iter())?;
            files.iter().try_for_each(|(path, bytes)| file_tree::write(&dir, path, bytes))?;
            entry.finish(&digest()?)?;
        }
        let (protocol, host_env) = (target.protocol().clone(), (*target.host_env).clone());
        Ok(TargetSpec { protocol, code: Code::Checkout(dir), host_env })
    }
}
