//! An ordinary test: it runs all the jobs, and then looks at the tables.

use membroker::{Backend, Envelope, MemoryBackend, QueueConfig, Worker};
use shop::db::Db;
use shop::nightly::DAY;
use shop::{JOBS, NIGHTLY, Task, outbox, payments, reminders};

use crate::schema::{Outcome, expect, with_schema};

/// Runs the jobs that are due, and those that they queue.
async fn run_all(db: &Db, backend: &MemoryBackend) -> Outcome {
    loop {
        backend.wait_idle().await?;
        if outbox::publish_some(db, backend)
            .await
            .map_err(|error| error.to_string())?
            == 0
        {
            return Ok(());
        }
    }
}

#[tokio::test]
async fn four_days_at_the_shop() -> Outcome {
    with_schema(async |db| {
        // A manual clock moves only on `advance`, so it never jumps past a query.
        let backend = MemoryBackend::builder()
            .strict()
            .manual_clock()
            .fail_on_panic()
            .build();
        for queue in [JOBS, NIGHTLY].map(QueueConfig::new) {
            backend.declare(std::slice::from_ref(&queue)).await?;
            let (worker, db) = (Worker::new(backend.clone(), queue), db.clone());
            tokio::spawn(worker.run(move |job| shop::handle(db.clone(), job)));
        }
        for order in 1..=3 {
            payments::place_order(db, order, 10 * order).await?;
            reminders::schedule(db, order, 3 * DAY).await?;
        }
        let first_night = Task::Nightly { day: 1 }.to_string();
        backend
            .publish(&Envelope::new(NIGHTLY, first_night), None)
            .await?;
        run_all(db, &backend).await?;
        assert!(reminders::cancel(db, 2).await?);

        for _ in 0..3 {
            backend.advance(DAY);
            run_all(db, &backend).await?;
        }
        assert!(
            !reminders::cancel(db, 1).await?,
            "it has been shown already"
        );
        expect(db, "select (balance, shown) from till", "(60,60)").await?;
        expect(
            db,
            "select count(*) from outbox where payload like 'refresh%'",
            "1",
        )
        .await?;
        expect(
            db,
            "select array_agg(day order by day) from nightly_reports",
            "{1,2,3,4}",
        )
        .await?;
        expect(
            db,
            "select array_agg(order_id order by order_id) from notifications",
            "{1,3}",
        )
        .await
    })
    .await
}
