//! Copies a checkout's files into the cache, where the target is built.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Checkout, Content, Files, is_outside, remove_tool_settings, stays_inside};
use crate::domain::{Failure, Language};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::file_tree;

impl Checkout {
    /// Copies the files but those that one of the globs in `except` matches, by path or by name.
    /// The copy is safe for commands outside the sandbox until `finish_copy`.
    pub async fn copy_to(&self, lab: &Lab, root: &Path, except: &[String]) -> Result<()> {
        let (mut this, to) = (self.clone(), root.to_owned());
        for glob in except {
            let glob = globset::Glob::new(&format!("**/{}", glob.trim_start_matches("./")))
                .map_err(|error| Failure::usage(format!("`exclude_tests`: {error}")))?
                .compile_matcher();
            this.files.retain(|name, _| is_outside(name) || !glob.is_match(name));
        }
        for gone in self
            .files
            .keys()
            .filter(|name| Language::of_path(&name.to_string_lossy()) == Some(Language::Rust))
        {
            if !this.files.contains_key(gone) {
                drop_module_line(&mut this.files, gone);
            }
        }
        // Resolving dependencies writes lockfiles, and would write them through a bundle's link.
        this.files.retain(|name, content| match content {
            Content::Link(to) => !self.is_restored || stays_inside(name, to),
            _ => true,
        });
        blocking(move || {
            fs::create_dir_all(&to)?;
            let mut made = PathBuf::new();
            for (name, content) in &this.files {
                let place = this.place(&to, name);
                let folder = place.parent().unwrap_or(&to);
                if folder != made {
                    fs::create_dir_all(folder)?;
                    folder.clone_into(&mut made);
                }
                content.write(&place).map_err(|error| {
                    anyhow::anyhow!("cannot copy {} to {}: {error}", name.display(), to.display())
                })?;
            }
            this.redirect_paths(&to)?;
            remove_tool_settings(&to, this.withheld())
        })
        .await?;
        match &self.head {
            Some(head) => head.write(&lab.host().at(root)).await,
            None => Ok(()),
        }
    }

    /// Puts back what `copy_to` withheld.
    pub fn finish_copy(&self, root: &Path) -> Result<()> {
        for name in self.withheld().filter(|name| !is_outside(name)) {
            let (place, content) = (root.join(name), &self.files[name]);
            if matches!(content, Content::Link(to) if !stays_inside(name, to)) {
                continue;
            }
            // Resolving may have run the bundle's build script, which can leave links on the way.
            file_tree::write(root, &name.to_string_lossy(), b"")?;
            fs::remove_file(&place)?;
            content.write(&place)?;
        }
        Ok(())
    }
}

/// Cargo builds no crate that declares a module whose file is `gone`.
fn drop_module_line(files: &mut Files, gone: &Path) -> Option<()> {
    let (folder, stem) = (gone.parent()?, gone.file_stem()?.to_str()?);
    let may_declare = |name: &Path| {
        let has_its_own =
            files.contains_key(&name.with_extension("").join(stem).with_extension("rs"));
        name == folder.with_extension("rs")
            || (name.parent() == Some(folder)
                && name.extension() == gone.extension()
                && !has_its_own)
    };
    let parents = files.iter().filter(|(name, _)| may_declare(name));
    let edited = parents.filter_map(|(name, content)| {
        let bytes = crate::syntax::without_module(&content.text(), stem)?.into_bytes();
        Some((name.clone(), Content::Kept { bytes, executable: false }))
    });
    let edited: Files = edited.collect();
    files.extend(edited);
    Some(())
}
