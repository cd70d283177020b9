//! Gathers the variables of the strategy agent's prompts.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::context::Hunt;
use super::follow_up::FollowUp;
use super::prompt_budget::PromptBudget;
use super::strategy::STRATEGY;
use crate::domain::{
    Ending, Grade, Iteration, Outline, Pattern, Resolution, Source, Suspicion, by_bug, text,
};
use crate::memory::{HistorySummary, RepoKnowledge};
use crate::model::Model;
use crate::syntax::{Symbol, SymbolKind};
use crate::tools::{is_plumbing, repository_map};

pub struct StrategyPrompt<'a> {
    pub hunt: &'a Hunt,
    pub model: &'a Model,
    pub knowledge: &'a RepoKnowledge,
    pub follow_up: Option<&'a FollowUp<'a>>,
    /// The notebook's best open suspicion.
    pub offered: Option<&'a Suspicion>,
}

impl StrategyPrompt<'_> {
    fn budget(&self) -> PromptBudget {
        PromptBudget::of(self.model, STRATEGY.name)
    }

    /// It follows from the code and the settings alone, so that the provider can cache it.
    pub fn system(&self) -> Value {
        let (hunt, budget) = (self.hunt, self.budget());
        json!({
            "target": hunt.options.features.describe(&hunt.target),
            "family": hunt.family.filter(|_| budget.bytes(6_000) >= 2_000),
            "turns": hunt.services.settings.max_turns,
            "has_notebook": hunt.options.features.notebook,
            "has_simulator": hunt.simulation.is_some(),
            "fixes": budget.lines(1_600, hunt.past_fixes.lines().map(|line| text::one_line(line, 110))),
            "map": repository_map(&hunt.view, budget.bytes(7_000)),
        })
    }

    pub async fn task(&self) -> Result<Value> {
        let Self { hunt, knowledge, follow_up, offered, .. } = *self;
        let (memory, name, budget) = (&hunt.services.memory, hunt.target.name(), self.budget());
        let features = hunt.options.features;
        let (history, dismissed, findings) = match features.state {
            true => (
                memory.history().summary(name)?,
                memory.findings().dismissals(Some(name))?,
                memory.findings().outlines(Some(name))?,
            ),
            false => Default::default(),
        };
        let known: BTreeSet<&str> = findings.iter().map(|it| it.line.id.as_str()).collect();
        let untried = untried_components(hunt, &history);
        let dismissed = dismissed
            .iter()
            .rev()
            .map(|d| line(&d.scenario, &format!("{} ({})", d.why, d.component)));
        let code = hunt.target.revision().origin.content_id();
        let gaps = knowledge.simulator_gaps.as_ref().filter(|gaps| gaps.code == code);
        let mut variables = json!({
            "free_usd": self.model.free_usd(STRATEGY.name).map(|usd| format!("{usd:.2}")),
            "focus": hunt.options.focus,
            "diff": hunt.changes.as_ref().map(|changes| text::clip(changes.diff(), budget.bytes(16_000))),
            "follow_up": follow_up.map(|follow_up| follow_up.describe(budget)),
            "notebook": self.notebook(),
            "findings": budget.lines(4_000, known_bugs(&findings)),
            "tried": budget.lines(6_000, self.tried(&history, &known)),
            "rejected": budget.lines(2_000, rejected(&history)),
            "dismissed": budget.lines(2_000, dismissed),
            "leads": null,
        });
        // With a suspicion in hand, the agent needs no lead to another.
        if offered.is_none() {
            variables["leads"] = json!({
                "patterns": self.patterns(&untried, &known).await,
                "untried": if history.components.is_empty() { Vec::new() } else { untried },
                "lines": budget.lines(2_500, gaps.iter().flat_map(|gaps| gaps.lines.clone())),
                "situations": gaps.map_or(&[][..], |gaps| &gaps.situations),
            });
        }
        Ok(variables)
    }

    fn notebook(&self) -> Value {
        let (hunt, notebook, budget) = (self.hunt, &self.knowledge.notebook, self.budget());
        let taken = hunt.taken_suspicions().clone();
        let open = notebook.open(hunt.aim().as_deref()).into_iter().filter(|it| !taken.has(it));
        let open = open.map(|it| {
            format!("{} [{}] {}", it.id, it.component, text::one_line(&it.hypothesis, 160))
        });
        // Those that got a test are in the history.
        let dropped = notebook.suspicions.iter().rev().filter_map(|it| match &it.resolution {
            Some(Resolution::Dropped { reason }) => Some(line(&it.component, reason)),
            _ => None,
        });
        let mut notes = Vec::from_iter(notebook.notes.iter().rev());
        notes.sort_by_key(|note| {
            !self.offered.is_some_and(|it| it.code.keys().any(|name| note.code.contains_key(name)))
        });
        let notes = notes.iter().map(|note| format!("[{}] {}", note.component, note.text));
        json!({
            "offered": self.offered,
            "code": self.offered.map(|it| hunt.view.listing_of(&it.component, budget.bytes(8_000))),
            "open": budget.lines(4_000, open),
            "dropped": budget.lines(1_500, dropped),
            "notes": budget.lines(7_000, notes),
        })
    }

    /// A known finding of this target has its own line, and so takes no pattern's place.
    async fn patterns(&self, untried: &[String], known: &BTreeSet<&str>) -> Vec<String> {
        let Self { hunt, model, follow_up, .. } = *self;
        let (protocol, features) = (hunt.target.protocol(), hunt.options.features);
        if !features.patterns {
            return Vec::new();
        }
        let query = match (follow_up, &hunt.options.focus) {
            (Some(follow_up), _) => follow_up.parent.evidence.scenario.hypothesis.clone(),
            (_, Some(focus)) => focus.clone(),
            _ => format!("{} {}", protocol.description, untried.join(" ")),
        };
        let is_wanted = |pattern: &Pattern| {
            (!features.type_distinction || pattern.kind == protocol.kind)
                && !known.contains(pattern.id.as_str())
                && follow_up.is_none_or(|follow_up| follow_up.parent.id != pattern.id)
        };
        let (patterns, tokens) = (hunt.services.memory.patterns(), self.budget().bytes(4_000) / 4);
        patterns
            .relevant(is_wanted, &query, tokens, Some(model))
            .await
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    /// The newest first, less those whose test is a `known` finding.
    fn tried(&self, history: &HistorySummary, known: &BTreeSet<&str>) -> Vec<String> {
        let in_flight = self.hunt.scenarios_in_flight();
        let in_flight = in_flight.iter().filter(|_| self.hunt.options.features.state);
        let is_listed = |iteration: &Iteration| {
            iteration.ending == Ending::Gated
                && iteration.candidates.last().is_some_and(|it| known.contains(it.id.as_str()))
        };
        let earlier =
            history.recent.iter().rev().filter(|it| !is_listed(it)).filter_map(tried_line);
        in_flight.map(|s| line(&s.name, &s.hypothesis) + " (under way)").chain(earlier).collect()
    }
}

