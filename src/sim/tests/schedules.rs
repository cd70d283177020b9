//! Generating schedules, and storing them.

use std::sync::Arc;

use serde_json::json;

use super::bft_schedules::bft_manifest;
use crate::domain::{Action, Plan};
use crate::sim::judge::Judge;
use crate::sim::manifest::Manifest;
use crate::sim::schedule::{Direction, Op, OpKind, Schedule, select, stage};
use crate::sim::search::corpus::{Lineage, ScheduleCorpus};
use crate::sim::search::draw::ScheduleSampler;
use crate::sim::search::guidance::Guidance;

pub fn drawn(manifest: &Manifest, plan: serde_json::Value) -> Vec<Schedule> {
    let judge = Judge::new(Arc::new(manifest.clone()), Arc::default(), false).unwrap();
    children(&judge, plan, &ScheduleCorpus::default(), 200).into_iter().map(|it| it.0).collect()
}

pub fn children(
    judge: &Judge,
    plan: serde_json::Value,
    corpus: &ScheduleCorpus,
    count: u64,
) -> Vec<(Schedule, Lineage)> {
    let (plan, guidance): (&Plan, _) =
        (&serde_json::from_value(plan).unwrap(), Guidance::default());
    let sampler = ScheduleSampler { repertoire: judge.repertoire(), plan, guidance, corpus };
    (0..count).map(|seed| sampler.next(&mut fastrand::Rng::with_seed(seed))).collect()
}

#[test]
fn a_plan_steers_every_schedule() {
    let plan = json!({
        "weights": [{"action": "transfer_leader", "weight": 0}],
        "prefix": [Action::Compact],
        "focus": ["check_quorum"],
    });
    for schedule in drawn(&Manifest::of_wire_1(), plan) {
        assert_eq!((schedule.setup.options & 2, schedule.ops[2].kind()), (2, OpKind::Compact));
        assert!(schedule.ops.iter().all(|op| op.kind() != OpKind::Transfer));
    }
}

#[test]
fn only_what_the_manifest_offers_is_drawn_whatever_the_plan_asks() {
    let offer = json!({
        "messages": {"3": "accept"}, "stages": stage::DISK, "operations": ["crash_in_write"],
        "options": {"5": {"name": "eager", "description": "eagerness"}},
    });
    let manifest = Manifest::parse(offer.to_string().as_bytes()).unwrap();
    let plan = json!({
        "weights": [{"action": "duplicate", "weight": 10}], "prefix": ["compact", "read"], "focus": ["pre_vote"],
    });
    let schedules = drawn(&manifest, plan);
    for Schedule { setup, ops } in &schedules {
        assert_eq!((setup.options & !(1 << 5), setup.voters.count_ones()), (0, setup.nodes.into()));
        for &op in ops {
            let is_offered = match op {
                Op::Deliver(pick) | Op::Drop(pick) => [0, 3].contains(&pick.message_kind),
                Op::Cut { message_kinds, .. } => message_kinds & !(1 << 3) == 0,
                Op::Stall { stages, .. } | Op::Work { stages, .. } => stages == stage::DISK,
                _ => manifest.offers(op.kind()),
            };
            let seeks_leader =
                [select::NEWEST_LEADER, select::OLDEST_LEADER].contains(&op.pack().node);
            assert!(is_offered && !seeks_leader, "{op:?}");
        }
    }
    assert!(schedules.iter().flat_map(|it| &it.ops).any(|op| op.kind() == OpKind::CrashInWrite));
    assert!(schedules.iter().any(|it| it.setup.has(5)));
}

#[test]
fn every_operation_survives_the_wire_and_storage() {
    let mut manifest = Manifest::of_wire_1();
    manifest.operations.extend([OpKind::CrashInWrite, OpKind::Elapse]);
    manifest.operations.extend([OpKind::Campaign, OpKind::RetryRead, OpKind::Combine]);
    let byzantine = bft_manifest(json!({"ordered_links": true}));
    let mut kinds = 0u32;
    for schedule in [manifest, byzantine].iter().flat_map(|it| drawn(it, json!({}))) {
        assert_eq!(Schedule::from_json(&schedule.to_json().unwrap()).unwrap(), schedule);
        for op in schedule.ops {
            assert_eq!(op.pack().unpack(), op);
            kinds |= 1 << op.kind() as u32;
        }
    }
    assert_eq!(kinds.count_ones(), OpKind::Combine as u32);
}

#[test]
fn a_schedule_stored_in_format_1_opens_with_typed_operations() {
    let mut stored = json!({
        "format": 1, "setup": {"nodes": 2, "voters": 6, "learners": 0, "options": 1},
        "ops": [{"kind": "cut", "node": 1, "peer": 4, "sort": 3, "n": 64}],
    });
    let cut = Op::Cut { node: 1, group: 4, direction: Direction::ToGroup, message_kinds: 64 };
    assert_eq!(Schedule::from_json(&stored).unwrap().ops, [cut]);
    stored["format"] = 3.into();
    assert!(Schedule::from_json(&stored).unwrap_err().to_string().contains("format"));
}
