//! Each of Raft's rules fires on a trace that breaks it, and on no trace that a correct cluster
//! leaves.

use super::traces::{THREE, TraceBuilder, kind, role};
use crate::sim::adapter::event::{CHANGE_VALUE, PROBE_VALUE};
use crate::sim::check::violation::{Harm, Invariant};
use crate::sim::manifest::{Manifest, Wire};
use crate::sim::schedule::{OpKind, node_ids};

impl TraceBuilder {
    pub fn started() -> Self {
        node_ids(THREE.voters)
            .fold(Self::new(Manifest::of_wire_1()), |trace, id| trace.start(id, 1, 0))
    }

    /// n1 leads term 2 with n2's vote, and both have stored write #7 at index 2.
    fn replicated() -> Self {
        Self::started().elect(1, 2, 2, 1).store(1, 2, 2, 7).follow(1, 2, 2, 7)
    }

    pub fn acknowledged() -> Self {
        Self::replicated().state(1, role::LEADER, 2, 1, 2).record([7, 1, 0, 0], 2, 2, 7)
    }

    fn start(self, id: u8, term: u32, vote: u8) -> Self {
        self.record([2, id, 0, 0], 1, 1, THREE.voters.into()).state(
            id,
            role::FOLLOWER,
            term,
            vote,
            1,
        )
    }

    fn restart_empty(self, id: u8, term: u32, vote: u8) -> Self {
        self.step(OpKind::Crash, id).start(id, term, vote)
    }

    fn store(self, id: u8, index: u32, term: u32, value: u32) -> Self {
        self.record([4, id, 0, 0], index, term, value).record([6, id, 0, 0], index, term, 0)
    }

    pub fn elect(self, id: u8, term: u32, voter: u8, commit: u32) -> Self {
        let voted =
            self.state(voter, role::FOLLOWER, term, id, 1).deliver(voter, id, kind::VOTE, term, 0);
        voted.state(id, role::LEADER, term, id, commit)
    }

    fn follow(self, leader: u8, id: u8, index: u32, value: u32) -> Self {
        self.store(id, index, 2, value).deliver(id, leader, kind::APPEND_ACK, 2, index)
    }
}

#[test]
fn a_correct_run_breaks_nothing() {
    let confirmed =
        TraceBuilder::acknowledged().read(1, 8).deliver(2, 1, kind::HEARTBEAT_REPLY, 2, 0);
    assert_eq!(confirmed.answer(1, 8, 2).elect(2, 3, 3, 1).violation(), None);
}

#[test]
fn two_leaders_in_one_term_are_caught() {
    let trace = TraceBuilder::replicated().state(3, role::LEADER, 2, 3, 1);
    trace.breaks(Invariant::OneLeaderPerTerm, "two nodes");
}

#[test]
fn a_term_that_nobody_heard_of_may_be_lost_and_won_by_another() {
    let crashed = TraceBuilder::started().elect(1, 2, 2, 1).step(OpKind::Crash, 1);
    crashed.state(3, role::LEADER, 2, 3, 1).breaks(Invariant::ElectionRules, "without a quorum");
}

#[test]
fn logs_that_differ_at_a_shared_entry_are_caught() {
    TraceBuilder::replicated().store(3, 2, 2, 9).breaks(Invariant::LogMatching, "two logs differ");
    TraceBuilder::replicated().store(3, 5, 2, 9).breaks(Invariant::LogMatching, "gap");
    let other = TraceBuilder::replicated().store(3, 2, 1, 9).state(3, role::FOLLOWER, 2, 0, 1);
    other.deliver(3, 1, kind::APPEND_ACK, 2, 2).breaks(Invariant::LogMatching, "acknowledges");
}

#[test]
fn a_leader_without_a_committed_write_is_caught() {
    let harm = TraceBuilder::acknowledged()
        .elect(3, 3, 2, 1)
        .breaks(Invariant::LeaderCompleteness, "lacks");
    assert_eq!(harm, Harm::LostWrite);
}

#[test]
fn two_values_at_one_index_are_caught() {
    let other = || TraceBuilder::acknowledged().store(3, 2, 1, 9);
    let committed = other().state(3, role::FOLLOWER, 2, 0, 2).record([7, 3, 0, 0], 2, 1, 9);
    committed.breaks(Invariant::OneValuePerIndex, "two entries");
    other().record([7, 3, 0, 0], 2, 1, 9).breaks(Invariant::OneValuePerIndex, "uncommitted");
    other().record([5, 3, 0, 0], 2, 1, 0b1110).breaks(Invariant::OneValuePerIndex, "snapshot");
}

