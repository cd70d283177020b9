//! The checks that a failing test must pass to become a finding.

use anyhow::Result;

use super::review::PendingReview;
use super::{runs, signature};
use crate::domain::{
    Category, Check, CheckKind, Coverage, Evidence, Grade, Outcome, ProtocolType, RunLog, Scenario,
    Signature, Source, TRIGGER_VARIABLE, TestFile, TestRun, Usage, VIOLATION_MARKER, Verdict,
    Witness, text,
};
use crate::lab::{self, RunOptions, Target};
use crate::services::Services;
use crate::syntax::{self, Breach};
use crate::tools::CodeView;

const RUNS: usize = 3;
/// Where the first runs disagree, this many give the rate.
const RUNS_IF_FLAKY: usize = 10;
/// One control would let a test that fails at random through twice as often.
const CONTROLS: usize = 2;

const ORDER: [CheckKind; 8] = [
    CheckKind::Untouched,
    CheckKind::Baseline,
    CheckKind::Ran,
    CheckKind::FaultModel,
    CheckKind::Control,
    CheckKind::Reproduces,
    CheckKind::Reach,
    CheckKind::Review,
];

/// That `test` shows a bug in `target`.
pub struct Claim<'a> {
    pub target: &'a Target,
    pub view: &'a CodeView,
    pub scenario: &'a Scenario,
    pub test: &'a TestFile,
    pub source: Source,
    /// Its first run, from `Lab::run_test`.
    pub first: &'a TestRun,
}

pub struct Judgement {
    pub signature: Signature,
    pub evidence: Evidence,
    /// Of a failing run.
    pub coverage: Option<Coverage>,
    /// Set where the sceptic is yet to be asked. Until then the evidence is only suspected.
    pub review: Option<PendingReview>,
}

struct Checker<'a> {
    services: &'a Services,
    claim: &'a Claim<'a>,
    checks: Vec<Check>,
    runs: Vec<RunLog>,
    failing: Option<Coverage>,
    control: Option<Coverage>,
}

/// Runs every check but the review. A model's own test is never confirmed without one.
pub async fn judge_test(services: &Services, claim: &Claim<'_>) -> Result<Judgement> {
    let mut checker = Checker {
        services,
        claim,
        checks: Vec::new(),
        runs: Vec::new(),
        failing: None,
        control: None,
    };
    checker.log("first run", claim.first);
    let mut review = None;
    if checker.check_mechanically().await? {
        let new_code = checker.new_blocks().is_some_and(|count| count > 0);
        let check = if services.model.is_some() {
            review = Some(PendingReview { no_new_code: checker.failing.is_some() && !new_code });
            Check::unfinished_review("the run was stopped before the review ended")
        } else if claim.source != Source::User {
            Check::missing(
                CheckKind::Review,
                "a model's test needs a review, and no model is configured",
            )
        } else if new_code || checker.is_unprofiled_panic() {
            Check::waived(CheckKind::Review, "nobody reviewed the assertion")
        } else if checker.failing.is_none() {
            Check::missing(
                CheckKind::Review,
                "with no coverage of the failing run, only a review tells a bug from a fake, and \
                 no model is configured",
            )
        } else {
            Check::missing(
                CheckKind::Review,
                "the trigger reached no new code, which a missing check and a fake have in common; \
                 only a review tells them apart, and no model is configured",
            )
        };
        checker.checks.push(check);
    }

    let Checker { mut checks, runs, failing, control, .. } = checker;
    let unreached = ORDER.iter().skip(checks.len());
    checks.extend(unreached.map(|kind| Check::missing(*kind, "an earlier check failed")));
    let signature = signature::of(claim, failing.as_ref(), control.as_ref());
    let mut scenario = claim.scenario.clone();
    if let Some((failing, control)) = failing.as_ref().zip(control.as_ref())
        && scenario.component.is_empty()
    {
        let measured = signature::triggered_function(claim, &signature.place, failing, control);
        scenario.component = measured.unwrap_or_default();
    }
    let evidence = Evidence {
        source: claim.source,
        found: jiff::Timestamp::now(),
        scenario,
        witness: Witness::Test(claim.test.clone()),
        outcome: claim.first.outcome.clone(),
        revision: claim.target.revision().clone(),
        verdict: Verdict::of(checks),
        runs,
        usage: Usage::default(),
        notes: Vec::new(),
    };
    Ok(Judgement { signature, evidence, coverage: failing, review })
}

