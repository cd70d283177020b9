//! The mix of actions from which one schedule is generated.

use fastrand::Rng;
use strum::{EnumCount, IntoEnumIterator};

use super::slowness::{SlowLink, SlowStages};
use crate::domain::Action;

/// The chance, in percent, that the sparsest mix enables an action, and its usual weight
/// when it is enabled.
pub fn usual_frequency(action: Action) -> (u8, u32) {
    match action {
        Action::Write => (90, 6),
        Action::Election => (85, 3),
        Action::Tick => (75, 3),
        Action::Heal => (85, 2),
        Action::Partition | Action::DeposeLeader => (55, 2),
        Action::Read | Action::ChangeMembers => (45, 4),
        Action::Reorder | Action::DeliverLate => (45, 4),
        Action::Duplicate => (30, 4),
        Action::Drop | Action::Compact | Action::StallNode => (40, 2),
        Action::CrashAndRestart => (35, 2),
        Action::StrandFollower | Action::RepeatAfterCrash => (40, 1),
        Action::Crash | Action::LoseUnsyncedWrites | Action::TransferLeader => (25, 1),
        Action::RequestSnapshot | Action::ForgetLeader | Action::ReportUnreachable => (15, 1),
        Action::Campaign | Action::RetryRead | Action::CombineProposals => (15, 1),
        _ => (0, 0),
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mix {
    pub weights: [u32; Action::COUNT],
    /// The chance that messages are delivered after an action.
    pub settle_percent: u8,
    /// The chance that such a delivery goes on until no message is left.
    pub settle_fully_percent: u8,
    /// Keeps membership changes away from the leader, so that the bugs of a removed leader do not
    /// hide what else can follow a change.
    pub spare_leader: bool,
    /// The kind of message that faults favour, or 0 for none.
    pub focus_kind: u8,
    /// The node that most actions target, modulo the cluster's size. A deep bug often needs several
    /// faults on the same node.
    pub focus_node: Option<u8>,
    pub slow_stages: Option<SlowStages>,
    pub slow_link: Option<SlowLink>,
}

impl Mix {
    pub fn pick(&self, rng: &mut Rng) -> Action {
        let mut remaining = rng.u32(..self.weights.iter().sum::<u32>().max(1));
        let chosen = Action::iter().zip(self.weights).find(|&(_, weight)| {
            let is_chosen = remaining < weight;
            remaining = remaining.wrapping_sub(weight);
            is_chosen
        });
        chosen.map_or(Action::Tick, |(action, _)| action)
    }
}
