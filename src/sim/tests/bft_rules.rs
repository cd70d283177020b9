//! Each of the Byzantine family's rules fires on a correct node, and never on a faulty one.

use serde_json::json;

use super::bft_schedules::bft_manifest;
use super::traces::TraceBuilder;
use crate::sim::adapter::death::{ENDLESS_LOOP, in_library};
use crate::sim::adapter::event::{BLOCK_VALUE, PROBE_VALUE};
use crate::sim::check::violation::Harm;
use crate::sim::check::violation::Invariant::*;
use crate::sim::schedule::{Mutation, OpKind, Replacement, Schedule, Setup};
use crate::sim::search::shrink::FailingSchedule;
use crate::sim::search::triage::{Hits, Triage};

const PROPOSAL: u8 = 1;
const VOTE: u8 = 2;
const ALL: u8 = 0b11110;
const A: u32 = BLOCK_VALUE | 1;
const B: u32 = BLOCK_VALUE | 2;
const CHILD_OF_A: u32 = BLOCK_VALUE | 3;

/// n4 is faulty, and n5 is its twin.
pub fn cluster() -> TraceBuilder {
    let mut trace = TraceBuilder::new(bft_manifest(json!({})));
    trace.setup = Setup { nodes: 5, voters: ALL, faulty: 0b10000, ..Setup::default() };
    (1..=5).fold(trace, TraceBuilder::boot).step(OpKind::Round, 0).record(
        [23, 1, 0, 0],
        1,
        0,
        CHILD_OF_A,
    )
}

impl TraceBuilder {
    fn votes(self, ids: &[u8], round: u32, value: u32) -> Self {
        ids.iter().fold(self, |trace, &id| trace.record([17, id, 0, VOTE], round, 0, value))
    }

    fn lock(self, id: u8, round: u32, value: u32) -> Self {
        self.record([24, id, 0, VOTE], round, 0, value)
    }

    fn certify(self, id: u8, round: u32, value: u32, signers: u8) -> Self {
        self.record([25, id, signers, VOTE], round, 0, value)
    }

    /// Only as the trace's first message.
    fn lie(self, id: u8, field: u8, change: &str) -> Self {
        let value = if field == 0 { Replacement::Empty } else { Replacement::Next };
        let mutation = Mutation { field, value, ..Mutation::WITHHOLD };
        let trace = self.send(id, 1, PROPOSAL, 1, 0).text(22, id, mutation.bits(), change);
        if field == 0 { trace } else { trace.receive_newest(1) }
    }

    fn cause(&self) -> String {
        self.violation().expect("a violation").identity().cause
    }
}

#[test]
fn the_shared_checks_judge_correct_nodes_only() {
    let decided = || cluster().decide(1, 1, A);
    decided().decide(2, 1, B).breaks(Agreement, "two values");
    assert_eq!(decided().decide(4, 1, B).decide(5, 1, B).decide(2, 1, A).violation(), None);
    assert_eq!(cluster().decide(4, 1, B).decide(1, 1, A).violation(), None);
    cluster().votes(&[3], 1, A).votes(&[3], 1, B).breaks(NoEquivocation, "two values");
    assert_eq!(cluster().votes(&[4, 5], 1, A).votes(&[4, 5], 1, B).violation(), None);
    cluster().text(13, 3, 0, "a.go:1\nboom").breaks(NoPanic, "boom");
    let mut starting = cluster();
    starting.bytes.clear();
    assert_eq!(starting.boot(5).text(13, 5, 0, "a.go:1\nboom").violation(), None);
}

#[test]
fn a_certificate_needs_a_quorum_that_signed_it_and_a_twin_counts_once() {
    let voted = |ids: &[u8]| cluster().votes(ids, 3, A);
    assert_eq!(voted(&[1, 2]).certify(3, 3, A, ALL).violation(), None);
    for trace in [
        voted(&[1, 4, 5]).certify(3, 3, A, 0b111110),
        voted(&[1, 2]).certify(3, 4, A, ALL),
        voted(&[1, 2]).certify(3, 3, B, ALL),
        voted(&[1, 2, 3]).certify(3, 3, A, 0b110),
    ] {
        assert_eq!(trace.breaks(CertificateRules, "no quorum"), Harm::Latent);
    }
    assert_eq!(voted(&[]).certify(4, 3, A, ALL).violation(), None);
}

#[test]
fn a_lock_holds_across_a_restart_until_a_later_quorum_votes_against_it() {
    let locked = || cluster().votes(&[2, 3], 1, B).lock(1, 2, A);
    locked().votes(&[1], 3, B).breaks(LockingRules, "against its lock");
    locked().reboot(1).votes(&[2], 3, B).votes(&[1], 4, B).breaks(LockingRules, "against");
    locked().votes(&[2, 3], 3, CHILD_OF_A).votes(&[1], 4, B).breaks(LockingRules, "against");
    for free in [A, CHILD_OF_A, 0] {
        assert_eq!(locked().votes(&[1], 3, free).violation(), None);
    }
    for against in [B, 0] {
        assert_eq!(locked().votes(&[2, 3], 3, against).votes(&[1], 4, B).violation(), None);
    }
}

