//! Each invariant fires on a trace that breaks it, and on no trace that a correct cluster leaves.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::adapter::trace::{CHANGE_VALUE, MessageKind, PROBE_VALUE, RaftRole};
use super::check::check_trace;
use super::check::panic_site::LibrarySource;
use super::check::violation::{Harm, Invariant, Violation};
use super::explain::diagram;
use super::explain::narrative::Narrative;
use super::schedule::{Op, OpKind, Schedule, Setup, node_ids};
use super::search::corpus::ScheduleCorpus;
use crate::domain::{Action, Plan};

const THREE: Setup = Setup { nodes: 3, voters: 0b1110, learners: 0, options: 0 };

/// Builds the trace of a three-node cluster, in the wire format.
#[derive(Default)]
struct TraceBuilder {
    bytes: Vec<u8>,
    sent: u32,
}

impl TraceBuilder {
    fn started() -> Self {
        node_ids(THREE.voters).fold(Self::default(), |trace, id| trace.start(id, 1, 0))
    }

    /// n1 leads term 2 with n2's vote, and both have stored write #7 at index 2.
    fn replicated() -> Self {
        Self::started().elect(1, 2, 2, 1).store(1, 2, 2, 7).follow(1, 2, 2, 7)
    }

    fn acknowledged() -> Self {
        Self::replicated().state(1, RaftRole::Leader, 2, 1, 2).record([7, 1, 0, 0], 2, 2, 7)
    }

    fn record(mut self, head: [u8; 4], a: u32, b: u32, c: u32) -> Self {
        self.bytes.extend([head, a.to_le_bytes(), b.to_le_bytes(), c.to_le_bytes()].concat());
        self
    }

    fn step(self, kind: OpKind, id: u8) -> Self {
        self.record([1, id, 0, 0], 0, kind as u32, 600)
    }

    fn start(self, id: u8, term: u32, vote: u8) -> Self {
        self.record([2, id, 0, 0], 1, 1, THREE.voters.into()).state(
            id,
            RaftRole::Follower,
            term,
            vote,
            1,
        )
    }

    fn restart_empty(self, id: u8, term: u32, vote: u8) -> Self {
        self.step(OpKind::Crash, id).start(id, term, vote)
    }

    fn state(self, id: u8, role: RaftRole, term: u32, vote: u8, commit: u32) -> Self {
        self.record([3, id, vote, role as u8], term, commit, 0)
    }

    fn store(self, id: u8, index: u32, term: u32, value: u32) -> Self {
        self.record([4, id, 0, 0], index, term, value).record([6, id, 0, 0], index, term, 0)
    }

    fn deliver(mut self, from: u8, to: u8, kind: MessageKind, term: u32, index: u32) -> Self {
        self.sent += 1;
        let number = self.sent - 1;
        self.record([9, from, to, kind as u8], term, index, 0).record([10, to, 0, 0], number, 0, 0)
    }

    fn elect(self, id: u8, term: u32, voter: u8, commit: u32) -> Self {
        let voted = self.state(voter, RaftRole::Follower, term, id, 1).deliver(
            voter,
            id,
            MessageKind::Vote,
            term,
            0,
        );
        voted.state(id, RaftRole::Leader, term, id, commit)
    }

    fn follow(self, leader: u8, id: u8, index: u32, value: u32) -> Self {
        self.store(id, index, 2, value).deliver(id, leader, MessageKind::AppendAck, 2, index)
    }

    fn read(self, id: u8, request: u32) -> Self {
        self.record([11, id, 0, 0], 0, 0, request)
    }

    fn answer(self, id: u8, request: u32, index: u32) -> Self {
        self.record([12, id, 0, 0], index, 0, request)
    }

    fn panic(self, text: &str) -> Self {
        let mut trace = self.record([13, 1, 0, 0], text.len() as u32, 0, 0);
        trace.bytes.extend(text.as_bytes());
        trace
    }

    fn check_trace(
        &self,
        library: &LibrarySource,
        narrative: &mut Narrative,
    ) -> anyhow::Result<Option<Box<Violation>>> {
        let schedule = Schedule { setup: THREE, ops: vec![Op::new(OpKind::Heal, 0); 20] };
        Ok(check_trace(&schedule, &self.bytes, library, narrative)?.violation)
    }

