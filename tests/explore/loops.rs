//! Calls that come again and again: which get mishaps, and what is said of the others.

use membroker::explore::{Explorer, Mishap, Run, Summary};
use membroker::{Backend, Envelope, Error, QueueConfig, Worker, runtime};

use crate::mishaps::call;
use crate::support::*;

fn is_called_complete(summary: Summary) -> bool {
    summary.to_string().ends_with("and there are no others.")
}

fn start_a_worker(run: &Run) {
    run.spawn("w", |process| {
        let handler = async |_| call("db/save").await.then_some(()).ok_or("down".into());
        Worker::new(process, QueueConfig::new("q")).run(handler)
    });
}

#[test]
fn a_job_whose_dependency_is_down_is_not_taken_for_a_poller() {
    let in_a_worker = check(Explorer::thorough(), async |run| {
        set_up(&run, &["q"]).await?;
        start_a_worker(&run);
        Ok(run.finish().await?)
    });
    assert!(is_called_complete(in_a_worker.unwrap()));

    let in_a_process_that_exits = check(Explorer::thorough().max_mishaps(1), async |run| {
        let db = set_up(&run, &["q"]).await?;
        serve(&run, "w", "q", &db, |_, _, job| async move {
            call("db/save")
                .await
                .then_some(())
                .ok_or(Error::backend("down"))?;
            job.ack().await
        });
        Ok(run.finish().await?)
    });
    assert!(is_called_complete(in_a_process_that_exits.unwrap()));
}

#[test]
fn every_call_of_a_handler_gets_mishaps_also_outside_a_worker() {
    let summary = check(
        Explorer::thorough().only([Mishap::Fails]).max_mishaps(1),
        async |run| {
            let db = set_up(&run, &["q"]).await?;
            serve(&run, "w", "q", &db, |_, _, job| async move {
                for _ in 0..20 {
                    call("db/save").await;
                    runtime::sleep(SECOND).await;
                }
                job.ack().await
            });
            Ok(run.finish().await?)
        },
    );
    let summary = summary.unwrap();
    assert!(summary.runs == 1 + 20 && is_called_complete(summary));
}

#[test]
fn a_poller_beside_a_slow_job_in_one_process_is_still_cut_off() {
    let explorer = Explorer::thorough().only([Mishap::Slow, Mishap::Fails]);
    let summary = check(explorer.lasting(10 * MINUTE), async |run| {
        set_up(&run, &["q"]).await?;
        run.spawn("p", |process| {
            runtime::spawn(async {
                loop {
                    runtime::sleep(5 * SECOND).await;
                    call("db/poll").await;
                }
            });
            let handler = async |_| call("db/save").await.then_some(()).ok_or("down".into());
            Worker::new(process, QueueConfig::new("q")).run(handler)
        });
        Ok(run.finish().await?)
    });
    let summary = summary.unwrap();
    assert!(summary.runs < 150, "{summary}");
    assert_mentions(summary, &["as a poller does"]);
}

#[test]
fn a_line_on_standard_error_names_the_site_of_a_poller() {
    let test = "loops::a_poller_beside_a_slow_job_in_one_process_is_still_cut_off";
    assert_mentions(
        standard_error_of(test, ""),
        &["first three idle rounds", "the call to `db/poll` in `p`"],
    );
}

#[test]
fn a_loop_with_no_pause_outlasts_a_mishap_that_begins_late_in_it() {
    let outcome = check(
        Explorer::thorough().replay("p:call:db:1050:down"),
        async |run| {
            let exit = run.spawn("p", |_| async {
                for _ in 0..1_100 {
                    while !call("db").await {}
                }
                Ok::<_, Error>(())
            });
            exit.await;
            Ok(())
        },
    );
    outcome.unwrap();
}

#[test]
fn a_loop_that_never_awaits_outlasts_a_dependency_that_is_down() {
    let summary = check(Explorer::thorough(), async |run| {
        run.spawn("p", |process| async move {
            while process.fails("x") {}
            Ok::<_, Error>(())
        });
        Ok(run.finish().await?)
    });
    assert!(summary.unwrap().exhaustive);
}

#[test]
fn a_ticker_beside_finish_on_is_folded() {
    let explorer = Explorer::thorough().replay("w:step:db/save:1:slow-1h");
    let found = check(explorer, async |run| {
        set_up(&run, &["q", "ticks"]).await?;
        start_a_worker(&run);
        run.backend()
            .publish(&Envelope::new("ticks", "tick"), None)
            .await?;
        run.spawn("ticker", |process| async move {
            let worker = Worker::new(process.clone(), QueueConfig::new("ticks"));
            let next = || Envelope::new("ticks", "tick");
            worker
                .run(async |_| Ok(process.publish(&next(), Some(MINUTE)).await?))
                .await
        });
        run.finish_on(&["q"]).await?;
        Err("look at the timeline".into())
    });
    let text = found.unwrap_err().to_string();
    assert_mentions(&text, &["lines above: 59 times in all"]);
    assert!(text.lines().count() < 40, "{text}");
}
