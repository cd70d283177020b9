//! The checks that a crashing input must pass to become a finding, and its replay.

use anyhow::Result;
use serde_json::{Value, json};

use super::Replayed;
use super::replay::carried_over;
use super::review::Review;
use crate::agent::{Answer, Conversation, Role, prompt};
use crate::domain::{
    Blob, Category, Check, CheckKind, Evidence, Failure, FuzzInput, Grade, Language, Outcome,
    Reviewer, RunLog, Scenario, Signature, Source, TestFile, Usage, Verdict, Witness, paths, text,
};
use crate::lab::fuzz::{Binary, Crash, CrashClass, Fuzzer, Harness, Purpose};
use crate::lab::{Lab, Target, TargetSpec};
use crate::model::Model;
use crate::tools::{CodeView, describe_target, excerpts};

const RUNS: usize = 3;

const CONTEXT_ANALYZER: Role = Role::new(
    "context_analyzer",
    "submit_review",
    "Give your verdict: upheld only if a real caller could get there.",
);

/// That `input` crashes the target's `function` through `harness`.
pub struct InputClaim<'a> {
    pub function: &'a str,
    pub harness: &'a Harness,
    /// Minimised. `None` where the engine blamed no input.
    pub input: Option<Vec<u8>>,
    /// As the search saw it.
    pub first: Crash,
}

/// Runs every check but the review, so the evidence is at most suspected.
pub async fn judge_input(fuzzer: &Fuzzer, claim: InputClaim<'_>) -> Result<(Signature, Evidence)> {
    let (mut checks, mut reruns) = (Vec::new(), Vec::new());
    match fuzzer.build(claim.harness, Purpose::Search).await? {
        Ok(binary) => {
            let detail = "it builds in a fresh workspace, and changes none of the target's source";
            checks.push(Check::passed(CheckKind::Untouched, detail));
            for input in claim.input.iter().cycle().take(RUNS) {
                reruns.push(binary.run(input).await?);
            }
        }
        Err(why) => checks.push(Check::failed(CheckKind::Untouched, text::one_line(&why, 300))),
    }
    let fresh = reruns.iter().flatten().min_by_key(|crash| crash.is_unplaced_hang());
    let crash = fresh.unwrap_or(&claim.first);
    checks.push(ran(fresh, &claim));
    let alike = reruns.iter().flatten().filter(|other| other.is_like(crash)).count();
    let check = if alike == RUNS { Check::passed } else { Check::failed };
    let detail = format!("it failed the same way in {alike} of {RUNS} fresh runs");
    checks.push(check(CheckKind::Reproduces, detail));
    checks
        .push(Check::missing(CheckKind::Review, "nobody has checked that a caller can get there"));

    let log = |label: String, crash: Option<&Crash>| RunLog {
        label,
        outcome: crash.map_or(Outcome::Passed, Crash::outcome),
        seconds: crash.map_or(0.0, |crash| crash.seconds),
        output: crash.map(|crash| crash.output.clone()).unwrap_or_default(),
    };
    let runs = reruns.iter().zip(1..).map(|(run, n)| log(format!("run {n}"), run.as_ref()));
    let Harness { path, code, build_script } = claim.harness.clone();
    let evidence = Evidence {
        source: Source::Fuzz,
        found: jiff::Timestamp::now(),
        scenario: scenario(claim.function, crash),
        witness: Witness::Input(FuzzInput {
            function: claim.function.to_owned(),
            path,
            code,
            build_script,
            input: Blob(claim.input.clone().unwrap_or_default()),
            crash: crash.kind.clone(),
            stack: crash.stack.clone(),
        }),
        outcome: crash.outcome(),
        revision: fuzzer.target().revision().clone(),
        verdict: Verdict::of(checks),
        runs: runs.chain([log("search".to_owned(), Some(&claim.first))]).collect(),
        usage: Usage::default(),
        notes: Vec::new(),
    };
    Ok((crash_signature(fuzzer.target(), crash), evidence))
}

fn ran(fresh: Option<&Crash>, claim: &InputClaim<'_>) -> Check {
    let failed = |detail: String| Check::failed(CheckKind::Ran, detail);
    let Some(Crash { class, kind, place, in_target, .. }) = fresh else {
        let why = if claim.input.is_some() { "its input passes alone" } else { "it has no input" };
        return failed(format!("the search ended with {}, but {why}", claim.first.kind));
    };
    match (place, in_target, class) {
        (None, ..) => failed(format!("{kind}, with no frame in the target")),
        (Some(place), false, _) => {
            failed(format!("the fuzz target itself causes it: {kind} at {place}"))
        }
        (Some(place), true, CrashClass::Crash) => {
            Check::passed(CheckKind::Ran, format!("{kind} in the target, at {place}"))
        }
        (Some(place), true, _) => Check::missing(
            CheckKind::Ran,
            format!("{kind} at {place} is no crash: another machine's limits may allow it"),
        ),
    }
}

pub fn crash_signature(target: &Target, crash: &Crash) -> Signature {
    let property = match crash.class {
        CrashClass::Crash => crash.outcome().property(),
        limit => limit.to_string(),
    };
    Signature { target: target.name().to_owned(), property, place: crash.functions().join(" < ") }
}

