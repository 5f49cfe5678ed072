//! What becomes of a job, by what its handler does.

use std::time::Duration;

use membroker::{Backend, Envelope, JobError, QueueConfig, Worker, runtime};

use super::quirky::{Quirk, Quirky};
use super::{drain, in_paused, in_paused_with_panics, reasons, retry_delays, worker};
use crate::support::*;

#[derive(Debug, thiserror::Error)]
#[error("could not charge")]
struct Layered(#[source] std::io::Error);

#[test]
fn each_way_to_fail_ends_as_a_dead_letter_that_says_why() {
    in_paused_with_panics(async |backend| {
        publish(
            &backend,
            &["ok", "permanent", "error", "panic", "hang", "defer"],
        )
        .await;
        let worker = worker(&backend, 0).max_attempts(3).max_deferrals(4);
        let handler = async |job: Envelope| match &*text(&job) {
            "permanent" => Err(JobError::permanent("no such card")),
            "error" => Err(Layered(std::io::Error::other("reset")).into()),
            "panic" => panic!("out of range"),
            "hang" => std::future::pending().await,
            "defer" => Err(JobError::defer(Duration::MAX)),
            _ => Ok(()),
        };
        drain(
            &backend,
            worker.backoff(|n| SECOND * n).timeout(HOUR),
            handler,
        )
        .await;

        let expected = [
            "permanent: no such card",
            "error: could not charge: reset",
            "panic: the handler panicked: out of range",
            "hang: the handler timed out after 1h",
            "defer: deferred too often: the limit is 4 deferrals",
        ];
        assert_eq!(reasons(&backend), expected);
        let counts = backend
            .dead_letters("q")
            .into_iter()
            .map(|(job, _)| (job.attempt, job.deferrals));
        assert_eq!(
            Vec::from_iter(counts),
            [(1, 0), (3, 0), (3, 0), (3, 0), (1, 4)]
        );
        assert_eq!(texts(backend.succeeded("q")), ["ok"]);
        assert_eq!(backend.elapsed(), 4 * 365 * DAY);
    });
}

#[test]
fn the_default_backoff_doubles_to_an_hour_with_the_same_jitter_in_every_run() {
    let delays = || {
        in_paused(async |backend| {
            publish(&backend, &["a"]).await;
            drain(&backend, worker(&backend, 1), async |_| Err("no".into())).await;
            retry_delays(&backend)
        })
    };
    let first = delays();
    assert_eq!((first.len(), &first), (19, &delays()));
    for (doublings, &delay) in first.iter().enumerate() {
        let plain = (SECOND * (1 << doublings)).min(HOUR);
        assert!((plain * 4 / 5..=plain).contains(&delay), "{first:?}");
    }
    assert_ne!(first[17], first[18]);
}

#[test]
fn a_huge_reason_is_cut_and_full_headers_do_not_stop_a_retry() {
    in_paused(async |backend| {
        let full = job("a").with_header("big", "x".repeat(64 * 1024 - 9));
        backend.publish(&full, None).await.unwrap();
        drop(consume(&backend, 1).await);
        let worker = worker(&backend, 1)
            .max_attempts(2)
            .backoff(|_| Duration::MAX);
        drain(&backend, worker, async |_| Err("é".repeat(1 << 20).into())).await;

        let (dead, reason) = backend.dead_letters("q").remove(0);
        assert_eq!(dead, full.next_attempt());
        assert!(reason.len() <= 4_096 && reason.contains("é...é"));
    });
}

#[test]
fn a_job_that_the_broker_will_not_take_back_is_dead_lettered_instead_of_looping() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        let picky = Quirky {
            connection: backend.connect(),
            quirk: Quirk::RefusesCopies,
        };
        let worker = Worker::new(picky, QueueConfig::new("q"));
        drain(&backend, worker, async |_| Err("no".into())).await;
        assert_mentions(
            &reasons(&backend)[0],
            &["could not be sent back", "too large"],
        );
    });
}

#[test]
fn as_many_handlers_run_at_once_as_the_prefetch_allows() {
    for (prefetch, rounds) in [(1, 12), (4, 3), (0, 1)] {
        in_paused(async |backend| {
            publish(&backend, &["a"; 12]).await;
            let handler = async |_| {
                runtime::sleep(HOUR).await;
                Ok(())
            };
            drain(&backend, worker(&backend, prefetch), handler).await;
            assert_eq!(backend.elapsed(), HOUR * rounds);
        });
    }
}
