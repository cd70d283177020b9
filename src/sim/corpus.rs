//! The schedules that reached new states, and the new schedules that grow from them.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::coverage::Seen;
use super::mix::{Mix, draw_setup};
use super::script::{Op, OpKind, Script};
use super::violation::Identity;
use super::writer::Writer;
use crate::domain::Plan;

const CAPACITY: usize = 20_000;
const RIVALS: usize = 5;
const FRESH_PERCENT: u8 = 50;
/// The share of the runs that follow a lead: while the last one is new, and after that.
const LEAD_PERCENTS: [u8; 2] = [20, 5];
const NEW_FOR_RUNS: u32 = 10_000;
/// A longer start costs more to run than its state is worth.
const MAX_KEPT_OPS: u16 = 90;
/// Enough for each node to be first to time out, twice. A stall is confirmed with far more.
const HEALING_TICKS: u32 = 120;

struct Kept {
    /// It ends where it reaches its state.
    script: Script,
    state: u32,
}

pub struct Corpus {
    pub seen: Seen,
    kept: Vec<Kept>,
    /// The shrunk witnesses of the bugs that have not yet been seen to do harm.
    leads: BTreeMap<Identity, Script>,
    runs_since_lead: u32,
}

impl Corpus {
    pub fn new() -> Self {
        Self { seen: Seen::new(), kept: Vec::new(), leads: BTreeMap::new(), runs_since_lead: 0 }
    }

    pub fn follow(&mut self, bug: Identity, witness: Script) {
        if self.leads.insert(bug, witness).is_none() {
            self.runs_since_lead = 0;
        }
    }

    pub fn drop_lead(&mut self, bug: &Identity) {
        self.leads.remove(bug);
    }

    /// Counts a run's states, and keeps its start for each that it reached first or fastest.
    pub fn learn(&mut self, script: &Script, states: &[(u32, u16)]) {
        self.runs_since_lead = self.runs_since_lead.saturating_add(1);
        for &(state, ops) in states.iter().filter(|&&(_, ops)| ops <= MAX_KEPT_OPS) {
            if self.seen.visit(state, ops) {
                let ops = script.ops.iter().take(ops.into()).copied().collect();
                self.kept.push(Kept { script: Script { setup: script.setup, ops }, state });
            }
        }
        if self.kept.len() > CAPACITY {
            let seen = &self.seen;
            self.kept.retain(|kept| kept.script.ops.len() <= seen.get(kept.state).shortest.into());
            self.kept.sort_by_cached_key(|kept| seen.get(kept.state).visits);
            self.kept.truncate(CAPACITY * 3 / 4);
        }
    }

    /// Prefers a rare state. Each use visits it again, so that its turn passes.
    fn choose(&self, rng: &mut Rng) -> Option<&Script> {
        let count = u32::try_from(self.kept.len()).ok().filter(|&count| count > 0)?;
        let rivals = (0..RIVALS).map(|_| &self.kept[rng.u32(..count) as usize]);
        rivals.min_by_key(|kept| self.seen.get(kept.state).visits).map(|kept| &kept.script)
    }

    /// A fresh schedule, or one that carries on from a kept one.
    pub fn guided(&self, rng: &mut Rng, plan: &Plan) -> Script {
        let mix = Mix::draw(rng, plan);
        let lead_percent = LEAD_PERCENTS[usize::from(self.runs_since_lead > NEW_FOR_RUNS)];
        if !self.leads.is_empty() && rng.u8(..100) < lead_percent {
            let lead = self.leads.values().nth(rng.u32(..self.leads.len() as u32) as usize);
            if let Some(lead) = lead {
                return aggravated(rng, &mix, lead.clone());
            }
        }
        let parent = if rng.u8(..100) < FRESH_PERCENT { None } else { self.choose(rng) };
        let Some(mut script) = parent.cloned() else { return fresh(rng, &mix, plan) };
        script.setup.options |=
            plan.focus.iter().fold(0, |bits, &option| bits | 1 << option as u32);
        if rng.u8(..4) == 0 {
            disturb(rng, &mix, &mut script);
        }
        let actions = rng.u32(4..30);
        Writer { rng, mix: &mix, setup: script.setup, ops: &mut script.ops }.add_random(actions);
        healed(script)
    }
}

pub fn plain(rng: &mut Rng) -> Script {
    fresh(rng, &Mix::plain(), &Plan::default())
}

fn fresh(rng: &mut Rng, mix: &Mix, plan: &Plan) -> Script {
    let (setup, mut ops) = (draw_setup(rng, plan), Vec::with_capacity(128));
    let (actions, with_leader) = (rng.u32(15..80), rng.u8(..5) > 0 || !plan.prefix.is_empty());
    let mut writer = Writer { rng, mix, setup, ops: &mut ops };
    if with_leader {
        writer.elect_first_leader();
    }
    plan.prefix.iter().for_each(|&action| writer.add(action));
    writer.add_random(actions);
    healed(Script { setup, ops })
}

/// Replaces up to two operations, anywhere, with an action.
fn disturb(rng: &mut Rng, mix: &Mix, script: &mut Script) {
    let rest = script.ops.split_off(rng.u32(..=script.ops.len() as u32) as usize);
    Writer { rng, mix, setup: script.setup, ops: &mut script.ops }.add_random(1);
    script.ops.extend(rest.iter().skip(rng.u8(..3) as usize));
}

/// Adds a few actions in the middle of a schedule, and a few after it.
fn aggravated(rng: &mut Rng, mix: &Mix, mut script: Script) -> Script {
    let rest = script.ops.split_off(rng.u32(..=script.ops.len() as u32) as usize);
    let (within, after) = (rng.u32(1..6), rng.u32(..6));
    let mut writer = Writer { rng, mix, setup: script.setup, ops: &mut script.ops };
    writer.add_random(within);
    writer.ops.extend(rest);
    writer.add_random(after);
    script
}

/// Healing adds a seventh to a run's time, and is the only way to see a stall.
fn healed(mut script: Script) -> Script {
    script.ops.push(Op::new(OpKind::Recover, 0).with_n(HEALING_TICKS));
    script
}