    fn violation(&self) -> Option<Box<Violation>> {
        self.check_trace(&LibrarySource::default(), &mut Narrative::default()).unwrap()
    }

    #[track_caller]
    fn breaks(&self, invariant: Invariant, cause: &str) -> Harm {
        let violation = self.violation().expect("a violation");
        assert_eq!(violation.invariant, invariant, "{violation:?}");
        assert!(violation.symptom.cause.contains(cause), "{violation:?}");
        violation.harm
    }
}

#[test]
fn a_correct_run_breaks_nothing() {
    let confirmed =
        TraceBuilder::acknowledged().read(1, 8).deliver(2, 1, MessageKind::HeartbeatReply, 2, 0);
    assert_eq!(confirmed.answer(1, 8, 2).elect(2, 3, 3, 1).violation(), None);
}

#[test]
fn two_leaders_in_one_term_are_caught() {
    let trace = TraceBuilder::replicated().state(3, RaftRole::Leader, 2, 3, 1);
    trace.breaks(Invariant::OneLeaderPerTerm, "two nodes");
}

#[test]
fn a_term_that_nobody_heard_of_may_be_lost_and_won_by_another() {
    let crashed = TraceBuilder::started().elect(1, 2, 2, 1).step(OpKind::Crash, 1);
    crashed
        .state(3, RaftRole::Leader, 2, 3, 1)
        .breaks(Invariant::ElectionRules, "without a quorum");
}

#[test]
fn logs_that_differ_at_a_shared_entry_are_caught() {
    TraceBuilder::replicated().store(3, 2, 2, 9).breaks(Invariant::LogMatching, "two logs differ");
    TraceBuilder::replicated().store(3, 5, 2, 9).breaks(Invariant::LogMatching, "gap");
    let other = TraceBuilder::replicated().store(3, 2, 1, 9).state(3, RaftRole::Follower, 2, 0, 1);
    other
        .deliver(3, 1, MessageKind::AppendAck, 2, 2)
        .breaks(Invariant::LogMatching, "acknowledges");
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
    let committed = other().state(3, RaftRole::Follower, 2, 0, 2).record([7, 3, 0, 0], 2, 1, 9);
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
    let begun = TraceBuilder::replicated().read(3, 8).state(1, RaftRole::Leader, 2, 1, 2);
    assert_eq!(begun.record([7, 1, 0, 0], 2, 2, 7).answer(3, 8, 1).violation(), None);
}

#[test]
fn a_panic_keeps_its_identity_when_lines_and_numbers_change() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("log.go"), "func (l *log) cut() {\n\n\n}\nfunc grow() {\n}\n")
        .unwrap();
    let identity = |text| {
        let library = LibrarySource::new(root.path().to_owned());
        let violation =
            TraceBuilder::started().panic(text).check_trace(&library, &mut Narrative::default());
        violation.unwrap().unwrap().identity()
    };
    assert_eq!(identity("/a/log.go:2\nindex 3 is out").cause, "log.go cut: index _ is out");
    assert_eq!(identity("/a/log.go:2\nindex 3 is out"), identity("/b/log.go:3\nindex 41 is out"));
    assert_ne!(identity("/a/log.go:2\nindex 3 is out"), identity("/a/log.go:6\nindex 3 is out"));
}