#[test]
fn a_disk_that_loses_synced_writes_is_caught() {
    let one = || TraceBuilder::acknowledged().restart_empty(2, 2, 1);
    assert_eq!(one().breaks(Invariant::AcknowledgedWritesSurvive, "restart loses"), Harm::Latent);
    let both = one().restart_empty(1, 2, 1);
    assert_eq!(both.breaks(Invariant::AcknowledgedWritesSurvive, "durable"), Harm::LostWrite);
    assert_eq!(both.violation().unwrap().identity(), one().violation().unwrap().identity());
}

#[test]
fn a_stale_read_is_caught_and_outranks_an_unconfirmed_one() {
    let stale = TraceBuilder::acknowledged().read(3, 8).answer(3, 8, 1);
    assert_eq!(stale.breaks(Invariant::ReadsAreNotStale, ""), Harm::WrongData);
    let unconfirmed = TraceBuilder::acknowledged().read(1, 8).answer(1, 8, 2);
    assert_eq!(unconfirmed.breaks(Invariant::ReadsAreNotStale, "confirmation"), Harm::Latent);
}

#[test]
fn a_read_that_began_before_a_write_was_acknowledged_may_miss_it() {
    let begun = TraceBuilder::replicated().read(3, 8).state(1, role::LEADER, 2, 1, 2);
    assert_eq!(begun.record([7, 1, 0, 0], 2, 2, 7).answer(3, 8, 1).violation(), None);
}

#[test]
fn a_stall_is_caught_only_after_healing() {
    assert_eq!(TraceBuilder::replicated().step(OpKind::Heal, 0).violation(), None);
    let healed = || TraceBuilder::started().elect(1, 2, 2, 1).step(OpKind::Recover, 0);
    healed().breaks(Invariant::ProgressAfterHealing, "nothing is committed");

    let written = healed().store(1, 2, 2, PROBE_VALUE).follow(1, 2, 2, PROBE_VALUE);
    let applied = node_ids(0b1110).fold(written.store(3, 2, 2, PROBE_VALUE), |trace, id| {
        let role = if id == 1 { role::LEADER } else { role::FOLLOWER };
        trace.state(id, role, 2, 1, 2).record([7, id, 0, 0], 2, 2, PROBE_VALUE)
    });
    applied.breaks(Invariant::ProgressAfterHealing, "never answered");
    let served = node_ids(0b1110).fold(applied, |trace, id| trace.answer(id, PROBE_VALUE, 2));
    assert_eq!(served.violation(), None);
}

#[test]
fn a_joint_configuration_may_outlast_healing_only_if_it_waits_to_be_told() {
    let after_healing = |style: u32, ticks: u32| {
        let change = CHANGE_VALUE | style << 24 | 0b10;
        let stored = TraceBuilder::started().elect(1, 2, 2, 1).store(1, 2, 2, change);
        let stored = stored.follow(1, 2, 2, change).store(3, 2, 2, change).step(OpKind::Recover, 0);
        let stored = (0..ticks).fold(stored, |trace, _| trace.deliver(1, 2, kind::HEARTBEAT, 2, 0));
        let written = stored.store(1, 3, 2, PROBE_VALUE).follow(1, 2, 3, PROBE_VALUE);
        node_ids(0b1110).fold(written.store(3, 3, 2, PROBE_VALUE), |trace, id| {
            let role = if id == 1 { role::LEADER } else { role::FOLLOWER };
            let applied = trace.state(id, role, 2, 1, 3).record([7, id, 0, 0], 2, 2, change);
            let joint = applied.record([8, id, 0, 0], 2, 0, 0b1110 << 8 | 0b1110);
            joint.record([7, id, 0, 0], 3, 2, PROBE_VALUE).answer(id, PROBE_VALUE, 3)
        })
    };
    after_healing(2, 600).breaks(Invariant::ProgressAfterHealing, "never left");
    assert_eq!(after_healing(3, 600).violation(), None);
    assert_eq!(after_healing(2, 1).violation(), None, "the adapter gave it no time");
}

#[test]
fn the_rules_of_elections_are_enforced() {
    let rule = Invariant::ElectionRules;
    TraceBuilder::replicated().deliver(2, 3, kind::VOTE, 2, 0).breaks(rule, "twice");
    TraceBuilder::replicated().restart_empty(2, 2, 0).breaks(rule, "forgotten");
    let standing = TraceBuilder::replicated().state(3, role::CANDIDATE, 3, 3, 1);
    standing.deliver(3, 2, kind::VOTE_REQUEST, 3, 1).elect(3, 3, 2, 1).breaks(rule, "older log");
}

