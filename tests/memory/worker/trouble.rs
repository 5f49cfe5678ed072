//! Ordinary trouble condemns no healthy job, and delays few.

use std::time::Duration;

use futures::future::join_all;
use membroker::{Fault, Op, runtime};

use super::fleet::with_fleet;
use super::reasons;
use crate::support::*;

const AT_ONCE: Duration = Duration::ZERO;

#[test]
fn a_job_outlives_a_minute_of_crash_loop() {
    with_fleet(1, async |fleet| {
        fleet.send(1, 10 * SECOND, AT_ONCE).await;
        fleet.crash_loop(0, MINUTE).await;
        fleet.backend.wait_drained().await.unwrap();
        fleet.assert_all_succeed(1, 4 * MINUTE);
    });
}

#[test]
fn a_job_outlives_ten_hours_of_crash_loop() {
    with_fleet(1, async |fleet| {
        fleet.send(100, 10 * SECOND, AT_ONCE).await;
        fleet.crash_loop(0, 10 * HOUR).await;
        fleet.backend.wait_drained().await.unwrap();
        fleet.assert_all_succeed(100, 19 * HOUR);
    });
}

#[test]
fn ten_minutes_of_crash_loop_in_a_fleet_of_twenty_condemn_no_job() {
    with_fleet(20, async |fleet| {
        fleet.send(2_400, 10 * SECOND, 250 * MILLI).await;
        join_all((0..20).map(|number| fleet.crash_loop(number, 10 * MINUTE))).await;
        fleet.backend.wait_drained().await.unwrap();
        fleet.assert_all_succeed(2_400, 35 * MINUTE);
    });
}

#[test]
fn a_job_of_130_seconds_runs_once_though_the_connection_is_cut_each_minute() {
    with_fleet(1, async |fleet| {
        fleet.send(1, 130 * SECOND, AT_ONCE).await;
        for _ in 0..60 {
            runtime::sleep(MINUTE).await;
            fleet.cut(0);
        }
        fleet.assert_all_succeed(1, 130 * SECOND);
        assert_eq!(fleet.runs.get(), 1);
    });
}

#[test]
fn after_three_kills_sixteen_long_jobs_run_side_by_side() {
    with_fleet(1, async |fleet| {
        fleet.send(16, 5 * MINUTE, AT_ONCE).await;
        for _ in 0..3 {
            runtime::sleep(15 * SECOND).await;
            fleet.kill(0);
        }
        fleet.backend.wait_drained().await.unwrap();
        fleet.assert_all_succeed(16, 6 * MINUTE + 5 * SECOND);
    });
}

#[test]
fn a_job_that_hangs_stops_no_other_in_a_fleet_of_three() {
    with_fleet(3, async |fleet| {
        publish(&fleet.backend, &["hang"]).await;
        fleet.send(1_440, SECOND, MINUTE).await;
        runtime::sleep(DAY + MINUTE).await;
        fleet.assert_all_succeed(1_440, 2 * SECOND);
        assert_eq!(fleet.backend.stats("q").consumers, 3);
    });
}

#[test]
fn jobs_whose_acks_are_refused_for_ten_seconds_in_a_fleet_of_twenty_are_acked_afterwards() {
    with_fleet(20, async |fleet| {
        fleet.backend.inject(Fault::on(Op::Ack).times(usize::MAX));
        fleet.send(100, 100 * MILLI, 100 * MILLI).await;
        runtime::sleep(10 * SECOND).await;
        fleet.backend.clear_faults();
        fleet.backend.wait_drained().await.unwrap();
        fleet.assert_all_succeed(100, MINUTE);
    });
}

#[test]
fn a_job_that_outlasts_the_ack_time_out_succeeds_with_one_worker_or_three() {
    for (size, within) in [(1, 40 * MINUTE), (3, 2 * HOUR)] {
        with_fleet(size, async |fleet| {
            fleet.send(1, 40 * MINUTE, AT_ONCE).await;
            fleet.backend.wait_drained().await.unwrap();
            fleet.assert_all_succeed(1, within);
            assert!(fleet.runs.get() <= size);
        });
    }
}

#[test]
fn a_poison_job_among_a_thousand_ends_after_thirteen_deaths_and_hardly_delays_the_others() {
    with_fleet(1, async |fleet| {
        fleet.send(500, SECOND, AT_ONCE).await;
        publish(&fleet.backend, &["poison"]).await;
        fleet.send(500, SECOND, AT_ONCE).await;
        fleet.backend.wait_drained().await.unwrap();
        // They take 62 s by themselves, and each of the first deaths costs a restart.
        assert!(fleet.time_for_99_in_100() <= 90 * SECOND);
        let reason = "poison: interrupted 13 times in a row: it may be killing its process, or \
            outlasting the broker's ack time-out";
        assert_eq!(reasons(&fleet.backend), [reason]);
        assert_eq!(fleet.deaths.get(), 13);
        assert!((10 * HOUR..32 * HOUR).contains(&fleet.backend.elapsed()));
    });
}
