//! The family's clusters, and what actions mean where a schedule goes round by round.

use std::ops::Range;

use fastrand::Rng;

use super::words::purpose;
use super::{Bft, mutations};
use crate::domain::Action;
use crate::sim::describe::Purpose;
use crate::sim::manifest::Manifest;
use crate::sim::schedule::generator::Generator;
use crate::sim::schedule::mix::Mix;
use crate::sim::schedule::repertoire::{FamilyActions, Repertoire, choose};
use crate::sim::schedule::{
    Direction, MAX_NODES, Op, OpKind, Round, Setup, first_nodes, node_ids, select,
};

impl FamilyActions for Bft {
    fn frequency(&self, action: Action) -> (u8, u32) {
        match action {
            Action::Write | Action::Election => (50, 2),
            Action::Partition => (60, 3),
            Action::RepeatRounds => (60, 5),
            Action::Equivocate => (40, 4),
            Action::MutateMessage => (50, 6),
            Action::Reorder | Action::DeposeLeader => (40, 2),
            Action::SendSelectively | Action::ReplayMessage | Action::ForgeSignature => (20, 2),
            Action::CrashAndRestart | Action::LoseUnsyncedWrites => (25, 1),
            Action::Drop | Action::DeliverLate | Action::Tick => (20, 1),
            Action::Crash | Action::StallNode | Action::Duplicate => (10, 1),
            _ => (0, 0),
        }
    }

    fn draw_cluster(
        &self,
        rng: &mut Rng,
        repertoire: &Repertoire,
        mix: &Mix,
        voters: Option<u8>,
    ) -> Setup {
        // Four is the cheapest. Five and six show a quorum that is right only for 3f + 1.
        let voters = voters.unwrap_or_else(|| choose(rng, &[4, 4, 4, 4, 4, 4, 4, 4, 4, 5, 6, 7]));
        let mut faulty = 0u8;
        for _ in 0..repertoire.manifest.tolerance(voters.into()) {
            faulty |= 1 << rng.u8(1..=voters);
        }
        let has_twins = mix.weights[Action::Equivocate as usize] > 0;
        let twins = if has_twins { faulty.count_ones() as u8 } else { 0 };
        let nodes = MAX_NODES.min(voters + twins);
        Setup { nodes, voters: first_nodes(voters), faulty, ..Setup::default() }
    }

    fn action_counts(&self) -> [Range<u32>; 2] {
        [1..7, 1..4]
    }

    fn open(&self, _: &mut Generator) {}

    fn close(&self, generator: &mut Generator) {
        if generator.chance(50) {
            mutations::fall_silent(generator);
        }
        generator.recover(0);
    }

    fn fault_kinds(&self, manifest: &Manifest) -> Vec<u8> {
        let is_singled_out = |&kind: &u8| !matches!(purpose(kind), Purpose::Upkeep);
        manifest.messages.keys().copied().filter(is_singled_out).collect()
    }

    fn replaces(&self, generator: &mut Generator, action: Action) -> bool {
        let is_ordered = generator.repertoire.manifest.ordered_links;
        match action {
            Action::Write => generator.push(Op::Round(Round::default())),
            Action::Election => calm_round(generator),
            Action::DeposeLeader => {
                let muted = 1 << generator.any_id();
                let round = Round { leader: any_leader(generator), muted, ..Round::default() };
                generator.push(Op::Round(round));
            }
            Action::Partition => keep_split(generator, any_group),
            Action::Equivocate => keep_split(generator, twins_apart),
            Action::RepeatRounds => repeat_rounds(generator),
            Action::Tick => {
                let node = if generator.chance(50) { select::ANY } else { generator.any_id() };
                let ticks = generator.rng.u32(1..=5);
                generator.push(Op::Tick { node, ticks });
            }
            Action::Reorder | Action::DeliverLate if is_ordered => delay_links(generator),
            Action::Drop if is_ordered => {
                let (node, peer) = (generator.any_id(), generator.any_id());
                generator.push(Op::Reset { node, peer });
            }
            Action::Crash => {
                let node = crashing_node(generator);
                generator.push(Op::Crash { node });
                calm_round(generator);
            }
            Action::CrashAndRestart => {
                let node = crashing_node(generator);
                elapse(generator);
                generator.push(Op::Crash { node });
                generator.push(Op::Restart { node });
            }
            Action::LoseUnsyncedWrites if generator.offers(OpKind::CrashInWrite) => {
                let node = crashing_node(generator);
                let (write, lands) = (generator.rng.u32(1..=16), generator.rng.bool());
                generator.push(Op::CrashInWrite { node, write, lands });
                let round = any_round(generator);
                generator.push(Op::Round(round));
                generator.push(Op::Restart { node });
            }
            Action::LoseUnsyncedWrites => {}
            _ if action.is_byzantine() => mutations::add(generator, action),
            _ => return false,
        }
        true
    }
}

