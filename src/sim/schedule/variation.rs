//! Small changes to a witness that may keep its failure.

use fastrand::Rng;

use super::generator::{Generator, RECOVERY_TICKS};
use super::mix::Mix;
use super::repertoire::Repertoire;
use super::{MAX_NODES, Op, Pick, Schedule, node_ids, select};

/// The nearest schedule that the profile allows, with a recovery of the usual, short length.
pub fn fitted(rng: &mut Rng, repertoire: &Repertoire, origin: &Schedule) -> Schedule {
    let mut schedule = Schedule { setup: repertoire.fitted(origin.setup), ops: origin.ops.clone() };
    let confinement = repertoire.confinement;
    while !confinement.admits_voters(schedule.setup.voters) && schedule.setup.nodes < MAX_NODES {
        add_voter(rng, &mut schedule);
    }
    schedule.ops.retain(|&op| confinement.admits_op(op));
    for op in &mut schedule.ops {
        if let Op::Recover { ticks, .. } | Op::Elapse { ticks, .. } = op {
            *ticks = RECOVERY_TICKS.min(*ticks);
        }
    }
    schedule
}

/// The new voter shares the faults of an old node, so that the quorums stay much as they were.
fn add_voter(rng: &mut Rng, Schedule { setup, ops }: &mut Schedule) {
    let (model, new) =
        (rng.choice(node_ids(setup.all_nodes()).collect::<Vec<u8>>()), setup.nodes + 1);
    (setup.nodes, setup.voters) = (new, setup.voters | 1 << new);
    let with_new = |set: u8| if node_ids(set).any(|id| Some(id) == model) { 1 << new } else { 0 };
    let shared = ops.iter().flat_map(|&op| match op {
        Op::Cut { node, group, direction, message_kinds } => {
            let group = group | with_new(group | 1 << node);
            vec![Op::Cut { node, group, direction, message_kinds }]
        }
        Op::Recover { ticks, left_out, skips_reads } => {
            vec![Op::Recover { ticks, left_out: left_out | with_new(left_out), skips_reads }]
        }
        Op::Crash { node } if Some(node) == model => vec![op, Op::Crash { node: new }],
        Op::Restart { node } if Some(node) == model => vec![op, Op::Restart { node: new }],
        Op::Tick { node, ticks } if Some(node) == model => vec![op, Op::Tick { node: new, ticks }],
        _ => vec![op],
    });
    *ops = shared.collect();
}

/// One edit or a few. Some apply to every step of a kind, as a change of timing does.
pub fn varied(
    rng: &mut Rng,
    repertoire: &Repertoire,
    mix: &Mix,
    mut schedule: Schedule,
) -> Schedule {
    for _ in 0..rng.u8(1..=5).min(rng.u8(1..=5)) {
        let old = std::mem::take(&mut schedule.ops);
        let (at, edit, is_for_kind) =
            (rng.usize(..old.len().max(1)), rng.u8(..12), rng.u8(..4) == 0);
        let (setup, ops) = (schedule.setup, &mut schedule.ops);
        let mut generator = Generator { rng, mix, repertoire, setup, ops };
        for (place, &op) in old.iter().enumerate() {
            match place == at || is_for_kind && op.kind() == old[at].kind() {
                true => generator.edit(op, edit),
                false => generator.ops.push(op),
            }
        }
    }
    if rng.u8(..4) == 0 {
        schedule.setup.seed = rng.u32(..);
    }
    schedule
}

impl Generator<'_> {
    /// Adds what takes the place of `op`.
    fn edit(&mut self, op: Op, edit: u8) {
        let node = Some(op.pack().node).filter(|&node| node != 0).unwrap_or(select::NEWEST_LEADER);
        match (edit, op) {
            (0 | 1, Op::Recover { .. }) => self.add_random(2),
            (0, _) => return,
            (1, _) => self.push(op),
            (2, _) => {
                let earlier = self.ops.pop();
                return self.ops.extend([op].into_iter().chain(earlier));
            }
            (3, _) => self.settle(),
            (4, _) => {
                self.heartbeat();
                self.settle();
            }
            (5, Op::Timeout { .. } | Op::Campaign { .. }) => {
                self.repertoire.family.prepare_election(self);
            }
            (5 | 6, _) => {
                let retimed = self.retimed(op);
                return self.push(retimed);
            }
            (7, _) => {
                let ticks = self.rng.u32(1..=4);
                self.push(op);
                return self.push(Op::Tick { node, ticks });
            }
            (8, _) => {
                self.push(op);
                return self.add_random(1);
            }
            _ => self.add_random(1),
        }
        self.ops.push(op);
    }

    fn retimed(&mut self, op: Op) -> Op {
        let shift = [-2, -1, 1, 1, 2][self.rng.usize(..5)];
        let shifted = |count: u32| count.saturating_add_signed(shift).max(1);
        let loosened = |pick: Pick| match shift {
            -2 => Pick { message_kind: 0, ..pick },
            _ => Pick { nth: pick.nth + shift, ..pick },
        };
        match op {
            Op::Settle { hops: 0 } => Op::Settle { hops: self.rng.u32(1..=6) },
            Op::Settle { hops } => Op::Settle { hops: hops.saturating_add_signed(shift) },
            Op::Tick { node, ticks } => Op::Tick { node, ticks: shifted(ticks) },
            Op::Elapse { node, ticks } => Op::Elapse { node, ticks: shifted(ticks) },
            Op::CrashInWrite { node, write, lands } => {
                Op::CrashInWrite { node, write: shifted(write), lands }
            }
            Op::Deliver(pick) => Op::Deliver(loosened(pick)),
            Op::Drop(pick) => Op::Drop(loosened(pick)),
            Op::DeliverLate(pick) => Op::DeliverLate(loosened(pick)),
            Op::Duplicate(pick) => Op::Duplicate(loosened(pick)),
            _ => op,
        }
    }
}