fn line(name: &str, detail: &str) -> String {
    format!("{}: {}", text::one_line(name, 80), text::one_line(detail, 240))
}

/// A line for each bug, however many findings show it.
fn known_bugs(findings: &[Outline]) -> Vec<String> {
    let describe = |Outline { line, component, .. }: &Outline| {
        let title = format!("{} ({})", text::one_line(line.bug_title(), 140), line.grade);
        match line.source {
            Source::Sim => title,
            _ => format!(
                "{} [{}] {title}",
                text::one_line(&line.name, 60),
                text::one_line(component, 90)
            ),
        }
    };
    by_bug(findings.iter().collect(), |it| &it.line).iter().map(|bug| describe(bug[0])).collect()
}

fn rejected(history: &HistorySummary) -> impl Iterator<Item = String> {
    let was_later_confirmed = |name: &str| {
        let mut alike =
            history.recent.iter().filter(|i| i.scenario.as_ref().is_some_and(|s| s.name == name));
        alike.any(|iteration| iteration.candidates.iter().any(|c| c.grade == Grade::Confirmed))
    };
    let standing =
        history.rejected.iter().rev().filter(move |it| !was_later_confirmed(&it.scenario));
    standing.map(|rejection| line(&rejection.scenario, &rejection.reason))
}

fn tried_line(iteration: &Iteration) -> Option<String> {
    let scenario = iteration.scenario.as_ref()?;
    // The search's candidates come before those of the test, and say nothing of the scenario.
    let result = match (&iteration.ending, iteration.candidates.last()) {
        (Ending::Gated, Some(candidate)) => candidate.grade.to_string(),
        (Ending::Error { .. } | Ending::Stopped, _) => return None,
        (ending, _) => ending.to_string(),
    };
    let [name, component, hypothesis] =
        [(&scenario.name, 80), (&scenario.component, 80), (&scenario.hypothesis, 160)]
            .map(|(detail, most)| text::one_line(detail, most));
    Some(format!("{name} [{component}] {hypothesis} → {result}"))
}

/// The longest functions of the most relevant files that no scenario has named yet.
fn untried_components(hunt: &Hunt, history: &HistorySummary) -> Vec<String> {
    let words = |component: &str| -> BTreeSet<String> {
        component.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_lowercase).collect()
    };
    let tried: Vec<BTreeSet<String>> = history.components.keys().map(|it| words(it)).collect();
    // A namesake in another file is another function.
    let was_tried = |file: &str, function: &Symbol| {
        let (stem, extension) =
            file.rsplit('/').next().and_then(|name| name.rsplit_once('.')).unwrap_or_default();
        let is_here =
            |named: &&BTreeSet<String>| !named.contains(extension) || words(stem).is_subset(named);
        tried.iter().filter(is_here).any(|named| named.contains(&function.name.to_lowercase()))
    };
    let untried = |file: &String| {
        let symbols = hunt.view.symbols(file);
        let mut functions: Vec<&Symbol> = symbols
            .iter()
            .filter(|symbol| symbol.kind == SymbolKind::Function)
            .filter(|symbol| symbol.last_line - symbol.first_line >= 15)
            .filter(|symbol| !symbol.name.starts_with("test_") && !is_plumbing(symbol))
            .filter(|symbol| !was_tried(file, symbol))
            .collect();
        functions.sort_by_key(|symbol| Reverse(symbol.last_line - symbol.first_line));
        let names: Vec<&str> =
            functions.iter().take(5).map(|symbol| symbol.name.as_str()).collect();
        (!names.is_empty()).then(|| format!("{file}: {}", names.join(", ")))
    };
    hunt.view.sources().iter().take(40).filter_map(|file| untried(&file.path)).take(8).collect()
}