pub fn any_of(generator: &mut Generator, set: u8) -> u8 {
    choose(generator.rng, &node_ids(set).collect::<Vec<_>>())
}

pub fn any_faulty(generator: &mut Generator) -> u8 {
    any_of(generator, generator.setup.faulty)
}

fn crashing_node(generator: &mut Generator) -> u8 {
    if generator.repertoire.manifest.volatile { any_faulty(generator) } else { generator.any_id() }
}

/// A faulty leader can do the most, so it is favoured. 0 keeps the last leader.
fn any_leader(generator: &mut Generator) -> u8 {
    match generator.rng.u8(..10) {
        _ if !generator.repertoire.manifest.chosen_leaders => 0,
        0..3 => any_faulty(generator),
        3..9 => any_of(generator, generator.setup.voters),
        _ => 0,
    }
}

fn calm_round(generator: &mut Generator) {
    let round = Round { leader: any_leader(generator), ..Round::default() };
    generator.push(Op::Round(round));
}

/// One node, or up to half of them.
fn any_group(generator: &mut Generator) -> u8 {
    let size = if generator.chance(50) { 1 } else { generator.setup.nodes / 2 };
    (0..size)
        .fold(0, |group, _| group | 1 << any_of(generator, generator.setup.all_nodes() & !group))
}

/// One of each pair of twins, and some of the correct nodes.
fn twins_apart(generator: &mut Generator) -> u8 {
    let setup = generator.setup;
    let twins = setup.all_nodes() & !setup.voters;
    if twins == 0 {
        return any_group(generator);
    }
    let mut group = if generator.chance(50) { twins } else { setup.faulty };
    for _ in 0..generator.rng.u32(1..=setup.correct().count_ones().div_ceil(2)) {
        group |= 1 << any_of(generator, setup.correct() & !group);
    }
    group
}

fn any_filter(generator: &mut Generator) -> u32 {
    if generator.chance(60) {
        return 0;
    }
    // Bit 0 stands for no kind.
    (1 << generator.repertoire.any_message_kind(generator.rng)) & !1
}

pub fn any_round(generator: &mut Generator) -> Round {
    let group = match generator.rng.u8(..10) {
        0..3 => 0,
        3..6 => any_group(generator),
        _ => twins_apart(generator),
    };
    let muted = if generator.chance(30) { 1 << generator.any_id() } else { 0 };
    let message_kinds = if group | muted == 0 { 0 } else { any_filter(generator) };
    Round { leader: any_leader(generator), group, muted, message_kinds }
}

/// A split that lasts for a few rounds, under changing leaders.
fn keep_split(generator: &mut Generator, group: fn(&mut Generator) -> u8) {
    let (group, message_kinds) = (group(generator), any_filter(generator));
    for _ in 0..generator.rng.u8(1..=3) {
        let round = Round { leader: any_leader(generator), group, muted: 0, message_kinds };
        generator.push(Op::Round(round));
    }
}

/// What takes several rounds to go wrong often needs the same thing to happen in each, and
/// independent draws almost never give that.
fn repeat_rounds(generator: &mut Generator) {
    let pattern: Vec<Round> = (0..generator.rng.u8(2..=3)).map(|_| any_round(generator)).collect();
    // Where nobody chooses the leaders, a round does not come back the same.
    let most = if generator.repertoire.manifest.chosen_leaders { 6 } else { 2 };
    for _ in 0..generator.rng.u8(most / 2..=most) {
        pattern.iter().for_each(|&round| generator.push(Op::Round(round)));
    }
}

fn elapse(generator: &mut Generator) {
    let ticks = generator.rng.u32(1..=5);
    generator.push(Op::Elapse { node: select::ANY, ticks });
}

/// Delays the messages to or from a few nodes, and others every few ticks, so that a quorum forms
/// for some nodes while the rest time out.
fn delay_links(generator: &mut Generator) {
    for _ in 0..generator.rng.u8(1..=4) {
        for _ in 0..generator.rng.u8(1..=3) {
            let direction = if generator.chance(65) { Direction::In } else { Direction::Out };
            let (node, message_kinds) = (generator.any_id(), any_filter(generator));
            generator.push(Op::Cut { node, group: 0, direction, message_kinds });
        }
        elapse(generator);
        generator.push(Op::Heal);
    }
}
