//! The pages say why a queue is stuck.

use std::time::Duration;

use futures::executor::block_on;
use futures::{FutureExt, StreamExt};
use membroker::{Backend, Envelope, JobError, MemoryBackend, QueueConfig, QueueStats, Worker};

use crate::background::Background;
use crate::client::Rig;

const HOUR: Duration = Duration::from_secs(3600);

fn publish(rig: &Rig, count: usize) {
    for _ in 0..count {
        rig.publish(Envelope::new("q", "x"));
    }
}

#[track_caller]
fn assert_untroubled(rig: &Rig) {
    let page = rig.get("/");
    assert!(!page.body.contains("id=\"troubles\""), "{}", page.text());
}

/// Runs a worker until the counts of `q` are as wanted. It then stands still, however slow the test is.
fn work_until(rig: &Rig, work: &mut (impl Future + Unpin), is_done: impl Fn(QueueStats) -> bool) {
    let began = std::time::Instant::now();
    while !is_done(rig.backend.stats("q")) {
        assert!(work.now_or_never().is_none(), "the worker ended");
        assert!(began.elapsed() < HOUR / 60, "{:#?}", rig.backend);
        std::thread::yield_now();
    }
}

#[test]
fn a_throttled_queue_is_not_said_to_have_no_consumer_until_its_worker_ends() {
    let rig = Rig::new();
    publish(&rig, 3);
    let worker = Worker::new(rig.backend.clone(), QueueConfig::new("q").with_prefetch(1));
    let mut work = Box::pin(worker.run(async |_| Err(JobError::throttled(HOUR))));
    work_until(&rig, &mut work, |q| q.deferred == 1 && q.consumers == 0);

    // The skip brings the job back, but the worker waits on a clock of its own.
    for skip in [false, true] {
        if skip {
            rig.press(&rig.get("/").button("Skip ahead"));
        }
        publish(&rig, 1);
        for path in ["/", "/queue?name=q"] {
            let page = rig.get(path);
            page.says_in_order(&["Throttled", "is throttled for 1h"]);
            assert!(!page.text().contains("no consumer"));
        }
    }

    drop(work);
    let page = rig.get("/");
    page.says_in_order(&["No consumer", "which has no consumer"]);
    assert!(!page.text().contains("is throttled"));
}

#[test]
fn handlers_that_hang_are_named_until_they_go_on() {
    let rig = Rig::impatient();
    publish(&rig, 3);
    rig.schedule(Envelope::new("q", "late"), HOUR);
    let config = QueueConfig::new("q").with_prefetch(1);
    let mut jobs = block_on(rig.backend.consume(&config)).unwrap();
    let held = block_on(jobs.next()).unwrap().unwrap();
    rig.backend.advance(Duration::from_secs(7));
    rig.press(&rig.get("/").button("Skip ahead"));

    rig.get_when("/", "Not finishing").says_in_order(&[
        "was delivered 7s ago and never settled",
        "every slot is taken, so 3 pending",
    ]);
    block_on(held.ack()).unwrap();
    while let Some(job) = jobs.next().now_or_never().flatten() {
        block_on(job.unwrap().ack()).unwrap();
    }
    assert_untroubled(&rig);
}

#[test]
fn a_job_that_is_running_during_a_skip_is_not_said_to_hang() {
    let builder = MemoryBackend::builder().wait_timeout(HOUR / 2);
    let rig = Rig::on(builder.build());
    publish(&rig, 1);
    rig.schedule(Envelope::new("q", "late"), HOUR);
    let mut jobs = block_on(rig.backend.consume(&QueueConfig::new("q"))).unwrap();
    let _running = block_on(jobs.next());
    rig.press(&rig.get("/").button("Skip ahead"));
    assert!(rig.backend.elapsed() >= HOUR);
    assert_untroubled(&rig);
}

#[test]
fn a_stream_that_nobody_reads_is_named() {
    let rig = Rig::impatient();
    let _jobs = block_on(rig.backend.consume(&QueueConfig::new("q"))).unwrap();
    publish(&rig, 2);
    rig.get_when("/", "Not read")
        .says_in_order(&["2 in flight on", "has never been polled"]);
}

#[test]
fn a_consumer_that_drops_its_jobs_is_named_whether_or_not_they_are_put_back() {
    let builder = MemoryBackend::builder;
    for backend in [builder().build(), builder().requeue_on_drop().build()] {
        let rig = Rig::on(backend);
        let mut jobs = block_on(rig.backend.consume(&QueueConfig::new("q"))).unwrap();
        for count in ["1 job", "2 jobs"] {
            publish(&rig, 1);
            drop(block_on(jobs.next()));
            rig.get("/")
                .says_in_order(&["Drops jobs", &format!("has dropped {count} unsettled")]);
        }
    }
}

