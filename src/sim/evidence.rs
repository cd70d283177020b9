//! Builds a finding's evidence from a shrunk schedule and its rerun in a fresh process.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

use super::adapter::build::Trust;
use super::check::violation::{BugIdentity, Harm, Violation};
use super::describe::Describer;
use super::explain::diagram;
use super::explain::narrative::Narrative;
use super::judge::Judge;
use super::manifest::Manifest;
use super::schedule::{Mutation, Op, Schedule, node_ids, stage};
use super::search::shrink::FailingSchedule;
use crate::domain::{
    Check, CheckKind, Conditions, Evidence, Fault, Outcome, Revision, RunLog, Scenario,
    ScheduleWitness, Signature, Source, Usage, Verdict, Witness, text,
};

/// The key that marks a stored schedule as judged without its family's rules.
pub const SHARED_CHECKS_ONLY: &str = "shared_checks_only";
const LATENT_NOTE: &str = "This run breaks a rule that safety rests on, and ends before any harm comes of it. \
                           A longer search may replace it with one that shows the harm.";

/// The result of running a schedule again, in a fresh adapter process.
pub struct Rerun {
    pub judge: Judge,
    /// The operations that had an effect.
    pub schedule: Schedule,
    pub narrative: Narrative,
    pub violation: Option<Box<Violation>>,
    pub seconds: f64,
}

impl Rerun {
    pub fn sentences(&self) -> Vec<String> {
        let (describer, violation) = (self.judge.describer(), self.violation.as_deref());
        self.narrative.sentences(describer, self.schedule.setup, violation)
    }
}

impl BugIdentity {
    pub fn signature(&self, target: &str) -> Signature {
        Signature {
            target: target.to_owned(),
            property: self.property.to_owned(),
            place: self.cause.clone(),
        }
    }
}

impl Violation {
    pub fn outcome(&self) -> Outcome {
        match self.panic.clone() {
            Some((site, message)) => Outcome::Panicked {
                message: text::one_line(&message, 300),
                place: site.line,
                in_target: true,
            },
            None => Outcome::Violation { message: self.message.clone() },
        }
    }
}

pub fn assemble(
    FailingSchedule { schedule, violation }: &FailingSchedule,
    conditions: Option<Conditions>,
    rerun: &Rerun,
    trust: Trust,
    revision: &Revision,
) -> Result<Evidence> {
    let mut wire = schedule.to_json()?;
    wire["fails"] = serde_json::json!(violation.identity());
    if rerun.judge.shared_checks_only {
        wire[SHARED_CHECKS_ONLY] = true.into();
    }
    let describer = rerun.judge.describer();
    let witness = ScheduleWitness {
        harm: violation.harm as u8,
        invariant: violation.invariant.to_string(),
        violation: format!("{}.", violation.message),
        setup: describer.setup(schedule.setup),
        steps: rerun.sentences(),
        options: rerun.judge.manifest.option_names(schedule.setup).map(str::to_owned).collect(),
        end_state: rerun.narrative.end_state().to_vec(),
        conditions,
        wire,
        svg: diagram::draw(&rerun.narrative, describer, schedule.setup, violation),
    };
    let outcome = rerun.violation.as_ref().map_or(Outcome::Passed, |again| again.outcome());
    let run = RunLog {
        label: "fresh process".to_owned(),
        outcome,
        seconds: rerun.seconds,
        output: String::new(),
    };
    Ok(Evidence {
        source: Source::Sim,
        found: Timestamp::now(),
        scenario: scenario(describer, schedule, violation, &witness),
        witness: Witness::Schedule(witness),
        outcome: violation.outcome(),
        revision: revision.clone(),
        verdict: verdict(violation, rerun, trust),
        runs: vec![run],
        usage: Usage::default(),
        notes: (violation.harm == Harm::Latent)
            .then(|| LATENT_NOTE.to_owned())
            .into_iter()
            .collect(),
    })
}

