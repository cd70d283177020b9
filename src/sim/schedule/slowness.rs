//! Faults that last for a whole schedule: a node with a slow disk, say, or a slow link.
//!
//! An action's own fault is over after a few steps. Under a lasting one, unfinished writes and old
//! messages meet every election, overwritten entry and snapshot that the other actions bring.

use super::generator::Generator;
use super::{Direction, Op, Pick, select};

/// Stages of the focus node that stay stalled, and only take single steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SlowStages {
    pub stages: u8,
    /// The chance of a step before each action, and of one more after that.
    pub step_percent: u8,
}

/// Messages to or from the focus node that are held back, and arrive late or never.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SlowLink {
    pub is_inbound: bool,
    /// A bit for each kind, or 0 for all.
    pub message_kinds: u32,
    /// The chance that one arrives before each action, and one more after that.
    pub arrival_percent: u8,
}

impl Generator<'_> {
    pub(super) fn keep_slow(&mut self) {
        let Some(node) = self.focus_node() else { return };
        if let Some(SlowStages { stages, step_percent }) = self.mix.slow_stages {
            let ends_it = |op| matches!(op, Op::Restart { .. } | Op::Resume { .. });
            self.renew(Op::Stall { node, stages }, ends_it);
            while self.chance(step_percent) {
                self.trickle(Op::Work { node, stages });
            }
        }
        if let Some(SlowLink { is_inbound, message_kinds, arrival_percent }) = self.mix.slow_link {
            let (direction, to, from) = match is_inbound {
                true => (Direction::In, node, select::ANY),
                false => (Direction::Out, select::ANY, node),
            };
            self.renew(Op::Cut { node, group: 0, direction, message_kinds }, |op| op == Op::Heal);
            while self.chance(arrival_percent) {
                let nth = if self.chance(60) { -self.rng.i32(1..4) } else { self.rng.i32(0..840) };
                self.trickle(Op::DeliverLate(Pick { to, from, message_kind: 0, nth }));
            }
        }
    }

    /// Adds a fault, unless it still stands.
    fn renew(&mut self, fault: Op, ends_it: fn(Op) -> bool) {
        if self.ops.iter().rfind(|&&op| op == fault || ends_it(op)) != Some(&fault) {
            self.push(fault);
        }
    }

    fn trickle(&mut self, op: Op) {
        self.push(op);
        if self.chance(50) {
            self.settle();
        }
    }
}
