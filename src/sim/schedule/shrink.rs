//! Shrinking: removes and simplifies operations, nodes and options for as long as a schedule fails
//! in the same way.

use anyhow::Result;

use super::{Op, OpKind, Schedule, Setup, direction, node_ids};
use crate::sim::adapter::connection::AdapterConnection;
use crate::sim::check::violation::Violation;

/// A stall counts only if it outlasts this many ticks: 150 election timeouts.
const STALL_TICKS: u32 = 600;
const BATCH_SIZE: usize = 8;
/// Bounds the runs spent on one schedule.
const MAX_RUNS: usize = 6000;

/// A schedule, and how it fails.
#[derive(Clone)]
pub struct FailingSchedule {
    pub schedule: Schedule,
    pub violation: Box<Violation>,
}

struct Shrinker<'a> {
    connection: &'a mut AdapterConnection,
    best: FailingSchedule,
    runs: usize,
}

/// `None` if the failure disappears with more time to recover: the cluster was slow, not stalled.
pub fn shrink(
    connection: &mut AdapterConnection,
    failing: FailingSchedule,
) -> Result<Option<FailingSchedule>> {
    let mut schedule = failing.schedule.clone();
    for op in schedule.ops.iter_mut().filter(|op| op.kind == OpKind::Recover) {
        op.n = STALL_TICKS;
    }
    let mut shrinker = Shrinker { connection, best: failing, runs: 0 };
    if shrinker.accept_first_failing(&[schedule])?.is_none() {
        return Ok(None);
    }
    loop {
        let before = shrinker.best.schedule.clone();
        for size in [16, 8, 4, 2, 1] {
            shrinker.run_pass(|schedule| without_chunks(schedule, size))?;
        }
        shrinker.run_pass(simpler_clusters)?;
        shrinker.run_pass(simpler_ops)?;
        if shrinker.best.schedule == before {
            shrinker.run_pass(without_pairs)?;
        }
        if shrinker.best.schedule == before {
            return Ok(Some(shrinker.best));
        }
    }
}

impl Shrinker<'_> {
    /// Goes once through the candidates from `propose`, and accepts each that still fails.
    fn run_pass(&mut self, propose: impl Fn(&Schedule) -> Vec<Schedule>) -> Result<()> {
        let mut tried = 0;
        while let Some(position) = self
            .accept_first_failing(propose(&self.best.schedule).get(tried..).unwrap_or_default())?
        {
            tried += position;
        }
        Ok(())
    }

    fn accept_first_failing(&mut self, candidates: &[Schedule]) -> Result<Option<usize>> {
        for (number, batch) in candidates.chunks(BATCH_SIZE).enumerate() {
            if self.runs >= MAX_RUNS {
                break;
            }
            self.runs += batch.len();
            for (position, (checked, ())) in
                self.connection.run(batch, || ())?.into_iter().enumerate()
            {
                if let Some(violation) =
                    checked.violation.filter(|new| is_same_failure(new, &self.best.violation))
                {
                    self.best = FailingSchedule { schedule: checked.schedule, violation };
                    return Ok(Some(number * BATCH_SIZE + position));
                }
            }
        }
        Ok(None)
    }
}

/// A candidate may drop the earlier cause if the symptom remains, since that shows that it was not
/// the real cause. It may not show less harm.
fn is_same_failure(new: &Violation, old: &Violation) -> bool {
    [old.identity(), old.symptom.clone()].contains(&new.identity()) && new.harm >= old.harm
}

fn edited(schedule: &Schedule, edit: impl FnOnce(&mut Vec<Op>)) -> Schedule {
    let mut schedule = schedule.clone();
    edit(&mut schedule.ops);
    schedule
}

fn without_chunks(schedule: &Schedule, size: usize) -> Vec<Schedule> {
    let starts = (0..(schedule.ops.len() + 1).saturating_sub(size)).step_by(size.div_ceil(2));
    starts.map(|start| edited(schedule, |ops| drop(ops.drain(start..start + size)))).collect()
}

/// Some operations can only be removed in pairs, such as a crash and its restart. Two neighbours,
/// such as two deliveries, can sometimes be replaced by one `Settle`.
fn without_pairs(schedule: &Schedule) -> Vec<Schedule> {
    let count = schedule.ops.len().min(60);
    let merged = (1..count).map(|at| {
        edited(schedule, |ops| drop(ops.splice(at - 1..=at, [Op::new(OpKind::Settle, 0)])))
    });
    let pairs = (0..count).flat_map(|a| (a + 2..count).map(move |b| (a, b)));
    merged
        .chain(pairs.map(|(a, b)| edited(schedule, |ops| _ = (ops.remove(b), ops.remove(a)))))
        .collect()
}

fn simpler_ops(schedule: &Schedule) -> Vec<Schedule> {
    let changes = schedule.ops.iter().enumerate().flat_map(|(at, &op)| {
        simpler(op).into_iter().filter(move |&new| new != op).map(move |new| (at, new))
    });
    changes.map(|(at, new)| edited(schedule, |ops| ops[at] = new)).collect()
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

fn simpler_clusters(schedule: &Schedule) -> Vec<Schedule> {
    let setup = schedule.setup;
    let options = (0..32).map(|bit| Setup { options: setup.options & !(1 << bit), ..setup });
    // Starting with a node as a voter can make the operations that promoted it unnecessary.
    let promoted = node_ids(!setup.voters).filter(|&id| id <= setup.nodes).map(|id| Setup {
        voters: setup.voters | 1 << id,
        learners: setup.learners & !(1 << id),
        ..setup
    });
    let setups = options.chain(promoted).filter(|&new| new != setup);
    let smaller = (1..=setup.nodes).rev().map(|id| without_node(schedule, id));
    let smaller = smaller.filter(|schedule| schedule.setup.voters != 0);
    setups.map(|setup| Schedule { setup, ops: schedule.ops.clone() }).chain(smaller).collect()
}

/// Removes a node and its operations, and renumbers the nodes after it.
fn without_node(schedule: &Schedule, removed: u8) -> Schedule {
    let renumber = |id: u8| id - u8::from(id > removed);
    let renumber_set = |set: u8| {
        node_ids(set).filter(|&id| id != removed).fold(0, |set, id| set | 1 << renumber(id))
    };
    let ops = schedule
        .ops
        .iter()
        .filter(|op| op.node != removed && (op.kind == OpKind::Cut || op.peer != removed));
    let ops = ops.map(|&op| {
        let peer = if op.kind == OpKind::Cut { renumber_set(op.peer) } else { renumber(op.peer) };
        let [add, demote, remove, style] = op.n.to_le_bytes();
        let change = u32::from_le_bytes([
            renumber_set(add),
            renumber_set(demote),
            renumber_set(remove),
            style,
        ]);
        Op {
            node: renumber(op.node),
            peer,
            n: if op.kind == OpKind::Change { change } else { op.n },
            ..op
        }
    });
    let Setup { nodes, voters, learners, options } = schedule.setup;
    let setup = Setup {
        nodes: nodes - 1,
        voters: renumber_set(voters),
        learners: renumber_set(learners),
        options,
    };
    Schedule { setup, ops: ops.collect() }
}
