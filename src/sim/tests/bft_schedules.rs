//! The Byzantine family's schedules keep to the fault model, and to the plan.

use serde_json::{Value, json};

use super::schedules::drawn;
use crate::domain::{Plan, Scenario};
use crate::sim::manifest::Manifest;
use crate::sim::schedule::simplify::{fewer_circumstances, simpler_clusters};
use crate::sim::schedule::{Mutation, Op, OpKind, Replacement, Schedule, Setup};

pub fn bft_manifest(keys: Value) -> Manifest {
    let mut offer = json!({
        "family": "bft", "operations": ["crash", "elapse"],
        "messages": {"1": "proposal", "2": "vote", "8": "timeout", "16": "status"},
        "options": {"0": {"name": "fast_rules", "description": "the fast rules"}},
        "fields": [
            {"message": 1, "name": "round", "values": ["next", "largest"]},
            {"message": 2, "name": "signer", "signature": true, "values": ["previous"]},
            {"message": 2, "name": "round", "values": ["next"]},
        ],
    });
    offer.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    Manifest::parse(offer.to_string().as_bytes()).unwrap()
}

fn mutations(schedules: &[Schedule]) -> Vec<Mutation> {
    let of = |op: &Op| if let Op::Mutate { mutation, .. } = *op { Some(mutation) } else { None };
    schedules.iter().flat_map(|schedule| &schedule.ops).filter_map(of).collect()
}

#[test]
fn only_tolerated_nodes_lie_or_forget_and_only_as_the_manifest_offers() {
    let manifest = bft_manifest(json!({"volatile": true, "chosen_leaders": true}));
    let schedules = drawn(&manifest, json!({}));
    for Schedule { setup, ops } in &schedules {
        assert!(setup.voters.count_ones() > 3 * setup.faulty.count_ones() && setup.faulty != 0);
        assert!(manifest.admits(*setup), "{setup:?}");
        for &op in ops {
            assert!(manifest.offers(op.kind()), "{op:?}");
            if let Op::Mutate { node, .. } | Op::Crash { node } = op {
                assert_eq!(setup.correct() & (1 << node), 0, "{op:?} in {setup:?}");
            }
            if let Op::Mutate { message_kind, mutation, .. } = op
                && let Some(field) = manifest.field(mutation.field)
            {
                assert!(field.message == message_kind && field.values.contains(&mutation.value));
            }
        }
    }
    assert!(schedules.iter().any(|it| it.setup.identity(it.setup.nodes) != it.setup.nodes));
    assert!(schedules.iter().any(|it| it.setup.faulty.count_ones() == 2));
}

#[test]
fn an_ordered_link_is_delayed_or_reset_but_never_loses_one_message() {
    let plan =
        json!({"weights": [{"action": "drop", "weight": 9}, {"action": "reorder", "weight": 9}]});
    let schedules = drawn(&bft_manifest(json!({"ordered_links": true})), plan);
    let has = |kind| schedules.iter().flat_map(|it| &it.ops).any(|op| op.kind() == kind);
    assert!(has(OpKind::Reset) && has(OpKind::Cut));
    assert!(![OpKind::Drop, OpKind::Deliver, OpKind::DeliverLate].into_iter().any(has));
}

#[test]
fn each_byzantine_fault_of_a_scenario_steers_the_search() {
    let under = |faults: Value| {
        let scenario = json!({
            "name": "S", "category": "safety", "component": "", "preconditions": [], "faults": faults,
            "steps": [], "hypothesis": "", "expected": "", "impact": "",
        });
        let plan = Plan::of(&serde_json::from_value::<Scenario>(scenario).unwrap());
        drawn(&bft_manifest(json!({})), serde_json::to_value(plan).unwrap())
    };
    let count = |faults: Value, test: fn(&Mutation) -> bool| {
        mutations(&under(faults)).into_iter().filter(test).count()
    };
    let forges: fn(&Mutation) -> bool = |it| it.field == 2;
    let replays = |it: &Mutation| it.field == 0 && !it.withholds();
    let withholds = |it: &Mutation| it.withholds() && !it.lasting;
    for (fault, test) in [
        ("invalid_signature", forges),
        ("byzantine_message", replays),
        ("selective_send", withholds),
    ] {
        let (steered, usual) = (count(json!([fault]), test), count(json!([]), test));
        assert!(2 * steered > 3 * usual, "{fault}: {steered} against {usual}");
    }
    let has_twin = |it: &Schedule| it.setup.identity(it.setup.nodes) != it.setup.nodes;
    let has_room = |it: &&Schedule| it.setup.voters.count_ones() < 7;
    assert!(under(json!(["equivocation"])).iter().filter(has_room).all(has_twin));
}

#[test]
fn shrinking_proposes_each_lie_ended_or_silenced_and_admits_no_weaker_cluster() {
    let lie = |field| Op::Mutate {
        node: 4,
        to: 0b1110,
        message_kind: 2,
        mutation: Mutation { field, value: Replacement::Next, ..Mutation::WITHHOLD },
    };
    let setup = Setup { nodes: 5, voters: 0b11110, faulty: 0b10000, ..Setup::default() };
    let schedule = Schedule { setup, ops: vec![lie(2), lie(3), lie(2)] };
    let fields = |it: Schedule| mutations(&[it]).iter().map(|it| it.field).collect::<Vec<_>>();
    let proposed: Vec<_> = fewer_circumstances(&schedule).into_iter().map(fields).collect();
    assert_eq!(proposed, [vec![3], vec![2, 2], vec![0, 3, 0], vec![2, 0, 2]]);

    let manifest = bft_manifest(json!({}));
    let clusters = simpler_clusters(&schedule).into_iter().map(|it| it.setup);
    let admitted: Vec<_> = clusters.filter(|&it| manifest.admits(it)).collect();
    assert_eq!(admitted, [Setup { nodes: 4, ..setup }]);
}

#[test]
fn a_manifest_outside_the_family_has_nothing_byzantine() {
    for offer in [
        json!({"volatile": true}),
        json!({"family": "bft", "fields": [{"message": 3, "name": "x", "values": []}]}),
        json!({"family": "bft", "messages": {"3": "m"}, "fields": [{"message": 3, "name": "a\nb", "values": []}]}),
    ] {
        assert!(Manifest::parse(offer.to_string().as_bytes()).is_err(), "{offer}");
    }
}