#[test]
fn an_old_drop_is_forgotten_once_a_job_has_been_settled() {
    let rig = Rig::impatient();
    publish(&rig, 2);
    drop(rig.take("q"));
    let _hung = {
        rig.publish(Envelope::new("other", ""));
        rig.take("other")
    };
    // What came before the hung job is as old as it is.
    rig.get_when("/", "Not finishing")
        .says_in_order(&["Drops jobs"]);
    block_on(rig.take("q").ack()).unwrap();
    assert!(!rig.get("/").text().contains("Drops jobs"));
}

#[test]
fn an_outage_is_not_blamed_on_the_queues() {
    let rig = Rig::new();
    publish(&rig, 1);
    rig.get("/").says_in_order(&["No consumer"]);
    let _outage = rig.backend.outage();
    assert_untroubled(&rig);
}

#[test]
fn the_front_page_counts_the_troubles_that_it_has_no_room_for() {
    let rig = Rig::new();
    for number in 0..8 {
        rig.schedule(Envelope::new(format!("q{number}"), ""), HOUR);
    }
    rig.get("/")
        .says_in_order(&["1 scheduled on", "q4", "and 3 more"]);
}

#[test]
fn the_worst_troubles_come_first() {
    let rig = Rig::impatient();
    let _traffic = Background::traffic(&rig.backend);
    rig.schedule(Envelope::new("a-later", ""), HOUR);
    for number in 1..=6 {
        for _ in 0..number {
            rig.publish(Envelope::new(format!("idle-{number}"), ""));
        }
    }
    publish(&rig, 500);
    let config = QueueConfig::new("q").with_prefetch(1);
    let mut jobs = block_on(rig.backend.consume(&config)).unwrap();
    let _hung = block_on(jobs.next());
    rig.get_when("/", "499 pending cannot start")
        .says_in_order(&["cannot start", "idle-6", "idle-5", "more, which"]);
}

#[test]
fn jobs_that_wait_for_a_rate_limit_are_not_running_and_no_trouble() {
    let rig = Rig::impatient();
    publish(&rig, 100);
    let worker = Worker::new(rig.backend.clone(), QueueConfig::new("q"));
    let worker = worker.rate_limit(1, Duration::from_secs(1));
    let mut work = Box::pin(worker.run(async |_| Ok(())));
    work_until(&rig, &mut work, |q| q.succeeded > 0 && q.in_flight > 1);
    let _arrivals = Background::arrivals(&rig.backend, "q");
    rig.wait_until_all_is_old();
    assert_untroubled(&rig);
    let page = rig.get("/queue?name=q&show=in-flight");
    page.says_in_order(&["not started"]);
    assert!(!page.text().contains("Running"));

    // No rate limit keeps a job for so long, and indeed nobody polls this worker.
    rig.backend.advance(HOUR);
    rig.get("/")
        .says_in_order(&["Not starting", "that it has not started"]);
}

#[test]
fn a_worker_that_unsubscribes_until_its_next_turn_is_no_trouble() {
    let rig = Rig::impatient();
    publish(&rig, 10);
    let worker = Worker::new(rig.backend.clone(), QueueConfig::new("q"));
    let mut work = Box::pin(worker.rate_limit(1, HOUR).run(async |_| Ok(())));
    work_until(&rig, &mut work, |q| q.pending == 9 && q.consumers == 0);
    let _arrivals = Background::arrivals(&rig.backend, "q");
    rig.wait_until_all_is_old();
    assert_untroubled(&rig);
    drop(work);
    rig.get("/").says_in_order(&["No consumer"]);
}

#[test]
fn a_handler_that_hangs_through_an_outage_is_the_one_named() {
    let rig = Rig::impatient();
    rig.publish(Envelope::new("q", "hangs"));
    let _arrivals = Background::arrivals(&rig.backend, "q");
    let worker = Worker::new(rig.backend.clone(), QueueConfig::new("q").with_prefetch(1));
    let _work = Background::run(worker.run(|_| std::future::pending()));
    rig.get_when("/queue?name=q&show=in-flight", "hangs Running for");
    rig.get_when("/", "Not finishing");
    rig.backend.advance(Duration::from_secs(16));
    drop(rig.backend.outage());
    block_on(async {
        while rig.backend.stats("q").in_flight == 0 {
            membroker::runtime::sleep(Duration::from_millis(10)).await;
        }
    });

    rig.wait_until_all_is_old();
    let page = rig.get("/");
    page.says_in_order(&["Not finishing", "(hangs) on  q  was started 16s ago"]);
    assert!(!page.text().contains("(-)"));
    let page = rig.get("/queue?name=q&show=in-flight");
    assert!(!page.text().contains("- Running"));
}
