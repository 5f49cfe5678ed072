//! Memory, by counting what is allocated and freed. The count is the whole process's, so this binary
//! has one test, which takes the measurements in turn.
//!
//! `FLAT_MESSAGES` sets the length of the long run.
#![cfg(feature = "tokio")]

use std::alloc::System;
use std::time::Duration;

use futures::StreamExt;
use membroker::explore::Explorer;
use membroker::{Admin, Backend, Envelope, Fault, MemoryBackend, Op, QueueConfig, runtime};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn live_bytes() -> isize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}

/// Publishes `messages` jobs and finishes them, retrying every tenth after a delay.
async fn churn(backend: &MemoryBackend, messages: usize) {
    let mut jobs = backend.consume(&QueueConfig::new("q")).await.unwrap();
    let job = Envelope::new("q", [0; 64]);
    for number in 0..messages {
        backend.publish(&job, None).await.unwrap();
        if number % 10 == 0 {
            let delivery = jobs.next().await.unwrap().unwrap();
            delivery.retry_after(Duration::from_secs(60)).await.unwrap();
            backend.advance(Duration::from_secs(60));
        }
        jobs.next().await.unwrap().unwrap().ack().await.unwrap();
    }
}

async fn memory_is_flat_with_a_history_limit() {
    let messages = std::env::var("FLAT_MESSAGES").map_or(50_000, |n| n.parse().unwrap());
    let start = live_bytes();
    let backend = MemoryBackend::builder().history_limit(1_000).build();
    churn(&backend, messages / 10).await;
    let early = live_bytes() - start;
    churn(&backend, messages - messages / 10).await;
    let late = live_bytes() - start;
    println!(
        "{early} bytes after {} messages, {late} after {messages}",
        messages / 10
    );
    assert_eq!(late, early);
}

async fn memory_is_flat_while_consumers_and_waits_come_and_go() {
    let backend = MemoryBackend::new();
    let queue = QueueConfig::new("q");
    let _stays_open = backend.consume(&queue).await.unwrap();
    let come_and_go = async || {
        drop(backend.consume(&queue).await.unwrap());
        backend.wait_idle().await.unwrap();
    };
    for _ in 0..10 {
        come_and_go().await;
    }
    let early = live_bytes();
    for _ in 0..400_000 {
        come_and_go().await;
    }
    assert_eq!(live_bytes(), early);
}

async fn memory_is_flat_while_connections_queues_and_faults_come_and_go() {
    let builder = MemoryBackend::builder().history_limit(10).manual_clock();
    let backend = builder.ack_timeout(Duration::from_secs(9)).build();
    let come_and_go = async |number: usize| {
        let (client, name) = (backend.connect(), format!("{number:09}"));
        let job = Envelope::new(&name, "");
        backend.inject(Fault::on(Op::Publish).queue(&name).after_effect());
        client.publish(&job, None).await.unwrap_err();
        client.defer(&job, Duration::from_secs(5)).await.unwrap();
        let mut jobs = client.consume(&QueueConfig::new(&name)).await.unwrap();
        let _delivery = jobs.next().await;
        client.close().await.unwrap();
        backend.delete_queue(&name).await.unwrap();
    };
    // The names of connections in the timeline are as long at both measurements.
    for number in 0..1_100 {
        come_and_go(number).await;
    }
    let early = live_bytes();
    for number in 1_100..9_900 {
        come_and_go(number).await;
    }
    assert_eq!(live_bytes(), early);
}

async fn a_pending_message_takes_at_most_400_bytes() {
    let job = Envelope::new("webhooks", [0; 64]);
    // The second size is the worst case: each growing list has just doubled.
    for messages in [100_000, 131_073] {
        let start = live_bytes();
        let backend = MemoryBackend::new();
        for _ in 0..messages {
            backend.publish(&job, None).await.unwrap();
        }
        let each = (live_bytes() - start) / messages;
        println!("{each} bytes for each of {messages} pending messages");
        assert!(each <= 400);
    }
}

