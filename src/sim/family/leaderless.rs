//! The family of protocols in which only conflicting writes have a common order.
//!
//! A node's decision is its execution of a write, and positions mean nothing across nodes.

use anyhow::{Result, ensure};

use super::{Family, Model, NoFamily};
use crate::sim::adapter::event::{Event, is_write};
use crate::sim::check::Rules;
use crate::sim::check::history::History;
use crate::sim::check::violation::Invariant::{Agreement, Linearizability, Validity};
use crate::sim::check::violation::RuleResult;
use crate::sim::describe::{self, Words};
use crate::sim::manifest::Manifest;
use crate::sim::schedule::repertoire::FamilyActions;
use crate::sim::schedule::{OpKind, Setup};

/// The option under which a write's key is its number modulo `KEYS`. Without it, all writes conflict.
const SEVERAL_KEYS: u8 = 0;
const KEYS: usize = 3;

pub struct Leaderless;

impl FamilyActions for Leaderless {}

impl Family for Leaderless {
    fn accept(&self, manifest: &Manifest) -> Result<()> {
        ensure!(
            !manifest.offers(OpKind::Read) && manifest.leader_state().is_none(),
            "its manifest offers reads or a leader, which the family `leaderless` does not have"
        );
        ensure!(
            manifest.options.get(&SEVERAL_KEYS).is_some_and(|it| it.name == "several_keys"),
            "in the family `leaderless`, option 0 must be `several_keys`"
        );
        NoFamily.accept(manifest)
    }

    fn words(&self) -> &'static Words {
        &Words::USUAL
    }

    fn model(&self, _: &Manifest, setup: Setup) -> Box<dyn Model> {
        Box::new(KeyOrders { has_several_keys: setup.has(SEVERAL_KEYS), ..KeyOrders::default() })
    }
}

#[derive(Default)]
struct KeyOrders {
    has_several_keys: bool,
    /// For each key, its writes as the first node to get that far executed them.
    orders: [Vec<u32>; KEYS],
    /// By node and key: how many of them it has executed since it started.
    executed: [[usize; KEYS]; 8],
    /// Each acknowledged write, with how many requests had begun by then.
    acknowledged: Vec<(u32, usize)>,
}

impl KeyOrders {
    fn key(&self, write: u32) -> usize {
        if self.has_several_keys { write as usize % KEYS } else { 0 }
    }

    fn check_execution(&self, history: &History, id: u8, write: u32) -> RuleResult {
        let (key, ours) = (self.key(write), describe::value(write));
        let (order, done) = (&self.orders[key], self.executed[usize::from(id)][key]);
        let Some(request) = history.request(write) else {
            let message = format!("n{id} executes the value {write}, which no client wrote");
            return Validity.violated(id, "a value is decided that nobody proposed", message);
        };
        if let Some(&first) = order.get(done) {
            let theirs = describe::value(first);
            return match first == write {
                true => Ok(()),
                false => Agreement.violated(
                    id,
                    "conflicting writes are executed in different orders",
                    format!(
                        "n{id} executes {ours} where {theirs}, to the same key, was executed first"
                    ),
                ),
            };
        }
        let is_skipped = |&&(earlier, begun): &&(u32, usize)| {
            begun <= request.order && self.key(earlier) == key && !order.contains(&earlier)
        };
        let Some(&(earlier, _)) = self.acknowledged.iter().find(is_skipped) else { return Ok(()) };
        let message = format!(
            "n{id} executes {ours} without {}, to the same key, which was acknowledged before that began",
            describe::value(earlier)
        );
        Linearizability.violated(id, "a write is ordered before an earlier one", message)
    }
}

impl Rules for KeyOrders {
    /// A node that restarts executes everything again.
    fn can_start_at(&self, _: &History, position: u32) -> bool {
        position == 0
    }

    fn check(&mut self, history: &History, id: u8, event: &Event) -> RuleResult {
        match *event {
            Event::Decide { value, .. } if is_write(value) => {
                self.check_execution(history, id, value)
            }
            _ => Ok(()),
        }
    }

    fn record(&mut self, history: &History, id: u8, event: &Event) {
        match *event {
            Event::Start(_) => self.executed[usize::from(id)] = [0; KEYS],
            Event::Decide { value, .. } if is_write(value) => {
                let key = self.key(value);
                let done = &mut self.executed[usize::from(id)][key];
                self.orders[key].extend((*done == self.orders[key].len()).then_some(value));
                *done += 1;
            }
            Event::Acknowledge { write, .. } => {
                self.acknowledged.push((write, history.requests.len()))
            }
            _ => {}
        }
    }
}

impl Model for KeyOrders {}
