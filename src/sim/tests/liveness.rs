//! Progress with a minority left out, and requests to a calm cluster.

use agora_sdk::raft::option;

use super::traces::{TraceBuilder, role};
use crate::sim::check::violation::Invariant::ProgressAfterHealing;
use crate::sim::manifest::{Caveat, Manifest, Wire};
use crate::sim::schedule::{CALM_TICKS, Direction, Op};

fn recover(left_out: u8) -> Op {
    Op::Recover { ticks: 600, left_out, skips_reads: false }
}

fn cut(node: u8, direction: Direction, message_kinds: u32) -> Op {
    Op::Cut { node, group: 0, direction, message_kinds }
}

/// Whether it is a finding that nothing is decided after these faults, to Raft's rules and from
/// outside. n1 leads.
fn stalls(faults: &[Op], left_out: u8, options: u32) -> [bool; 2] {
    let mut with_logs = TraceBuilder::started().elect(1, 2, 2, 1);
    (with_logs.manifest.wire, with_logs.setup.options) = (Wire::Two, options);
    let outside = TraceBuilder::outside(|_| {}).enter(1, role::LEADER, 2);
    [with_logs, outside].map(|trace| {
        let trace = faults.iter().fold(trace, |trace, &op| trace.op(op)).op(recover(left_out));
        let violation = trace.record([21, 0, 0, 0], 0, 0, 0).violation();
        violation.is_some_and(|it| it.invariant == ProgressAfterHealing)
    })
}

#[test]
fn a_healed_quorum_must_make_progress_without_the_nodes_that_are_gone() {
    let crashes = [Op::Crash { node: 1 }, Op::Crash { node: 2 }];
    assert_eq!(stalls(&crashes[..1], 0b10, 0), [true; 2]);
    assert_eq!(stalls(&[cut(1, Direction::Both, 0)], 0b10, 0), [true; 2]);
    assert_eq!(stalls(&crashes, 0b110, 0), [false; 2], "one of three is no quorum");
    assert_eq!(stalls(&crashes[..1], 0b10, 1 << option::GROUP_COMMIT), [false, true]);
}

#[test]
fn only_pre_vote_with_check_quorum_promises_progress_beside_a_half_cut_node() {
    let (both, deaf) =
        (1 << option::PRE_VOTE | 1 << option::CHECK_QUORUM, cut(1, Direction::In, 0));
    assert_eq!(stalls(&[deaf], 0b10, both), [true, false]);
    assert_eq!(stalls(&[deaf], 0b10, 1 << option::PRE_VOTE), [false; 2]);
    assert_eq!(stalls(&[deaf], 0b10, both | 1 << option::MIXED_OPTIONS), [false; 2]);
    assert_eq!(stalls(&[cut(1, Direction::In, 1 << 7)], 0b10, both), [false; 2], "a filter");
    assert_eq!(stalls(&[deaf, Op::Heal], 0b10, both), [false; 2], "it may lead on");
}

#[test]
fn a_calm_cluster_must_answer_or_refuse_each_request() {
    let asked = |left_out| {
        let led = TraceBuilder::outside(|_| {}).enter(1, role::LEADER, 2).read(2, 1);
        led.op(recover(left_out)).op(Op::read(2)).read(2, 5)
    };
    let wait = |trace: TraceBuilder, ticks| trace.op(Op::Elapse { node: 0, ticks });
    let lost = wait(asked(0), CALM_TICKS).violation().unwrap();
    assert_eq!(
        (lost.identity().cause.as_str(), lost.caveat),
        ("a calm cluster loses a read", Some(Caveat::LostRequest))
    );
    assert!(lost.message.contains("read #5"), "{lost:?}");

    for (why, trace) in [
        ("it is answered", asked(0).answer(2, 5, 0)),
        ("it is refused", asked(0).refuse(2, 5, "busy")),
        ("a node is left out", asked(0b1000)),
        ("there is a fault", asked(0).op(cut(3, Direction::In, 0))),
        ("a member campaigns", asked(0).enter(3, role::CANDIDATE, 3)),
        ("its node is removed", asked(0).adopt(1, 0b1010, 0)),
        ("the leader is removed", asked(0).adopt(1, 0b1100, 0)),
    ] {
        assert_eq!(wait(trace, CALM_TICKS).violation(), None, "{why}");
    }
    assert_eq!(wait(asked(0), CALM_TICKS - 1).violation(), None);
    let changed = wait(asked(0).adopt(1, 0b110, 0), CALM_TICKS).violation().unwrap();
    assert!(changed.identity().cause.ends_with("across a change of members"), "{changed:?}");
}

#[test]
fn one_read_that_a_lone_joint_voter_loses_is_still_under_the_caveat() {
    let [lone, joint] = [0, 0b10].map(|outgoing| u32::from_le_bytes([0b10, outgoing, 0b1100, 0]));
    let trace = TraceBuilder::new(Manifest { wire: Wire::Two, ..Manifest::of_wire_1() });
    let started = (1..=3).fold(trace, |trace, id| {
        trace.record([2, id, 0, 0], 1, 1, lone).state(id, role::FOLLOWER, 1, 0, 1)
    });
    let calm = started.state(1, role::LEADER, 2, 1, 1).op(recover(0));
    let change = 1 << 31 | 3 << 24 | 0b1000 << 8;
    let stored = calm.record([4, 1, 0, 0], 2, 2, change).record([6, 1, 0, 0], 2, 2, 0);
    let committed = stored.op(Op::read(1)).read(1, 8).state(1, role::LEADER, 2, 1, 2);
    let asked = committed.record([7, 1, 0, 0], 2, 2, change).record([8, 1, 0, 0], 2, 0, joint);
    let lost = asked.op(Op::Elapse { node: 0, ticks: CALM_TICKS }).violation().unwrap();
    assert_eq!(
        (lost.identity().cause.as_str(), lost.caveat),
        ("the only voter of a joint configuration answers no read", Some(Caveat::LostRequest))
    );
}

#[test]
fn a_stall_is_reported_though_steps_follow_its_recovery() {
    let trace = TraceBuilder::outside(|_| {}).fail_to_recover().op(Op::read(1)).read(1, 1);
    trace.op(Op::Elapse { node: 0, ticks: 9 }).breaks(ProgressAfterHealing, "no leader");
}
