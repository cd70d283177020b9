//! The search and its parts, on the toy protocol.

use std::sync::Arc;
use std::time::Duration;

use super::toy::{self, DEAF_AFTER_RESTART, ERRATIC, FORGETS_ITS_LOG, READS_TOO_SOON, SOUND};
use super::traces::THREE;
use crate::domain::Plan;
use crate::sim::adapter::connection::AdapterConnection;
use crate::sim::check::violation::{Harm, Invariant, Violation};
use crate::sim::judge::{Gather, Judge};
use crate::sim::manifest::{Caveat, Manifest};
use crate::sim::schedule::{Op, OpKind, Schedule, Setup};
use crate::sim::search::budget::Budget;
use crate::sim::search::guidance::Guidance;
use crate::sim::search::shrink::{FailingSchedule, Shrinker, Shrunk};
use crate::sim::search::stored_corpus::StoredCorpus;
use crate::sim::search::triage::{Hits, Triage};
use crate::sim::search::{Limit, SearchConfig, SearchStats, Searcher};

fn judge(connections: &[AdapterConnection]) -> Judge {
    Judge::new(Arc::clone(&connections[0].manifest), Arc::default(), false).unwrap()
}

fn search<const BUG: u8>(seed: u64, limit: Limit, threads: usize, repeat_all: bool) -> SearchStats {
    search_with::<BUG>(&mut Searcher::default(), seed, limit, threads, repeat_all)
}

fn search_with<const BUG: u8>(
    searcher: &mut Searcher,
    seed: u64,
    limit: Limit,
    threads: usize,
    repeat_all: bool,
) -> SearchStats {
    let (mut connections, mut stats) = (toy::connect::<BUG>(threads), SearchStats::default());
    let (judge, plan, guidance) = (&judge(&connections), Plan::default(), Guidance::default());
    let config = SearchConfig {
        seed,
        limit,
        plan,
        guidance,
        repeat_all,
        measures_conditions: true,
        judge,
        stopped: &|| false,
    };
    searcher.explore(&mut connections, &config, &mut stats, |_| {}).unwrap();
    stats
}

fn witnesses(stats: SearchStats) -> Vec<(Invariant, Schedule)> {
    let witnesses = stats.hits.into_values().filter_map(|hit| hit.witness);
    witnesses.map(|it| (it.violation.invariant, it.schedule)).collect()
}

fn shrink<const BUG: u8>(ops: Vec<Op>) -> Shrunk {
    let mut connections = toy::connect::<BUG>(2);
    let judge = &judge(&connections);
    let checked = connections[0].run(&[Schedule { setup: THREE, ops }], |schedule, trace| {
        judge.check(schedule, trace, Gather::Nothing)
    });
    let checked = checked.unwrap().remove(0);
    let failing =
        FailingSchedule { schedule: checked.schedule, violation: checked.violation.unwrap() };
    Shrinker { connections: &mut connections, judge, stopped: &|| false }.shrink(&failing).unwrap()
}

#[test]
fn a_correct_protocol_gives_no_finding_though_the_search_works_it_hard() {
    let stats = search::<SOUND>(1, Limit::Schedules(1500), 2, true);
    assert_eq!((stats.schedules, stats.hits.len(), stats.unrepeated), (1500, 0, 0));
    assert_eq!(stats.corpus, None, "nobody asked for one");
    for situation in
        ["crash_inside_write", "message_duplicated", "read_served", "write_acknowledged"]
    {
        assert!(stats.situations[situation] > 100, "{:?}", stats.situations);
    }
}

#[test]
fn each_bug_is_found_and_shrunk_on_every_seed() {
    for seed in 1..=3 {
        let limit = Limit::Schedules(200);
        for (stats, invariant) in [
            (search::<FORGETS_ITS_LOG>(seed, limit, 1, false), Invariant::Durability),
            (search::<READS_TOO_SOON>(seed, limit, 1, false), Invariant::Linearizability),
            (search::<DEAF_AFTER_RESTART>(seed, limit, 1, false), Invariant::ProgressAfterHealing),
        ] {
            let found = witnesses(stats);
            let is_short = |(broken, it): &(_, Schedule)| *broken == invariant && it.ops.len() <= 8;
            assert!(found.iter().any(is_short), "{invariant}: {found:#?}");
        }
    }
}

