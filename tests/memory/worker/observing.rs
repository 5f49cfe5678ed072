//! What `on_outcome` is told.

use std::num::ParseIntError;
use std::sync::mpsc::channel;

use membroker::{Backend, Envelope, JobError, JobErrorKind, runtime};

use super::{drain, in_paused, in_paused_with_panics, interrupted, take, worker};
use crate::support::*;

#[test]
fn each_run_is_reported_once_before_its_settle_with_its_outcome_and_length() {
    in_paused_with_panics(async |backend| {
        let counted = interrupted(job("ok"), 3);
        backend.publish(&counted, None).await.unwrap();
        publish(&backend, &["error", "panic", "hang", "defer"]).await;
        let ((report, reports), broker) = (channel(), backend.clone());
        let worker = worker(&backend, 1).max_attempts(1).max_deferrals(0);
        let worker = worker.timeout(HOUR).on_outcome(move |job, outcome, took| {
            let stats = broker.stats("q");
            let (settled, kind) = (stats.acked + stats.dead_lettered, outcome.err());
            let seen = (text(job), job.headers.len(), kind.map(JobError::kind));
            report.send((seen, took, settled)).unwrap();
        });
        let handler = async |job: Envelope| {
            runtime::sleep(SECOND).await;
            match &*text(&job) {
                "error" => Err("no".into()),
                "panic" => panic!("no"),
                "hang" => take(DAY).await,
                "defer" => Err(JobError::defer(MINUTE)),
                _ => Ok(()),
            }
        };
        drain(&backend, worker, handler).await;

        let seen = |name: &str, kind| (name.to_owned(), 0, kind);
        assert_eq!(
            Vec::from_iter(reports.try_iter()),
            [
                (seen("ok", None), SECOND, 0),
                (seen("error", Some(JobErrorKind::Retry)), SECOND, 1),
                (seen("panic", Some(JobErrorKind::Panicked)), SECOND, 2),
                (seen("hang", Some(JobErrorKind::TimedOut)), HOUR, 3),
                (
                    seen("defer", Some(JobErrorKind::Deferred(MINUTE))),
                    SECOND,
                    4
                ),
            ]
        );
    });
}

#[test]
fn the_cause_is_the_handlers_own_error_and_a_handler_that_a_stop_drops_is_not_reported() {
    in_paused(async |backend| {
        publish(&backend, &["60", "seven"]).await;
        let (report, reports) = channel();
        let worker = worker(&backend, 2).on_outcome(move |job, outcome, _| {
            let is_own = outcome.is_err_and(|error| error.cause().is::<ParseIntError>());
            report.send((text(job), is_own)).unwrap();
        });
        let handler = async |job: Envelope| take(SECOND * text(&job).parse::<u32>()?).await;
        let work = (worker.grace(SECOND)).run_until(runtime::sleep(MILLI), handler);
        work.await.unwrap();
        assert_eq!(Vec::from_iter(reports.try_iter()), [("seven".into(), true)]);
    });
}
