//! Swarm testing: each schedule draws its own cluster and its own subset of the actions, so that no
//! action crowds out the rest. A schedule without `Heal`, for example, keeps its partitions for
//! longer.

use fastrand::Rng;
use strum::{EnumCount, IntoEnumIterator};

use crate::domain::{Action, Plan};
use crate::sim::manifest::{Manifest, Wire};
use crate::sim::schedule::generator::Repertoire;
use crate::sim::schedule::mix::Mix;
use crate::sim::schedule::{OpKind, Setup, first_nodes};

/// The chance, in percent, that the sparsest mix enables an action, and its usual weight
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

/// The options that a plan asks for, as bits, of those that the adapter has.
pub fn focus_options(manifest: &Manifest, plan: &Plan) -> u32 {
    let is_planned = |name: &str| plan.focus.iter().any(|&option| <&str>::from(option) == name);
    let planned = manifest.options.iter().filter(|(_, option)| is_planned(&option.name));
    planned.fold(0, |bits, (number, _)| bits | 1 << number)
}

pub fn draw_setup(rng: &mut Rng, manifest: &Manifest, plan: &Plan) -> Setup {
    let nodes = [2, 3, 3, 3, 3, 3, 4, 4, 5, 5][rng.u8(..10) as usize];
    let can_join = manifest.offers(OpKind::Change);
    let voters = if can_join && rng.u8(..3) == 0 { rng.u8(1..=nodes) } else { nodes };
    let learners = first_nodes(rng.u8(voters..=nodes)) & !first_nodes(voters);
    let drawn = manifest.options.keys().filter(|_| rng.u8(..100) < 35);
    let options = drawn.fold(focus_options(manifest, plan), |bits, number| bits | 1 << number);
    let seed = if manifest.wire == Wire::One { 0 } else { rng.u32(..) };
    Setup { nodes, voters: first_nodes(voters), learners, options, seed }
}

/// Every action at its usual weight: the baseline that guidance is measured against.
pub fn plain_mix(repertoire: &Repertoire) -> Mix {
    let mut weights = [0; Action::COUNT];
    Action::iter().for_each(|action| weights[action as usize] = frequency(action).1);
    Mix {
        weights: completed(weights, repertoire),
        settle_percent: 60,
        settle_fully_percent: 50,
        spare_leader: false,
        focus_kind: 0,
        focus_node: None,
    }
}

pub fn draw_mix(rng: &mut Rng, repertoire: &Repertoire, plan: &Plan) -> Mix {
    let mut weights = [0; Action::COUNT];
    // A sparse mix explores a few actions deeply, but seldom has all that one bug needs. So the
    // density varies too.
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
    Mix {
        weights: completed(weights, repertoire),
        focus_kind: if rng.bool() { 0 } else { repertoire.any_message_kind(rng) },
        settle_percent: rng.u8(30..=100),
        settle_fully_percent: rng.u8(10..=100),
        focus_node: rng.bool().then(|| rng.u8(..60)),
        spare_leader: rng.bool(),
    }
}

/// Enables the action that ends what another begins, such as `Restart` for `Crash`, and disables
/// those that the adapter lacks.
fn completed(mut weights: [u32; Action::COUNT], repertoire: &Repertoire) -> [u32; Action::COUNT] {
    let weight = |action| weights[action as usize];
    let closing_actions = [
        (Action::Restart, 2 * weight(Action::Crash)),
        (Action::ResumeNode, 2 * weight(Action::StallNode)),
        (Action::LeaveJoint, weight(Action::ChangeMembers).div_ceil(4)),
        (Action::Tick, 1),
    ];
    for (action, minimum) in closing_actions {
        weights[action as usize] = weights[action as usize].max(minimum);
    }
    for action in Action::iter().filter(|&action| !repertoire.offers(action)) {
        weights[action as usize] = 0;
    }
    weights
}
