//! The `edit_code` tool. An edit either applies whole or leaves its file byte for byte as it was.

mod encoding;
mod hunks;
mod matching;
mod patch;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::CodeView;
use super::listing::{joined, numbered};
use crate::agent::{Tool, ToolSpec};
use crate::domain::mutex::locked;
use crate::domain::{Blob, Language, paths};
use crate::syntax;
use encoding::EncodedText;
pub use hunks::Hunk;
pub use matching::replace as replace_code;
use matching::{MatchKind, Replacement};
pub use patch::{Change, Patch, binary_patch};

#[derive(Deserialize, JsonSchema)]
struct EditArguments {
    #[serde(alias = "file_path", alias = "file")]
    path: String,
    /// Enough to be unique, without line numbers. Empty for a new file.
    old_code: String,
    new_code: String,
}

/// Says why a file may not change in this way.
type EditCheck = dyn Fn(&str, &Change) -> Option<String> + Send + Sync;

/// Edits a private copy of a project, and knows how it differs. Clones share the copy.
#[derive(Clone)]
pub struct Editor {
    root: PathBuf,
    view: CodeView,
    check: Arc<EditCheck>,
    state: Arc<Mutex<EditorState>>,
}

#[derive(Default)]
struct EditorState {
    patch: Patch,
    last_refusal: Option<String>,
}

impl Editor {
    pub fn new(
        root: &Path,
        check: impl Fn(&str, &Change) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let view = CodeView::new(vec![(String::new(), root.to_owned())]);
        Self { root: root.to_owned(), view, check: Arc::new(check), state: Arc::default() }
    }

    /// The copy, with the edits so far.
    pub fn view(&self) -> &CodeView {
        &self.view
    }

    pub fn patch(&self) -> Patch {
        self.state().patch.clone()
    }

    /// Why the latest edit that failed did so.
    pub fn last_refusal(&self) -> Option<String> {
        self.state().last_refusal.clone()
    }

