//! Faulty code fails its test with no setting asked for.

use std::error::Error;
use std::io;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use membroker::explore::{Counterexample, Explorer, Mishap, Process, Run, Summary, try_effect};
use membroker::{
    Admin, Backend, BoxedError, Envelope, Fault, MemoryBackend, Op, Producer, QueueConfig, Worker,
};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

type Outcome = Result<(), Box<dyn Error>>;

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

async fn enqueue(backend: &MemoryBackend, payload: &str) {
    let producer = Producer::new(backend.clone(), QueueConfig::new("jobs"));
    producer.await.unwrap().enqueue(payload).await.unwrap();
}

fn start_a_worker_that_asserts(
    backend: impl Backend,
) -> impl Future<Output = membroker::Result<()>> {
    let worker = Worker::new(backend, QueueConfig::new("jobs")).max_attempts(1);
    worker.run(async |job| {
        assert_eq!(job.payload, "goodbye");
        Ok(())
    })
}

async fn query() -> io::Result<()> {
    try_effect("db/load", async { io::Result::Ok(()) }).await
}

#[tokio::test(start_paused = true)]
async fn an_assertion_in_a_handler_fails_the_wait_which_quotes_it() {
    for backend in [
        MemoryBackend::new(),
        MemoryBackend::builder().strict().build(),
    ] {
        enqueue(&backend, "hello").await;
        tokio::spawn(start_a_worker_that_asserts(backend.clone()));
        let stuck = backend.wait_drained().await.unwrap_err();
        assert_mentions(stuck, &["`left == right` failed", "goodbye"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_assertion_in_a_handler_fails_the_default_search() {
    let search = Explorer::default().check(async |run| {
        enqueue(run.backend(), "hello").await;
        run.spawn("worker", start_a_worker_that_asserts);
        Ok(run.finish().await?)
    });
    assert_mentions(search.await.unwrap_err(), &["`left == right` failed"]);
}

/// Each gives a worker a closure with a wrong assertion.
const CALLBACKS: [fn(Worker) -> Worker; 3] = [
    |worker| worker.on_outcome(|job, _, _| assert_eq!(job.payload, "goodbye")),
    |worker| worker.backoff(|attempt| panic!("goodbye after attempt {attempt}")),
    |worker| worker.on_dead_letter(async |_, reason| panic!("goodbye, {reason}")),
];

async fn fail_each_job(worker: Worker) -> membroker::Result<()> {
    let worker = worker.max_attempts(2);
    worker.run(async |_| Err("no such table".into())).await
}

#[tokio::test(start_paused = true)]
async fn an_assertion_in_any_other_closure_of_a_worker_fails_the_wait_and_the_search() {
    for add_to in CALLBACKS {
        let backend = MemoryBackend::new();
        enqueue(&backend, "hello").await;
        let worker = Worker::new(backend.clone(), QueueConfig::new("jobs"));
        tokio::spawn(fail_each_job(add_to(worker)));
        assert_mentions(backend.wait_drained().await.unwrap_err(), &["goodbye"]);

        let search = Explorer::default().check(async |run| {
            enqueue(run.backend(), "hello").await;
            run.spawn("worker", move |process| {
                fail_each_job(add_to(Worker::new(process, QueueConfig::new("jobs"))))
            });
            Ok(run.finish().await?)
        });
        assert_mentions(search.await.unwrap_err(), &["panicked", "goodbye"]);
    }
}

async fn drop_each_delivery(backend: &MemoryBackend) {
    let jobs = backend.consume(&QueueConfig::new("jobs")).await.unwrap();
    tokio::spawn(jobs.for_each(async |job| drop(job)));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_dropped_unsettled_fails_one_wait_on_its_queue_and_is_named() {
    let backend = MemoryBackend::builder().history_limit(0).build();
    drop_each_delivery(&backend).await;
    for payload in ["invoice 7", "invoice 8"] {
        enqueue(&backend, payload).await;
    }
    backend
        .wait_until(|it| it.stats("jobs").abandoned == 2)
        .await
        .unwrap();
    backend.wait_drained_on(&["other"]).await.unwrap();
    let lost = "(invoice 7) on `jobs` was dropped unsettled, with 1 other";
    assert_mentions(backend.wait_drained().await.unwrap_err(), &[lost]);
    backend.wait_drained().await.unwrap();

    enqueue(&backend, "invoice 9").await;
    assert_mentions(
        backend.wait_idle_on(&["jobs"]).await.unwrap_err(),
        &["(invoice 9)"],
    );
    backend.wait_idle().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_lost_job_fails_a_wait_only_when_that_would_have_passed_and_goes_with_its_queue() {
    let backend = MemoryBackend::new();
    drop_each_delivery(&backend).await;
    enqueue(&backend, "now").await;
    let later = Envelope::new("jobs", "later");
    backend.publish(&later, Some(SECOND)).await.unwrap();
    assert_mentions(
        backend.wait_drained().await.unwrap_err(),
        &["(now)", "1 other"],
    );
    assert_eq!(backend.elapsed(), SECOND);

    enqueue(&backend, "last").await;
    backend
        .wait_until(|it| it.stats("jobs").abandoned == 3)
        .await
        .unwrap();
    backend.delete_queue("jobs").await.unwrap();
    backend.wait_drained().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_fault_on_a_misspelt_queue_fails_one_wait_which_lists_the_queues() {
    let backend = MemoryBackend::builder().strict().build();
    backend.inject(Fault::on(Op::Ack).queue("jbos"));
    // These two never fire either, but are not misspelt.
    backend.inject(Fault::on(Op::Retry).queue("jobs"));
    backend.inject(Fault::on(Op::Retry));
    enqueue(&backend, "hello").await;
    tokio::spawn(Worker::new(backend.clone(), QueueConfig::new("jobs")).run(async |_| Ok(())));
    let stuck = backend.wait_drained().await.unwrap_err();
    assert_mentions(stuck, &["does not exist", "jbos", "Known queues: `jobs`."]);
    backend.wait_drained().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_has_kept_its_queue_from_being_declared_fails_no_wait() {
    let backend = MemoryBackend::new();
    backend.inject(Fault::on(Op::Declare).queue("jobs").times(2));
    backend
        .declare(&[QueueConfig::new("jobs")])
        .await
        .unwrap_err();
    backend.wait_idle().await.unwrap();
}

/// Its task expects each query to work, and nothing awaits that task.
async fn careless_task(run: Run) -> Outcome {
    run.supervise("shop", |process| async move {
        tokio::spawn(async move {
            process.step("connect").await;
            (!process.fails("db"))
                .then_some(())
                .expect("the query works");
        });
        std::future::pending::<io::Result<()>>().await
    });
    Ok(run.finish().await?)
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_tokio_task_fails_the_search_which_quotes_it() {
    let found = Explorer::thorough().check(careless_task).await.unwrap_err();
    assert_eq!(found.mishaps(), [Mishap::Fails]);
    assert_mentions(found, &["task panicked", "the query works", file!()]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_live_processs_task_counts_after_a_crash_too() {
    let schedule = "shop:step:connect:1:crash-before,shop:call:db:1:fails";
    let search = Explorer::thorough().replay(schedule).check(careless_task);
    assert_mentions(search.await.unwrap_err(), &["the query works"]);
}

async fn search_with_a_task<F: Future<Output = ()> + Send + 'static>(
    task: impl Fn(Process) -> F + Copy + Send + 'static,
) -> Result<Summary, Counterexample> {
    let explorer = Explorer::thorough()
        .only([Mishap::CrashBefore])
        .max_mishaps(1);
    let search = explorer.check(async |run| {
        run.spawn("shop", move |process| async move {
            tokio::spawn(task(process.clone()));
            process.step("start").await;
            std::future::pending::<io::Result<()>>().await
        });
        Ok(run.finish().await?)
    });
    search.await
}

#[tokio::test(start_paused = true)]
async fn a_panic_that_a_task_catches_counts_and_so_does_one_on_a_blocking_thread() {
    let caught =
        search_with_a_task(|_| async { drop(std::panic::catch_unwind(|| panic!("caught"))) });
    assert_mentions(caught.await.unwrap_err(), &["no mishap at all", "caught"]);
    let blocking = search_with_a_task(|_| tokio::task::spawn_blocking(|| panic!("far")).map(drop));
    assert_mentions(blocking.await.unwrap_err(), &["no mishap at all", "far"]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_processs_task_that_panics_for_want_of_an_answer_is_told_of_and_fails_no_run() {
    let search = search_with_a_task(|process| async move {
        let answer = tokio::time::timeout(5 * SECOND, process.step("ask"));
        answer.await.expect("an answer");
    });
    let summary = search.await.unwrap();
    assert!(!summary.exhaustive);
    assert_mentions(summary, &["a task panicked"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_an_earlier_run_has_left_fails_no_later_one() {
    let search = search_with_a_task(|_| async {
        sleep(90 * SECOND).await;
        panic!("its run is over");
    });
    assert!(!search.await.unwrap().exhaustive);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_fails_at_each_start_fails_the_search_however_slowly_it_does() {
    let error = "it cannot start. ".repeat(10) + "There is no table `odrers`.";
    for life in [Duration::ZERO, 30 * SECOND] {
        let search = Explorer::thorough().check(async |run| {
            let error = error.clone();
            run.supervise("shop", move |process| {
                let error = error.clone();
                async move {
                    process.step("connect").await;
                    sleep(life).await;
                    Err(error)
                }
            });
            Ok(run.finish().await?)
        });
        let parts = [
            "no mishap at all",
            "`shop` failed 10 times in a row",
            &error,
        ];
        assert_mentions(search.await.unwrap_err(), &parts);
    }
}

#[tokio::test]
async fn the_caller_of_try_effect_finds_the_drivers_error() {
    let load = try_effect("db/load", async {
        Err::<(), _>(io::Error::from(io::ErrorKind::NotFound))
    });
    let error = BoxedError::from(load.await.unwrap_err());
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    assert_eq!(kind, Some(io::ErrorKind::NotFound));
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_mishap_says_that_the_explorer_made_it() {
    let search = Explorer::thorough().check(async |run| {
        run.spawn("shop", |_| query()).await;
        Ok(())
    });
    assert_mentions(
        search.await.unwrap_err(),
        &["the explorer made `db/load` fail"],
    );
}
