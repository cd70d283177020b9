//! Raft's rules on terms and leaders, for an adapter that reports no logs.

use super::traces::{TraceBuilder, kind, role};
use crate::sim::adapter::event::PROBE_VALUE;
use crate::sim::check::violation::Harm;
use crate::sim::check::violation::Invariant::*;
use crate::sim::manifest::FamilyName;
use crate::sim::schedule::OpKind;

fn started() -> TraceBuilder {
    TraceBuilder::outside(|manifest| {
        (manifest.family, manifest.lease_ticks) = (Some(FamilyName::Raft), 3);
        manifest.members_on_append = true;
        manifest.messages.insert(kind::SNAPSHOT_REPLY, "snapshot reply".to_owned());
    })
}

/// n1 leads term 2 with n2's vote.
fn elected() -> TraceBuilder {
    started().enter(2, role::FOLLOWER, 2).deliver(2, 1, kind::VOTE, 2, 0).enter(1, role::LEADER, 2)
}

fn ticked(trace: TraceBuilder, ticks: u32) -> TraceBuilder {
    (0..ticks).fold(trace, |trace, _| trace.record([19, 1, 0, 0], 0, 0, 0))
}

#[test]
fn a_term_has_one_leader_which_needs_a_quorum() {
    assert_eq!(elected().violation(), None);
    elected()
        .deliver(2, 3, kind::VOTE, 2, 0)
        .enter(3, role::LEADER, 2)
        .breaks(OneLeaderPerTerm, "two nodes win");
    elected().enter(3, role::LEADER, 2).breaks(OneLeaderPerTerm, "without its votes");
    elected().enter(3, role::LEADER, 3).breaks(ElectionRules, "without a quorum");
}

#[test]
fn a_term_that_goes_back_is_blamed_for_the_harm_that_follows() {
    let fallen = || elected().enter(2, role::FOLLOWER, 1);
    assert_eq!(fallen().breaks(ElectionRules, "backwards"), Harm::Latent);
    let harmed = fallen().write(1, 7).decide(1, 1, 7).decide(2, 1, 0).violation().unwrap();
    assert_eq!(
        (harmed.harm, harmed.identity()),
        (Harm::LostWrite, fallen().violation().unwrap().identity())
    );
    elected().reboot(2).enter(2, role::FOLLOWER, 1).breaks(ElectionRules, "restart");
    assert_eq!(elected().reboot(2).enter(2, role::FOLLOWER, 2).violation(), None);
}

#[test]
fn a_node_that_was_never_a_voter_does_not_campaign() {
    let learner = || {
        let members = u32::from_le_bytes([0b0110, 0, 0b1000, 0]);
        (1..=3).fold(TraceBuilder::new(started().manifest), |it, id| {
            it.record([2, id, 0, 0], 0, 0, members)
        })
    };
    let cause = |trace: TraceBuilder| trace.panic("").violation().unwrap().earlier_cause;
    assert_eq!(
        cause(learner().enter(3, role::CANDIDATE, 2)),
        Some("a node that is no voter campaigns")
    );
    assert_eq!(
        cause(learner().deliver(1, 3, kind::TIMEOUT_NOW, 0, 0).enter(3, role::CANDIDATE, 2)),
        Some("a leader tells a node that is no voter to campaign")
    );
    assert_eq!(cause(started().adopt(3, 0b0110, 0b1000).enter(3, role::CANDIDATE, 2)), None);
}

#[test]
fn a_leader_steps_down_unless_voters_renew_its_lease() {
    assert_eq!(ticked(elected(), 4).violation(), None);
    ticked(elected(), 5).breaks(LeaderStepsDown, "lease");
    let renewed = |trace| ticked(ticked(trace, 3).deliver(3, 1, kind::HEARTBEAT_REPLY, 2, 0), 3);
    assert_eq!(renewed(elected()).violation(), None);
    renewed(elected().adopt(1, 0b0110, 0b1000)).breaks(LeaderStepsDown, "lease");
    let slow_disk = elected().record([1, 1, 0, 2], 0, OpKind::Stall as u32, 0);
    assert_eq!(ticked(slow_disk, 9).violation(), None);
}

#[test]
fn a_cluster_without_a_leader_is_told_apart_by_what_stops_the_election() {
    let asking = |trace: TraceBuilder| {
        trace.fail_to_recover().recovery_tick().send(1, 2, kind::VOTE_REQUEST, 2, 0)
    };
    started().fail_to_recover().recovery_tick().breaks(ProgressAfterHealing, "nobody campaigns");
    asking(started()).breaks(ProgressAfterHealing, "keep sending vote request");
    asking(started().adopt(2, 0b1100, 0)).breaks(ProgressAfterHealing, "does not know it");
    asking(started().adopt(2, 0b1010, 0)).breaks(ProgressAfterHealing, "no longer counts itself");
}

#[test]
fn a_follower_that_fails_to_take_the_log_names_the_stall_whoever_else_waits() {
    let healed = || elected().fail_to_recover().write(1, PROBE_VALUE).recovery_tick();
    let refusing = |trace: TraceBuilder| trace.send(3, 1, kind::APPEND_REFUSAL, 2, 0);
    let alone = refusing(healed().decide(1, 1, PROBE_VALUE).decide(2, 1, PROBE_VALUE));
    let with_all =
        refusing(healed().send(2, 1, kind::APPEND_ACK, 2, 0).send(1, 2, kind::APPEND, 2, 0));
    assert_eq!(alone.violation().unwrap().identity(), with_all.violation().unwrap().identity());
    alone.breaks(ProgressAfterHealing, "every append");
    alone
        .send(3, 1, kind::SNAPSHOT_REPLY, 2, 0)
        .breaks(ProgressAfterHealing, "after every snapshot");
}

#[test]
fn only_a_leader_may_take_a_write_unless_writes_are_forwarded() {
    let unforwarded = |mut trace: TraceBuilder| {
        trace.manifest.messages.remove(&kind::PROPOSAL);
        trace
    };
    let taken = || elected().write(3, 7).decide(3, 1, 7);
    assert_eq!(taken().violation(), None);
    assert_eq!(unforwarded(taken()).breaks(LogMatching, "does not lead"), Harm::Latent);
    let then_elected =
        elected().write(3, 7).deliver(2, 3, kind::VOTE, 3, 0).enter(3, role::LEADER, 3);
    assert_eq!(unforwarded(then_elected.decide(3, 1, 7)).violation(), None);
}
