//! A profile confines what is drawn, what is judged, and what shrinking tries.

use std::sync::Arc;

use agora_sdk::raft::option;
use serde_json::{Value, json};

use super::bft_schedules::bft_manifest;
use super::schedules::children;
use super::traces::{THREE, TraceBuilder};
use crate::sim::adapter::decoder::Trace;
use crate::sim::judge::{Gather, Judge};
use crate::sim::manifest::{Manifest, OfferedOption, Wire};
use crate::sim::schedule::confinement::Confinement;
use crate::sim::schedule::{Mutation, Op, OpKind, Replacement, Schedule, Setup};
use crate::sim::search::corpus::ScheduleCorpus;

fn raft() -> Manifest {
    let mut manifest = Manifest { wire: Wire::Two, always_on: 1 << 31, ..Manifest::of_wire_1() };
    manifest.operations.extend([OpKind::CrashInWrite, OpKind::Elapse, OpKind::RetryRead]);
    for (number, name) in [(10, "lease_reads"), (11, "mixed_options")] {
        let (name, description) = (name.to_owned(), name.to_owned());
        manifest.options.insert(number, OfferedOption { name, description });
    }
    manifest
}

fn confined(manifest: Manifest, profile: Value) -> anyhow::Result<Judge> {
    let judge = Judge::new(Arc::new(manifest), Arc::default(), false)?;
    judge.confined_to(&serde_json::from_value(profile)?)
}

fn drawn(judge: &Judge) -> Vec<Schedule> {
    let eager =
        json!({"weights": [{"action": "duplicate", "weight": 10}], "focus": ["lease_reads"]});
    children(judge, eager, &ScheduleCorpus::default(), 300).into_iter().map(|it| it.0).collect()
}

#[test]
fn no_schedule_leaves_its_profile_whatever_the_plan_asks() {
    let without = ["check_quorum", "duplicate", "crash", "partition", "read", "priorities"];
    let judge =
        confined(raft(), json!({"voters": [3, 5], "with": ["pre_vote"], "without": without}))
            .unwrap();
    let schedules = drawn(&judge);
    for schedule @ Schedule { setup, ops } in &schedules {
        assert!([3, 5].contains(&setup.voters.count_ones()) && judge.admits(schedule));
        let options = [
            option::PRE_VOTE,
            31,
            option::CHECK_QUORUM,
            option::LEASE_READS,
            option::MIXED_OPTIONS,
        ];
        assert_eq!(options.map(|it| setup.has(it)), [true, true, false, false, false]);
        use OpKind::*;
        let forbidden = [Duplicate, Crash, CrashInWrite, Cut, Read, RetryRead];
        assert!(ops.iter().all(|op| !forbidden.contains(&op.kind())), "{ops:?}");
        assert!(ops.iter().any(|op| matches!(op, Op::Recover { skips_reads: true, .. })));
    }
    assert!(schedules.iter().any(|it| it.setup.voters.count_ones() == 5 && it.setup.nodes > 5));
    assert!(schedules.iter().flat_map(|it| &it.ops).any(|op| op.kind() == OpKind::Change));

    let kept = Schedule { setup: Setup { options: 1 << 31 | 1, ..THREE }, ops: Vec::new() };
    assert!(judge.admits(&kept));
    for setup in [Setup { options: 1 << 31, ..THREE }, Setup { voters: 0b110, ..kept.setup }] {
        assert!(!judge.admits(&Schedule { setup, ops: Vec::new() }));
    }
}

#[test]
fn lease_reads_come_with_check_quorum_on_every_node() {
    for Schedule { setup, .. } in drawn(&confined(raft(), json!({})).unwrap()) {
        let options = [option::LEASE_READS, option::CHECK_QUORUM, option::MIXED_OPTIONS];
        assert_eq!(options.map(|it| setup.has(it)), [true, true, false]);
    }
}

#[test]
fn a_profile_names_an_option_however_the_adapter_spells_it() {
    let manifest = json!({"options": {"3": {"name": "Fast-Path", "description": "a fast path"}}});
    let manifest = Manifest::parse(manifest.to_string().as_bytes()).unwrap();
    let judge = confined(manifest, json!({"with": ["fast_path"]})).unwrap();
    assert_eq!(judge.confinement().options(0), 1 << 3);
}

#[test]
fn options_on_every_node_rule_out_mixed_options_by_its_name_and_not_its_number() {
    let mut other = raft();
    other.options.get_mut(&option::MIXED_OPTIONS).unwrap().name = "fast_path".to_owned();
    let left = |manifest| Confinement::default().with_options(1, &manifest).options(1 << 11);
    assert_eq!([left(raft()), left(other)], [1, 1 | 1 << 11]);
}

#[test]
fn a_profile_can_rule_out_a_replay_and_an_old_signature_on_a_changed_message() {
    let lie = |field, resigned| {
        let mutation =
            Mutation { field, resigned, value: Replacement::Earlier, ..Mutation::WITHHOLD };
        Op::Mutate { node: 4, to: 0b1110, message_kind: 1, mutation }
    };
    let admitted = |action: &str| {
        let judge = confined(bft_manifest(json!({})), json!({"without": [action]})).unwrap();
        [lie(0, true), lie(1, true), lie(1, false)].map(|op| judge.confinement().admits_op(op))
    };
    assert_eq!(admitted("replay_message"), [false, true, true]);
    assert_eq!(admitted("forge_signature"), [true, true, false]);
    assert_eq!(admitted("mutate_message"), [true, false, false]);
}

#[test]
fn a_profile_without_any_action_still_draws_schedules() {
    use strum::IntoEnumIterator;
    let without: Vec<_> = crate::domain::Action::iter().collect();
    assert_eq!(drawn(&confined(raft(), json!({"without": without})).unwrap()).len(), 300);
}

#[test]
fn a_profile_that_cannot_hold_is_refused_with_the_reason() {
    for (manifest, profile, reason) in [
        (
            raft(),
            json!({"with": ["prevote"]}),
            "Did you mean `pre_vote`? It takes pre_vote, check_quorum",
        ),
        (raft(), json!({"with": ["duplicate"]}), "`with` cannot name `duplicate`"),
        (
            raft(),
            json!({"without": ["gravity"]}),
            "small_quotas, lease_reads, mixed_options, write, read",
        ),
        (raft(), json!({"with": ["pre_vote"], "without": ["pre_vote"]}), "no configuration"),
        (raft(), json!({"with": ["lease_reads"], "without": ["check_quorum"]}), "no configuration"),
        (bft_manifest(json!({})), json!({"voters": [3, 4]}), "3 voters tolerate no Byzantine node"),
    ] {
        let error = confined(manifest, profile).err().unwrap().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn what_follows_a_change_to_another_number_of_voters_is_not_judged() {
    let trace = TraceBuilder::outside(|_| {}).op(Op::Heal).adopt(1, 0b110, 0).decide(1, 1, 9);
    let fails = |voters: &[u8]| {
        let judge = confined(trace.manifest.clone(), json!({"voters": voters})).unwrap();
        let schedule = Schedule { setup: THREE, ops: vec![Op::Heal] };
        let trace = Trace { bytes: &trace.bytes, death: None };
        judge.check(&schedule, trace, Gather::Nothing).unwrap().violation.is_some()
    };
    assert_eq!([fails(&[]), fails(&[2, 3]), fails(&[3, 5])], [true, true, false]);
}
