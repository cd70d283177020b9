//! The strategy agent's use of the notebook: what it is handed, and what it leaves.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reach::Reach;
use super::result::IterationResult;
use crate::domain::{
    CodeDigests, Coverage, Ending, Note, Notebook, Resolution, Suspicion, digest, text,
};
use crate::lab::{Target, without_package_folder};
use crate::tools::{CodeSpan, CodeView};

const MAX_NEW_SUSPICIONS: usize = 20;
const MAX_NEW_NOTES: usize = 8;
/// The name under which an entry that names no code depends on all of it.
const WHOLE_REVISION: &str = "";

/// The ids of the suspicions that a run has handed out, so that no two iterations get the same.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TakenSuspicions(BTreeSet<String>);

impl TakenSuspicions {
    pub fn take_best(&mut self, notebook: &Notebook, aim: Option<&str>) -> Option<Suspicion> {
        notebook.open(aim).into_iter().find(|it| self.0.insert(it.id.clone())).cloned()
    }

    pub fn add(&mut self, suspicion: &Suspicion) {
        self.0.insert(suspicion.id.clone());
    }

    /// What leaves another machine only `reserved` to take.
    #[cfg(feature = "fleet")]
    pub fn all_but(notebook: &Notebook, reserved: Option<&Suspicion>) -> Self {
        let others = notebook.open(None).into_iter().filter(|it| Some(*it) != reserved);
        Self(others.map(|it| it.id.clone()).collect())
    }

    pub fn has(&self, suspicion: &Suspicion) -> bool {
        self.0.contains(&suspicion.id)
    }
}

/// Stands for what a hunt is aimed at, if it is.
pub fn aim(focus: Option<&str>, diff: Option<&str>) -> Option<String> {
    let parts = [focus, diff].map(Option::unwrap_or_default);
    focus.or(diff).map(|_| format!("{:.8}", digest(parts)))
}

// The field comments are the tool schema's descriptions: a model reads them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NotebookUpdate {
    /// Every other place that you suspect and that the notebook lacks, best first.
    suspicions: Vec<NewSuspicion>,
    /// How the mechanisms that you read work.
    notes: Vec<NewNote>,
    /// The id of the open suspicion that this scenario tests, if it does.
    suspicion_id: Option<String>,
    /// Open suspicions that the code rules out, or that a known finding covers.
    dropped: Vec<DroppedSuspicion>,
}

#[derive(Deserialize, JsonSchema)]
struct NewSuspicion {
    /// As `FILE:LINE FUNCTION`.
    component: String,
    /// The wrong assumption, the faults that break it, and the property that then fails.
    hypothesis: String,
}

#[derive(Deserialize, JsonSchema)]
struct NewNote {
    /// The file and the functions that it describes.
    component: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct DroppedSuspicion {
    id: String,
    reason: String,
}

/// Ties the notebook's entries to the code of one revision.
pub struct NotebookCode<'a> {
    pub target: &'a Target,
    pub view: &'a CodeView,
}

impl NotebookCode<'_> {
    pub fn holds(&self, name: &str, digest: &str) -> bool {
        self.digest_of(name).is_some_and(|now| now == digest)
    }

    /// Forgets the entries on code that has changed. A package's say nothing of a checkout's code,
    /// nor the reverse, so those of the other kind stay.
    pub fn expire(&self, notebook: &mut Notebook) {
        let is_foreign = |name: &str| {
            let is_a_packages = without_package_folder(name) != name;
            name != WHOLE_REVISION && is_a_packages != self.target.is_package()
        };
        notebook.retain(|name, digest| is_foreign(name) || self.holds(name, digest));
    }

    /// Whether `coverage` has the suspicion's own code.
    pub fn reach(&self, suspicion: &Suspicion, coverage: Option<&Coverage>) -> Reach {
        let spans = self.view.spans_of(&suspicion.component);
        let has_lines = spans.iter().any(|span| span.lines.is_some());
        match has_lines && first_lines(&spans) != suspicion.first_lines {
            true => Reach::Unknown,
            false => Reach::of(&spans, coverage),
        }
    }

    fn digest_of(&self, name: &str) -> Option<String> {
        let code = match name {
            WHOLE_REVISION => self.target.revision().origin.content_id(),
            _ => self.view.code_named(name)?,
        };
        Some(format!("{:.16}", digest([code])))
    }

    fn digests(&self, component: &str) -> CodeDigests {
        let mut names: Vec<String> =
            self.view.spans_of(component).iter().map(CodeSpan::name).collect();
        names.extend(names.is_empty().then(|| WHOLE_REVISION.to_owned()));
        names.into_iter().filter_map(|name| Some((name.clone(), self.digest_of(&name)?))).collect()
    }
}

