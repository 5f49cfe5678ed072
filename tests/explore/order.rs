//! How a search spends its runs, and what it says while it does.

use std::collections::BTreeSet;
use std::convert::Infallible;

use membroker::explore::{Explorer, Mishap, Run, try_effect};
use membroker::{Backend, Envelope, QueueConfig, Worker, runtime};

use crate::search::{only_fails, schedules};
use crate::support::*;

#[test]
fn every_single_mishap_comes_first_and_pairs_and_triples_share_the_rest() {
    let (summary, seen) = schedules(only_fails().max_mishaps(3).max_runs(241), 40);
    let with = |mishaps| seen.iter().filter(|run| run.len() == mishaps).count();
    assert_eq!([0, 1, 2, 3].map(with), [1, 40, 100, 100]);
    assert!(seen.is_sorted_by_key(Vec::len));
    assert_eq!((summary.runs, summary.exhaustive), (241, false));
}

#[test]
fn a_search_uses_all_its_runs_repeats_none_and_is_exhaustive_exactly_when_all_fit() {
    for max_mishaps in [3, usize::MAX] {
        let all = if max_mishaps == 3 { 26 } else { 32 };
        for max_runs in [3, 20, all - 1, all, all + 1] {
            let explorer = only_fails().max_mishaps(max_mishaps).max_runs(max_runs);
            let (summary, seen) = schedules(explorer, 5);
            assert_eq!(
                (summary.runs, summary.exhaustive),
                (max_runs.min(all), max_runs >= all)
            );
            assert_eq!(BTreeSet::from_iter(&seen).len(), summary.runs);
        }
    }
}

/// The last stage drops a job if its dependency fails for it twice.
async fn five_stages(run: Run) -> Outcome {
    const STAGES: [&str; 5] = ["a", "b", "c", "d", "e"];
    run.backend().declare(&STAGES.map(QueueConfig::new)).await?;
    for number in 0..10 {
        let job = Envelope::new("a", number.to_string());
        run.backend().publish(&job, None).await?;
    }
    let db = Db::default();
    for (index, stage) in STAGES.into_iter().enumerate() {
        let db = db.clone();
        run.spawn(stage, move |process| {
            let db = db.clone();
            async move {
                let handle = async |job: Envelope| {
                    let work = || try_effect(stage, async { std::io::Result::Ok(()) });
                    let Some(&next) = STAGES.get(index + 1) else {
                        if (work().await.is_ok() || work().await.is_ok()) && db.insert(&text(&job))
                        {
                            db.note("done");
                        }
                        return Ok(());
                    };
                    work().await?;
                    let same_job = Envelope::new(next, &job.payload).with_id(job.id);
                    Ok(process.publish(&same_job, None).await?)
                };
                Worker::new(process.clone(), QueueConfig::new(stage))
                    .run(&handle)
                    .await
            }
        });
    }
    run.finish().await?;
    (db.count("done") == 10)
        .then_some(())
        .ok_or("a job is lost".into())
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn a_pair_that_hits_one_job_of_ten_in_one_stage_of_five_is_found_early() {
    let mut runs = 0;
    let found = check(only_fails(), async |run| {
        runs += 1;
        five_stages(run).await
    });
    println!("found in {runs} runs");
    assert_eq!(
        found.unwrap_err().schedule(),
        "e:call:e:1:fails,e:call:e:2:fails"
    );
    assert!(runs < 2_000);
}

#[test]
fn a_sampled_pass_and_a_replay_variable_are_not_hidden_by_the_test_runner() {
    let test = "search::a_search_that_is_cut_short_samples_its_last_level_evenly_and_says_so";
    let sampled = [
        test,
        "141 schedules passed, but the search was not exhaustive",
    ];
    assert_mentions(standard_error_of(test, ""), &sampled);
    assert_mentions(
        standard_error_of(test, "none"),
        &["MEMBROKER_REPLAY is set"],
    );
}

#[test]
fn a_length_in_a_schedule_is_checked() {
    for (mishap, problem) in [
        ("down-2", "like 90s, 45m or 2h"),
        ("down-2w", "like 90s, 45m or 2h"),
        ("down-9000h", "at most 365 days"),
        ("down-99999999999999999999h", "at most 365 days"),
        ("fails-2h", "takes no length"),
    ] {
        let explorer = Explorer::thorough().replay(&format!("p:call:p:1:{mishap}"));
        assert_mentions(check(explorer, async |_| Ok(())).unwrap_err(), &[problem]);
    }
}

#[test]
fn each_kind_of_race_comes_before_any_other_pair_with_up_to_half_of_the_runs() {
    // Gives, for each run with two mishaps, whether both were stalls.
    let pairs = |further_runs: usize| {
        let explorer = Explorer::thorough().only([Mishap::Stall, Mishap::Fails]);
        let mut are_races = Vec::new();
        let summary = check(explorer.max_runs(1 + 12 + further_runs), async |run| {
            let (db, start) = (Db::default(), runtime::now());
            let theirs = db.clone();
            let exit = run.spawn("p", move |_| {
                let db = theirs.clone();
                async move {
                    for name in ["a", "b", "c", "d", "e", "f"] {
                        if !crate::mishaps::call(name).await {
                            db.note("failure");
                        }
                    }
                    Ok::<_, Infallible>(())
                }
            });
            exit.await;
            let stalls = (runtime::now() - start).as_secs() as usize;
            are_races.extend((stalls + db.count("failure") == 2).then_some(stalls == 2));
            Ok(())
        });
        assert_eq!(summary.unwrap().runs, 1 + 12 + further_runs);
        are_races
    };
    for (runs, races) in [(40, 15), (20, 10)] {
        assert_eq!(
            pairs(runs),
            Vec::from_iter((0..runs).map(|run| run < races))
        );
    }
}