#[test]
fn a_stall_is_caught_only_after_healing() {
    assert_eq!(TraceBuilder::replicated().step(OpKind::Heal, 0).violation(), None);
    let healed = || TraceBuilder::started().elect(1, 2, 2, 1).step(OpKind::Recover, 0);
    healed().breaks(Invariant::ProgressAfterHealing, "nothing is committed");

    let written = healed().store(1, 2, 2, PROBE_VALUE).follow(1, 2, 2, PROBE_VALUE);
    let applied = node_ids(0b1110).fold(written.store(3, 2, 2, PROBE_VALUE), |trace, id| {
        let role = if id == 1 { RaftRole::Leader } else { RaftRole::Follower };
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
        let stored =
            (0..ticks).fold(stored, |trace, _| trace.deliver(1, 2, MessageKind::Heartbeat, 2, 0));
        let written = stored.store(1, 3, 2, PROBE_VALUE).follow(1, 2, 3, PROBE_VALUE);
        node_ids(0b1110).fold(written.store(3, 3, 2, PROBE_VALUE), |trace, id| {
            let role = if id == 1 { RaftRole::Leader } else { RaftRole::Follower };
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
    TraceBuilder::replicated().deliver(2, 3, MessageKind::Vote, 2, 0).breaks(rule, "twice");
    TraceBuilder::replicated().restart_empty(2, 2, 0).breaks(rule, "forgotten");
    let standing = TraceBuilder::replicated().state(3, RaftRole::Candidate, 3, 3, 1);
    standing
        .deliver(3, 2, MessageKind::VoteRequest, 3, 1)
        .elect(3, 3, 2, 1)
        .breaks(rule, "older log");
}

#[test]
fn the_rules_of_commits_are_enforced() {
    let rule = Invariant::CommitRules;
    TraceBuilder::replicated()
        .store(1, 3, 2, 8)
        .state(1, RaftRole::Leader, 2, 1, 3)
        .breaks(rule, "quorum");
    TraceBuilder::replicated()
        .state(2, RaftRole::Follower, 2, 1, 2)
        .breaks(rule, "ahead of the leader");
    TraceBuilder::replicated()
        .elect(1, 3, 2, 1)
        .state(1, RaftRole::Leader, 3, 1, 2)
        .breaks(rule, "earlier term");
}

#[test]
fn the_rules_of_membership_are_enforced() {
    let (rule, remove_two) = (Invariant::MembershipRules, CHANGE_VALUE | 0b1100 << 16);
    let proposed = || TraceBuilder::started().elect(1, 2, 2, 1).store(1, 2, 2, remove_two);
    proposed().store(1, 3, 2, remove_two).breaks(rule, "two changes");
    let committed = proposed().follow(1, 2, 2, remove_two).state(1, RaftRole::Leader, 2, 1, 2);
    let applied = committed.record([7, 1, 0, 0], 2, 2, remove_two);
    applied.record([8, 1, 0, 0], 2, 0, 0b10).breaks(rule, "overlap");
}

#[test]
fn a_message_that_nobody_sent_is_an_error_and_no_violation() {
    let forged = TraceBuilder::started().record([10, 1, 0, 0], 0, 0, 0);
    let error =
        forged.check_trace(&LibrarySource::default(), &mut Narrative::default()).unwrap_err();
    assert!(error.to_string().contains("nobody sent"), "{error}");
}

#[test]
fn a_panics_text_stays_text_in_the_diagram() {
    let mut narrative = Narrative::default();
    let trace = TraceBuilder::started().step(OpKind::Heal, 0).panic("a.go:1\n<script>&\x1b[2J");
    let violation = trace.check_trace(&LibrarySource::default(), &mut narrative).unwrap().unwrap();
    let svg = diagram::draw(&narrative, THREE, &violation);
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert!(
        document.descendants().any(|node| node.text().is_some_and(|t| t.contains("<script>&")))
    );
}

#[test]
fn a_plan_steers_every_schedule() {
    let plan = serde_json::json!({
        "weights": [{"action": "transfer_leader", "weight": 0}],
        "prefix": [Action::Compact],
        "focus": ["check_quorum"],
    });
    let (plan, corpus): (Plan, _) = (serde_json::from_value(plan).unwrap(), ScheduleCorpus::new());
    for seed in 0..200 {
        let schedule = corpus.next_schedule(&mut fastrand::Rng::with_seed(seed), &plan);
        assert_eq!((schedule.setup.options & 2, schedule.ops[2].kind), (2, OpKind::Compact));
        assert!(schedule.ops.iter().all(|op| op.kind != OpKind::Transfer));
        assert_eq!(Schedule::from_json(&schedule.to_json().unwrap()).unwrap(), schedule);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(3000) })]

    #[test]
    fn no_trace_makes_the_checker_panic(
        records in prop::collection::vec((1..13u8, 0..5u8, 0..9u8, 0..17u8, 0..5u32, 0..24u32, any::<u32>()), 1..6),
    ) {
        let trace = records.into_iter().fold(TraceBuilder::acknowledged().step(OpKind::Heal, 0), |trace, (kind, node, peer, sort, a, b, c)| {
            trace.record([kind, node, peer, sort], a, b, c)
        });
        let mut narrative = Narrative::default();
        if let Ok(Some(violation)) = trace.check_trace(&LibrarySource::default(), &mut narrative) {
            prop_assert!(roxmltree::Document::parse(&diagram::draw(&narrative, THREE, &violation)).is_ok());
        }
    }
}
