//! Reads the Python prototype's files. Its "confirmed" is a model's word, so nothing here is a finding.

use std::path::Path;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use regex::Regex;
use serde_json::Value;

use super::knowledge::MAX_LESSON_CHARS;
use super::{ExampleTest, Helper, RepoKnowledge, format};
use crate::domain::{
    Attempt, Category, Ending, Fault, Iteration, Outcome, Pattern, ProtocolType, Provenance,
    Scenario, Source, Usage, digest, paths, text,
};

const MAX_TEXT_CHARS: usize = 2000;

/// The words of the prototype's free-text faults that name one of ours.
const FAULT_WORDS: [(&str, Fault); 13] = [
    ("crash", Fault::NodeCrash),
    ("restart", Fault::NodeRestart),
    ("recover", Fault::NodeRestart),
    ("partition", Fault::NetworkPartition),
    ("delay", Fault::NetworkDelay),
    ("drop", Fault::MessageDrop),
    ("reorder", Fault::MessageReorder),
    ("duplicat", Fault::MessageDuplicate),
    ("disk", Fault::DiskFailure),
    ("byzantine", Fault::ByzantineMessage),
    ("equivocat", Fault::Equivocation),
    ("signature", Fault::InvalidSignature),
    ("selective", Fault::SelectiveSend),
];

/// The kinds of the prototype's records.
#[derive(Debug, Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum PrototypeFile {
    Pattern,
    RepoKnowledge,
    Test,
    Bug,
}

impl PrototypeFile {
    /// The keys of `json` that hold something and have no place in Agora's formats.
    pub fn unused_keys(self, json: &Value) -> Vec<&str> {
        let used = match self {
            Self::Pattern => "pattern_id description trigger_condition discovered_in_repo",
            Self::RepoKnowledge => {
                "repo test_structure coding_style helper_functions fault_injection lessons_learned \
                 notes setup_boilerplate"
            }
            Self::Test => {
                "timestamp model scenario_name scenario_description target_component steps \
                 test_passed test_file test_name duration_ms"
            }
            Self::Bug => "scenario_name vulnerability_hypothesis attack_steps",
        };
        let shared = "id protocol protocol_type fault_type bug_category";
        let is_used = |key: &str| used.split(' ').chain(shared.split(' ')).any(|used| used == key);
        let fields = json.as_object().into_iter().flatten();
        fields
            .filter(|(key, it)| !is_used(key) && some(it).is_some())
            .map(|(key, _)| &**key)
            .collect()
    }
}

pub fn read(path: &Path) -> anyhow::Result<Value> {
    Ok(serde_json::from_str(&format::read_text(path)?)?)
}

/// From `pattern_memory/<kind>/<slug>.json`.
pub fn pattern(json: &Value, kind: ProtocolType) -> Option<Pattern> {
    let repo = some(&json["discovered_in_repo"]);
    let name = some(&json["pattern_id"])?;
    Some(unverified(
        json,
        kind,
        name,
        some(&json["description"])?,
        words(&json["trigger_condition"]),
        repo,
    ))
}

/// From a record of `bugs.json`: a lead for later hunts.
pub fn claimed_bug(json: &Value, repo: &str, kind: Option<ProtocolType>) -> Option<Pattern> {
    let kind = words(&json["protocol_type"]).parse().ok().or(kind)?;
    let description =
        some(&json["vulnerability_hypothesis"]).or(some(&json["scenario_description"]))?;
    let name = some(&json["scenario_name"])?;
    Some(unverified(
        json,
        kind,
        name,
        description,
        words(&json["attack_steps"]),
        Some(repo.to_owned()),
    ))
}

fn unverified(
    json: &Value,
    kind: ProtocolType,
    name: String,
    description: String,
    trigger: String,
    repo: Option<String>,
) -> Pattern {
    let mut faults = faults(json);
    faults.retain(|fault| kind == ProtocolType::Bft || !fault.is_byzantine());
    Pattern {
        id: format!("prototype-{:.10}", digest([&description, &trigger])),
        kind,
        provenance: Provenance::Unverified,
        name,
        category: category(json),
        faults,
        description,
        trigger,
        repo,
    }
}