#[test]
fn the_rules_of_commits_are_enforced() {
    let rule = Invariant::CommitRules;
    TraceBuilder::replicated()
        .store(1, 3, 2, 8)
        .state(1, role::LEADER, 2, 1, 3)
        .breaks(rule, "quorum");
    TraceBuilder::replicated()
        .state(2, role::FOLLOWER, 2, 1, 2)
        .breaks(rule, "ahead of the leader");
    TraceBuilder::replicated()
        .elect(1, 3, 2, 1)
        .state(1, role::LEADER, 3, 1, 2)
        .breaks(rule, "earlier term");
}

#[test]
fn the_rules_of_membership_are_enforced() {
    let (rule, remove_two) = (Invariant::MembershipRules, CHANGE_VALUE | 0b1100 << 16);
    let proposed = || TraceBuilder::started().elect(1, 2, 2, 1).store(1, 2, 2, remove_two);
    proposed().store(1, 3, 2, remove_two).breaks(rule, "two changes");
    let committed = proposed().follow(1, 2, 2, remove_two).state(1, role::LEADER, 2, 1, 2);
    let applied = committed.record([7, 1, 0, 0], 2, 2, remove_two);
    applied.record([8, 1, 0, 0], 2, 0, 0b10).breaks(rule, "overlap");
}

#[test]
fn a_stall_is_filed_under_a_snapshot_request_only_if_the_asker_is_stuck() {
    let stalled = |asker| {
        let asked = TraceBuilder::started().elect(1, 2, 2, 1).step(OpKind::RequestSnapshot, asker);
        let healed = asked.fail_to_recover().write(1, PROBE_VALUE).recovery_tick();
        let written = healed.store(1, 2, 2, PROBE_VALUE).follow(1, 2, 2, PROBE_VALUE);
        let mut trace = [(1, role::LEADER), (2, role::FOLLOWER)].into_iter().fold(
            written.deliver(3, 1, kind::APPEND_REFUSAL, 2, 1),
            |trace, (id, role)| {
                trace.state(id, role, 2, 1, 2).record([7, id, 0, 0], 2, 2, PROBE_VALUE)
            },
        );
        trace.manifest.wire = Wire::Two;
        trace.violation().unwrap().identity().cause
    };
    assert!(stalled(3).contains("waits for ever for the snapshot"));
    assert_eq!(
        stalled(2),
        "a member never catches up: the stuck nodes keep sending append refusal"
    );
}

#[test]
fn a_follower_may_lose_what_it_acknowledged_only_to_a_later_leader() {
    let acknowledged = || TraceBuilder::replicated().store(1, 3, 2, 8).follow(1, 2, 3, 8);
    let restarted_with = |term| {
        let started = acknowledged().step(OpKind::Crash, 2).record([2, 2, 0, 0], 1, 1, 0b1110);
        started.record([4, 2, 0, 0], 2, term, 7).state(2, role::FOLLOWER, 2, 1, 1)
    };
    restarted_with(2).breaks(Invariant::AcknowledgedWritesSurvive, "a restart loses");
    // It crashed after it had stored that leader's entry, and before it stored the term.
    assert_eq!(restarted_with(3).violation(), None);
    let overwritten_again = restarted_with(3).store(2, 2, 2, 7).state(2, role::FOLLOWER, 2, 1, 1);
    assert_eq!(overwritten_again.violation(), None);
}

#[test]
fn a_voter_that_missed_a_change_is_excused_and_one_that_forgot_it_is_not() {
    let removals = [(2, CHANGE_VALUE | 0b1000 << 16, 0b110), (3, CHANGE_VALUE | 0b10 << 16, 0b100)];
    let stalled = |commit_before_restart| {
        let mut trace = TraceBuilder::started().elect(1, 2, 2, 1);
        trace.manifest.wire = Wire::Two;
        for (index, change, voters) in removals {
            let stored = trace.store(1, index, 2, change).follow(1, 2, index, change);
            let applied =
                stored.state(1, role::LEADER, 2, 1, index).record([7, 1, 0, 0], index, 2, change);
            trace = applied.record([8, 1, 0, 0], index, 0, voters);
        }
        trace = trace.step(OpKind::Crash, 1).state(2, role::FOLLOWER, 2, 1, commit_before_restart);
        trace = trace.step(OpKind::Crash, 2).record([2, 2, 0, 0], 1, 1, 0b1110);
        for (index, change, _) in removals {
            trace = trace.record([4, 2, 0, 0], index, 2, change);
        }
        trace.state(2, role::FOLLOWER, 2, 1, 1).fail_to_recover()
    };
    assert_eq!(stalled(1).violation(), None);
    stalled(3).breaks(Invariant::ProgressAfterHealing, "forget that a change is committed");
}

