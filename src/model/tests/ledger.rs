//! The ledger alone, under every order of events.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::domain::Usage;
use crate::model::ledger::{Amount, Charge};
use crate::model::{Ledger, ModelError};

fn dollars(usd: u32) -> Charge {
    Charge { usage: Usage { cost_usd: usd.into(), ..Usage::default() }, unpriced: false }
}

#[derive(Debug, Clone)]
struct PlannedRequest {
    worst: u32,
    /// `None` is a request that is dropped in flight.
    percent_used: Option<u32>,
    pauses: u8,
    draws_on_hold: bool,
}

fn workers() -> impl Strategy<Value = Vec<(u32, Vec<PlannedRequest>)>> {
    let call = (1..40u32, prop::option::of(0..=100u32), 0..4u8, any::<bool>()).prop_map(
        |(worst, percent_used, pauses, draws_on_hold)| PlannedRequest {
            worst,
            percent_used,
            pauses,
            draws_on_hold,
        },
    );
    prop::collection::vec((0..60u32, prop::collection::vec(call, 0..8)), 1..6)
}

/// Returns what the worker owes.
async fn work(ledger: &Ledger, held: u32, calls: &[PlannedRequest]) -> u32 {
    let hold = Arc::new(ledger.hold(dollars(held).amount(), Amount::default()).await);
    let mut owed = 0;
    for call in calls {
        let hold = call.draws_on_hold.then_some(&hold);
        let Ok(reservation) = ledger.reserve(dollars(call.worst), hold, &[]).await else {
            continue;
        };
        for _ in 0..call.pauses {
            tokio::task::yield_now().await;
        }
        let used = call.percent_used.map(|percent| call.worst * percent / 100);
        owed += used.unwrap_or(call.worst);
        if let Some(used) = used {
            reservation.settle(dollars(used));
        }
    }
    owed
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn parallel_work_ends_within_the_budget_and_loses_none_of_it(
        limit in 0..200u32,
        workers in workers(),
    ) {
        let ledger = Ledger::new(limit.into(), 0);
        let mut all = Box::pin(join_all(workers.iter().map(|(held, calls)| work(&ledger, *held, calls))));
        let owed = (0..1_000).find_map(|_| all.as_mut().now_or_never());
        let owed: u32 = owed.expect("no deadlock").iter().sum();

        prop_assert!(owed <= limit);
        prop_assert_eq!(ledger.spent().cost_usd, f64::from(owed));
        let fits = |usd| ledger.reserve(dollars(usd), None, &[]).now_or_never().unwrap().is_ok();
        prop_assert!(!fits(limit - owed + 1));
        prop_assert!(fits(limit - owed));
    }
}

#[tokio::test]
async fn a_reservation_waits_for_those_in_flight() {
    let ledger = Ledger::new(10.0, 0);
    let first = ledger.reserve(dollars(8), None, &[]).await.unwrap();
    let mut second = Box::pin(ledger.reserve(dollars(8), None, &[]));
    assert!(second.as_mut().now_or_never().is_none());
    first.settle(dollars(2));
    assert!(second.await.is_ok());
}

#[tokio::test]
async fn a_hold_is_kept_for_its_owner_and_refilled_with_what_a_request_left() {
    let ledger = Ledger::new(10.0, 0);
    let hold = Arc::new(ledger.hold(dollars(4).amount(), Amount::default()).await);
    drop(ledger.reserve(dollars(6), None, &[]).await.unwrap());
    ledger.reserve(dollars(4), Some(&hold), &[]).await.unwrap().settle(dollars(1));
    assert_eq!(ledger.reserve(dollars(1), None, &[]).await.unwrap_err(), ModelError::Budget);
    assert!(ledger.reserve(dollars(3), Some(&hold), &[]).await.is_ok());
}
