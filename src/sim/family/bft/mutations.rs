//! Draws what a faulty node does to its messages, from the fields that the manifest lists.

use super::actions::{any_faulty, any_of, any_round};
use super::words::purpose;
use crate::domain::Action;
use crate::sim::describe::Purpose;
use crate::sim::manifest::Field;
use crate::sim::schedule::generator::Generator;
use crate::sim::schedule::repertoire::choose;
use crate::sim::schedule::{Mutation, Op, Replacement, Round, node_ids};

/// Adds a mutation, and a round or two in which it can take effect.
pub fn add(generator: &mut Generator, action: Action) {
    let faulty = any_faulty(generator);
    let first = draw(generator, action, None);
    let Some((message_kind, mutation)) = first.filter(|_| faulty != 0) else { return };
    let mut mutations = vec![mutation];
    // A lie may have to be told in two fields, to be consistent.
    if action == Action::MutateMessage && generator.chance(20) {
        let second = draw(generator, Action::MutateMessage, Some(message_kind));
        let like_first =
            |(_, it): (u8, Mutation)| Mutation { field: it.field, value: it.value, ..mutation };
        mutations.extend(second.map(like_first).filter(|it| it.field != mutation.field));
    }
    let setup = generator.setup;
    if generator.repertoire.manifest.chosen_leaders && generator.chance(60) {
        generator.push(Op::Round(Round { leader: faulty, ..Round::default() }));
    }
    let to = match generator.rng.u8(..6) {
        0 => 1 << generator.any_id(),
        1 => generator.rng.u8(..) & setup.all_nodes(),
        _ => setup.all_nodes(),
    };
    for node in node_ids(setup.all_nodes()).filter(|&id| setup.identity(id) == faulty) {
        for &mutation in &mutations {
            generator.push(Op::Mutate { node, to, message_kind, mutation });
        }
    }
    for _ in 0..if mutation.lasting { 2 } else { 1 } {
        let round = match generator.rng.u8(..4) {
            0 => Round::default(),
            1 => any_round(generator),
            // A lie counts most when no quorum forms without the liar.
            _ => Round { group: 1 << any_of(generator, setup.correct()), ..Round::default() },
        };
        generator.push(Op::Round(round));
    }
}

/// A faulty node that otherwise behaves can undo the harm of its own lie, such as by proposing a
/// good block when nobody else can.
pub fn fall_silent(generator: &mut Generator) {
    let (setup, mutation) = (generator.setup, Mutation { lasting: true, ..Mutation::WITHHOLD });
    for node in node_ids(setup.all_nodes() & !setup.correct()) {
        generator.push(Op::Mutate { node, to: setup.all_nodes(), message_kind: 0, mutation });
    }
}

/// A kind of message, and a mutation of it.
fn draw(generator: &mut Generator, action: Action, kind: Option<u8>) -> Option<(u8, Mutation)> {
    let lasting = generator.chance(40);
    if action == Action::SendSelectively {
        let of_one_kind = generator.repertoire.any_message_kind(generator.rng);
        let kind = if generator.chance(50) { 0 } else { of_one_kind };
        return Some((kind, Mutation { lasting, ..Mutation::WITHHOLD }));
    }
    let manifest = generator.repertoire.manifest;
    let is_forgery = action == Action::ForgeSignature;
    let fields_of = |kind: u8| {
        let fits = move |field: &Field| field.message == kind && field.signature == is_forgery;
        (1..).zip(&manifest.fields).filter(move |(_, field)| fits(field)).map(Some)
    };
    // Little depends on status messages.
    let wants_status = generator.chance(20);
    let kinds = manifest.messages.keys().copied().filter(|&kind| {
        fields_of(kind).next().is_some()
            && (wants_status || !matches!(purpose(kind), Purpose::Upkeep))
    });
    let kind = kind.unwrap_or_else(|| choose(generator.rng, &kinds.collect::<Vec<_>>()));
    let (number, field): (u8, _) = choose(generator.rng, &fields_of(kind).collect::<Vec<_>>())?;
    let (number, values) = match action {
        Action::ReplayMessage => {
            (Mutation::WHOLE_MESSAGE, &[Replacement::Earlier, Replacement::Repeated][..])
        }
        _ => (number, &field.values[..]),
    };
    let mutation = Mutation {
        field: number,
        value: *values.get(generator.rng.usize(..values.len().max(1)))?,
        age: generator.rng.u8(..6).min(generator.rng.u8(..6)),
        resigned: generator.chance(95),
        beside_original: generator.chance(25),
        lasting,
    };
    Some((field.message, mutation))
}