#[test]
fn a_node_that_keeps_the_term_of_its_campaign_must_keep_its_own_vote() {
    let silent = || TraceBuilder::started().state(3, role::CANDIDATE, 2, 3, 1);
    assert_eq!(silent().restart_empty(3, 2, 0).violation(), None, "it may store them one by one");
    let standing = || silent().send(3, 1, kind::VOTE_REQUEST, 2, 1);
    standing().restart_empty(3, 2, 0).breaks(Invariant::ElectionRules, "forgotten");
    assert_eq!(standing().restart_empty(3, 2, 3).violation(), None);
    let lost = standing().restart_empty(3, 1, 0).state(3, role::FOLLOWER, 2, 0, 1);
    assert_eq!(lost.restart_empty(3, 2, 0).violation(), None, "it learnt the term from another");
}

#[test]
fn a_read_in_a_joint_configuration_needs_a_majority_of_each_half() {
    let asked = || {
        let change = CHANGE_VALUE | 3 << 24 | 0b1100 << 16;
        let stored = TraceBuilder::started()
            .elect(1, 2, 2, 1)
            .store(1, 2, 2, change)
            .follow(1, 2, 2, change);
        let applied = stored.state(1, role::LEADER, 2, 1, 2).record([7, 1, 0, 0], 2, 2, change);
        applied
            .record([8, 1, 0, 0], 2, 0, 0b1110 << 8 | 0b10)
            .state(1, role::LEADER, 2, 1, 2)
            .read(1, 8)
    };
    asked().answer(1, 8, 2).breaks(Invariant::ReadsAreNotStale, "confirmation");
    assert_eq!(
        asked().deliver(2, 1, kind::HEARTBEAT_REPLY, 2, 0).answer(1, 8, 2).violation(),
        None
    );
}

#[test]
fn a_read_from_before_a_joint_configuration_needs_only_the_old_majority() {
    let change = CHANGE_VALUE | 3 << 24 | 0b10 << 16 | 0b100 << 16;
    let stored =
        TraceBuilder::started().elect(1, 2, 2, 1).store(1, 2, 2, change).follow(1, 2, 2, change);
    let confirmed = stored.state(1, role::LEADER, 2, 1, 2).read(1, 8).deliver(
        2,
        1,
        kind::HEARTBEAT_REPLY,
        2,
        0,
    );
    let joint = confirmed.record([7, 1, 0, 0], 2, 2, change).record(
        [8, 1, 0, 0],
        2,
        0,
        0b1110 << 8 | 0b1000,
    );
    assert_eq!(joint.state(1, role::LEADER, 2, 1, 2).answer(1, 8, 2).violation(), None);
}

#[test]
fn what_follows_a_misnumbered_append_is_filed_under_it() {
    let cause = |detail| {
        let sent = TraceBuilder::replicated().record([9, 1, 3, kind::APPEND], 2, 1, detail);
        let harmless = sent.record([10, 3, 0, 0], 2, 0, 0);
        assert_eq!(harmless.violation(), None);
        harmless.store(3, 5, 2, 9).violation().unwrap().identity().cause
    };
    assert!(cause(1 | agora_sdk::raft::MISNUMBERED).contains("do not follow its index"));
    assert!(cause(1).contains("gap"));
}

#[test]
fn a_learner_that_ignores_an_earlier_term_is_a_known_cause_only_without_pre_vote() {
    let cause = |options| {
        let mut trace = TraceBuilder::new(Manifest { wire: Wire::Two, ..Manifest::of_wire_1() });
        (trace.setup.voters, trace.setup.learners, trace.setup.options) = (0b110, 0b1000, options);
        for (id, term) in [(1, 1), (2, 1), (3, 5)] {
            let started = trace.record([2, id, 0, 0], 1, 1, 0b1000 << 16 | 0b110);
            trace = started.state(id, role::FOLLOWER, term, 0, 1);
        }
        trace.elect(1, 2, 2, 1).fail_to_recover().violation().unwrap().identity().cause
    };
    assert!(cause(0).contains("cannot campaign"));
    assert!(!cause(1 << agora_sdk::raft::option::PRE_VOTE).contains("cannot campaign"));
}