fn scenario(function: &str, crash: &Crash) -> Scenario {
    let elsewhere = if crash.place.is_some() { "the fuzz target" } else { "an unknown place" };
    let place = crash.functions().first().copied().unwrap_or(elsewhere);
    let is_crash = crash.class == CrashClass::Crash;
    let kind = if is_crash && crash.kind.contains(' ') { "crash" } else { &crash.kind };
    Scenario {
        name: format!("{kind} in {place}"),
        category: if is_crash { Category::Safety } else { Category::Liveness },
        component: crash.stack.first().cloned().unwrap_or_default(),
        faults: Vec::new(),
        hypothesis: format!("An input that reaches {function} ends in: {}.", crash.kind),
        preconditions: Vec::new(),
        steps: vec!["Run the fuzz target on the input.".to_owned()],
        expected: "The target accepts or refuses every input, within bounded time and memory."
            .to_owned(),
        impact: String::new(),
        nodes: None,
        faulty_nodes: None,
        plan: None,
    }
}

/// What an agent needs to know about a fuzz witness, for the template `fuzz/crash.md`.
pub fn describe_input(view: &CodeView, evidence: &Evidence) -> Value {
    let Witness::Input(fuzz) = &evidence.witness else { return Value::Null };
    let bytes = &fuzz.input.0;
    json!({
        "function": fuzz.function,
        "harness": { "path": fuzz.path, "code": fuzz.code, "build_script": fuzz.build_script },
        "input": bytes[..bytes.len().min(1_000)].escape_ascii().to_string(),
        "input_bytes": bytes.len(),
        "output": evidence.runs.first().map(|run| text::clip(&run.output, 5_000)),
        "source": excerpts(view, &[], &fuzz.stack.join("\n")),
    })
}

/// Asks the Context Analyzer, and returns its conversation. After an error the evidence is unchanged.
pub async fn review_input(
    model: &Model,
    max_turns: u32,
    (target, view): (&Target, &CodeView),
    evidence: &mut Evidence,
) -> Result<Value> {
    let about = json!({ "target": describe_target(target) });
    let mut analyzer =
        Conversation::start(model.clone(), CONTEXT_ANALYZER, about, view.tools(), max_turns)?;
    let case = prompt("fuzz/crash", describe_input(view, evidence))?;
    let answer = Answer::unless_declined(analyzer.ask(case, Review::validate).await)?;
    let reviewer = Reviewer::Model { name: model.name(CONTEXT_ANALYZER.name) };
    let review = Review::check(&Ok(answer)).by(reviewer);

    let mut checks = evidence.verdict.checks().to_vec();
    checks.retain(|check| check.kind != CheckKind::Review);
    // A harness can call anything in any way, so a refuted crash is not even a suspicion.
    if review.refutes() {
        let detail = format!("no real caller gets there: {}", review.detail);
        checks.push(Check::failed(CheckKind::Reach, detail));
    }
    checks.push(review);
    evidence.verdict = Verdict::of(checks);
    Ok(analyzer.transcript())
}

/// Builds a finding's fuzz target against `spec`.
pub async fn rebuild(
    lab: &Lab,
    evidence: &Evidence,
    fuzz: &FuzzInput,
    spec: &TargetSpec,
) -> Result<(Target, Binary)> {
    let target = lab.prepare_source(spec).await?;
    let FuzzInput { path, code, build_script, .. } = fuzz.clone();
    let mut file = TestFile { path, name: String::new(), code };
    if target.language() == Language::Go {
        file = carried_over(evidence, &file, &target);
    }
    let folder = paths::folder_of(&file.path);
    let fuzzer = lab.fuzzer(&target, folder).await?;
    let harness = Harness { path: file.path, code: file.code, build_script };
    let built = fuzzer.build(&harness, Purpose::Search).await?;
    let failure = |why| Failure::environment(format!("the fuzz target does not build\n{why}"));
    Ok((target, built.map_err(failure)?))
}

pub(super) async fn replay(
    lab: &Lab,
    evidence: &Evidence,
    fuzz: &FuzzInput,
    spec: &TargetSpec,
) -> Result<Replayed> {
    let (_, binary) = rebuild(lab, evidence, fuzz, spec).await?;
    let recorded = fuzz.stack.iter().filter_map(|frame| frame.split(' ').next());
    let recorded: Vec<&str> = recorded.collect();
    let mut replayed = Replayed::Passed;
    for _ in 0..if evidence.verdict.grade() == Grade::Confirmed { 1 } else { RUNS } {
        let Some(crash) = binary.run(&fuzz.input.0).await? else { continue };
        let is_settled = !crash.is_unplaced_hang();
        let outcome = crash.outcome();
        // Another revision may rename or add a frame, so one function in common is enough.
        let same = outcome.property() == evidence.outcome.property()
            && crash.in_target
            && crash.functions().iter().any(|function| recorded.contains(function));
        replayed = if same {
            Replayed::Reproduced { detail: outcome.to_string(), output: crash.output }
        } else {
            let detail = format!("not the recorded failure: {outcome}");
            Replayed::Unknown { detail, output: crash.output }
        };
        if is_settled {
            break;
        }
    }
    Ok(replayed)
}