#[test]
fn a_seed_gives_the_same_witnesses_on_any_number_of_cores() {
    let found =
        |threads| witnesses(search::<FORGETS_ITS_LOG>(5, Limit::Schedules(300), threads, false));
    assert!(!found(1).is_empty());
    assert_eq!(found(1), found(3));
}

/// Searches on from `stored`, and passes what it leaves through JSON.
fn resume<const BUG: u8>(stored: &StoredCorpus, schedules: u64) -> (SearchStats, StoredCorpus) {
    let mut searcher = Searcher::default();
    searcher.resume(stored.clone());
    let mut stats = search_with::<BUG>(&mut searcher, 1, Limit::Schedules(schedules), 1, false);
    let left = stats.corpus.take().unwrap();
    assert_eq!(serde_json::from_value::<StoredCorpus>(serde_json::json!(left)).unwrap(), left);
    (stats, left)
}

#[test]
fn a_resumed_search_runs_the_stored_witnesses_first_and_forgets_those_that_pass() {
    let (_, stored) = resume::<READS_TOO_SOON>(&StoredCorpus::default(), 300);
    assert_eq!((stored.drawn, stored.prefixes.len()), (300, 25));
    let count = stored.witnesses.len();
    let (stats, left) = resume::<READS_TOO_SOON>(&stored, count as u64);
    assert!(count > 0 && witnesses(stats).len() == count);
    assert_eq!((left.witnesses.len(), &left.prefixes), (count, &stored.prefixes), "none has run");
    let (stats, fixed) = resume::<SOUND>(&stored, 100);
    assert_eq!((stats.hits.len(), fixed.witnesses.len(), fixed.drawn), (0, 0, 400));
}

#[test]
fn a_stored_schedule_that_needs_what_the_adapter_no_longer_offers_is_dropped() {
    let kept = Schedule { setup: THREE, ops: vec![Op::Heal] };
    let with_op = Schedule { setup: THREE, ops: vec![Op::ForgetLeader { node: 1 }] };
    let with_option = Schedule { setup: Setup { options: 2, ..THREE }, ..kept.clone() };
    let prefixes = vec![with_op, kept.clone(), with_option];
    assert_eq!(
        resume::<SOUND>(&StoredCorpus { prefixes, ..Default::default() }, 0).1.prefixes,
        [kept]
    );
}

#[test]
fn a_resumed_search_draws_other_schedules_from_the_same_seed() {
    let steps = |drawn| resume::<SOUND>(&StoredCorpus { drawn, ..Default::default() }, 50).0.steps;
    assert_eq!(steps(0), steps(0));
    assert_ne!(steps(0), steps(50));
}

#[test]
fn a_failure_that_does_not_repeat_is_counted_and_is_no_finding() {
    let stats = search::<ERRATIC>(1, Limit::Schedules(100), 1, false);
    assert_eq!(stats.unrepeated, 1);
    assert_eq!(witnesses(stats), []);
}

#[test]
fn shrinking_leaves_only_the_steps_and_nodes_that_matter() {
    let noise = [Op::Tick { node: 0, ticks: 2 }, Op::write(2), Op::Timeout { node: 3 }];
    let core = [
        Op::write(1),
        Op::SETTLE_FULLY,
        Op::Crash { node: 1 },
        Op::Restart { node: 1 },
        Op::read(1),
    ];
    let ops = [&noise[..], &core[..2], &noise, &core[2..]].concat();
    let Shrunk::Witness(FailingSchedule { schedule, .. }) = shrink::<READS_TOO_SOON>(ops) else {
        panic!("no witness")
    };
    let kinds = |ops: &[Op]| ops.iter().map(|op| op.kind()).collect::<Vec<OpKind>>();
    assert_eq!((schedule.setup.nodes, kinds(&schedule.ops)), (2, kinds(&core)));
}