#[test]
fn a_decided_block_extends_the_last_and_is_valid() {
    assert_eq!(cluster().decide(1, 1, A).decide(1, 2, CHILD_OF_A).violation(), None);
    cluster().decide(1, 1, B).decide(1, 2, CHILD_OF_A).breaks(Agreement, "does not extend");
    cluster().record([23, 2, 0, 1], 0, 0, B).decide(1, 1, B).breaks(Validity, "invalid block");
}

#[test]
fn every_correct_node_must_decide_a_block_that_is_new_after_healing() {
    let healed = || cluster().fail_to_recover().recovery_tick().recovery_tick();
    let decided = |ids: &[u8], value| ids.iter().fold(healed(), |it, &id| it.decide(id, 1, value));
    assert_eq!(decided(&[1, 2, 3], A | PROBE_VALUE).violation(), None);
    decided(&[1, 2, 4], A | PROBE_VALUE).breaks(ProgressAfterHealing, "never catches up");
    decided(&[1, 2, 3], A).enter(4, 0, 9).breaks(ProgressAfterHealing, "no round ever ends");
    healed().enter(2, 0, 9).breaks(ProgressAfterHealing, "rounds pass");
}

#[test]
fn the_lies_and_options_of_a_witness_are_part_of_its_identity() {
    let fork = |trace: TraceBuilder| trace.decide(1, 1, A).decide(2, 1, B).cause();
    let plain = "two values are decided at one position";
    assert_eq!(fork(cluster().lie(4, 0, "")), plain);
    let mut with_option = cluster().lie(5, 1, "from 1 to 2");
    with_option.setup.options = 1;
    assert_eq!(
        fork(with_option),
        format!(
            "{plain}, with the fast rules, after a faulty node changes the round of a proposal"
        )
    );
    assert!(cluster().lie(4, 0, "").fail_to_recover().cause().ends_with("withholds messages"));
    assert_eq!(cluster().lie(4, 1, "").text(13, 1, 0, "a.go:1\nboom").cause(), "a.go: boom");
}

#[test]
fn a_diagram_shows_who_is_faulty_each_twin_and_each_change_as_text() {
    let trace = cluster().lie(5, 1, "from <1> to 2").decide(1, 1, A).decide(2, 1, B);
    let (_, svg) = trace.check().unwrap().unwrap();
    for shown in ["n4, faulty", "n5, twin of n4", "round from &lt;1&gt; to 2"] {
        assert!(svg.contains(shown), "{shown} in {svg}");
    }
}

#[test]
fn an_adapter_that_mutates_a_correct_nodes_message_is_broken() {
    let error = cluster().lie(2, 1, "").check().unwrap_err();
    assert!(format!("{error:#}").contains("not faulty"), "{error:#}");
}

#[test]
fn a_loop_is_placed_in_the_function_that_holds_it_and_only_in_the_library() {
    let dump = |innermost: &str| {
        format!(
            "SIGVTALRM: virtual alarm clock\n\ngoroutine 0 gp=0x1 [idle]:\nruntime.mcall()\n\tasm.s:1\n\n\
             goroutine 7 [running]:\n{innermost}\n\tblock.go:9\nlib.org/x.prune(0x1)\n\tchain.go:40 +0x1\n"
        )
    };
    let death = in_library(&dump("lib.org/x.(*Block).View(...)"), "lib.org/x").unwrap();
    assert_eq!(death, format!("chain.go:40\n{ENDLESS_LOOP}"));
    assert_eq!(in_library(&dump("main.spin(0x1)"), "lib.org/x"), None);
    cluster().text(13, 1, 0, &death).breaks(NoEndlessLoop, "chain.go");
}

#[test]
fn a_failure_that_only_adds_a_lie_or_an_option_counts_as_the_one_reported() {
    let failing = |mut trace: TraceBuilder, options| {
        trace.setup.options = options;
        let schedule = Schedule { setup: trace.setup, ops: Vec::new() };
        FailingSchedule { schedule, violation: trace.violation().unwrap() }
    };
    let fork = |trace: TraceBuilder| trace.decide(1, 1, A).decide(2, 1, B);
    let twice = |trace: TraceBuilder| trace.votes(&[1], 1, A).votes(&[1], 1, B);
    let lying = || cluster().lie(4, 1, "");
    for (reported, later, is_variant) in [
        (fork(lying()), fork(lying()), true),
        (twice(cluster()), twice(lying()), true),
        (fork(cluster()), fork(lying()), false),
        (fork(lying()), fork(cluster().lie(4, 3, "")), false),
        (twice(lying()), fork(lying()), false),
    ] {
        let (mut triage, mut hits, when) = (Triage::default(), Hits::new(), Default::default());
        triage.keep_if_better(&mut hits, &failing(reported, 0), when);
        assert_eq!(triage.count_variant(&mut hits, &failing(later, 1).violation, when), is_variant);
        assert_eq!(
            hits.values().map(|hit| hit.count).collect::<Vec<_>>(),
            [1 + u64::from(is_variant)]
        );
    }
}
