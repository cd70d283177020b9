//! Checks a trace against the invariants, up to its end or its first harmful violation.

pub mod cluster;
pub mod node;
pub mod panic_site;
mod rules;
pub mod violation;

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use super::adapter::trace::{TraceEvent, take_event};
use super::schedule::{Schedule, first_nodes};
use crate::domain::text;
use cluster::{Cluster, REMOVED_LEADER};
use panic_site::LibrarySource;
use violation::{Harm, Invariant, RuleResult, Violation};

/// Sees each event, with the cluster as it was just before.
pub trait Observer {
    fn observe(&mut self, cluster: &Cluster, node: u8, event: &TraceEvent);
}

impl Observer for () {
    fn observe(&mut self, _: &Cluster, _: u8, _: &TraceEvent) {}
}

pub struct CheckedTrace {
    /// The operations that had an effect, with their selectors resolved, up to any harmful
    /// violation.
    pub schedule: Schedule,
    pub violation: Option<Box<Violation>>,
    /// The number of operations up to a latent violation. Checking goes on after one, to see
    /// whether harm follows.
    pub latent_at: Option<usize>,
}

/// An error means that the trace is malformed, which says nothing about the library.
pub fn check_trace(
    schedule: &Schedule,
    mut trace: &[u8],
    library: &LibrarySource,
    observer: &mut impl Observer,
) -> Result<CheckedTrace> {
    let mut cluster = Cluster::new(schedule.setup);
    let mut exact = Schedule { setup: schedule.setup, ops: Vec::with_capacity(schedule.ops.len()) };
    let (mut started, mut latent) = (0, None);
    while !trace.is_empty() {
        let (id, event) = take_event(&mut trace)?;
        check_well_formed(&cluster, id, &event)?;
        observer.observe(&cluster, id, &event);
        match event {
            TraceEvent::Step(op) => exact.ops.push(op),
            TraceEvent::Start(_) => started |= 1 << id,
            _ => {}
        }
        let result = match event {
            TraceEvent::Panic(text) => panic_violation(&cluster, id, text, library),
            _ => cluster.check(id, &event),
        };
        if let Err(mut violation) = result {
            if violation.invariant != Invariant::ReadsAreNotStale {
                violation.earlier_cause = violation.earlier_cause.or(cluster.earlier_cause);
            }
            if violation.harm > Harm::Latent {
                return Ok(CheckedTrace {
                    schedule: exact,
                    violation: Some(violation),
                    latent_at: None,
                });
            }
            cluster.earlier_cause = cluster.earlier_cause.or(violation.earlier_cause);
            latent.get_or_insert((violation, exact.ops.len()));
        }
        cluster.record(id, &event);
    }
    ensure!(
        started == first_nodes(schedule.setup.nodes),
        "it does not start each node of the cluster"
    );
    ensure!(exact.ops.len() <= schedule.ops.len(), "it has more steps than its schedule");
    let (violation, latent_at) = latent.unzip();
    Ok(CheckedTrace {
        schedule: exact,
        violation: violation.or_else(|| cluster.check_progress().err()),
        latent_at,
    })
}

/// Rejects events that no library can cause, and that therefore show a bug in the adapter.
#[inline]
fn check_well_formed(cluster: &Cluster, id: u8, event: &TraceEvent) -> Result<()> {
    let node = cluster.node(id);
    match *event {
        TraceEvent::Step(_) | TraceEvent::Panic(_) => return Ok(()),
        TraceEvent::Start(meta) => {
            ensure!(
                meta.index <= cluster.last_committed(),
                "n{id} starts from a state that nobody applied"
            );
            return Ok(());
        }
        TraceEvent::Receive { message } => {
            let sent = cluster.sent.get(message);
            ensure!(
                sent.is_some_and(|sent| sent.message.to == id),
                "n{id} receives a message that nobody sent it"
            );
        }
        TraceEvent::Members { index, .. } => {
            ensure!(index == node.applied, "n{id} changes its members without applying an entry");
        }
        _ => {}
    }
    ensure!(node.up, "n{id} acts while it is stopped");
    Ok(())
}

fn panic_violation(cluster: &Cluster, id: u8, report: &str, library: &LibrarySource) -> RuleResult {
    let (place, message) = report.split_once('\n').unwrap_or(("", report));
    let (place, node) = (library.locate(place), cluster.node(id));
    let site =
        if node.is_leader() && !node.members.has_voter(id) { REMOVED_LEADER } else { &place.name };
    let (cause, message) =
        (format!("{site}: {}", mask_values(message)), text::one_line(message, 300));
    let result = Invariant::NoPanic.violated(
        id,
        &cause,
        format!("n{id} panics at {}: {message}", place.line),
    );
    result.map_err(|violation| Box::new(Violation { panic: Some((place, message)), ..*violation }))
}

/// Masks the values that vary between runs: "index 3 is out" becomes "index _ is out".
fn mask_values(message: &str) -> String {
    static VALUES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{.*|\b(0x[0-9a-f]+|\d+)\b").expect("a valid pattern"));
    text::one_line(&VALUES.replace_all(message.lines().next().unwrap_or_default(), "_"), 120)
}
