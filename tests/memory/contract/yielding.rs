use std::cell::Cell;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use membroker::{Backend, MemoryBackend, QueueConfig};

use crate::support::*;

/// How many turns of `step` are finished before one yields to the executor.
fn turns_before_a_yield(mut step: impl AsyncFnMut()) -> usize {
    let turns = Cell::new(0);
    let endless = async {
        while turns.get() < 1_000 {
            step().await;
            turns.set(turns.get() + 1);
        }
    };
    endless.now_or_never();
    turns.get()
}

#[track_caller]
fn assert_yields(step: impl AsyncFnMut()) {
    let turns = turns_before_a_yield(step);
    assert!((100..=130).contains(&turns), "yielded after {turns} turns");
}

on_every_executor! {
    async fn calls_on_the_backend_yield_about_once_in_128_and_before_their_effect() {
        let backend = MemoryBackend::new();
        let turns = turns_before_a_yield(async || publish(&backend, &["a"]).await);
        assert_eq!((turns, backend.pending("q")), (127, 127));

        assert_yields(async || declare(&backend, "q").await);
        assert_yields(async || backend.defer(&job("a"), HOUR).await.unwrap());
        assert_yields(async || backend.wait_idle_on(&["other"]).await.unwrap());
        let _outage = backend.outage();
        assert_yields(async || assert!(backend.consume(&QueueConfig::new("q")).await.is_err()));
    }

    async fn a_loop_of_retries_deferrals_or_requeues_yields() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a", "b", "c"]).await;
        let mut jobs = consume(&backend, 1).await;
        assert_yields(async || next(&mut jobs).await.retry_after(Duration::ZERO).await.unwrap());
        assert_yields(async || next(&mut jobs).await.defer_for(Duration::ZERO).await.unwrap());
        assert_yields(async || next(&mut jobs).await.requeue().await.unwrap());
        assert_yields(async || next(&mut jobs).await.requeue().await.unwrap());
    }

    async fn a_retry_or_deferral_that_is_cancelled_at_its_yield_still_takes_effect() {
        let backend = MemoryBackend::builder().manual_clock().build();
        publish(&backend, &["a"; 1_000]).await;
        let deliveries = ready(&mut consume(&backend, 0).await).into_iter().enumerate();
        let settles = deliveries.map(|(index, delivery)| match index % 3 {
            0 => delivery.retry_after(HOUR),
            _ => delivery.defer_for(HOUR),
        });
        assert!(settles.filter_map(FutureExt::now_or_never).count() < 1_000);
        let stats = backend.stats("q");
        assert_eq!((stats.abandoned, stats.delayed, stats.deferred), (0, 334, 666));
    }

    async fn first_deliveries_acks_dead_letters_requeues_and_close_never_yield() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a"; 900]).await;
        let deliveries = ready(&mut consume(&backend, 0).await);
        assert_eq!(deliveries.len(), 900);
        for (index, delivery) in deliveries.into_iter().enumerate() {
            let settle = match index / 300 {
                0 => delivery.ack(),
                1 => delivery.dead_letter("no"),
                _ => delivery.requeue(),
            };
            assert!(matches!(settle.now_or_never(), Some(Ok(()))));
        }
        assert_eq!(turns_before_a_yield(async || backend.close().await.unwrap()), 1_000);
    }

    async fn a_loop_inside_for_each_concurrent_or_over_merged_streams_yields_too() {
        for way in ["retry", "requeue", "publish"] {
            for jobs in [1, 3, 200] {
                let backend = MemoryBackend::builder().history_limit(0).build();
                let idle = backend.consume(&QueueConfig::new("idle")).await.unwrap();
                let streams = [consume(&backend, 0).await, consume(&backend, 0).await, idle];
                publish(&backend, &vec!["a"; jobs]).await;

                let deliveries = futures::stream::select_all(streams).take(10_000);
                let worker = deliveries.map(Result::unwrap).for_each_concurrent(None, |job| async {
                    match way {
                        "retry" => job.retry_after(Duration::ZERO).await.unwrap(),
                        "requeue" => job.requeue().await.unwrap(),
                        _ => {
                            publish(&backend, &["a"]).await;
                            job.ack().await.unwrap();
                        }
                    }
                });
                assert!(worker.now_or_never().is_none(), "{jobs} jobs by {way} never yielded");
            }
        }
    }

    async fn a_long_run_of_deliveries_holds_up_calls_only_briefly() {
        for cancel in [false, true] {
            let backend = MemoryBackend::builder().history_limit(0).build();
            publish(&backend, &["a"; 4_097]).await;
            let mut stream = consume(&backend, 0).await;
            assert_eq!(ready(&mut stream).len(), 4_097);

            let mut call = Box::pin(declare(&backend, "q"));
            let polls = if cancel { 1 } else { 32 };
            assert!((0..polls).all(|_| (&mut call).now_or_never().is_none()));
            assert!(cancel || (&mut call).now_or_never().is_some());
            drop(call);
            assert!(declare(&backend, "q").now_or_never().is_some());
        }
    }
}
