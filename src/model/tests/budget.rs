//! The budget against servers that bill as much as they can.

use std::sync::{Arc, Barrier};

use futures_util::future::join_all;

use super::{connect, say};
use crate::model::{Model, ModelError};
use crate::scripted::{Provider, Reply, Request, Server};

fn longest(request: &Request) -> Reply {
    Reply::text("hello").output_tokens(request.max_tokens())
}

/// Four workers, each until the budget stops it.
async fn exhaust(model: &Model) {
    let work = |_| async {
        for _ in 0..100 {
            if let Err(error) = say(model, &"Why? ".repeat(400)).await {
                return assert_eq!(error, ModelError::Budget);
            }
        }
        panic!("the budget never ran out");
    };
    join_all((0..4).map(work)).await;
}

#[tokio::test]
async fn money_bounds_a_run_whether_the_server_tells_prices_or_costs_or_the_user_does() {
    let prices = [("LLM_INPUT_PRICE", "3"), ("LLM_OUTPUT_PRICE", "15")];
    for (provider, prices) in [
        (Provider::default(), &[][..]),
        (Provider { reports_cost: false, ..Provider::default() }, &[]),
        (Provider { listing: None, ..Provider::default() }, &[]),
        (Provider::self_hosted(), &prices),
    ] {
        let server = Server::start_as(provider, longest);
        let model = connect(&server, &[prices, &[("MAX_BUDGET_USD", "1")]].concat()).await;
        exhaust(&model).await;
        let billed = server.billed_usd();
        assert!((0.7..=1.0).contains(&billed), "{billed}");
        assert!((model.usage().cost_usd - billed).abs() < 1e-9);
    }
}

#[tokio::test]
async fn tokens_bound_a_run_only_where_no_price_is_known() {
    let server = Server::start_as(Provider::self_hosted(), longest);
    let model = connect(&server, &[("MAX_TOTAL_TOKENS", "50000")]).await;
    exhaust(&model).await;
    assert!((40_000..=50_000).contains(&model.usage().tokens()), "{:?}", model.usage());

    let server = Server::start(longest);
    assert!(say(&connect(&server, &[("MAX_TOTAL_TOKENS", "1")]).await, "hi").await.is_ok());
}

#[tokio::test]
async fn a_review_still_runs_after_the_rest_has_spent_the_budget() {
    let server = Server::start(|_| Reply::text("hello").cost(0.1));
    let model = connect(&server, &[("MAX_BUDGET_USD", "3")]).await;
    let review = model.with_hold(model.hold("sceptic").await.unwrap());
    exhaust(&model).await;
    for _ in 0..5 {
        say(&review, "hi").await.unwrap();
    }
}

#[tokio::test]
async fn a_small_budget_runs_with_less_thinking_and_a_tiny_one_sends_nothing() {
    for (budget, sent) in [("0.2", 1), ("0.01", 0)] {
        let server = Server::start(longest);
        let model = connect(&server, &[("MAX_BUDGET_USD", budget)]).await;
        let _hold = model.hold("sceptic").await.unwrap();
        exhaust(&model).await;
        assert_eq!(server.requests().len(), sent);
        assert!(server.billed_usd() <= budget.parse().unwrap());
    }
}

#[tokio::test]
async fn a_dropped_request_is_charged_in_full_to_its_handle_and_the_ancestors() {
    let (arrived, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let release = Arc::new(Barrier::new(2));
    let released = release.clone();
    let server = Server::start(move |_| {
        arrived.send(()).unwrap();
        released.wait();
        Reply::text("late")
    });
    let model = connect(&server, &[]).await;
    let (child, sibling) = (model.metered(), model.metered());
    tokio::select! {
        _ = say(&child, "hi") => unreachable!("the server is waiting"),
        _ = arrivals.recv() => {}
    }
    release.wait();
    assert!(child.usage().cost_usd > 24_192.0 * 15e-6);
    assert_eq!((model.usage(), sibling.usage().requests), (child.usage(), 0));
}
