//! Raft's words for messages, entries and what nodes do.

use super::cluster::Cluster;
use super::event::{LogEntry, MessageKind, NodeState, RaftEvent, RaftMessage, RaftRole};
use super::node::RaftLog;
use crate::sim::adapter::event::{Event, Message, PROBE_VALUE};
use crate::sim::check::history::History;
use crate::sim::describe::{self, Purpose, Words};
use crate::sim::explain::step::{NarratedStep, has_moved};
use crate::sim::schedule::Op;

pub static WORDS: Words =
    Words { round: "term", position: "index", contents, purpose, ..Words::USUAL };

fn contents(message: Message) -> String {
    let RaftMessage { kind, index, detail, is_misnumbered, .. } = message.into();
    match (kind, detail) {
        _ if is_misnumbered => format!(" after {index}, misnumbered"),
        (MessageKind::Append, 1) => format!(" {}", index + 1),
        (MessageKind::Append, 2..) => format!(" {}–{}", index + 1, index.saturating_add(detail)),
        (MessageKind::AppendAck | MessageKind::Snapshot, _) => format!(" {index}"),
        _ => String::new(),
    }
}

fn purpose(kind: u8) -> Purpose {
    use MessageKind::*;
    match MessageKind::from_repr(kind).unwrap_or(Other) {
        Append | AppendAck | AppendRefusal | Proposal => Purpose::Replication,
        Heartbeat | HeartbeatReply | Other => Purpose::Upkeep,
        Snapshot | SnapshotReply | ReadRequest | ReadReply => Purpose::Query,
        _ => Purpose::Election,
    }
}

pub fn entry(entry: LogEntry) -> String {
    match entry.value {
        0 => format!("the empty entry of term {}", entry.term),
        value => describe::value(value),
    }
}

/// Such as "log after 1: 2–4 of term 2, 5 of term 3".
pub fn log(log: &RaftLog) -> String {
    let indexes: Vec<u32> = (log.base + 1..=log.last()).collect();
    let runs = indexes.chunk_by(|&a, &b| log.term(a) == log.term(b)).map(|run| {
        let (first, last, term) = (run[0], run[run.len() - 1], log.term(run[0]).unwrap_or(0));
        if first == last {
            format!("{first} of term {term}")
        } else {
            format!("{first}–{last} of term {term}")
        }
    });
    let runs = runs.reduce(|a, b| format!("{a}, {b}")).unwrap_or_else(|| "empty".to_owned());
    format!("log after {}: {runs}", log.base)
}

pub fn tell_role(history: &History, id: u8, event: &Event, step: &mut NarratedStep) {
    let Event::State(new) = *event else { return };
    let NodeState { role, term, .. } = new.into();
    match role {
        _ if !has_moved(history, id, new) => {}
        RaftRole::Leader => {
            step.effect(id, "win", format!("term {term}"), format!("leads term {term}"))
        }
        RaftRole::Candidate => {
            step.effect(
                id,
                "campaign",
                format!("for term {term}"),
                format!("campaigns, term {term}"),
            );
        }
        RaftRole::PreCandidate => step.effect(id, "ask", "for pre-votes", "pre-vote"),
        RaftRole::Follower if history.is_leading(history.node(id).state) => {
            step.effect(id, "step", "down", "steps down");
        }
        RaftRole::Follower => {}
    }
}

pub fn tell_log(cluster: &Cluster, id: u8, event: &RaftEvent, step: &mut NarratedStep) {
    let node = cluster.node(id);
    match *event {
        RaftEvent::Step(Op::Crash { .. }) if node.unsynced => {
            step.effect(id, "lose", "its unsynced entries", "loses unsynced entries");
        }
        RaftEvent::State(NodeState { role: RaftRole::Leader, commit, .. })
            if !node.starting && commit > node.state.commit =>
        {
            step.retract(id, "commit");
            step.effect(id, "commit", format!("index {commit}"), format!("commits {commit}"));
        }
        RaftEvent::Append { index, entry }
            if node.log.get(index).is_some_and(|old| old != entry) =>
        {
            step.effect(id, "overwrite", format!("index {index}"), format!("overwrites {index}"));
        }
        RaftEvent::Snapshot(meta) => {
            let mut what = format!("a snapshot at index {}", meta.index);
            if node.log.last() > meta.index {
                what += &format!(" in place of a log that reached index {}", node.log.last());
            }
            step.effect(id, "install", what, format!("snapshot at {}", meta.index));
        }
        RaftEvent::Apply { index, entry: applied }
            if applied.is_write()
                && applied.value & PROBE_VALUE == 0
                && index > cluster.acknowledged =>
        {
            let write = entry(applied);
            step.effect(
                id,
                "acknowledge",
                format!("{write} at index {index}"),
                format!("acks {write}"),
            );
        }
        _ => {}
    }
}
