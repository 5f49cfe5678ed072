//! The shop under the explorer.

use membroker::explore::{Explorer, Run};

use crate::scenarios::{
    Code, THE_SHOP, a_late_cancellation, one_payment, two_nights, two_payments,
};
use crate::servers::{Outcome, Servers};

/// There are more pairs of mishaps than that. Nothing else may keep the search from being exhaustive.
fn assert_passes(runs: usize, scenario: impl AsyncFn(Run, &Servers, Code) -> Outcome) -> Outcome {
    let (servers, explorer) = (Servers::start()?, Explorer::thorough().max_runs(runs));
    let summary =
        explorer.check_with_proxies(async |run| scenario(run, &servers, THE_SHOP).await)?;
    assert_eq!(
        summary.to_string(),
        format!(
            "{runs} schedules passed, but the search was not exhaustive. Where a process repeats a call while \
             nothing changes, as a poller does, only the first three were given mishaps."
        )
    );
    Ok(())
}

#[test]
fn an_order_is_paid_once_in_a_short_search() -> Outcome {
    assert_passes(400, one_payment)
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn an_order_is_paid_once() -> Outcome {
    assert_passes(2_500, one_payment)
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn an_order_is_paid_once_unless_it_was_cancelled_in_time() -> Outcome {
    assert_passes(2_500, a_late_cancellation)
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn two_payments_at_once_both_reach_the_front_page() -> Outcome {
    assert_passes(2_500, two_payments)
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn the_nightly_chain_neither_forks_nor_ends() -> Outcome {
    assert_passes(2_500, two_nights)
}