/// With the `tracing` feature too, since this binary has no subscriber.
async fn an_event_that_nobody_reads_allocates_nothing() {
    let backend = MemoryBackend::builder().history_limit(0).build();
    let job = Envelope::new("q", "").with_header("copied", "once");
    let hour = Duration::from_secs(3_600);
    for _ in 0..1_000 {
        backend.publish(&job, Some(hour)).await.unwrap();
    }
    let before = ALLOCATOR.stats().allocations;
    backend.advance(hour);
    assert!(ALLOCATOR.stats().allocations - before < 10);
    assert_eq!(backend.pending("q"), 1_000);
}

async fn use_and_drop_a_backend() {
    let backend = MemoryBackend::new();
    backend.inject(Fault::on(Op::Requeue));
    churn(&backend, 100).await;
    let job = Envelope::new("q", "left behind");
    for delay in [None, None, None, Some(Duration::from_secs(3_600))] {
        backend.publish(&job, delay).await.unwrap();
    }
    let mut jobs = backend.consume(&QueueConfig::new("q")).await.unwrap();
    let delivery = jobs.next().await;
    assert!(
        jobs.next()
            .await
            .unwrap()
            .unwrap()
            .dead_letter("no")
            .await
            .is_ok()
    );
    tokio::task::yield_now().await;
    drop((backend, jobs, delivery));
}

async fn timer_tasks_end() {
    while tokio::runtime::Handle::current()
        .metrics()
        .num_alive_tasks()
        > 0
    {
        tokio::task::yield_now().await;
    }
}

async fn a_dropped_backend_leaves_nothing() {
    // The first round pays for what tokio sets up once.
    use_and_drop_a_backend().await;
    timer_tasks_end().await;
    let start = live_bytes();
    use_and_drop_a_backend().await;
    timer_tasks_end().await;
    assert_eq!(live_bytes(), start);
}

fn a_paused_runtime_leaves_nothing_and_starts_no_thread_though_a_task_holds_the_backend() {
    let run = || {
        futures::executor::block_on(runtime::paused(async {
            let backend = MemoryBackend::new();
            let job = Envelope::new("q", "left behind");
            backend.defer(&job, Duration::from_secs(60)).await.unwrap();
            let mut jobs = backend.consume(&QueueConfig::new("q")).await.unwrap();
            runtime::spawn(async move { drop((jobs.next().await, backend)) });
            runtime::sleep(Duration::from_secs(1)).await;
        }));
    };
    // A thread of its own, since tokio would keep a waker until its next turn.
    let measure = move || {
        futures::executor::block_on(async {});
        let start = live_bytes();
        run();
        assert_eq!(live_bytes(), start);
    };
    std::thread::spawn(measure).join().unwrap();
}

/// The list of schedules still to try is all that may grow, and only up to `max_runs`.
async fn a_search_takes_little_memory_and_no_more_as_it_goes_on() {
    let start = live_bytes();
    let mut at_each_run = Vec::with_capacity(10_000);
    let explorer = Explorer::thorough().max_mishaps(3);
    let search = explorer.check(async |run| {
        at_each_run.push(live_bytes());
        run.backend().declare(&[QueueConfig::new("q")]).await?;
        run.spawn("p", |process| async move {
            for _ in 0..6 {
                let _ = process.publish(&Envelope::new("q", ""), None).await;
            }
            Ok::<_, membroker::Error>(())
        })
        .await;
        Ok(())
    });
    assert_eq!(search.await.unwrap().runs, 10_000);
    let most = at_each_run.iter().max().unwrap() - start;
    println!("{most} bytes at most in a search of 10,000 runs");
    assert!(most < 3 << 19);
    assert!(at_each_run[9_999] <= at_each_run[1_000]);
}

#[tokio::test(start_paused = true)]
async fn memory_use_is_bounded_and_given_back() {
    memory_is_flat_with_a_history_limit().await;
    timer_tasks_end().await;
    memory_is_flat_while_consumers_and_waits_come_and_go().await;
    memory_is_flat_while_connections_queues_and_faults_come_and_go().await;
    a_pending_message_takes_at_most_400_bytes().await;
    an_event_that_nobody_reads_allocates_nothing().await;
    a_dropped_backend_leaves_nothing().await;
    a_search_takes_little_memory_and_no_more_as_it_goes_on().await;
    a_paused_runtime_leaves_nothing_and_starts_no_thread_though_a_task_holds_the_backend();
}
