//! Each shared check fires on a history that breaks it, and not on its nearest sound neighbour.

use std::sync::Arc;

use super::traces::{TraceBuilder, kind, role};
use crate::sim::adapter::event::PROBE_VALUE;
use crate::sim::check::panic_site::LibrarySource;
use crate::sim::check::violation::Harm;
use crate::sim::check::violation::Invariant::*;
use crate::sim::schedule::OpKind;

/// n1 leads round 2, and clients have sent it the writes 7 and 8.
fn proposed() -> TraceBuilder {
    TraceBuilder::outside(|_| {}).enter(1, role::LEADER, 2).write(1, 7).write(1, 8)
}

fn healed() -> TraceBuilder {
    proposed().fail_to_recover().write(1, PROBE_VALUE).recovery_tick().recovery_tick()
}

fn cause(trace: TraceBuilder) -> String {
    trace.violation().expect("a violation").identity().cause
}

#[test]
fn nodes_must_decide_the_same_values_in_the_same_order() {
    let first = || proposed().decide(1, 2, 7).decide(1, 5, 8);
    assert_eq!(first().decide(2, 2, 7).decide(2, 5, 8).decide(3, 2, 7).violation(), None);
    assert_eq!(first().decide(2, 2, 8).breaks(Agreement, "two values"), Harm::LostWrite);
    first().decide(2, 5, 8).breaks(Agreement, "passes over");
    first().decide(2, 2, 7).decide(2, 3, 8).breaks(Agreement, "passes over");
    first().decide(1, 5, 8).breaks(Agreement, "out of order");
}

#[test]
fn a_snapshot_stands_for_the_decisions_that_it_covers() {
    let restored = |at| proposed().decide(1, 2, 7).decide(1, 5, 8).record([5, 2, 0, 0], at, 0, 0);
    assert_eq!(restored(3).decide(2, 5, 8).violation(), None);
    restored(1).decide(2, 5, 8).breaks(Agreement, "passes over");
    restored(6).breaks(Validity, "snapshot");
}

#[test]
fn only_a_proposed_value_may_be_decided() {
    assert_eq!(proposed().decide(1, 1, 0).violation(), None);
    proposed().decide(1, 1, 9).breaks(Validity, "nobody proposed");
    proposed().read(1, 9).decide(1, 1, 9).breaks(Validity, "nobody proposed");
}

#[test]
fn a_decision_must_survive_crashes() {
    let restarted = || proposed().decide(1, 1, 7).acknowledge(1, 7, 1).reboot(1);
    assert_eq!(restarted().decide(1, 1, 7).violation(), None);
    assert_eq!(restarted().decide(1, 1, 8).breaks(Durability, "crash"), Harm::LostWrite);
}

#[test]
fn a_read_must_see_what_any_client_saw_before_it_began() {
    let decided = || proposed().decide(1, 1, 7);
    assert_eq!(decided().read(2, 9).acknowledge(1, 7, 1).answer(2, 9, 0).violation(), None);
    assert_eq!(decided().acknowledge(1, 7, 1).read(2, 9).answer(2, 9, 1).violation(), None);
    decided().acknowledge(1, 7, 1).read(2, 9).answer(2, 9, 0).breaks(Linearizability, "stale");
    let seen_by_a_read = decided().read(1, 9).answer(1, 9, 1);
    seen_by_a_read.read(2, 10).answer(2, 10, 0).breaks(Linearizability, "stale");
}

#[test]
fn an_acknowledged_write_must_fit_the_decided_order_and_real_time() {
    proposed().acknowledge(1, 7, 1).breaks(Linearizability, "not decided");
    proposed().decide(1, 1, 8).acknowledge(1, 7, 1).breaks(Linearizability, "not decided");
    let earlier = proposed().decide(1, 1, 7).decide(1, 2, 8).acknowledge(1, 8, 2);
    earlier.write(2, 7).acknowledge(2, 7, 1).breaks(Linearizability, "before an earlier");
}

#[test]
fn stale_reads_are_told_apart_by_what_the_leader_had_heard() {
    let deposed = || {
        let written = proposed().enter(2, role::LEADER, 3).write(2, 9).decide(2, 1, 9);
        written.acknowledge(2, 9, 1).send(3, 1, kind::HEARTBEAT_REPLY, 2, 0).read(1, 10)
    };
    deposed().answer(1, 10, 0).breaks(Linearizability, "without word");
    deposed().receive_newest(1).answer(1, 10, 0).breaks(Linearizability, "sent before");
    let outbid = deposed().receive_newest(1).deliver(3, 1, kind::VOTE_REQUEST, 4, 0);
    outbid.answer(1, 10, 0).breaks(Linearizability, "sent before");
    let fresh = deposed().deliver(3, 1, kind::HEARTBEAT_REPLY, 2, 0);
    fresh.answer(1, 10, 0).breaks(Linearizability, "fresh word");
}

