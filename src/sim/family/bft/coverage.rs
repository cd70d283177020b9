//! The family's abstract states, and its rare situations.

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use super::tally::{Count, Tally};
use crate::sim::adapter::event::{Event, Slot, block_number};
use crate::sim::check::coverage::{TraceCoverage, bits};
use crate::sim::check::history::History;
use crate::sim::manifest::Manifest;
use crate::sim::schedule::{Mutation, OpKind, Replacement, node_ids};

/// How many of the newest votes a state looks at.
const RECENT_COUNTS: usize = 32;

#[derive(Debug, Clone, Copy, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Situation {
    BlockDecided,
    TwinsEquivocate,
    FieldMutated,
    SignatureInvalid,
    MessageReplayed,
    MessageWithheld,
    CorrectNodesVoteApart,
    VoteWhileLocked,
    LockReleased,
    CrashInsideWrite,
    ProgressChecked,
}

impl From<Situation> for u32 {
    fn from(situation: Situation) -> Self {
        situation as Self
    }
}

pub fn situations(manifest: &Manifest) -> Vec<(u32, &'static str)> {
    let reachable = Situation::iter().filter(|situation| match situation {
        Situation::FieldMutated | Situation::MessageReplayed => !manifest.fields.is_empty(),
        Situation::SignatureInvalid => manifest.fields.iter().any(|field| field.signature),
        Situation::CrashInsideWrite => manifest.offers(OpKind::CrashInWrite),
        _ => true,
    });
    reachable.map(|situation| (situation.into(), situation.into())).collect()
}

pub fn cover(
    tally: &Tally,
    history: &History,
    id: u8,
    event: &Event,
    coverage: &mut TraceCoverage,
) {
    match *event {
        Event::Step(_) => coverage.mark(Situation::ProgressChecked, coverage.healing),
        _ if coverage.healing => {}
        Event::Mutate { message, mutation, .. } => {
            let is_whole = mutation.field == Mutation::WHOLE_MESSAGE;
            let field = history.describer.manifest.field(mutation.field);
            coverage.mark(Situation::MessageWithheld, mutation.withholds());
            let is_earlier = mutation.value == Replacement::Earlier;
            coverage.mark(Situation::MessageReplayed, is_whole && is_earlier);
            coverage.mark(Situation::FieldMutated, !is_whole);
            coverage.mark(Situation::SignatureInvalid, field.is_some_and(|it| it.signature));
            coverage.visit(1, mutation.bits() & 0xFFFF, message.kind.into());
        }
        Event::Vote { slot, value } => cover_vote(tally, history, id, (slot, value), coverage),
        Event::Decide { position, round, value } if history.is_correct(id) => {
            coverage.mark(Situation::BlockDecided, true);
            let behind = history.furthest.saturating_sub(position).min(2);
            let late = history.node(id).state.round.saturating_sub(round).min(7);
            coverage.visit(3, rival_chain(tally, value), behind << 3 | late);
        }
        Event::CrashInWrite { landed } => {
            coverage.mark(Situation::CrashInsideWrite, true);
            coverage.visit(4, landed.into(), state_at_risk(tally, history, id));
        }
        Event::Start(_) if history.step.is_some() => {
            coverage.visit(6, 0, state_at_risk(tally, history, id));
        }
        _ => {}
    }
}

fn cover_vote(
    tally: &Tally,
    history: &History,
    id: u8,
    (slot, value): (Slot, u32),
    coverage: &mut TraceCoverage,
) {
    let rivals = recent(tally).filter(|count| count.slot == slot && count.value != value);
    let rivals = rivals.fold(0, |nodes, count| nodes | count.voters);
    if !history.is_correct(id) {
        let identity = tally.setup.identity(id);
        let is_twin = |other| other != id && tally.setup.identity(other) == identity;
        return coverage.mark(Situation::TwinsEquivocate, node_ids(rivals).any(is_twin));
    }
    let lock = tally.locks[usize::from(id)].filter(|(since, _)| {
        (since.kind, since.position) == (slot.kind, slot.position) && since.round < slot.round
    });
    let is_against_lock = lock.is_some_and(|(_, it)| value != 0 && tally.conflict(value, it));
    let is_contested = recent(tally).any(|count| {
        (count.slot.position, count.slot.round) == (slot.position, slot.round)
            && count.value != 0
            && tally.conflict(count.value, value)
    });
    coverage.mark(Situation::CorrectNodesVoteApart, rivals & history.correct != 0);
    coverage.mark(Situation::VoteWhileLocked, lock.is_some());
    coverage.mark(Situation::LockReleased, is_against_lock);
    let is_locked =
        |&other: &u8| tally.locks[usize::from(other)].map(|it| it.1) == lock.map(|it| it.1);
    let features = [
        value == 0,
        lock.is_some(),
        is_against_lock,
        is_contested,
        rivals & history.correct != 0,
        node_ids(history.correct).all(|other| is_locked(&other)),
        history.node(id).decided < history.furthest,
    ];
    let branches = rival_chain(tally, value) << 3 | own_chain(tally, history, value);
    coverage.visit(2, u32::from(slot.kind) << 8 | bits(features), branches);
}

fn recent(tally: &Tally) -> impl Iterator<Item = &Count> {
    tally.counts.iter().rev().take(RECENT_COUNTS)
}

/// How many recent votes against a block may have a quorum. Two branches that both grow are how a
/// fork begins.
fn rival_chain(tally: &Tally, value: u32) -> u32 {
    let position = recent(tally).find(|it| it.value == value).map(|it| it.slot.position);
    let is_rival = |count: &&Count| {
        Some(count.slot.position) == position
            && count.value != 0
            && tally.may_be_certified(count)
            && tally.conflict(count.value, value)
    };
    recent(tally).filter(is_rival).take(5).count() as u32
}

/// How many of a block's ancestors nobody has decided yet.
fn own_chain(tally: &Tally, history: &History, value: u32) -> u32 {
    let is_decided = |number| history.decisions.iter().any(|it| block_number(it.value) == number);
    tally.chain(value).take(5).take_while(|&number| !is_decided(number)).count() as u32
}

/// What a node stands to lose in a crash.
fn state_at_risk(tally: &Tally, history: &History, id: u8) -> u32 {
    let node = history.node(id);
    let lock = tally.locks[usize::from(id)];
    let last_kind = node.votes.last().map_or(0, |(slot, _)| slot.kind);
    let features = [
        history.is_correct(id),
        lock.is_some_and(|(since, _)| since.position > node.decided),
        node.decided < history.furthest,
        node.state.round > 0,
    ];
    u32::from(last_kind) << 4 | bits(features)
}
