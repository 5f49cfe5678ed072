use std::cell::Cell;
use std::time::Duration;

use futures::FutureExt;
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
}
