//! Reads a trace to its end or to its first violation, and names the cause.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use super::cluster::{Cluster, REMOVED_LEADER};
use super::library::Library;
use super::script::{Script, first};
use super::trace::{Event, take_event};
use super::violation::{Harm, Invariant, Ruling, Violation};
use crate::domain::text;

/// Sees each event, with the cluster as it was just before.
pub trait Observer {
    fn observe(&mut self, cluster: &Cluster, node: u8, event: &Event);
}

impl Observer for () {
    fn observe(&mut self, _: &Cluster, _: u8, _: &Event) {}
}

pub struct Judgement {
    /// The steps that did something, in their exact form, up to any violation.
    pub script: Script,
    pub violation: Option<Box<Violation>>,
    /// A run goes on after a latent violation, to see what comes of it. It came within this many steps.
    pub latent_at: Option<usize>,
}

/// An error means that the trace is malformed, which says nothing about the library.
pub fn judge(
    script: &Script,
    mut trace: &[u8],
    library: &Library,
    observer: &mut impl Observer,
) -> Result<Judgement> {
    let mut cluster = Cluster::new(script.setup);
    let mut exact = Script { setup: script.setup, ops: Vec::with_capacity(script.ops.len()) };
    let (mut started, mut latent) = (0, None);
    while !trace.is_empty() {
        let (id, event) = take_event(&mut trace)?;
        check_form(&cluster, id, &event)?;
        observer.observe(&cluster, id, &event);
        match event {
            Event::Step(op) => exact.ops.push(op),
            Event::Start(_) => started |= 1 << id,
            _ => {}
        }
        let ruling = match event {
            Event::Panic(text) => panic(&cluster, id, text, library),
            _ => cluster.check(id, &event),
        };
        if let Err(mut violation) = ruling {
            if violation.invariant != Invariant::ReadsAreNotStale {
                violation.omen = violation.omen.or(cluster.omen);
            }
            if violation.harm > Harm::Latent {
                return Ok(Judgement {
                    script: exact,
                    violation: Some(violation),
                    latent_at: None,
                });
            }
            cluster.omen = cluster.omen.or(violation.omen);
            latent.get_or_insert((violation, exact.ops.len()));
        }
        cluster.record(id, &event);
    }
    ensure!(started == first(script.setup.nodes), "it does not start each node of the cluster");
    ensure!(exact.ops.len() <= script.ops.len(), "it has more steps than its schedule");
    let (violation, latent_at) = latent.unzip();
    Ok(Judgement {
        script: exact,
        violation: violation.or_else(|| cluster.check_progress().err()),
        latent_at,
    })
}

/// What no library can cause: these are the adapter's own bookkeeping.
#[inline]
fn check_form(cluster: &Cluster, id: u8, event: &Event) -> Result<()> {
    let node = cluster.node(id);
    match *event {
        Event::Step(_) | Event::Panic(_) => return Ok(()),
        Event::Start(image) => {
            ensure!(
                image.index <= cluster.last_committed(),
                "n{id} starts from a state that nobody applied"
            );
            return Ok(());
        }
        Event::Receive { message } => {
            let sent = cluster.sent.get(message);
            ensure!(
                sent.is_some_and(|sent| sent.message.to == id),
                "n{id} receives a message that nobody sent it"
            );
        }
        Event::Members { index, .. } => {
            ensure!(index == node.applied, "n{id} changes its members without applying an entry");
        }
        _ => {}
    }
    ensure!(node.up, "n{id} acts while it is stopped");
    Ok(())
}

fn panic(cluster: &Cluster, id: u8, report: &str, library: &Library) -> Ruling {
    let (place, message) = report.split_once('\n').unwrap_or(("", report));
    let (place, node) = (library.locate(place), cluster.node(id));
    let site =
        if node.leads() && !node.members.has_voter(id) { REMOVED_LEADER } else { &place.name };
    let (cause, message) = (format!("{site}: {}", pattern(message)), text::one_line(message, 300));
    let ruling =
        Invariant::NoPanic.broken(id, &cause, format!("n{id} panics at {}: {message}", place.line));
    ruling.map_err(|violation| Box::new(Violation { panic: Some((place, message)), ..*violation }))
}

/// A panic's message without the values of one run.
fn pattern(message: &str) -> String {
    static VALUES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{.*|\b(0x[0-9a-f]+|\d+)\b").expect("a valid pattern"));
    text::one_line(&VALUES.replace_all(message.lines().next().unwrap_or_default(), "_"), 120)
}