    /// Takes up the edits of an earlier run.
    pub fn restore(&self, patch: &Patch) -> Result<()> {
        patch.apply(&self.root)?;
        self.state().patch = patch.clone();
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, EditorState> {
        locked(&self.state)
    }

    fn edit(&self, patch: &mut Patch, edit: &EditArguments) -> Result<String> {
        let (path, current) = self.open(edit)?;
        let file = EncodedText::read(current.as_deref().unwrap_or_default())
            .with_context(|| format!("{path} is not text in an encoding that can be kept"))?;
        let Replacement { text, match_kind, first_line, last_line } =
            if file.text.is_empty() && edit.old_code.is_empty() {
                let (text, last_line) = (edit.new_code.clone(), edit.new_code.lines().count());
                Replacement { text, match_kind: MatchKind::Exact, first_line: 1, last_line }
            } else {
                matching::replace(&file.text, &edit.old_code, &edit.new_code)
                    .map_err(anyhow::Error::msg)?
            };
        ensure!(text != file.text, "the edit changes nothing");
        let language = Language::of_path(&path);
        if let Some((line, what)) = language.and_then(|l| syntax::new_error(l, &file.text, &text)) {
            let near = numbered(&text, line.saturating_sub(2).max(1)..=line + 2, 1000).0;
            bail!("the edit would cause a syntax error at line {line} ({what}):\n{near}");
        }
        let after = file.bytes_of(&text).context("the file's encoding cannot hold new_code")?;
        let before = patch.0.get(&path).map_or(current.map(Blob), |known| known.before.clone());
        let change = Change { before, after: Blob(after) };
        if let Some(reason) = (self.check)(&path, &change) {
            bail!("refused: {reason}");
        }
        write_atomically(&self.root.join(&path), &change.after.0)?;
        if change.before.as_ref() == Some(&change.after) {
            patch.0.remove(&path);
        } else {
            patch.0.insert(path.clone(), change);
        }

        let how = match match_kind {
            MatchKind::Exact => "",
            MatchKind::Whitespace => " old_code matched but for whitespace.",
            MatchKind::Fuzzy => " old_code matched only fuzzily, so check this.",
        };
        // A line on each side shows a wrong indent or a lost brace, and what a deletion left.
        let result = numbered(&text, first_line.max(2) - 1..=last_line.max(first_line) + 1, 2000).0;
        let warnings =
            language.map_or(String::new(), |l| self.removed_symbol_warnings(l, &file.text, &text));
        Ok(format!("Edited {path}.{how}\n{}{warnings}", result.trim_end()))
    }

    /// The file's true path, with links resolved, and its bytes unless it is new.
    fn open(&self, edit: &EditArguments) -> Result<(String, Option<Vec<u8>>)> {
        if !edit.old_code.is_empty() || self.view.resolve(&edit.path).is_some() {
            self.view.read(&edit.path)?;
            let resolved = self.view.locate(&edit.path)?;
            return Ok((resolved.name, Some(fs::read(resolved.path)?)));
        }
        let path = paths::relative_path(&edit.path).context("give a path inside the project")?;
        let (folder, name) = path.rsplit_once('/').unwrap_or((".", &path));
        let folder = self.view.resolve(folder).filter(|folder| folder.path.is_dir());
        let folder = folder.context("a new file must go in a folder that exists")?;
        ensure!(folder.path.join(name).symlink_metadata().is_err(), "{path} cannot be edited");
        Ok((format!("{}/{name}", folder.name).trim_start_matches('/').to_owned(), None))
    }

    /// A warning for each definition that is gone while some file still names it.
    fn removed_symbol_warnings(&self, language: Language, before: &str, after: &str) -> String {
        let kept = syntax::symbols(language, after);
        let mut gone = syntax::symbols(language, before);
        gone.retain(|old| kept.iter().all(|new| new.qualified_name() != old.qualified_name()));
        let warning = |symbol: &syntax::Symbol| {
            let word = Regex::new(&format!(r"\b{}\b", regex::escape(&symbol.name))).ok()?;
            let uses = |file: &&String| {
                Language::of_path(file) == Some(language)
                    && self.view.read(file).is_ok_and(|text| word.is_match(&text))
            };
            let users: Vec<&String> = self.view.files().iter().filter(uses).collect();
            let (name, listed) = (symbol.qualified_name(), joined(&users, ", ", 300));
            (!users.is_empty())
                .then(|| format!("\nWarning: `{name}` is gone, but is used in {listed}."))
        };
        gone.iter().take(10).filter_map(warning).collect()
    }
}

impl Patch {
    /// Changes the files under `root`: all of them, or none unless each is as the patch found it.
    pub fn apply(&self, root: &Path) -> Result<()> {
        let root = root.canonicalize()?;
        for (path, change) in &self.0 {
            let file = root.join(paths::relative_path(path).context("a path leaves the project")?);
            let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
            let same = fs::read(&file).ok().map(Blob) == change.before && !file.is_symlink();
            ensure!(
                same && folder.is_some_and(|folder| folder.starts_with(&root)),
                "{path} has changed since the patch was made"
            );
        }
        for (done, (path, change)) in self.0.iter().enumerate() {
            if let Err(error) = write_atomically(&root.join(path), &change.after.0) {
                for (path, change) in self.0.iter().take(done) {
                    match &change.before {
                        Some(before) => write_atomically(&root.join(path), &before.0)?,
                        None => fs::remove_file(root.join(path))?,
                    }
                }
                return Err(error);
            }
        }
        Ok(())
    }
}

/// Swaps the file for a new one, so that no failure leaves half of it, and a hard link to the old
/// one keeps its content.
fn write_atomically(file: &Path, bytes: &[u8]) -> Result<()> {
    let swap = || -> Result<()> {
        let mut staged = tempfile::NamedTempFile::new_in(file.with_file_name(""))?;
        staged.write_all(bytes)?;
        let usual = fs::Permissions::from_mode(0o644);
        staged.as_file().set_permissions(file.metadata().map_or(usual, |m| m.permissions()))?;
        staged.persist(file)?;
        Ok(())
    };
    swap().with_context(|| format!("cannot write {}", file.display()))
}

#[async_trait]
impl Tool for Editor {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<EditArguments>(
            "edit_code",
            "Replaces one piece of a file. A failed edit changes nothing.",
        )
    }

    async fn call(&self, arguments: Value) -> Result<String> {
        let edit: EditArguments = serde_json::from_value(arguments)
            .map_err(|error| anyhow!("wrong arguments for edit_code: {error}"))?;
        let editor = self.clone();
        let work = move || {
            let state = &mut *editor.state();
            let edited = editor.edit(&mut state.patch, &edit);
            edited.inspect_err(|error| state.last_refusal = Some(format!("{error:#}")))
        };
        tokio::task::spawn_blocking(work).await?
    }
}
