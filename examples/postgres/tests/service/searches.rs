//! The shop under the explorer.

use membroker::explore::{Explorer, Run};

use crate::scenarios::{
    Code, THE_SHOP, a_late_cancellation, one_payment, two_nights, two_payments,
};
use crate::servers::{Outcome, Servers};

fn search(
    explorer: Explorer,
    schema: &str,
    scenario: impl AsyncFn(Run, &Servers, Code) -> Outcome,
) -> Outcome {
    let servers = Servers::start(schema)?;
    let summary =
        explorer.check_with_proxies(async |run| scenario(run, &servers, THE_SHOP).await)?;
    println!("{summary}");
    Ok(())
}

#[test]
fn an_order_is_paid_once_in_a_short_search() -> Outcome {
    let explorer = Explorer::thorough().max_runs(400);
    search(explorer, "short_search", one_payment)
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn an_order_is_paid_once() -> Outcome {
    search(Explorer::thorough(), "one_payment", one_payment)
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn an_order_is_paid_once_unless_it_was_cancelled_in_time() -> Outcome {
    search(
        Explorer::thorough(),
        "paid_or_cancelled",
        a_late_cancellation,
    )
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn two_payments_at_once_both_reach_the_front_page() -> Outcome {
    search(Explorer::thorough(), "two_payments", two_payments)
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn the_nightly_chain_neither_forks_nor_ends() -> Outcome {
    search(Explorer::thorough(), "nightly_chain", two_nights)
}
