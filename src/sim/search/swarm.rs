//! Swarm testing: each schedule draws its own cluster and its own subset of the actions, so that no
//! action crowds out the rest. A schedule without `Heal`, for example, keeps its partitions for
//! longer.

use fastrand::Rng;
use strum::{EnumCount, IntoEnumIterator};

use crate::domain::{Action, LibraryOption, Plan};
use crate::sim::adapter::trace::MessageKind;
use crate::sim::schedule::{Setup, first_nodes};

/// The chance, in percent, that the sparsest configuration enables an action, and its usual weight
/// when it is enabled.
fn frequency(action: Action) -> (u8, u32) {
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
        Action::StrandFollower => (40, 1),
        Action::Crash | Action::LoseUnsyncedWrites | Action::TransferLeader => (25, 1),
        Action::RequestSnapshot | Action::ForgetLeader | Action::ReportUnreachable => (15, 1),
        Action::Restart | Action::ResumeNode | Action::LeaveJoint => (0, 0),
    }
}

pub fn draw_setup(rng: &mut Rng, plan: &Plan) -> Setup {
    let nodes = [2, 3, 3, 3, 3, 3, 4, 4, 5, 5][rng.u8(..10) as usize];
    let voters = if rng.u8(..3) == 0 { rng.u8(1..=nodes) } else { nodes };
    let learners = first_nodes(rng.u8(voters..=nodes)) & !first_nodes(voters);
    let chosen =
        LibraryOption::iter().filter(|option| rng.u8(..100) < 35 || plan.focus.contains(option));
    let options = chosen.fold(0, |bits, option| bits | 1 << option as u32);
    Setup { nodes, voters: first_nodes(voters), learners, options }
}

#[derive(Clone)]
pub struct SwarmConfig {
    weights: [u32; Action::COUNT],
    /// The chance that messages are delivered after an action.
    pub settle_percent: u8,
    /// The chance that such a delivery goes on until no message is left.
    pub settle_fully_percent: u8,
    /// Keeps membership changes away from the leader, so that the bugs of a removed leader do not
    /// hide what else can follow a change.
    pub spare_leader: bool,
    /// The `MessageKind` that message faults favour, or 0 for none.
    pub focus_kind: u8,
    /// The node that most actions target, modulo the cluster's size. A deep bug often needs several
    /// faults on the same node.
    pub focus_node: Option<u8>,
}

impl SwarmConfig {
    /// Every action at its usual weight: the baseline that guidance is measured against.
    pub fn plain() -> Self {
        let mut weights = [0; Action::COUNT];
        Action::iter().for_each(|action| weights[action as usize] = frequency(action).1);
        Self {
            weights,
            settle_percent: 60,
            settle_fully_percent: 50,
            spare_leader: false,
            focus_kind: 0,
            focus_node: None,
        }
        .with_closing_actions()
    }

    pub fn draw(rng: &mut Rng, plan: &Plan) -> Self {
        let mut weights = [0; Action::COUNT];
        // A sparse configuration explores a few actions deeply, but seldom has all that one bug
        // needs. So the density varies too.
        let density = rng.u8(..100);
        for action in Action::iter() {
            let (percent, usual) = frequency(action);
            if rng.u8(..100) < percent || rng.u8(..100) < density {
                weights[action as usize] = usual << rng.u8(..3);
            }
        }
        for planned in &plan.weights {
            weights[planned.action as usize] = (planned.weight * 2.0).ceil() as u32;
        }
        let focus_kind = if rng.bool() { 0 } else { rng.u8(1..=MessageKind::TimeoutNow as u8) };
        let (settle_percent, settle_fully_percent) = (rng.u8(30..=100), rng.u8(10..=100));
        let focus_node = rng.bool().then(|| rng.u8(..60));
        Self {
            weights,
            settle_percent,
            settle_fully_percent,
            spare_leader: rng.bool(),
            focus_kind,
            focus_node,
        }
        .with_closing_actions()
    }

    /// Enables the action that ends what another begins, such as `Restart` for `Crash`.
    fn with_closing_actions(mut self) -> Self {
        let weight = |action| self.weights[action as usize];
        let closing_actions = [
            (Action::Restart, 2 * weight(Action::Crash)),
            (Action::ResumeNode, 2 * weight(Action::StallNode)),
            (Action::LeaveJoint, weight(Action::ChangeMembers).div_ceil(4)),
            (Action::Tick, 1),
        ];
        for (action, minimum) in closing_actions {
            self.weights[action as usize] = self.weights[action as usize].max(minimum);
        }
        self
    }

    pub fn pick(&self, rng: &mut Rng) -> Action {
        let mut remaining = rng.u32(..self.weights.iter().sum::<u32>());
        let chosen = Action::iter().zip(self.weights).find(|&(_, weight)| {
            let is_chosen = remaining < weight;
            remaining = remaining.wrapping_sub(weight);
            is_chosen
        });
        chosen.map_or(Action::Tick, |(action, _)| action)
    }
}
