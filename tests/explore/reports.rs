use futures::FutureExt;
use membroker::explore::{
    Counterexample, Exit, Explorer, Mishap, Process, Run, Summary, try_effect,
};
use membroker::{Backend, Envelope, QueueConfig, Worker};

use crate::support::*;

async fn charges_with_no_key(run: Run) -> Outcome {
    let db = set_up(&run, &["orders"]).await?;
    serve(
        &run,
        "billing",
        "orders",
        &db,
        |process, db, job| async move {
            db.write(&process, "charge").await;
            job.ack().await
        },
    );
    run.finish().await?;
    db.expect_once("charge")
}

#[test]
fn a_report_has_the_mishaps_the_failure_the_timeline_and_the_replay() {
    let found = check(Explorer::thorough(), charges_with_no_key).unwrap_err();
    assert_eq!(without_ids(&found), include_str!("report.txt").trim_end());
    assert_eq!(format!("{found:?}"), found.to_string());
}

#[test]
fn the_public_types_cross_threads_and_so_does_a_search() {
    fn shareable<T: std::fmt::Debug + Send + Sync + 'static>() {}
    shareable::<(
        Explorer,
        Run,
        Process,
        Exit,
        Mishap,
        Summary,
        Counterexample,
    )>();
    let search = Explorer::thorough().check(charges_with_no_key);
    assert!(async_std::task::block_on(async_std::task::spawn(search)).is_err());
}

#[test]
fn a_diagram_has_a_lane_for_each_process_and_users_text_cannot_break_out_of_it() {
    const NASTY: &str = "a;b\nend\n%%{init}%% <b>#35; ```$$x$$ wrap: P0->>P1";
    let found = check(Explorer::thorough(), async |run| {
        run.backend().declare(&[QueueConfig::new("q;<i>")]).await?;
        for name in [NASTY, "", "broker"] {
            let exit = run.spawn(name, |process| async move {
                process.step(NASTY).await;
                process.publish(&Envelope::new("q;<i>", NASTY), None).await
            });
            exit.await;
        }
        Err(NASTY.into())
    });
    let diagram = found.unwrap_err().diagram();
    println!("{diagram}");
    assert_eq!(diagram.matches("participant").count(), 5);
    for line in diagram.lines().skip(1).map(str::trim) {
        let Some((_, text)) = line.split_once(": ").or(line.split_once(" as ")) else {
            assert!(line == "end" || line.starts_with("rect rgba("), "{line}");
            continue;
        };
        let text = text.replace("<br/>", "");
        let mut pieces = text.split('#');
        let first = pieces.next();
        let after_codes = pieces.map(|piece| piece.split_once(';').unwrap().1);
        let plain = String::from_iter(first.into_iter().chain(after_codes));
        assert!(!plain.contains(|c| ";%<>`$:{}\"".contains(c)), "{line}");
    }
}

async fn naps_on_another_executors_clock<F: Future + Send + 'static>(
    run: Run,
    nap: fn() -> F,
) -> Outcome {
    set_up(&run, &["q"]).await?;
    run.spawn("w", move |process| {
        let worker = Worker::new(process, QueueConfig::new("q")).max_attempts(1);
        worker.timeout(MINUTE).run(move |_| nap().map(|_| Ok(())))
    });
    run.finish().await?;
    assert_eq!(run.backend().dead_letters("q"), []);
    Ok(())
}

#[test]
fn a_report_blames_a_sleep_that_the_paused_clock_cannot_see() {
    let nap = || async_std::task::sleep(SECOND);
    let found = check(Explorer::thorough(), async |run| {
        naps_on_another_executors_clock(run, nap).await
    });
    assert_mentions(
        found.unwrap_err(),
        &["Likely cause", "async-std's own `sleep`"],
    );
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_hint_to_pause_tokio_is_for_its_timers_and_not_for_real_io() {
    let after_a_mishap = Explorer::thorough().check(async |run| {
        let db = set_up(&run, &["q"]).await?;
        serve(&run, "w", "q", &db, |_, db, job| async move {
            let is_again = job.redelivered();
            job.ack().await?;
            if is_again {
                tokio::time::sleep(SECOND).await;
            }
            db.note("work");
            Ok(())
        });
        run.finish().await?;
        db.expect_once("work")
    });
    assert_mentions(
        after_a_mishap.await.unwrap_err(),
        &["1 mishap", "add `start_paused = true`"],
    );

    for explorer in [Explorer::thorough(), Explorer::thorough().real_io()] {
        let with_real_io = explorer.check(async |_| {
            membroker::runtime::hold(tokio::time::sleep(SECOND / 1_000)).await;
            Err("no such table".into())
        });
        assert!(
            !with_real_io
                .await
                .unwrap_err()
                .to_string()
                .contains("start_paused")
        );
    }
}

#[test]
fn the_diagram_in_the_readme_and_the_report_in_the_guide_are_real_ones() {
    let found = check(Explorer::thorough(), async |run| {
        let db = set_up(&run, &["orders"]).await?;
        let theirs = db.clone();
        run.spawn("billing", move |process| {
            let db = theirs.clone();
            Worker::new(process, QueueConfig::new("orders")).run(move |_| {
                let db = db.clone();
                let charge = async move { db.note("charge") }.map(Ok::<_, std::io::Error>);
                try_effect("bank/charge", charge).map(|charged| Ok(charged?))
            })
        });
        run.finish().await?;
        match db.count("charge") {
            1 => Ok(()),
            count => Err(format!("The card was charged {count} times.").into()),
        }
    });
    let found = found.unwrap_err();
    let (diagram, readme) = (found.diagram(), include_str!("../../README.md"));
    // The README leaves some lines out, and the test's lane.
    let diagram = diagram.replace("P0,P2", "P1,P2");
    let mut real = diagram.lines();
    let shown = readme
        .lines()
        .skip_while(|line| *line != "```mermaid")
        .skip(1);
    let shown = Vec::from_iter(shown.take_while(|line| *line != "```"));
    assert!(
        shown.len() > 10 && shown.iter().all(|line| real.any(|it| it == *line)),
        "{diagram}"
    );
    let report = without_ids(&found).replace("________", "5c1f09ae");
    let guide = include_str!("../../docs/exploring.md");
    assert!(guide.contains(&report), "{report}");
}

#[test]
fn a_failed_assertion_is_printed_once_however_often_its_run_is_repeated() {
    const NAME: &str =
        "reports::a_failed_assertion_is_printed_once_however_often_its_run_is_repeated";
    if std::env::var_os("IS_THE_CHILD").is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child
            .args(["--exact", NAME, "--nocapture"])
            .env("IS_THE_CHILD", "");
        let printed = String::from_utf8(output.output().unwrap().stderr).unwrap();
        let times = ["in a run", "after the search"].map(|it| printed.matches(it).count());
        return assert_eq!(times, [1, 1], "{printed}");
    }
    let found = check(Explorer::thorough().only([Mishap::Slow]), async |run| {
        let start = membroker::runtime::now();
        let exit = run.spawn("p", |process| async move {
            process.step("work").await;
            Ok::<_, membroker::Error>(())
        });
        exit.await;
        let took = membroker::runtime::now() - start;
        run.finish().await?;
        assert!(took < MINUTE, "in a run");
        Ok(())
    });
    assert_mentions(found.unwrap_err(), &["longer than about 1m"]);
    panic!("after the search");
}