#[test]
fn a_cluster_that_recovers_with_more_time_has_not_stalled() {
    assert!(matches!(
        shrink::<SOUND>(vec![Op::Recover { ticks: 0, left_out: 0, skips_reads: false }]),
        Shrunk::OnlySlow
    ));
}

#[test]
fn budgets_shrink_with_the_adapters_speed() {
    let sizes = |speed| {
        let budget = Budget::of(&Manifest { speed, ..Manifest::default() });
        [budget.scaled(40_000), budget.generation(), budget.batch(), budget.shrink_runs()]
    };
    assert_eq!([sizes(0), sizes(3000)], [[40_000, 1024, 16, 6000]; 2]);
    assert_eq!(sizes(10), [400, 32, 1, 200]);
    assert_eq!(search::<SOUND>(1, Limit::Effort(500), 1, false).schedules, 50);
}

#[test]
fn triage_shrinks_a_common_failure_ever_less_often_and_keeps_the_worst_witness() {
    let failing = |harm, length| {
        let violation = Invariant::Agreement.violated(1, "cause", String::new()).unwrap_err();
        let schedule = Schedule { setup: THREE, ops: vec![Op::Heal; length] };
        FailingSchedule { schedule, violation: Box::new(Violation { harm, ..*violation }) }
    };
    let (mut triage, hits, when) = (Triage::default(), &mut Hits::new(), (0, Duration::ZERO));
    let long = failing(Harm::WrongData, 30);
    let shrunk: Vec<_> = (1..=20).filter(|_| triage.count(hits, &long.violation, when)).collect();
    assert_eq!(shrunk, [1, 2, 3, 4, 8, 16]);
    let offered =
        [(Harm::WrongData, 30), (Harm::Latent, 2), (Harm::WrongData, 9), (Harm::LostWrite, 12)];
    let kept =
        offered.map(|(harm, length)| triage.keep_if_better(hits, &failing(harm, length), when));
    assert_eq!(kept, [true, false, true, true]);
    assert!(!triage.count(hits, &failing(Harm::LostWrite, 40).violation, when));
}

#[test]
fn triage_prefers_a_witness_that_no_caveat_covers_to_a_shorter_one() {
    let failing = |caveat, length| {
        let violation = Invariant::Agreement.violated(1, "cause", String::new()).unwrap_err();
        let schedule = Schedule { setup: THREE, ops: vec![Op::Heal; length] };
        FailingSchedule { schedule, violation: Box::new(Violation { caveat, ..*violation }) }
    };
    let (mut triage, hits, when) = (Triage::default(), &mut Hits::new(), (0, Duration::ZERO));
    let (covered, plain) = (failing(Some(Caveat::LostRequest), 2), failing(None, 9));
    assert!(triage.keep_if_better(hits, &covered, when));
    assert!(triage.count(hits, &plain.violation, when));
    assert_eq!([plain, covered].map(|it| triage.keep_if_better(hits, &it, when)), [true, false]);
}

#[test]
fn conditions_that_a_later_search_measures_are_reported_without_a_new_hit() {
    let found = search::<READS_TOO_SOON>(1, Limit::Schedules(200), 1, false).hits;
    let witness = found.into_values().find_map(|hit| hit.witness).unwrap();
    let (mut triage, when) = (Triage::default(), (0, Duration::ZERO));
    triage.keep_if_better(&mut Hits::new(), &witness, when);

    let (mut connections, mut later) = (toy::connect::<READS_TOO_SOON>(1), Hits::new());
    let judge = &judge(&connections);
    let shrinker = &mut Shrinker { connections: &mut connections, judge, stopped: &|| false };
    triage.measure_conditions(shrinker, &mut later, 0, when).unwrap();
    let hit = &later[&witness.violation.identity()];
    assert!(hit.conditions.is_some() && hit.first.is_some());
}