impl NotebookUpdate {
    pub const FIELDS: [&str; 4] = ["suspicions", "notes", "suspicion_id", "dropped"];

    /// The entries to store, and the suspicion that a scenario about `component` tests. One that
    /// was `offered` and that the scenario passes over is closed, or it would be offered for ever.
    pub fn apply(
        self,
        (known, offered): (&Notebook, Option<Suspicion>),
        component: &str,
        aim: Option<&str>,
        code: &NotebookCode,
    ) -> (Notebook, Option<Suspicion>) {
        let open = |id: &str| known.open(None).into_iter().find(|it| it.id == id.trim()).cloned();
        let mut suspicions: Vec<Suspicion> = (self.dropped.iter())
            .filter_map(|DroppedSuspicion { id, reason }| Some(dropped(open(id)?, reason)))
            .collect();
        let is_open = |it: &Suspicion| suspicions.iter().all(|closed| closed.id != it.id);
        let offered = offered.filter(is_open);
        let tested = code.digests(component);
        let shares_code = |it: &Suspicion| {
            let file = |name: &'_ String| name.split('#').next().map(str::to_owned);
            let overlaps = |ours: &String, theirs: &String| {
                ours == theirs
                    || file(ours).as_ref() == Some(theirs)
                    || file(theirs).as_ref() == Some(ours)
            };
            it.code.keys().any(|ours| tested.keys().any(|theirs| overlaps(ours, theirs)))
        };
        // The agent's word is not enough, or a test of other code could grade the suspicion.
        let named = self.suspicion_id.as_deref().and_then(open).filter(is_open);
        let named = named.filter(|it| shares_code(it) || it.code.contains_key(WHOLE_REVISION));
        let taken = named.or(offered.clone().filter(shares_code));
        let passed_over = offered.filter(|it| Some(it) != taken.as_ref());
        suspicions.extend(passed_over.map(|it| dropped(it, "the agent tested other code instead")));

        let new = self.suspicions.into_iter().filter(|it| !it.hypothesis.trim().is_empty());
        suspicions.extend(new.take(MAX_NEW_SUSPICIONS).enumerate().map(|(rank, new)| {
            let (component, hypothesis) =
                (text::one_line(&new.component, 200), text::one_line(&new.hypothesis, 1_000));
            Suspicion {
                id: Suspicion::id_of(&component, &hypothesis),
                code: code.digests(&component),
                first_lines: first_lines(&code.view.spans_of(&component)),
                component,
                hypothesis,
                rank,
                aim: aim.map(str::to_owned),
                resolution: None,
            }
        }));
        let notes = self.notes.into_iter().take(MAX_NEW_NOTES).map(|new| {
            let component = text::one_line(&new.component, 200);
            Note {
                code: code.digests(&component),
                component,
                text: text::one_line(&new.text, 1_200),
            }
        });
        (Notebook { suspicions, notes: notes.collect() }, taken)
    }
}

fn first_lines(spans: &[CodeSpan]) -> Vec<usize> {
    spans.iter().map(|span| *span.extent().start()).collect()
}

pub fn dropped(suspicion: Suspicion, reason: &str) -> Suspicion {
    let resolution = Some(Resolution::Dropped { reason: text::one_line(reason, 300) });
    Suspicion { resolution, ..suspicion }
}

/// What an iteration made of its suspicion. One that was cut short leaves it open. `reach` is that
/// of its last test, for the suspicion's own code.
pub fn resolution(result: &IterationResult, reach: &Reach) -> Option<Resolution> {
    let verdicts = result.judged_tests().map(|evidence| &evidence.verdict);
    if let Some(verdict) = verdicts.max_by_key(|it| it.grade()) {
        let reason = text::one_line(&verdict.reason(), 300);
        return Some(Resolution::Graded { grade: verdict.grade(), reason });
    }
    let reason = match (&result.record.ending, reach) {
        (Ending::Error { .. } | Ending::Stopped | Ending::Gated, _) => return None,
        (Ending::Passed, Reach::Reached) => return Some(Resolution::RuledOut),
        (Ending::Passed, _) => "a test passed, but nothing shows that it ran this code".to_owned(),
        (ending, _) => ending.to_string(),
    };
    Some(Resolution::Unsettled { reason })
}
