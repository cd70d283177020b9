//! Swarm testing: each schedule draws its own cluster and its own subset of the actions, so that no
//! action crowds out the rest. A schedule without `Heal`, for example, keeps its partitions for
//! longer.

use fastrand::Rng;
use strum::{EnumCount, IntoEnumIterator};

use crate::domain::{Action, Plan};
use crate::sim::manifest::{Manifest, Wire};
use crate::sim::schedule::mix::Mix;
use crate::sim::schedule::repertoire::{Repertoire, choose};
use crate::sim::schedule::slowness::{SlowLink, SlowStages};
use crate::sim::schedule::{Setup, stage};

const FEATURED_WEIGHT: u32 = 10;

/// The options that a plan asks for, as bits, of those that the adapter has.
pub fn focus_options(manifest: &Manifest, plan: &Plan) -> u32 {
    let is_planned = |name: &str| plan.focus.iter().any(|&option| <&str>::from(option) == name);
    let planned = manifest.options.iter().filter(|(_, option)| is_planned(&option.name));
    planned.fold(0, |bits, (number, _)| bits | 1 << number)
}

pub fn draw_setup(rng: &mut Rng, repertoire: &Repertoire, mix: &Mix, plan: &Plan) -> Setup {
    let manifest = repertoire.manifest;
    let counts = repertoire.confinement.voter_counts();
    let voters = (!counts.is_empty()).then(|| choose(rng, &counts));
    let cluster = repertoire.family.draw_cluster(rng, repertoire, mix, voters);
    let is_on = |&&number: &&u8| rng.u8(..100) < repertoire.family.option_percent(number, mix);
    let drawn = manifest.options.keys().filter(is_on);
    let options = drawn.fold(focus_options(manifest, plan), |bits, number| bits | 1 << number);
    let seed = if manifest.wire == Wire::One { 0 } else { rng.u32(..) };
    repertoire.fitted(Setup { options, seed, ..cluster })
}

/// Every action at its usual weight: the baseline that guidance is measured against.
pub fn plain_mix(repertoire: &Repertoire) -> Mix {
    let mut weights = [0; Action::COUNT];
    Action::iter()
        .for_each(|action| weights[action as usize] = repertoire.family.frequency(action).1);
    Mix {
        weights: completed(weights, repertoire),
        settle_percent: 60,
        settle_fully_percent: 50,
        spare_leader: false,
        focus_kind: 0,
        focus_node: None,
        slow_stages: None,
        slow_link: None,
    }
}

pub fn draw_mix(rng: &mut Rng, repertoire: &Repertoire, plan: &Plan) -> Mix {
    let mut weights = [0; Action::COUNT];
    // A sparse mix explores a few actions deeply, but seldom has all that one bug needs. So the
    // density varies too.
    let density = rng.u8(..100);
    let is_usable = |&it: &Action| repertoire.offers(it) && repertoire.family.frequency(it).1 > 0;
    let usable: Vec<Action> = Action::iter().filter(is_usable).collect();
    for &action in &usable {
        let (percent, usual) = repertoire.family.frequency(action);
        if rng.u8(..100) < percent || rng.u8(..100) < density {
            weights[action as usize] = usual << rng.u8(..3);
        }
    }
    // However rare an action usually is, it is a main one in some mixes, unless a plan names those.
    for _ in 0..if plan.weights.is_empty() { rng.u8(..=2) } else { 0 } {
        rng.choice(&usable).into_iter().for_each(|&it| weights[it as usize] = FEATURED_WEIGHT);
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
        slow_stages: None,
        slow_link: None,
    }
}

/// May slow the focus node, or its links, for the whole schedule. A Byzantine schedule's faults
/// last round by round instead.
pub fn with_slowness(rng: &mut Rng, repertoire: &Repertoire, mut mix: Mix) -> Mix {
    let manifest = repertoire.manifest;
    if manifest.is_byzantine() {
        return mix;
    }
    if repertoire.offers(Action::StallNode) && rng.bool() {
        let is_disk = manifest.stages & stage::DISK != 0 && rng.bool();
        let stages = if is_disk { stage::DISK } else { repertoire.any_stage(rng) };
        mix.slow_stages = Some(SlowStages { stages, step_percent: rng.u8(5..50) });
    }
    let can_delay = [Action::Partition, Action::DeliverLate].map(|it| repertoire.offers(it));
    if can_delay == [true; 2] && !manifest.ordered_links && rng.u8(..100) < 30 {
        mix.slow_link = Some(SlowLink {
            is_inbound: rng.u8(..3) > 0,
            message_kinds: if rng.u8(..4) == 0 { 0 } else { repertoire.any_partition_filter(rng) },
            arrival_percent: rng.u8(10..60),
        });
    }
    if mix.slow_stages.is_some() || mix.slow_link.is_some() {
        mix.focus_node.get_or_insert_with(|| rng.u8(..60));
    }
    mix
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
