//! The pages say why a queue is stuck.

use std::time::Duration;

use futures::executor::block_on;
use futures::{FutureExt, StreamExt};
use membroker::{Backend, Envelope, JobError, MemoryBackend, QueueConfig, Worker};

use crate::client::Rig;

const HOUR: Duration = Duration::from_secs(3600);

/// It takes one sample for work to count as stalled.
fn impatient() -> Rig {
    let builder = MemoryBackend::builder().manual_clock();
    Rig::on(builder.wait_timeout(Duration::from_millis(1)).build())
}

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

#[test]
fn a_throttled_queue_is_not_said_to_have_no_consumer() {
    let rig = Rig::new();
    publish(&rig, 3);
    let worker = Worker::new(rig.backend.clone(), QueueConfig::new("q").with_prefetch(1));
    let mut work = Box::pin(worker.run(async |_| Err(JobError::throttled(HOUR))));
    let has_let_go = |backend: &MemoryBackend| {
        let stats = backend.stats("q");
        stats.deferred == 1 && stats.consumers == 0
    };
    block_on(async {
        futures::select! {
            _ = work.as_mut().fuse() => panic!("the worker ended"),
            waited = rig.backend.wait_until(has_let_go).fuse() => waited.unwrap(),
        }
    });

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
}

#[test]
fn handlers_that_hang_are_named_until_they_go_on() {
    let rig = impatient();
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
    let rig = impatient();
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
    let rig = impatient();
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
