//! The agent that writes, repairs and widens an adapter. Each task is a conversation of its own,
//! since the draft and its contract hold all that the last one learned.

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::draft::{Draft, DraftRules, DraftUpdate};
use super::folder::write_files;
use crate::agent::{Answer, Conversation, Role, prompt};
use crate::lab::Target;
use crate::model::Model;
use crate::services::Services;
use crate::sim;
use crate::tools::{CodeView, describe_target, repository_map};

const AUTHOR: Role = Role {
    name: "adapter_author",
    submit: "submit_adapter",
    submit_description: "Change the adapter. It is then built and checked.",
    may_give_up: true,
};
const MAP_BYTES: usize = 8_000;
/// The SDKs' files that every adapter needs. The tools reach the rest.
const SDK_INTERFACE: [&str; 5] =
    ["adapter.go", "manifest.go", "node.go", "src/replica.rs", "src/node.rs"];

pub struct Author {
    view: CodeView,
    library: CodeView,
    about: Value,
    rules: DraftRules,
    _sdk: TempDir,
}

impl Author {
    pub fn new(target: &Target) -> Result<Self> {
        let (sdk, mut files) =
            (tempfile::tempdir()?, sim::sdk_files(target.language()).unwrap_or_default());
        write_files(sdk.path(), &files)?;
        files.retain(|path, _| SDK_INTERFACE.contains(&path.as_str()));
        let library = ("library".to_owned(), sim::library_dir(target));
        Ok(Self {
            view: CodeView::new(
                [sim::library_roots(target), vec![("sdk".to_owned(), sdk.path().to_owned())]]
                    .concat(),
            ),
            library: CodeView::new(vec![library]),
            about: json!({ "target": describe_target(target), "sdk": Draft::of(files) }),
            rules: DraftRules::of(target),
            _sdk: sdk,
        })
    }

    /// `task` names a prompt in `adapt/`. `transcript` is that of a conversation to go on with, and is
    /// left as this one ended. `None` if it was stopped.
    pub async fn revise(
        &self,
        (services, model): (&Services, &Model),
        draft: &Draft,
        (task, detail): (&str, Value),
        transcript: &mut Option<Value>,
    ) -> Result<Option<Answer<Draft>>> {
        // A whole library takes longer to read than one scenario's part of it.
        let turns = services.settings.max_turns.saturating_mul(2);
        let mut author: Conversation<DraftUpdate> =
            Conversation::start(model.clone(), AUTHOR, &self.about, self.view.tools(), turns)?;
        let request = match transcript.take().map(|stored| author.resume(stored)) {
            Some(Ok(())) => prompt("adapt/resume", json!({}))?,
            _ => {
                let map = (!draft.has_contract()).then(|| repository_map(&self.library, MAP_BYTES));
                prompt(
                    &format!("adapt/{task}"),
                    json!({ "draft": draft, "map": map, "detail": detail }),
                )?
            }
        };
        let revised = |update: &DraftUpdate| draft.revised(update, &self.rules);
        let asking = author.ask(request, |update| revised(update).map(drop));
        let answer = services.stop.run_until_cancelled(asking).await;
        *transcript = Some(author.transcript());
        let answer = answer.map(Answer::unless_declined).transpose()?;
        Ok(answer.map(|answer| answer.map(|it| revised(&it).unwrap_or_else(|_| draft.clone()))))
    }
}
