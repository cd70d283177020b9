//! The simpler schedules that shrinking tries: with fewer or smaller operations, nodes and options.

use std::collections::BTreeSet;

use super::packed::PackedOp;
use super::{Change, Direction, Mutation, Op, Round, Schedule, Setup, node_ids};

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
    let recovery = schedule.ops.iter().position(|op| matches!(op, Op::Recover { .. }));
    // Less time after healing would pass a slow answer off as a lost one.
    let is_wait = |&(at, op): &(usize, &Op)| {
        matches!(op, Op::Elapse { .. }) && recovery.is_some_and(|recovery| at > recovery)
    };
    let changes =
        schedule.ops.iter().enumerate().filter(|it| !is_wait(it)).flat_map(|(at, &op)| {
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
        Op::Recover { ticks, left_out, skips_reads } => fewer_bits(left_out.into())
            .map(|set| Op::Recover { ticks, left_out: set as u8, skips_reads })
            .collect(),
        Op::Round(round) => [
            Round { leader: round.leader, ..Round::default() },
            Round { leader: 0, ..round },
            Round { group: 0, ..round },
            Round { muted: 0, ..round },
            Round { message_kinds: 0, ..round },
        ]
        .map(Op::Round)
        .into(),
        Op::Mutate { node, to, message_kind, mutation } => [
            Mutation { lasting: false, ..mutation },
            Mutation { beside_original: false, ..mutation },
            Mutation { resigned: true, ..mutation },
            Mutation { age: 0, ..mutation },
        ]
        .map(|mutation| Op::Mutate { node, to, message_kind, mutation })
        .into(),
        _ => Vec::new(),
    }
}

/// Without one option, or with one way of lying ended or turned into silence.
pub fn fewer_circumstances(schedule: &Schedule) -> Vec<Schedule> {
    let lie = |op: &Op| match *op {
        Op::Mutate { message_kind, mutation, .. } if mutation.withholds() => {
            Some((message_kind, None))
        }
        Op::Mutate { message_kind, mutation, .. } => Some((message_kind, Some(mutation.field))),
        _ => None,
    };
    let lies: BTreeSet<_> = schedule.ops.iter().filter_map(lie).collect();
    let ended = lies.iter().map(|&it| edited(schedule, |ops| ops.retain(|op| lie(op) != Some(it))));
    let silenced = lies.iter().map(|&it| {
        edited(schedule, |ops| {
            for op in ops.iter_mut().filter(|op| lie(op) == Some(it)) {
                if let Op::Mutate { mutation, .. } = op {
                    *mutation = Mutation { lasting: mutation.lasting, ..Mutation::WITHHOLD };
                }
            }
        })
    });
    let setups = fewer_bits(schedule.setup.options).map(|options| Schedule {
        setup: Setup { options, ..schedule.setup },
        ops: schedule.ops.clone(),
    });
    let is_simpler = |new: &Schedule| new != schedule;
    ended.chain(silenced).chain(setups).filter(is_simpler).collect()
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
    let all_correct = Setup { faulty: 0, ..setup };
    let promoted = promoted.filter(|_| setup.faulty == 0);
    let setups = options.chain(promoted).chain([all_correct]).filter(|&new| new != setup);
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
            Op::Recover { ticks, left_out, skips_reads } => {
                Op::Recover { ticks, left_out: renumber_set(left_out), skips_reads }
            }
            Op::Round(round) => Op::Round(Round {
                leader: renumber(round.leader).unwrap_or(0),
                group: renumber_set(round.group),
                muted: renumber_set(round.muted),
                ..round
            }),
            Op::Mutate { node, to, message_kind, mutation } => {
                Op::Mutate { node: renumber(node)?, to: renumber_set(to), message_kind, mutation }
            }
            _ => {
                let packed = op.pack();
                PackedOp { node: renumber(packed.node)?, peer: renumber(packed.peer)?, ..packed }
                    .unpack()
            }
        })
    });
    let Setup { nodes, voters, learners, faulty, .. } = schedule.setup;
    let [voters, learners, faulty] = [voters, learners, faulty].map(renumber_set);
    let setup = Setup { nodes: nodes - 1, voters, learners, faulty, ..schedule.setup };
    Schedule { setup, ops: ops.collect() }
}
