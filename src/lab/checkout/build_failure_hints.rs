//! Says how Agora's build differs from the user's own, where that may be why it failed.

use std::collections::HashSet;
use std::path::Path;

use super::file_includes::is_source;
use super::{Checkout, Content};
use crate::domain::{Failure, Protocol, text};
use crate::lab::host::flags;

const MAX_NAMED: usize = 3;

impl Checkout {
    /// `error`, followed by each difference that its text points to, with the way round.
    pub fn explain(
        &self,
        error: anyhow::Error,
        protocol: &Protocol,
        cache: &Path,
    ) -> anyhow::Error {
        if Failure::is_usage(&error) {
            return error;
        }
        let said = format!("{error:#}");
        let words: HashSet<&str> =
            said.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).collect();
        let words: HashSet<&str> = words.iter().map(|word| word.trim_end_matches('.')).collect();
        let mut notes: Vec<String> = Vec::new();
        notes.extend(self.ignored_files(&words));
        notes.extend(self.links_out(&words));
        if words.iter().any(|word| word.starts_with(".env")) {
            notes.push(
                "Agora's copy has no `.env` files. Put what the build needs of them under the \
                 catalog's `env`."
                    .to_owned(),
            );
        }
        if said.contains("../") {
            notes.push(format!(
                "Agora copies only {} and its Cargo or Go path dependencies. If the build reads \
                 files above it, give that folder as a catalog entry's `path`, with a `workdir`.",
                self.origin.display()
            ));
        }
        let names_git = words.iter().any(|word| ["git", ".git"].contains(word));
        if said.contains("not a git repository") || (names_git && !said.contains("Found Git")) {
            let what = match self.head {
                Some(_) => {
                    "has a stand-in for .git, with the commit's name, date, branch and tag only"
                }
                None => "has no .git",
            };
            notes.push(format!(
                "Agora's copy {what}. Give the build what it asks git for through the catalog's \
                 `env` or `build_flags`."
            ));
        }
        notes.extend(flags::differences(protocol, &words));
        if cache.to_string_lossy().contains(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)) {
            notes.push(format!(
                "Agora builds under {}, a path that some build scripts cannot quote. \
                 AGORA_CACHE_DIR chooses another.",
                cache.display()
            ));
        }
        if notes.is_empty() {
            return error;
        }
        Failure::environment(format!("{said}\n{}", notes.join("\n")))
    }

    /// Those that the error names, or else those that look like source.
    fn ignored_files(&self, words: &HashSet<&str>) -> Option<String> {
        let all = || self.left_out.iter().map(|name| name.as_path());
        let named = listed(all().filter(|name| is_named(name, words)))
            .or_else(|| listed(all().filter(|name| is_source(name))))?;
        Some(format!(
            "Agora's copy leaves out files that git ignores or that lie behind a link, such as \
             {named}. If the build needs one, `git add --force --intent-to-add` it, or put it in \
             the link's place."
        ))
    }

    fn links_out(&self, words: &HashSet<&str>) -> Option<String> {
        let links = self.files.iter().filter(|(name, content)| {
            let leaves =
                || self.dir.join(name).canonicalize().is_ok_and(|to| !to.starts_with(&self.dir));
            matches!(content, Content::Link(_)) && is_named(name, words) && leaves()
        });
        let named = listed(links.map(|(name, _)| name.as_path()))?;
        Some(format!(
            "Agora's copy does not follow the link {named} out of the repository. Put what it \
             leads to in its place."
        ))
    }
}

fn is_named(file: &Path, words: &HashSet<&str>) -> bool {
    file.file_name().is_some_and(|name| words.contains(&*name.to_string_lossy()))
}

fn listed<'a>(names: impl Iterator<Item = &'a Path>) -> Option<String> {
    let names = names.take(MAX_NAMED).map(|name| text::one_line(&name.to_string_lossy(), 200));
    Some(names.collect::<Vec<String>>().join(", ")).filter(|names| !names.is_empty())
}
