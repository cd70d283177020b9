//! Each run has its own cluster and its own mix of actions, so no action crowds out the rest.

use fastrand::Rng;
use strum::{EnumCount, IntoEnumIterator};

use super::script::{Setup, first};
use super::trace::Sort;
use crate::domain::{Action, LibraryOption, Plan};

/// How often an action is in the sparsest mixes, in percent, and its usual weight when it is.
fn odds(action: Action) -> (u8, u32) {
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
    let learners = first(rng.u8(voters..=nodes)) & !first(voters);
    let chosen =
        LibraryOption::iter().filter(|option| rng.u8(..100) < 35 || plan.focus.contains(option));
    let options = chosen.fold(0, |bits, option| bits | 1 << option as u32);
    Setup { nodes, voters: first(voters), learners, options }
}

#[derive(Clone)]
pub struct Mix {
    weights: [u32; Action::COUNT],
    /// In percent: how often messages flow after an action, and how often until none is left.
    pub flow: u8,
    pub flow_fully: u8,
    /// Keeps membership changes off the leader, so that what follows them gets explored too.
    pub spare_leader: bool,
    /// The one sort of message that faults pick on, or 0.
    pub victim: u8,
    /// Picks the node that most things happen to: a deep bug needs several to befall the same one.
    pub scapegoat: Option<u8>,
}

impl Mix {
    /// Every action at its usual weight: the baseline that guidance is measured against.
    pub fn plain() -> Self {
        let mut weights = [0; Action::COUNT];
        Action::iter().for_each(|action| weights[action as usize] = odds(action).1);
        Self { weights, flow: 60, flow_fully: 50, spare_leader: false, victim: 0, scapegoat: None }
            .balanced()
    }

    pub fn draw(rng: &mut Rng, plan: &Plan) -> Self {
        let mut weights = [0; Action::COUNT];
        // A sparse mix goes deep with a few actions, but seldom holds all that one bug needs.
        let density = rng.u8(..100);
        for action in Action::iter() {
            let (percent, usual) = odds(action);
            if rng.u8(..100) < percent || rng.u8(..100) < density {
                weights[action as usize] = usual << rng.u8(..3);
            }
        }
        for wish in &plan.weights {
            weights[wish.action as usize] = (wish.weight * 2.0).ceil() as u32;
        }
        let victim = if rng.bool() { 0 } else { rng.u8(1..=Sort::TimeoutNow as u8) };
        let (flow, flow_fully) = (rng.u8(30..=100), rng.u8(10..=100));
        let scapegoat = rng.bool().then(|| rng.u8(..60));
        Self { weights, flow, flow_fully, spare_leader: rng.bool(), victim, scapegoat }.balanced()
    }

    /// An action that starts something brings the one that ends it.
    fn balanced(mut self) -> Self {
        let weight = |action| self.weights[action as usize];
        let endings = [
            (Action::Restart, 2 * weight(Action::Crash)),
            (Action::ResumeNode, 2 * weight(Action::StallNode)),
            (Action::LeaveJoint, weight(Action::ChangeMembers).div_ceil(4)),
            (Action::Tick, 1),
        ];
        for (action, least) in endings {
            self.weights[action as usize] = self.weights[action as usize].max(least);
        }
        self
    }

    pub fn pick(&self, rng: &mut Rng) -> Action {
        let mut ticket = rng.u32(..self.weights.iter().sum::<u32>());
        let winner = Action::iter().zip(self.weights).find(|&(_, weight)| {
            let wins = ticket < weight;
            ticket = ticket.wrapping_sub(weight);
            wins
        });
        winner.map_or(Action::Tick, |(action, _)| action)
    }
}