impl Checker<'_> {
    /// Runs the checks in `ORDER` up to the review. False if one of them rejects the claim.
    async fn check_mechanically(&mut self) -> Result<bool> {
        let Claim { target, test, first, .. } = self.claim;
        let violation = match &first.outcome {
            Outcome::Violation { message } => Some(message.as_str()),
            _ => None,
        };
        let breach = syntax::convention_breach(target.language(), &test.code, violation);
        let (unequal_control, forgery) = match breach {
            Some(Breach::UnequalControl(reason)) => (Some(reason), None),
            Some(Breach::Forgery(reason)) => (None, Some(reason)),
            None => (None, None),
        };
        let baseline = Check::passed(CheckKind::Baseline, "the target builds without the test");
        for check in [self.untouched(), baseline, self.ran(forgery), self.fault_model()] {
            if !self.admit(check) {
                return Ok(false);
            }
        }
        let control = match unequal_control {
            Some(reason) => Check::failed(CheckKind::Control, reason),
            None => self.control().await?,
        };
        if !self.admit(control) {
            return Ok(false);
        }
        let reproduces = self.reproduces().await?;
        if reproduces.kind == CheckKind::Ran {
            self.checks.truncate(ORDER.iter().take_while(|kind| **kind != CheckKind::Ran).count());
        }
        Ok(self.admit(reproduces) && self.admit(self.reach()))
    }

    fn admit(&mut self, check: Check) -> bool {
        let open = check.allows() > Grade::Rejected;
        self.checks.push(check);
        open
    }

    fn log(&mut self, label: &str, run: &TestRun) {
        let (outcome, output) = (run.outcome.clone(), text::clip(&run.output, 16 << 10));
        self.runs.push(RunLog { label: label.to_owned(), outcome, seconds: run.seconds, output });
    }

    async fn run(&mut self, label: &str, options: RunOptions) -> Result<TestRun> {
        let Claim { target, test, .. } = self.claim;
        self.services.progress.stage(target.name(), &format!("gate: {label}"));
        let run = self.services.lab.run_test(target, test, options).await?;
        self.log(label, &run);
        Ok(run)
    }

    fn untouched(&self) -> Check {
        let Claim { target, test, first, .. } = self.claim;
        match (lab::cannot_add(target, test), first.touched.first()) {
            (Some(reason), _) => Check::failed(CheckKind::Untouched, reason),
            (_, Some(file)) => {
                Check::failed(CheckKind::Untouched, format!("the test changed {file} as it ran"))
            }
            _ => Check::passed(CheckKind::Untouched, format!("it only adds {}", test.path)),
        }
    }

    fn ran(&self, forgery: Option<String>) -> Check {
        let outcome = &self.claim.first.outcome;
        let detail = match (forgery, outcome) {
            (Some(reason), _) => reason,
            _ if outcome.is_candidate() => {
                return Check::passed(CheckKind::Ran, outcome.to_string());
            }
            (_, Outcome::Failed { .. }) => {
                format!("the test has no {VIOLATION_MARKER} in its failure; it {outcome}")
            }
            _ => format!("the test {outcome}"),
        };
        Check::failed(CheckKind::Ran, detail)
    }

    fn fault_model(&self) -> Check {
        let Claim { target, source, first, .. } = self.claim;
        let mut scenario = self.claim.scenario.clone();
        // The tolerance limits liveness claims, whichever category the author declared.
        if first.outcome.names_liveness() {
            scenario.category = Category::Liveness;
        }
        let protocol = target.protocol();
        let faults: Vec<String> = scenario.faults.iter().map(ToString::to_string).collect();
        let faults = if faults.is_empty() { "none".to_owned() } else { faults.join(", ") };
        let legal =
            format!("the declared faults ({faults}) are legal for a {} protocol", protocol.kind);
        let uncounted = scenario.nodes.is_none() && scenario.faulty_nodes.is_none();
        match scenario.outside_fault_model(protocol) {
            None => Check::passed(CheckKind::FaultModel, legal),
            Some(_)
                if *source == Source::User && uncounted && protocol.kind == ProtocolType::Bft =>
            {
                Check::passed(
                    CheckKind::FaultModel,
                    legal + "; the number of faulty nodes was not declared",
                )
            }
            Some(reason) => Check::failed(CheckKind::FaultModel, reason),
        }
    }

    async fn control(&mut self) -> Result<Check> {
        for number in 1..=CONTROLS {
            let options =
                RunOptions { control: true, coverage: number == 1, ..RunOptions::default() };
            let run = self.run(&format!("control {number}"), options).await?;
            if run.outcome != Outcome::Passed {
                let detail =
                    format!("with {TRIGGER_VARIABLE}=off it must pass, but gave: {}", run.outcome);
                return Ok(Check::failed(CheckKind::Control, detail));
            }
            if let Some(flaw) = runs::flaw_of_control(&run, self.claim.first) {
                let detail = format!("with {TRIGGER_VARIABLE}=off {flaw}");
                return Ok(Check::failed(CheckKind::Control, detail));
            }
            self.control = self.control.take().or(run.coverage);
        }
        Ok(Check::passed(CheckKind::Control, format!("with {TRIGGER_VARIABLE}=off it passed")))
    }

    /// Gives a failed `ran` instead, if a closer look shows that the crash is the test's own.
    async fn reproduces(&mut self) -> Result<Check> {
        let Claim { target, test, first, .. } = self.claim;
        let (mut runs, mut alike, mut repeats) = (0, 0, Vec::new());
        while runs < RUNS || (alike < runs && runs < RUNS_IF_FLAKY) {
            runs += 1;
            let options = RunOptions {
                control: false,
                coverage: alike == 0,
                repeat: runs == RUNS,
                trace_nulls: alike == 0 && first.outcome.is_null_dereference(),
            };
            let run = self.run(&format!("run {runs}"), options).await?;
            let is_the_tests = matches!(run.outcome, Outcome::Panicked { in_target: false, .. });
            if options.trace_nulls && is_the_tests && run.outcome.is_null_dereference() {
                return Ok(Check::failed(CheckKind::Ran, format!("the test {}", run.outcome)));
            }
            if runs::shows(target.language(), test, &run, &first.outcome) && run.touched.is_empty()
            {
                alike += 1;
                self.failing = self.failing.take().or(run.coverage);
            }
            repeats.extend(run.repeats);
        }
        let mut detail = format!("it failed the same way in {alike} of {runs} fresh runs");
        // Three runs let a coin's toss through once in eight times; repeats cost almost nothing.
        let passes = repeats.iter().filter(|passed| **passed).count();
        if passes > 0 {
            detail += &format!(", but passed {passes} of {} repeats", repeats.len());
        }
        let check = if alike == runs && passes == 0 { Check::passed } else { Check::failed };
        Ok(check(CheckKind::Reproduces, detail))
    }

    /// How many blocks of the target ran only with the trigger on.
    fn new_blocks(&self) -> Option<usize> {
        Some(self.failing.as_ref()?.blocks_beyond(self.control.as_ref()?))
    }

    fn is_unprofiled_panic(&self) -> bool {
        self.failing.is_none() && matches!(self.claim.first.outcome, Outcome::Panicked { .. })
    }

    fn reach(&self) -> Check {
        let detail = match (self.failing.as_ref().map(Coverage::blocks_run), self.new_blocks()) {
            (Some(0), _) => {
                return Check::failed(CheckKind::Reach, "none of the target's code ran");
            }
            (None, _) if self.is_unprofiled_panic() => {
                let detail = "a panic leaves no coverage profile, but its stack is in the target";
                return Check::waived(CheckKind::Reach, detail);
            }
            (None, _) if self.control.as_ref().is_some_and(|it| it.blocks_run() == 0) => {
                let detail = "none of the target's code ran in the control, and the failing run \
                              left no coverage profile";
                return Check::failed(CheckKind::Reach, detail);
            }
            (None, _) => {
                return Check::waived(CheckKind::Reach, "the failing run left no coverage profile");
            }
            (Some(blocks), Some(new @ 1..)) => {
                format!("{blocks} blocks of the target ran, {new} of them only with the trigger")
            }
            (Some(blocks), _) => {
                let skipped = self.control.as_ref().zip(self.failing.as_ref());
                let skipped =
                    skipped.map_or(0, |(control, failing)| control.blocks_beyond(failing));
                format!(
                    "{blocks} blocks of the target ran, but the trigger reached no new block; \
                     {skipped} ran only without it"
                )
            }
        };
        Check::passed(CheckKind::Reach, detail)
    }
}
