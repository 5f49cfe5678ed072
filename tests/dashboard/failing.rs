//! The pages name a queue whose jobs keep failing, and say why they fail.

use std::time::Duration;

use futures::executor::block_on;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use membroker::{Admin, Backend, Delivery, Envelope, JobError, MemoryBackend, QueueConfig};
use membroker::{Select, Worker};

use crate::background::Background;
use crate::client::Rig;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_worker_whose_every_job_fails_is_named_with_the_error() {
    type Handler = fn() -> Result<(), JobError>;
    let cases: [(&str, Handler, &str); 4] = [
        (
            "errs",
            || Err("no <b> table".into()),
            "was retried: no <b> table.",
        ),
        (
            "panics",
            || std::panic::resume_unwind(Box::new("no key")),
            "was retried: the handler panicked: no key.",
        ),
        (
            "defers",
            || Err(JobError::defer(HOUR)),
            "was deferred for 1h.",
        ),
        (
            "rejects",
            || Err(JobError::permanent("declined")),
            "became a dead letter: declined.",
        ),
    ];
    let rig = Rig::impatient();
    let _traffic = Background::traffic(&rig.backend);
    let _running = cases.map(|(queue, handler, _)| {
        let worker = Worker::new(rig.backend.clone(), QueueConfig::new(queue));
        let work = Background::run(worker.run(move |_| async move { handler() }));
        (work, Background::arrivals(&rig.backend, queue))
    });
    for (queue, _, latest) in cases {
        let warning = format!("attempts on  {queue}  has succeeded. The latest {latest}");
        let page = rig.get_when("/", &warning);
        let badge = if queue == "defers" {
            "Deferring"
        } else {
            "Failing"
        };
        page.says_in_order(&["Last minute", &format!("{queue}   {badge}")]);
        assert!(!page.text().contains("attempts on  healthy"));
    }
}

#[test]
fn a_loop_of_the_users_own_that_never_acks_is_named() {
    type Settle = fn(Box<dyn Delivery>) -> BoxFuture<'static, membroker::Result<()>>;
    let cases: [(&str, Settle, &str); 3] = [
        ("retries", |job| job.retry_after(HOUR), "was retried."),
        ("defers", |job| job.defer_for(HOUR), "was deferred for 1h."),
        (
            "requeues",
            |mut job| {
                job.note_failure(&"locked".into());
                Box::pin(async {
                    membroker::runtime::sleep(Duration::from_millis(20)).await;
                    job.requeue().await
                })
            },
            "was put back: locked.",
        ),
    ];
    let rig = Rig::impatient();
    let _running = cases.map(|(queue, settle, _)| {
        let jobs = block_on(rig.backend.consume(&QueueConfig::new(queue))).unwrap();
        let work = Background::run(jobs.try_for_each(settle));
        (work, Background::arrivals(&rig.backend, queue))
    });
    for (queue, _, latest) in cases {
        rig.get_when("/", &format!("{queue}  has succeeded. The latest {latest}"));
    }
}

#[test]
fn the_warning_ends_with_a_success_or_once_the_failed_jobs_are_gone() {
    let rig = Rig::impatient();
    let mut streams = ["mended", "cleared", "unlucky"].map(|queue| {
        let mut jobs = block_on(rig.backend.consume(&QueueConfig::new(queue))).unwrap();
        for _ in 0..if queue == "unlucky" { 2 } else { 3 } {
            rig.publish(Envelope::new(queue, ""));
            let job = block_on(jobs.next()).unwrap().unwrap();
            block_on(job.dead_letter("declined")).unwrap();
        }
        jobs
    });
    rig.wait_until_all_is_old();
    let is_named = |queue| (rig.get("/").text()).contains(&format!("attempts on  {queue}"));
    assert!(is_named("mended") && is_named("cleared") && !is_named("unlucky"));

    rig.publish(Envelope::new("mended", ""));
    block_on(block_on(streams[0].next()).unwrap().unwrap().ack()).unwrap();
    block_on(rig.backend.discard("cleared", Select::All)).unwrap();
    assert!(!is_named("mended") && !is_named("cleared"));
}

#[test]
fn a_scheduled_retry_says_why_whatever_the_history_keeps() {
    for limit in [0, usize::MAX] {
        let builder = MemoryBackend::builder().manual_clock();
        let rig = Rig::on(builder.history_limit(limit).build());
        let id = rig.publish(Envelope::new("q", "x"));
        let mut attempt = rig.take("q");
        attempt.note_failure(&"the gateway timed out".into());
        block_on(attempt.retry_after(HOUR)).unwrap();
        for path in ["/queue?name=q&show=scheduled", &format!("/job?id={id}")] {
            let page = rig.get(path);
            page.says_in_order(&["Retry, due in 1h the gateway timed out"]);
        }

        // The next message may be stored where that one was.
        rig.backend.advance(HOUR);
        block_on(rig.take("q").ack()).unwrap();
        for _ in 0..2 {
            rig.schedule(Envelope::new("q", "y"), HOUR);
        }
        let page = rig.get("/queue?name=q&show=scheduled");
        assert!(!page.text().contains("gateway"));
    }
}

#[test]
fn both_ends_of_a_long_reason_are_shown() {
    let rig = Rig::new();
    let chain = format!("no invoice: {}disk full", "é failed: ".repeat(1_000));
    let id = rig.publish(Envelope::new("q", "x"));
    let worker = Worker::new(rig.backend.clone(), QueueConfig::new("q"));
    let fail = move |_| std::future::ready(Err(JobError::permanent(chain.clone())));
    let _work = Background::run(worker.run(fail));
    rig.get_when("/", "dead-lettered");
    for path in ["/", "/queue?name=q&show=dead", &format!("/job?id={id}")] {
        let page = rig.get(path);
        page.says_in_order(&["no invoice: ", "...", "disk full"]);
    }
}
