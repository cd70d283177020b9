//! Cuts a failing schedule down to one that a person can read, and that fails in the same way.

use anyhow::Result;

use super::link::Link;
use super::script::{Op, OpKind, Script, Setup, direction, ids};
use super::violation::Violation;

/// A stall counts only if it outlasts this many ticks: 150 election timeouts.
const STALL_TICKS: u32 = 600;
const BATCH: usize = 8;
/// Bounds the runs spent on one schedule.
const MAX_RUNS: usize = 6000;

/// A schedule, and how it fails.
#[derive(Clone)]
pub struct Failing {
    pub script: Script,
    pub violation: Box<Violation>,
}

struct Shrinker<'a> {
    link: &'a mut Link,
    best: Failing,
    runs: usize,
}

/// `None` if the failure was only a slow recovery.
pub fn shrink(link: &mut Link, failing: Failing) -> Result<Option<Failing>> {
    let mut script = failing.script.clone();
    for op in script.ops.iter_mut().filter(|op| op.kind == OpKind::Recover) {
        op.n = STALL_TICKS;
    }
    let mut shrinker = Shrinker { link, best: failing, runs: 0 };
    if shrinker.adopt_first(&[script])?.is_none() {
        return Ok(None);
    }
    loop {
        let before = shrinker.best.script.clone();
        for size in [16, 8, 4, 2, 1] {
            shrinker.exhaust(|script| without_runs_of(script, size))?;
        }
        shrinker.exhaust(simpler_clusters)?;
        shrinker.exhaust(simpler_ops)?;
        if shrinker.best.script == before {
            shrinker.exhaust(without_pairs)?;
        }
        if shrinker.best.script == before {
            return Ok(Some(shrinker.best));
        }
    }
}

impl Shrinker<'_> {
    /// Takes every candidate that still fails, in one pass over those that `propose` offers.
    fn exhaust(&mut self, propose: impl Fn(&Script) -> Vec<Script>) -> Result<()> {
        let mut tried = 0;
        while let Some(position) =
            self.adopt_first(propose(&self.best.script).get(tried..).unwrap_or_default())?
        {
            tried += position;
        }
        Ok(())
    }

    fn adopt_first(&mut self, candidates: &[Script]) -> Result<Option<usize>> {
        for (number, batch) in candidates.chunks(BATCH).enumerate() {
            if self.runs >= MAX_RUNS {
                break;
            }
            self.runs += batch.len();
            for (position, (judgement, ())) in self.link.run(batch, || ())?.into_iter().enumerate()
            {
                if let Some(violation) =
                    judgement.violation.filter(|new| is_same(new, &self.best.violation))
                {
                    self.best = Failing { script: judgement.script, violation };
                    return Ok(Some(number * BATCH + position));
                }
            }
        }
        Ok(None)
    }
}

/// A symptom that outlives its omen was never caused by it, so the omen may go.
fn is_same(new: &Violation, old: &Violation) -> bool {
    [old.identity(), old.symptom.clone()].contains(&new.identity()) && new.harm >= old.harm
}

fn edited(script: &Script, edit: impl FnOnce(&mut Vec<Op>)) -> Script {
    let mut script = script.clone();
    edit(&mut script.ops);
    script
}

fn without_runs_of(script: &Script, size: usize) -> Vec<Script> {
    let starts = (0..(script.ops.len() + 1).saturating_sub(size)).step_by(size.div_ceil(2));
    starts.map(|start| edited(script, |ops| drop(ops.drain(start..start + size)))).collect()
}

/// Some steps go only together, such as a crash and its restart. Others merge into a flow.
fn without_pairs(script: &Script) -> Vec<Script> {
    let count = script.ops.len().min(60);
    let merged = (1..count).map(|at| {
        edited(script, |ops| drop(ops.splice(at - 1..=at, [Op::new(OpKind::Settle, 0)])))
    });
    let pairs = (0..count).flat_map(|a| (a + 2..count).map(move |b| (a, b)));
    merged
        .chain(pairs.map(|(a, b)| edited(script, |ops| _ = (ops.remove(b), ops.remove(a)))))
        .collect()
}

fn simpler_ops(script: &Script) -> Vec<Script> {
    let changes = script.ops.iter().enumerate().flat_map(|(at, &op)| {
        simpler(op).into_iter().filter(move |&new| new != op).map(move |new| (at, new))
    });
    changes.map(|(at, new)| edited(script, |ops| ops[at] = new)).collect()
}

fn simpler(op: Op) -> Vec<Op> {
    let fewer_bits = |bits: u32| (0..32).map(move |bit| bits & !(1 << bit));
    match op.kind {
        OpKind::Deliver | OpKind::Settle => vec![Op::new(OpKind::Settle, 0)],
        OpKind::Duplicate => vec![Op { kind: OpKind::DeliverLate, ..op }],
        OpKind::Tick => vec![op.with_n(1)],
        OpKind::Compact => vec![op.with_n(0)],
        OpKind::Cut => vec![op.with_n(0), op.with_sort(direction::BOTH), Op { peer: 0, ..op }],
        OpKind::Change => fewer_bits(op.n).map(|n| op.with_n(n)).collect(),
        OpKind::Resume => fewer_bits(op.sort.into()).map(|sort| op.with_sort(sort as u8)).collect(),
        _ => Vec::new(),
    }
}

fn simpler_clusters(script: &Script) -> Vec<Script> {
    let setup = script.setup;
    let options = (0..32).map(|bit| Setup { options: setup.options & !(1 << bit), ..setup });
    // Starting from a membership can save the steps that led to it.
    let promoted = ids(!setup.voters).filter(|&id| id <= setup.nodes).map(|id| Setup {
        voters: setup.voters | 1 << id,
        learners: setup.learners & !(1 << id),
        ..setup
    });
    let setups = options.chain(promoted).filter(|&new| new != setup);
    let smaller = (1..=setup.nodes).rev().map(|id| without_node(script, id));
    let smaller = smaller.filter(|script| script.setup.voters != 0);
    setups.map(|setup| Script { setup, ops: script.ops.clone() }).chain(smaller).collect()
}

/// Drops a node and its steps, and renumbers those after it.
fn without_node(script: &Script, gone: u8) -> Script {
    let renumber = |id: u8| id - u8::from(id > gone);
    let squeeze =
        |set: u8| ids(set).filter(|&id| id != gone).fold(0, |set, id| set | 1 << renumber(id));
    let ops = script
        .ops
        .iter()
        .filter(|op| op.node != gone && (op.kind == OpKind::Cut || op.peer != gone));
    let ops = ops.map(|&op| {
        let peer = if op.kind == OpKind::Cut { squeeze(op.peer) } else { renumber(op.peer) };
        let [add, demote, remove, style] = op.n.to_le_bytes();
        let change = u32::from_le_bytes([squeeze(add), squeeze(demote), squeeze(remove), style]);
        Op {
            node: renumber(op.node),
            peer,
            n: if op.kind == OpKind::Change { change } else { op.n },
            ..op
        }
    });
    let Setup { nodes, voters, learners, options } = script.setup;
    let setup =
        Setup { nodes: nodes - 1, voters: squeeze(voters), learners: squeeze(learners), options };
    Script { setup, ops: ops.collect() }
}