#[test]
fn a_node_may_vote_for_one_value_in_a_slot_even_across_restarts() {
    let vote =
        |trace: TraceBuilder, round, value| trace.record([17, 2, 0, kind::VOTE], round, 0, value);
    let restarted = || vote(proposed(), 2, 1).reboot(2);
    assert_eq!(vote(vote(restarted(), 2, 1), 3, 3).violation(), None);
    vote(restarted(), 2, 3).breaks(NoEquivocation, "two values");
}

#[test]
fn a_panic_keeps_its_identity_when_lines_and_numbers_change() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("log.go"), "func (l *log) cut() {\n\n\n}\nfunc grow() {\n}\n")
        .unwrap();
    let cause = |text| {
        let mut trace = proposed().panic(text);
        trace.library = Arc::new(LibrarySource::new(root.path().to_owned()));
        trace.breaks(NoPanic, "");
        cause(trace)
    };
    assert_eq!(cause("/a/log.go:2\nindex 3 is out"), "log.go cut: index _ is out");
    assert_eq!(cause("/a/log.go:2\nindex 3 is out"), cause("/b/log.go:3\nindex 41 is out"));
    assert_ne!(cause("/a/log.go:2\nindex 3 is out"), cause("/a/log.go:6\nindex 3 is out"));
}

#[test]
fn after_healing_every_member_must_decide_a_write_and_serve_a_read() {
    assert_eq!(proposed().step(OpKind::Heal, 0).violation(), None);
    let cut_short = proposed().step(OpKind::Recover, 0).recovery_tick();
    assert_eq!(cut_short.violation(), None, "the adapter did not give it all its time");
    healed().breaks(ProgressAfterHealing, "no write is decided");
    healed().enter(1, role::FOLLOWER, 2).breaks(ProgressAfterHealing, "no leader");
    healed().enter(2, role::LEADER, 3).breaks(ProgressAfterHealing, "keep changing");
    let by_two = || healed().decide(1, 1, PROBE_VALUE).decide(2, 1, PROBE_VALUE);
    by_two().breaks(ProgressAfterHealing, "never catches up");
    let read_at_leader = || by_two().decide(3, 1, PROBE_VALUE).answer(1, PROBE_VALUE | 1, 1);
    read_at_leader().breaks(ProgressAfterHealing, "no read is served");
    let mut trace = read_at_leader();
    trace.manifest.leader_reads = true;
    assert_eq!(trace.violation(), None);
}

#[test]
fn stalls_that_behave_differently_are_different_findings() {
    let behind = || healed().decide(1, 1, PROBE_VALUE).decide(2, 1, PROBE_VALUE);
    let refusing = |reason| healed().refuse(1, PROBE_VALUE, reason);
    let ordered = |round| {
        let trace = proposed().step(OpKind::Transfer, 1).enter(1, role::LEADER, round);
        trace.fail_to_recover().recovery_tick().refuse(1, PROBE_VALUE, "busy")
    };
    let stalls = [
        behind(),
        behind().send(3, 1, kind::APPEND_REFUSAL, 2, 0),
        behind().send(3, 1, kind::APPEND_ACK, 2, 0),
        refusing("busy"),
        refusing("the log is full"),
        ordered(2),
        ordered(3),
    ];
    let causes: std::collections::BTreeSet<String> = stalls.map(cause).into();
    assert_eq!(causes.len(), 7, "{causes:#?}");
    assert_eq!(cause(refusing("full at 3")), cause(refusing("full at 44")));
    let long_ago = behind().send(3, 1, kind::VOTE, 2, 0).recovery_tick().recovery_tick();
    assert_eq!(cause(long_ago), cause(behind()));
}

#[test]
fn voters_that_left_too_soon_excuse_a_stall_only_where_changes_take_effect_late() {
    let stranded = |on_append| {
        let trace = TraceBuilder::outside(|manifest| manifest.members_on_append = on_append);
        trace.adopt(3, 0b0100, 0).fail_to_recover().recovery_tick().violation()
    };
    assert_eq!(stranded(false), None);
    assert_eq!(stranded(true).unwrap().invariant, ProgressAfterHealing);
}
