//! Path dependencies outside a checkout. They are copied as the checkout is, so that their
//! ignored files stay out of the sandbox and a change in them makes a new build.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};

use super::{Checkout, Content, insert, is_outside};
use crate::domain::{Language, paths};
use crate::lab::Lab;
use crate::lab::host::cargo_files;

/// Beside the project's copy. Below it each dependency has its original path, so that it finds
/// the workspace above it.
const FOLDER: &str = "outside";

/// The folder that the paths in `file` start from, and a pattern that captures what comes before
/// a path and then the path.
fn manifest(file: &Path) -> Option<(&Path, &'static Regex)> {
    static GO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(=>\s*|(?m:^)\s*(?:use\s+)?)("(?:\.\.|/)[^"]*"|(?:\.\.|/[^/\s])\S*)"#)
            .expect("a valid pattern")
    });
    static CARGO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(\bpath\s*=\s*)("(?:\.\.|/)[^"]*"|'(?:\.\.|/)[^']*')"#)
            .expect("a valid pattern")
    });
    let folder = file.parent()?;
    match file.file_name()?.to_str()? {
        "go.mod" | "go.work" => Some((folder, &*GO)),
        "Cargo.toml" => Some((folder, &*CARGO)),
        "config.toml" if folder.ends_with(".cargo") => Some((folder.parent()?, &*CARGO)),
        _ => None,
    }
    .filter(|_| !file.iter().any(|part| part == "vendor"))
}

fn unquoted(path: &str) -> &str {
    ['"', '\''].iter().find_map(|q| path.strip_prefix(*q)?.strip_suffix(*q)).unwrap_or(path)
}

impl Checkout {
    /// The path of the file `name` on the user's disk.
    fn original(&self, name: &Path) -> PathBuf {
        paths::normalise(&self.origin.join(name))
    }

    /// Where the file `name` goes, for a copy at `root`.
    pub(super) fn place(&self, root: &Path, name: &Path) -> PathBuf {
        if !is_outside(name) {
            return root.join(name);
        }
        let original = self.original(name);
        root.with_file_name(FOLDER).join(original.strip_prefix("/").unwrap_or(&original))
    }

    /// Adds each path dependency that a bundle has not brought already.
    pub(super) async fn add_path_dependencies(
        &mut self,
        lab: &Lab,
        language: Language,
    ) -> Result<()> {
        let wanted = match language {
            Language::Go => "go.mod",
            Language::Rust => "Cargo.toml",
            _ => return Ok(()),
        };
        let manifests = |checkout: &Self| -> Vec<PathBuf> {
            checkout.files.keys().filter(|name| manifest(name).is_some()).cloned().collect()
        };
        let mut unread = manifests(self);
        while let Some(file) = unread.pop() {
            let Some(((base, pattern), content)) = manifest(&file).zip(self.files.get(&file))
            else {
                continue;
            };
            let (text, mut added) = (content.text(), Vec::new());
            for found in pattern.captures_iter(&text) {
                let dir = self.original(&base.join(unquoted(&found[2])));
                let name = paths::relative(&self.origin, &dir.join(wanted));
                if !is_outside(&name)
                    || self.files.contains_key(&name)
                    || !dir.join(wanted).is_file()
                {
                    continue;
                }
                let files = Self::list(lab, &dir, language).await?.files;
                let files = files.into_iter().map(|(name, content)| (dir.join(name), content));
                let workspace = cargo_files::workspace_of(&dir);
                let workspace = workspace.map(|top| top.join("Cargo.toml"));
                for (path, content) in
                    files.chain(workspace.map(|at| (at.clone(), Content::File(at))))
                {
                    let name = paths::relative(&self.origin, &path);
                    if is_outside(&name) && !self.files.contains_key(&name) {
                        added.extend(manifest(&name).map(|_| name.clone()));
                        insert(&mut self.files, name, content);
                    }
                }
                self.path_dependencies.insert(dir);
            }
            unread.extend(added);
        }
        Ok(())
    }

    /// Makes each path that leaves the checkout, in the manifests of the copy at `root`, lead to
    /// the copy of what it meant.
    pub(super) fn redirect_paths(&self, root: &Path) -> Result<()> {
        for (file, content) in &self.files {
            let Some((base, pattern)) = manifest(file) else { continue };
            let text = content.text();
            let anchored = pattern.replace_all(&text, |found: &Captures| {
                let written = unquoted(&found[2]);
                // A path may leave the checkout only to come back by the checkout's own name.
                let name = paths::relative(&self.origin, &self.original(&base.join(written)));
                let meant = paths::normalise(&self.place(root, &name));
                if meant == paths::normalise(&self.place(root, base).join(written)) {
                    found[0].to_owned()
                } else if meant.exists() {
                    format!("{}{:?}", &found[1], meant.to_string_lossy())
                } else {
                    format!("{}{:?}", &found[1], self.original(&name).to_string_lossy())
                }
            });
            if anchored != text {
                fs::write(self.place(root, file), anchored.as_bytes())?;
            }
        }
        Ok(())
    }
}
