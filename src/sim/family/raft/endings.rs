//! The three ways in which a Raft schedule ends. Healing everything and retrying every request
//! would hide a bug that needs a node to stay down, or that loses one request.

use super::actions::change_members;
use crate::domain::{Action, LibraryOption};
use crate::sim::manifest::Wire;
use crate::sim::schedule::generator::Generator;
use crate::sim::schedule::select::{ANY, NEWEST_LEADER};
use crate::sim::schedule::{CALM_TICKS, Direction, Op, OpKind, Setup, node_ids};

pub fn add(generator: &mut Generator) {
    // Group commit needs more than a quorum.
    let is_quorum_enough = !generator.setup.has(LibraryOption::GroupCommit as u8);
    match generator.rng.u8(..100) {
        _ if generator.repertoire.manifest.wire == Wire::One => generator.recover(0),
        0..35 if is_quorum_enough => heal_only_a_quorum(generator),
        35..60 if generator.offers(OpKind::Elapse) => ask_in_calm(generator),
        _ => generator.recover(0),
    }
}

/// Without these two on every node, a node that is heard but does not hear can disrupt the others
/// for ever, and so can a leader that has lost its way in.
pub fn withstands_one_way_cuts(setup: Setup) -> bool {
    use LibraryOption::{CheckQuorum, MixedOptions, PreVote};
    [PreVote, CheckQuorum, MixedOptions].map(|it| setup.has(it as u8)) == [true, true, false]
}

fn heal_only_a_quorum(generator: &mut Generator) {
    let setup = generator.setup;
    let draws = (setup.nodes - 1) / 2;
    let left_out = (0..draws).fold(0, |set, _| set | 1 << generator.any_id());
    for node in node_ids(left_out) {
        let direction = match generator.rng.u8(..4) {
            0 | 1 if generator.repertoire.offers(Action::Crash) => {
                generator.push(Op::Crash { node });
                continue;
            }
            2 if withstands_one_way_cuts(setup) => {
                [Direction::In, Direction::Out, Direction::ToGroup][generator.rng.usize(..3)]
            }
            _ => Direction::Both,
        };
        let group = if direction == Direction::ToGroup { 1 << generator.any_id() } else { 0 };
        generator.push(Op::Cut { node, group, direction, message_kinds: 0 });
    }
    generator.recover(left_out);
}

/// Sends several requests at once to the healed cluster, each only once.
fn ask_in_calm(generator: &mut Generator) {
    generator.recover(0);
    let count = generator.rng.u8(2..=6);
    let has_change = generator.repertoire.offers(Action::ChangeMembers) && generator.chance(50);
    let change_at = has_change.then(|| generator.rng.u8(..count));
    for nth in 0..count {
        if change_at == Some(nth) {
            change_members(generator, |_| NEWEST_LEADER);
        }
        let node = if generator.chance(50) { NEWEST_LEADER } else { generator.any_id() };
        let op = if generator.chance(50) { Op::write(node) } else { Op::read(node) };
        generator.push(op);
        if generator.chance(30) {
            generator.push(Op::Settle { hops: 1 });
        }
    }
    generator.push(Op::Elapse { node: ANY, ticks: CALM_TICKS });
}
