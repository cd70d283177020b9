//! What the corpus keeps, and what is drawn from it.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;

use super::schedules::children;
use super::traces::{THREE, TraceBuilder, kind, role};
use crate::domain::Action;
use crate::sim::adapter::decoder::Trace;
use crate::sim::check::coverage::{Reach, TraceCoverage};
use crate::sim::judge::{Gather, Judge};
use crate::sim::manifest::Manifest;
use crate::sim::schedule::mix::Mix;
use crate::sim::schedule::slowness::SlowStages;
use crate::sim::schedule::{Op, OpKind, Schedule, stage};
use crate::sim::search::corpus::{Lineage, ScheduleCorpus};
use crate::sim::search::novelty::NoveltyMap;
use crate::sim::search::swarm::plain_mix;

fn judge() -> Judge {
    Judge::new(Arc::new(Manifest::of_wire_1()), Arc::default(), false).unwrap()
}

/// An operation that the generator never draws.
fn mark(keep: u32) -> Op {
    Op::Compact { node: 1, keep }
}

fn lineage(parent_state: Option<u32>) -> Lineage {
    Lineage { mix: plain_mix(&judge().repertoire()), parent_state }
}

fn add(corpus: &mut ScheduleCorpus, ops: &[Op], state: u32, reach: Reach) {
    corpus.add_run(&Schedule { setup: THREE, ops: ops.to_vec() }, lineage(None), &[(state, reach)]);
}

fn after(ops: u16) -> Reach {
    Reach { ops, hops: 0 }
}

fn children_with(corpus: &ScheduleCorpus, op: Op) -> Vec<(Schedule, Lineage)> {
    let mut all = children(&judge(), json!({}), corpus, 600);
    all.retain(|(schedule, _)| schedule.ops.contains(&op));
    all
}

fn reaches(trace: &TraceBuilder) -> Vec<(u16, u8)> {
    let (schedule, mut coverage) =
        (Schedule { setup: THREE, ops: vec![Op::Heal; 9] }, TraceCoverage::default());
    let trace = Trace { bytes: &trace.bytes, death: None };
    judge().check(&schedule, trace, Gather::Coverage(&mut coverage)).unwrap();
    coverage.states.iter().map(|(_, reach)| (reach.ops, reach.hops)).collect()
}

#[test]
fn a_state_is_novel_when_it_is_new_or_reached_much_sooner_and_counts_once_a_run() {
    let mut map = NoveltyMap::default();
    assert_eq!([20, 20, 16, 14].map(|ops| map.visit(7, ops)), [true, false, false, true]);
    map.begin_run();
    map.visit(7, 20);
    assert_eq!(map.get(7).visits, 2);
    map.penalise(8, 1000);
    assert!(map.visit(8, 1), "a penalty does not hide a state that was never reached");
    map.penalise(7, 1000);
    assert!(map.is_common(7) && !map.is_common(8));
}

#[test]
fn the_corpus_extends_the_prefix_that_reached_a_rare_state() {
    let mut corpus = ScheduleCorpus::default();
    add(&mut corpus, &[mark(50), mark(99)], 1, after(1));
    (0..100).for_each(|_| add(&mut corpus, &[mark(60), mark(99)], 2, after(1)));
    let [rare, common, later] = [50, 60, 99].map(|it| children_with(&corpus, mark(it)).len());
    assert!(rare > 200 && rare > 5 * common && later == 0, "{rare}, {common}, {later}");
}

#[test]
fn a_near_miss_is_kept_without_the_operation_that_follows_it() {
    let standing =
        TraceBuilder::started().step(OpKind::Timeout, 3).state(3, role::CANDIDATE, 2, 3, 1);
    let before = reaches(&standing).len();
    assert_eq!(reaches(&standing.op(Op::Heal))[before..], [(1, 0)]);
}

