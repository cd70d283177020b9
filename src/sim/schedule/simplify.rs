//! The simpler schedules that shrinking tries: with fewer or smaller operations, nodes and options.

use super::packed::PackedOp;
use super::{Change, Direction, Op, Schedule, Setup, node_ids};

fn edited(schedule: &Schedule, edit: impl FnOnce(&mut Vec<Op>)) -> Schedule {
    let mut schedule = schedule.clone();
    edit(&mut schedule.ops);
    schedule
}

pub fn without_chunks(schedule: &Schedule, size: usize) -> Vec<Schedule> {
    let starts = (0..(schedule.ops.len() + 1).saturating_sub(size)).step_by(size.div_ceil(2));
    starts.map(|start| edited(schedule, |ops| drop(ops.drain(start..start + size)))).collect()
}

/// Some operations can only be removed in pairs, such as a crash and its restart. Two neighbours,
/// such as two deliveries, can sometimes be replaced by one `Settle`.
pub fn without_pairs(schedule: &Schedule) -> Vec<Schedule> {
    let count = schedule.ops.len().min(60);
    let merged = (1..count)
        .map(|at| edited(schedule, |ops| drop(ops.splice(at - 1..=at, [Op::SETTLE_FULLY]))));
    let pairs = (0..count).flat_map(|a| (a + 2..count).map(move |b| (a, b)));
    merged
        .chain(pairs.map(|(a, b)| edited(schedule, |ops| _ = (ops.remove(b), ops.remove(a)))))
        .collect()
}

pub fn simpler_ops(schedule: &Schedule) -> Vec<Schedule> {
    let changes = schedule.ops.iter().enumerate().flat_map(|(at, &op)| {
        simpler(op).into_iter().filter(move |&new| new != op).map(move |new| (at, new))
    });
    changes.map(|(at, new)| edited(schedule, |ops| ops[at] = new)).collect()
}

fn fewer_bits(bits: u32) -> impl Iterator<Item = u32> {
    (0..32).map(move |bit| bits & !(1 << bit))
}

fn simpler(op: Op) -> Vec<Op> {
    match op {
        Op::Deliver(_) | Op::Settle { .. } => vec![Op::SETTLE_FULLY],
        Op::Duplicate(pick) => vec![Op::DeliverLate(pick)],
        Op::Tick { node, .. } => vec![Op::Tick { node, ticks: 1 }],
        Op::Elapse { node, ticks } => {
            [ticks / 2, ticks.saturating_sub(1)].map(|ticks| Op::Elapse { node, ticks }).into()
        }
        Op::Compact { node, .. } => vec![Op::Compact { node, keep: 0 }],
        Op::Cut { node, group, direction, message_kinds } => vec![
            Op::Cut { node, group, direction, message_kinds: 0 },
            Op::Cut { node, group, direction: Direction::Both, message_kinds },
            Op::Cut { node, group: 0, direction, message_kinds },
        ],
        Op::Change { node, change, spare_leader } => fewer_bits(change.bits())
            .map(|bits| Op::Change { node, change: Change::from_bits(bits), spare_leader })
            .collect(),
        Op::Resume { node, stages } => {
            fewer_bits(stages.into()).map(|bits| Op::Resume { node, stages: bits as u8 }).collect()
        }
        _ => Vec::new(),
    }
}

pub fn simpler_clusters(schedule: &Schedule) -> Vec<Schedule> {
    let setup = schedule.setup;
    let options = fewer_bits(setup.options).map(|options| Setup { options, ..setup });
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
    let renumber = |id: u8| (id != removed).then(|| id - u8::from(id > removed));
    let renumber_set =
        |set: u8| node_ids(set).filter_map(renumber).fold(0, |set, id| set | 1 << id);
    let ops = schedule.ops.iter().filter_map(|&op| {
        Some(match op {
            Op::Cut { node, group, direction, message_kinds } => Op::Cut {
                node: renumber(node)?,
                group: renumber_set(group),
                direction,
                message_kinds,
            },
            Op::Change { node, change, spare_leader } => {
                let [voters, learners, removed] =
                    [change.voters, change.learners, change.removed].map(renumber_set);
                let change = Change { voters, learners, removed, ..change };
                Op::Change { node: renumber(node)?, change, spare_leader }
            }
            _ => {
                let packed = op.pack();
                PackedOp { node: renumber(packed.node)?, peer: renumber(packed.peer)?, ..packed }
                    .unpack()
            }
        })
    });
    let Setup { nodes, voters, learners, .. } = schedule.setup;
    let (voters, learners) = (renumber_set(voters), renumber_set(learners));
    let setup = Setup { nodes: nodes - 1, voters, learners, ..schedule.setup };
    Schedule { setup, ops: ops.collect() }
}