/// From `repo_knowledge/<repo>.json`. Without file hashes, the first hunt learns it afresh.
pub fn knowledge(json: &Value) -> Option<RepoKnowledge> {
    let keys = ["test_structure", "coding_style", "helper_functions", "lessons_learned", "notes"];
    keys.iter().find(|key| json.get(key).is_some())?;
    let mut knowledge = RepoKnowledge {
        test_structure: words(&json["test_structure"]),
        style: words(&json["coding_style"]),
        helpers: items(&json["helper_functions"]).iter().filter_map(helper).collect(),
        fault_hooks: items(&json["fault_injection"]).iter().filter_map(fault_hook).collect(),
        example_test: (json["setup_boilerplate"].as_str().filter(|code| !code.trim().is_empty()))
            .map(|code| ExampleTest { path: String::new(), excerpt: text::printable(code) }),
        ..RepoKnowledge::default()
    };
    // Lessons replaced notes in the prototype, so the notes are the older.
    for lesson in items(&json["notes"]).iter().chain(items(&json["lessons_learned"])) {
        let told = some(&lesson["solution"]).map(|solution| match some(&lesson["issue"]) {
            Some(issue) => format!("{}: {solution}", text::one_line(&issue, 150)),
            None => solution,
        });
        if let Some(told) = told.or(some(lesson)) {
            knowledge
                .lessons
                .push(text::one_line(&format!("(unverified) {told}"), MAX_LESSON_CHARS));
        }
    }
    Some(knowledge)
}

/// From a record of `history.json`.
pub fn iteration(json: &Value, repo: &str) -> Option<Iteration> {
    let scenario = Scenario {
        name: some(&json["scenario_name"])?,
        category: category(json).unwrap_or(Category::Safety),
        component: words(&json["target_component"]),
        faults: faults(json),
        hypothesis: words(&json["scenario_description"]),
        preconditions: Vec::new(),
        steps: items(&json["steps"]).iter().map(words).collect(),
        expected: String::new(),
        impact: String::new(),
        nodes: None,
        faulty_nodes: None,
        plan: None,
    };
    let unjudged = "unverified: the prototype's test failed, and no gate has judged it".to_owned();
    let (outcome, ending) = match json["test_passed"].as_bool() {
        Some(true) => (Outcome::Passed, Ending::Passed),
        _ => (Outcome::Failed { message: unjudged.clone() }, Ending::GaveUp { reason: unjudged }),
    };
    let seconds = json["duration_ms"].as_f64().unwrap_or(0.0) / 1000.0;
    let (path, name) = (words(&json["test_file"]), words(&json["test_name"]));
    Some(Iteration {
        id: format!("prototype-{:.16}", digest([repo, &json.to_string()])),
        repo: repo.to_owned(),
        source: Source::Agent,
        started: time(&words(&json["timestamp"])).unwrap_or(Timestamp::UNIX_EPOCH),
        seconds,
        model: some(&json["model"]),
        scenario: Some(scenario),
        parent: None,
        attempts: vec![Attempt { path, name, outcome, seconds }],
        schedules: 0,
        situations: Default::default(),
        candidates: Vec::new(),
        ending,
        usage: Usage::default(),
    })
}

/// The prototype names no time zone, so its times are taken as UTC.
fn time(text: &str) -> Option<Timestamp> {
    TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok()
}

fn helper(json: &Value) -> Option<Helper> {
    let file = json["file"].as_str().and_then(paths::relative_path).unwrap_or_default();
    Some(Helper { name: some(&json["name"])?, file, signature: words(&json["signature"]) })
}

/// Its `location` is `file:function`, or prose.
fn fault_hook(json: &Value) -> Option<Helper> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"([\w./-]+\.\w+)(?:[:#] ?([A-Za-z_][\w.:]*))?").expect("a valid pattern")
    });
    let location = words(&json["location"]);
    let place = PLACE.captures(&location);
    let part = |number: usize| Some(place.as_ref()?.get(number)?.as_str());
    helper(json).or_else(|| {
        Some(Helper {
            name: part(2).map(str::to_owned).or(some(&json["fault_type"]))?,
            file: part(1).and_then(paths::relative_path).unwrap_or_default(),
            signature: words(&json["usage"]),
        })
    })
}

fn category(json: &Value) -> Option<Category> {
    some(&json["bug_category"])
        .or(some(&json["context"]["bug_category"]))?
        .split(|c: char| !c.is_alphabetic())
        .find_map(|word| word.parse().ok())
}

fn faults(json: &Value) -> Vec<Fault> {
    let said = words(&json["fault_type"]).to_lowercase();
    let named = FAULT_WORDS.iter().filter(|(word, _)| said.contains(word));
    let mut faults: Vec<Fault> = named.map(|(_, fault)| *fault).collect();
    faults.dedup();
    faults
}

fn items(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn some(json: &Value) -> Option<String> {
    Some(words(json)).filter(|words| !words.is_empty())
}

/// Any JSON as one line of text, without its empty parts.
fn words(json: &Value) -> String {
    let parts: Vec<String> = match json {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().filter_map(some).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(key, value)| Some(format!("{key}: {}", some(value)?)))
            .collect(),
        other => vec![other.to_string()],
    };
    text::one_line(&parts.join("; "), MAX_TEXT_CHARS)
}
