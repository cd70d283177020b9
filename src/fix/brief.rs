//! What the agents are told of a case. The experiments decide how much.

use serde::Serialize;
use serde_json::{Value, json};

use super::sample::{Sample, Spot};
use super::{Hints, Mode, Options};
use crate::domain::{Finding, Witness, text};
use crate::tools::CodeView;

const MAX_CODE_BYTES: usize = 6000;
const MAX_PROOF_BYTES: usize = 3000;
/// An approximate hint gives whole blocks of this many lines, with a margin of half of one.
const HINT_BLOCK_LINES: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Brief {
    knowledge: Vec<String>,
    spots: Vec<Value>,
    /// The files of the proof of concept.
    pub proof: Vec<String>,
    proof_code: String,
    /// A simulator's schedule, in words.
    steps: Vec<String>,
    pub failure: String,
}

impl Brief {
    pub fn of_sample(sample: &Sample, view: &CodeView, options: &Options) -> Self {
        let facts = sample.cve.iter().chain(&sample.weaknesses).chain(&sample.statement);
        let spot = |spot: &Spot| {
            let lines =
                located(spot, view).or(spot.lines).and_then(|lines| hint(lines, options.hints));
            let room = MAX_CODE_BYTES / sample.spots.len().min(6);
            let code = spot.code.as_deref().map(|code| text::clip(code.trim_end(), room));
            json!({ "file": spot.file, "lines": lines, "code": code })
        };
        let spots = sample.spots.iter().take(20).map(spot).collect();
        Self { knowledge: known(facts, options.mode), spots, ..Self::default() }
    }

    pub fn of_finding(finding: &Finding, options: &Options) -> Self {
        let (scenario, witness) = (&finding.evidence.scenario, &finding.evidence.witness);
        // The agents edit a copy of the package itself, where its files have no prefix.
        let component = scenario.component.replace(&format!("{}/", crate::lab::PACKAGE_FOLDER), "");
        // A schedule's component is a place only for a panic, and otherwise the invariant again.
        let is_place = !matches!(witness, Witness::Schedule(_)) || component.contains('.');
        let suspect =
            (is_place && !component.is_empty()).then(|| format!("Suspected: {component}"));
        let facts = [&scenario.hypothesis, &scenario.expected].into_iter().chain(&suspect);
        let steps = steps(witness);
        Self { knowledge: known(facts, options.mode), steps, ..Self::default() }
    }

    /// Takes in the proof's source: of a long file, only the tests called `names`.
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

/// What a witness does, in words. A test speaks for itself.
pub fn steps(witness: &Witness) -> Vec<String> {
    match witness {
        Witness::Schedule(schedule) => {
            [&schedule.setup].into_iter().chain(&schedule.steps).cloned().collect()
        }
        Witness::Input(input) => {
            vec![format!(
                "Fuzzing {} crashes it on the bytes {}",
                input.function,
                bytes(&input.input.0)
            )]
        }
        Witness::Test(_) => Vec::new(),
    }
}

pub fn bytes(input: &[u8]) -> String {
    format!("\"{}\"", text::one_line(&input.escape_ascii().to_string(), 600))
}

fn known<'a>(facts: impl Iterator<Item = &'a String>, mode: Mode) -> Vec<String> {
    let told = facts.filter(|fact| mode != Mode::WithoutKnowledge && !fact.is_empty());
    told.take(20).map(|fact| text::clip(fact, 8000)).collect()
}

/// The lines where the spot's code stands in its file, if it stands there once.
fn located(spot: &Spot, view: &CodeView) -> Option<(usize, usize)> {
    let file = view.read(&spot.file).ok()?;
    let filled = |text: &'_ str| -> Vec<(usize, String)> {
        let lines = (1..).zip(text.lines().map(|line| line.trim().to_owned()));
        lines.filter(|(_, line)| !line.is_empty()).collect()
    };
    let (present, wanted) = (filled(&file), filled(spot.code.as_deref()?));
    let same =
        |window: &&[(usize, String)]| window.iter().zip(&wanted).all(|(a, b)| a.1.contains(&b.1));
    let mut found = present.windows(wanted.len().max(1)).filter(same);
    let window = found.next().filter(|_| found.next().is_none())?;
    Some((window.first()?.0, window.last()?.0))
}

fn hint((first, last): (usize, usize), hints: Hints) -> Option<String> {
    let margin = HINT_BLOCK_LINES / 2;
    match hints {
        Hints::Precise => Some(format!("lines {first}-{last}")),
        Hints::Approximate => {
            let from = first.saturating_sub(margin) / HINT_BLOCK_LINES * HINT_BLOCK_LINES;
            let to = (last + margin).next_multiple_of(HINT_BLOCK_LINES);
            Some(format!("somewhere in lines {}-{to}", from.max(1)))
        }
        Hints::Absent => None,
    }
}
