//! A supervisor's back-off.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use membroker::explore::{Explorer, Run};
use membroker::runtime;

use crate::mishaps::call;
use crate::support::*;

/// The seconds at which a process starts that lives for `life`, and exits while `db` is down.
async fn starts(run: &Run, life: Duration) -> membroker::Result<Vec<u64>, membroker::Stuck> {
    let (seconds, began) = (Arc::new(Mutex::new(Vec::new())), runtime::now());
    let theirs = Arc::clone(&seconds);
    run.supervise("p", move |_| {
        theirs
            .lock()
            .unwrap()
            .push((runtime::now() - began).as_secs());
        async move {
            let is_up = call("db").await;
            runtime::sleep(life).await;
            is_up.then_some(()).ok_or("db is down")
        }
    });
    runtime::sleep(SECOND / 2).await;
    run.finish().await?;
    Ok(seconds.lock().unwrap().clone())
}

fn waits(schedule: &str, life: Duration) -> Vec<u64> {
    let mut seconds = Vec::new();
    let outcome = check(Explorer::thorough().replay(schedule), async |run| {
        seconds = starts(&run, life).await?;
        Ok(())
    });
    outcome.unwrap();
    Vec::from_iter(
        seconds
            .windows(2)
            .map(|pair| pair[1] - pair[0] - life.as_secs()),
    )
}

#[test]
fn the_wait_doubles_from_the_tenth_failure_and_finish_waits_for_the_start_that_is_due() {
    let waits = waits("p:call:db:1:down-15m,back-off", Duration::ZERO);
    assert_eq!(
        waits,
        [
            1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300
        ]
    );
}

#[test]
fn a_life_of_a_minute_ends_the_row() {
    assert_eq!(waits("p:call:db:1:down-15m,back-off", MINUTE), [1; 15]);
}

#[test]
fn a_schedule_that_does_not_say_that_it_backed_off_has_a_start_each_second() {
    assert_eq!(waits("p:call:db:1:down-15m", Duration::ZERO), [1; 900]);
}

#[test]
fn a_search_makes_a_few_dozen_starts_and_a_schedule_says_whether_its_run_backed_off() {
    let mut most = 0;
    let outcome = check(Explorer::thorough(), async |run| {
        most = most.max(starts(&run, Duration::ZERO).await?.len());
        Ok(())
    });
    assert!(
        outcome.unwrap().exhaustive && (30..100).contains(&most),
        "{most}"
    );

    for (most, schedule) in [
        (4, "p:call:db:1:down-5s"),
        (14, "p:call:db:1:down-45s,back-off"),
    ] {
        let scenario = async |run: Run| match starts(&run, Duration::ZERO).await?.len() > most {
            true => Err("too many starts".into()),
            false => Ok(()),
        };
        assert_eq!(
            check(Explorer::thorough(), scenario)
                .unwrap_err()
                .schedule(),
            schedule
        );
        let replayed = check(Explorer::thorough().replay(schedule), scenario).unwrap_err();
        assert_eq!(replayed.schedule(), schedule);
    }
}

#[test]
fn a_process_that_fails_for_ever_after_a_mishap_does_not_keep_finish_waiting() {
    let outcome = check(Explorer::thorough().max_mishaps(1), async |run| {
        let db = Db::default();
        run.supervise("p", move |process| {
            if process.fails("db") {
                db.note("damage");
            }
            std::future::ready((db.count("damage") == 0).then_some(()).ok_or("damaged"))
        });
        Ok(run.finish().await?)
    });
    assert!(outcome.unwrap().runs > 1);
}

#[test]
fn nine_failures_in_a_row_with_no_mishap_fail_no_run() {
    let outcome = check(Explorer::thorough().max_mishaps(0), async |run| {
        let mut starts = 0;
        run.supervise("p", move |process| {
            starts += 1;
            std::future::ready(
                (!process.fails("db") && starts == 10)
                    .then_some(())
                    .ok_or("not yet"),
            )
        })
        .await;
        Ok(())
    });
    outcome.unwrap();
}