fn verdict(violation: &Violation, rerun: &Rerun, trust: Trust) -> Verdict {
    let signatures = match rerun.judge.manifest.is_byzantine() {
        true => ", with the library's real signatures",
        false => "",
    };
    let reproduces = if rerun.violation.as_deref() == Some(violation) {
        Check::passed(
            CheckKind::Reproduces,
            format!("the shrunk schedule fails in the same way in a fresh process{signatures}"),
        )
    } else {
        Check::failed(
            CheckKind::Reproduces,
            format!("the shrunk schedule ends differently in a fresh process{signatures}"),
        )
    };
    let adapter = match trust {
        Trust::BuiltIn(access) => Check::passed(
            CheckKind::Adapter,
            format!("a built-in adapter drove the library {access}"),
        ),
        Trust::Trusted => {
            Check::passed(CheckKind::Adapter, "the catalog marks this adapter as trusted")
        }
        Trust::Untrusted => Check::failed(
            CheckKind::Adapter,
            "the adapter is the user's own, and the catalog does not mark it as trusted",
        ),
    };
    let caveat = violation.caveat.and_then(|it| rerun.judge.manifest.caveats.get(&it));
    let promised = caveat.map(|warning| {
        let warning = text::one_line(warning, 300);
        Check::failed(CheckKind::Promised, format!("a documented caveat covers this: {warning}"))
    });
    Verdict::of([reproduces, adapter].into_iter().chain(promised).collect())
}

fn scenario(
    describer: Describer,
    schedule: &Schedule,
    violation: &Violation,
    witness: &ScheduleWitness,
) -> Scenario {
    let (expected, impact) = violation.invariant.guarantee_and_impact();
    let BugIdentity { property, cause } = violation.identity();
    let site = violation.panic.as_ref().map(|(site, _)| site.name.as_str());
    let title = match site {
        Some(site) => format!("panic in {}", site.rsplit([' ', '/']).next().unwrap_or(site)),
        None => format!("{} {cause}", violation.invariant.name_prefix()),
    };
    let count = |set: u8| describer.manifest.is_byzantine().then_some(set.count_ones());
    Scenario {
        name: scenario_name(&title),
        category: violation.invariant.category().following(property),
        component: site.map_or_else(|| property.replace('_', " "), str::to_owned),
        faults: faults(describer.manifest, schedule),
        hypothesis: format!("{}. What sets this failure apart: {cause}.", violation.message),
        preconditions: vec![witness.setup.clone()],
        steps: schedule.ops.iter().map(|&op| describer.step(op, schedule.setup)).collect(),
        expected: expected.to_owned(),
        impact: impact.to_owned(),
        nodes: count(schedule.setup.voters),
        faulty_nodes: count(schedule.setup.faulty),
        plan: None,
    }
}

fn scenario_name(title: &str) -> String {
    const STOP_WORDS: [&str; 9] = ["a", "an", "the", "is", "are", "that", "it", "of", "for"];
    let words = title.split(|c: char| !c.is_ascii_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(word)).take(8);
    words.map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn faults(manifest: &Manifest, schedule: &Schedule) -> Vec<Fault> {
    let crashed_node = |op: &Op| match *op {
        Op::Crash { node } | Op::CrashInWrite { node, .. } => Some(node),
        _ => None,
    };
    let crashed: Vec<u8> = schedule.ops.iter().filter_map(crashed_node).collect();
    let restarts = |left_out: u8| crashed.iter().any(|&it| node_ids(left_out).all(|id| id != it));
    let faults = schedule.ops.iter().filter_map(|op| match *op {
        _ if crashed_node(op).is_some() => Some(Fault::NodeCrash),
        Op::Restart { .. } => Some(Fault::NodeRestart),
        Op::Recover { left_out, .. } if restarts(left_out) => Some(Fault::NodeRestart),
        Op::Cut { .. } => Some(Fault::NetworkPartition),
        Op::DeliverLate(_) => Some(Fault::NetworkDelay),
        Op::Drop(_) => Some(Fault::MessageDrop),
        Op::Deliver(_) => Some(Fault::MessageReorder),
        Op::Duplicate(_) => Some(Fault::MessageDuplicate),
        Op::Stall { stages, .. } if !crashed.is_empty() && stages & stage::DISK != 0 => {
            Some(Fault::DiskFailure)
        }
        Op::Round(round) if round.group | round.muted != 0 => Some(Fault::NetworkPartition),
        Op::Reset { .. } => Some(Fault::MessageDrop),
        Op::Mutate { mutation, .. } => Some(byzantine_fault(manifest, mutation)),
        _ => None,
    });
    let setup = schedule.setup;
    let twins = (setup.identity(setup.nodes) != setup.nodes).then_some(Fault::Equivocation);
    faults.chain(twins).collect::<BTreeSet<Fault>>().into_iter().collect()
}

fn byzantine_fault(manifest: &Manifest, mutation: Mutation) -> Fault {
    match manifest.field(mutation.field) {
        Some(field) if field.signature || !mutation.resigned => Fault::InvalidSignature,
        _ if mutation.withholds() => Fault::SelectiveSend,
        _ => Fault::ByzantineMessage,
    }
}