#[test]
fn a_prefix_ends_with_the_hop_that_reached_its_state() {
    let sent =
        TraceBuilder::started().send(1, 2, kind::HEARTBEAT, 1, 0).send(1, 3, kind::HEARTBEAT, 1, 0);
    let before = reaches(&sent).len();
    let first = sent.op(Op::SETTLE_FULLY).record([10, 2, 0, 0], 0, 0, 0).send(
        2,
        1,
        kind::HEARTBEAT_REPLY,
        1,
        0,
    );
    let second = first.record([10, 3, 0, 0], 1, 0, 0).receive_newest(1);
    assert_eq!(reaches(&second)[before..], [(1, 1), (1, 1), (1, 2)]);

    let mut corpus = ScheduleCorpus::default();
    add(&mut corpus, &[mark(50), Op::SETTLE_FULLY], 1, Reach { ops: 2, hops: 3 });
    assert_eq!(corpus.rarest().next().unwrap().ops, [mark(50), Op::Settle { hops: 3 }]);
}

#[test]
fn a_state_that_is_reached_late_in_a_schedule_is_kept() {
    let mut corpus = ScheduleCorpus::default();
    add(&mut corpus, &[Op::Heal; 160], 1, after(150));
    assert_eq!(corpus.rarest().next().unwrap().ops.len(), 150);
}

#[test]
fn a_child_keeps_its_parents_focus_and_often_its_mix_and_sometimes_flips_an_option() {
    let slow_stages = Some(SlowStages { stages: stage::APPLY, step_percent: 7 });
    let mix = Mix { focus_node: Some(1), slow_stages, ..lineage(None).mix };
    let (mut corpus, schedule) =
        (ScheduleCorpus::default(), Schedule { setup: THREE, ops: vec![mark(50)] });
    corpus.add_run(&schedule, Lineage { mix: mix.clone(), parent_state: None }, &[(1, after(1))]);
    let all = children_with(&corpus, mark(50));
    assert!(
        all.iter().all(|(_, it)| (it.mix.focus_node, it.mix.slow_stages) == (Some(1), slow_stages))
    );
    let percent = |test: &dyn Fn(&(Schedule, Lineage)) -> bool| {
        100 * all.iter().filter(|it| test(it)).count() / all.len()
    };
    let shares = [
        percent(&|(_, lineage)| lineage.mix == mix),
        percent(&|(schedule, _)| schedule.setup.options != 0),
        percent(&|(schedule, _)| schedule.ops[0] != mark(50)),
    ];
    assert!(shares.iter().all(|share| (3..70).contains(share)), "{shares:?}");
}

#[test]
fn a_harmful_run_costs_its_parent_and_no_neighbour() {
    let mut corpus = ScheduleCorpus::default();
    add(&mut corpus, &[mark(50)], 1, after(1));
    add(&mut corpus, &[mark(60)], 2, after(1));
    corpus.reject_run(&lineage(Some(1)));
    let rng = &mut Rng::with_seed(1);
    assert!((0..100).filter(|_| corpus.choose(rng).unwrap().state == 2).count() > 90);
    assert_eq!(corpus.novelty.get(2).visits, 1);
}

#[test]
fn even_the_rarest_action_is_a_main_one_in_some_mixes() {
    let all = children(&judge(), json!({}), &ScheduleCorpus::default(), 1000);
    let weight = |lineage: &Lineage, action| lineage.mix.weights[action as usize];
    let leading = all
        .iter()
        .filter(|(_, it)| weight(it, Action::ReportUnreachable) > weight(it, Action::Write));
    assert!(leading.filter(|(_, it)| weight(it, Action::Write) > 0).count() > 4);
}

#[test]
fn a_slow_node_is_stalled_again_after_a_restart_and_a_slow_link_cut_again_after_a_heal() {
    let (mut stalls, mut cuts) = (0, 0);
    for (Schedule { ops, setup }, Lineage { mix, .. }) in
        children(&judge(), json!({}), &ScheduleCorpus::default(), 200)
    {
        let focus = mix.focus_node.map(|pick| pick % setup.nodes + 1);
        let renews = |ends: OpKind, fault: OpKind| {
            let later = ops.iter().skip_while(|op| op.kind() != ends);
            later.filter(|op| op.kind() == fault && Some(op.pack().node) == focus).count().min(1)
        };
        assert!(
            mix.slow_stages.is_none() || ops.iter().take(3).any(|op| op.kind() == OpKind::Stall)
        );
        stalls += mix.slow_stages.map_or(0, |_| renews(OpKind::Restart, OpKind::Stall));
        cuts += mix.slow_link.map_or(0, |_| renews(OpKind::Heal, OpKind::Cut));
    }
    assert!(stalls > 50 && cuts > 30, "{stalls}, {cuts}");
}
