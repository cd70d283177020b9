//! Turns a shrunk schedule and its fresh run into the evidence of a finding.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

use super::adapter::Trust;
use super::diagram;
use super::script::{OpKind, Script, stage};
use super::story::Story;
use super::violation::{Harm, Identity, Violation};
use super::words;
use crate::domain::{
    Check, CheckKind, Evidence, Fault, Outcome, Revision, RunLog, Scenario, Schedule, Signature,
    Source, Usage, Verdict, Witness,
};

const LATENT: &str = "This run breaks a rule that safety rests on, and ends before any harm comes of it. \
                      A longer search may replace it with one that shows the harm.";

/// A schedule's run in a process of its own.
pub struct Rerun {
    pub story: Story,
    pub violation: Option<Box<Violation>>,
    pub seconds: f64,
}

impl Identity {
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
            Some((place, message)) => {
                Outcome::Panicked { message, place: place.line, in_target: true }
            }
            None => Outcome::Violation { message: self.message.clone() },
        }
    }
}

pub fn assemble(
    script: &Script,
    violation: &Violation,
    rerun: &Rerun,
    trust: Trust,
    revision: &Revision,
) -> Result<Evidence> {
    let mut wire = script.to_json()?;
    wire["fails"] = serde_json::json!(violation.identity());
    let schedule = Schedule {
        harm: violation.harm as u8,
        invariant: violation.invariant.to_string(),
        violation: format!("{}.", violation.message),
        setup: words::setup(script.setup),
        steps: rerun.story.sentences(script.setup),
        wire,
        svg: diagram::draw(&rerun.story, script.setup, violation),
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
        scenario: scenario(script, violation, &schedule),
        witness: Witness::Schedule(schedule),
        outcome: violation.outcome(),
        revision: revision.clone(),
        verdict: verdict(violation, rerun, trust),
        runs: vec![run],
        usage: Usage::default(),
        notes: (violation.harm == Harm::Latent).then(|| LATENT.to_owned()).into_iter().collect(),
    })
}

fn verdict(violation: &Violation, rerun: &Rerun, trust: Trust) -> Verdict {
    let reproduces = if rerun.violation.as_deref() == Some(violation) {
        Check::passed(
            CheckKind::Reproduces,
            "the shrunk schedule fails in the same way in a fresh process",
        )
    } else {
        Check::failed(
            CheckKind::Reproduces,
            "the shrunk schedule ends differently in a fresh process",
        )
    };
    let adapter = match trust {
        Trust::BuiltIn => Check::passed(
            CheckKind::Adapter,
            "a built-in adapter drove the library through its public API, apart from one private \
             field in etcd raft, the random election timeout",
        ),
        Trust::Trusted => {
            Check::passed(CheckKind::Adapter, "the catalog marks this adapter as trusted")
        }
        Trust::Untrusted => Check::failed(
            CheckKind::Adapter,
            "the adapter is the user's own, and the catalog does not mark it as trusted",
        ),
    };
    Verdict::of(vec![reproduces, adapter])
}

fn scenario(script: &Script, violation: &Violation, schedule: &Schedule) -> Scenario {
    let (expected, impact) = violation.invariant.promise_and_impact();
    let Identity { property, cause } = violation.identity();
    let place = violation.panic.as_ref().map(|(place, _)| place.name.as_str());
    let title = match place {
        Some(place) => format!("panic in {}", place.rsplit([' ', '/']).next().unwrap_or(place)),
        None => format!("{} {cause}", violation.invariant.headline()),
    };
    Scenario {
        name: camel_case(&title),
        category: violation.invariant.category(),
        component: place.map_or_else(|| property.replace('_', " "), str::to_owned),
        faults: faults(script),
        hypothesis: format!("{}. What sets this failure apart: {cause}.", violation.message),
        preconditions: vec![schedule.setup.clone()],
        steps: script.ops.iter().map(|&op| words::step(op, script.setup)).collect(),
        expected: expected.to_owned(),
        impact: impact.to_owned(),
        nodes: None,
        faulty_nodes: None,
        plan: None,
    }
}

fn camel_case(title: &str) -> String {
    const FILLERS: [&str; 9] = ["a", "an", "the", "is", "are", "that", "it", "of", "for"];
    let words = title.split(|c: char| !c.is_ascii_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !FILLERS.contains(word)).take(8);
    words.map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn faults(script: &Script) -> Vec<Fault> {
    let crashes = script.ops.iter().any(|op| op.kind == OpKind::Crash);
    let faults = script.ops.iter().filter_map(|op| match op.kind {
        OpKind::Crash => Some(Fault::NodeCrash),
        OpKind::Restart => Some(Fault::NodeRestart),
        OpKind::Recover if crashes => Some(Fault::NodeRestart),
        OpKind::Cut => Some(Fault::NetworkPartition),
        OpKind::DeliverLate => Some(Fault::NetworkDelay),
        OpKind::Drop => Some(Fault::MessageDrop),
        OpKind::Deliver => Some(Fault::MessageReorder),
        OpKind::Duplicate => Some(Fault::MessageDuplicate),
        OpKind::Stall if crashes && op.sort & stage::DISK != 0 => Some(Fault::DiskFailure),
        _ => None,
    });
    faults.collect::<BTreeSet<Fault>>().into_iter().collect()
}
