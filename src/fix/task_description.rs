//! The description of a case that the agents get. `--mode` and `--line-hints` decide how much.

use serde::Serialize;
use serde_json::{Value, json};

use super::sample_file::{Location, Sample};
use super::{FixMode, FixOptions, line_hints};
use crate::domain::{Finding, Witness, text};
use crate::tools::CodeView;

const MAX_CODE_BYTES: usize = 6000;
const MAX_PROOF_BYTES: usize = 3000;

#[derive(Debug, Default, Serialize)]
pub struct TaskDescription {
    knowledge: Vec<String>,
    locations: Vec<Value>,
    /// The files of the proof of concept.
    pub proof: Vec<String>,
    proof_code: String,
    /// A simulator's schedule, in words.
    steps: Vec<String>,
    pub failure: String,
}

impl TaskDescription {
    pub fn of_sample(sample: &Sample, view: &CodeView, options: &FixOptions) -> Self {
        let split = sample.statement.as_deref().and_then(line_hints::split_location);
        let (statement, stated) = split.unzip();
        let statement = statement.as_ref().or(sample.statement.as_ref());
        let mut locations = stated.unwrap_or_default();
        locations
            .retain(|stated| sample.locations.iter().all(|location| location.file != stated.file));
        let locations = [sample.locations.clone(), locations].concat();
        let facts = sample.cve.iter().chain(&sample.weaknesses).chain(statement);
        let location = |location: &Location| {
            let lines = lines_in_file(location, view)
                .or(location.lines)
                .and_then(|lines| options.hints.of_lines(lines));
            let max_bytes = MAX_CODE_BYTES / locations.len().min(6);
            let code = location.code.as_deref().map(|code| text::clip(code.trim_end(), max_bytes));
            json!({ "file": location.file, "lines": lines, "code": code })
        };
        let locations = locations.iter().take(20).map(location).collect();
        Self { knowledge: allowed_facts(facts, options), locations, ..Self::default() }
    }

    pub fn of_finding(finding: &Finding, options: &FixOptions) -> Self {
        let (scenario, witness) = (&finding.evidence.scenario, &finding.evidence.witness);
        // The agents edit a copy of the package itself, where its files have no prefix.
        let component = scenario.component.replace(&format!("{}/", crate::lab::PACKAGE_FOLDER), "");
        // A schedule's component is a place only for a panic, and otherwise the invariant again.
        let is_place = !matches!(witness, Witness::Schedule(_)) || component.contains('.');
        let suspect =
            (is_place && !component.is_empty()).then(|| format!("Suspected: {component}"));
        let facts = [&scenario.hypothesis, &scenario.expected].into_iter().chain(&suspect);
        let steps = steps(witness);
        Self { knowledge: allowed_facts(facts, options), steps, ..Self::default() }
    }

    /// Adds the source of the proof of concept: of a long file, only the tests called `names`.
    pub fn quote_proof(&mut self, view: &CodeView, names: &[String]) {
        let quote = |file: &String| {
            let (code, symbols) = (view.read(file).ok()?, view.symbols(file));
            let tests = symbols.iter().filter(|symbol| names.contains(&symbol.name));
            let lines =
                tests.flat_map(|test| code.lines().take(test.last_line).skip(test.first_line - 1));
            let tests = lines.collect::<Vec<&str>>().join("\n");
            Some(if code.len() <= MAX_PROOF_BYTES || tests.is_empty() { code } else { tests })
        };
        let quoted: Vec<String> = self.proof.iter().take(10).filter_map(quote).collect();
        self.proof_code = text::clip(quoted.join("\n").trim(), MAX_PROOF_BYTES);
    }
}

/// What a witness does, in words. A test has no steps, since the agents get its source.
pub fn steps(witness: &Witness) -> Vec<String> {
    match witness {
        Witness::Schedule(schedule) => {
            let steps = [&schedule.setup].into_iter().chain(&schedule.steps).cloned();
            steps
                .chain(schedule.end_state.iter().map(|node| format!("At the end: {node}")))
                .collect()
        }
        Witness::Input(input) => {
            vec![format!(
                "Fuzzing {} crashes it on the bytes {}",
                input.function,
                quoted_bytes(&input.input.0)
            )]
        }
        Witness::Test(_) => Vec::new(),
    }
}

pub fn quoted_bytes(input: &[u8]) -> String {
    format!("\"{}\"", text::one_line(&input.escape_ascii().to_string(), 600))
}

fn allowed_facts<'a>(facts: impl Iterator<Item = &'a String>, options: &FixOptions) -> Vec<String> {
    let allowed =
        facts.filter(|fact| options.mode != FixMode::WithoutKnowledge && !fact.is_empty());
    allowed.take(20).map(|fact| text::clip(&options.hints.withhold(fact), 8000)).collect()
}

/// The lines of the location's code in its file, if it occurs there exactly once.
fn lines_in_file(location: &Location, view: &CodeView) -> Option<(usize, usize)> {
    let file = view.read(&location.file).ok()?;
    let non_blank_lines = |text: &'_ str| -> Vec<(usize, String)> {
        let lines = (1..).zip(text.lines().map(|line| line.trim().to_owned()));
        lines.filter(|(_, line)| !line.is_empty()).collect()
    };
    let (present, wanted) = (non_blank_lines(&file), non_blank_lines(location.code.as_deref()?));
    let same =
        |window: &&[(usize, String)]| window.iter().zip(&wanted).all(|(a, b)| a.1.contains(&b.1));
    let mut found = present.windows(wanted.len().max(1)).filter(same);
    let window = found.next().filter(|_| found.next().is_none())?;
    Some((window.first()?.0, window.last()?.0))
}
