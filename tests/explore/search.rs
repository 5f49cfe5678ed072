//! Which schedules are tried, and replays.

use std::collections::BTreeSet;

use membroker::Error;
use membroker::explore::{Explorer, Mishap, Run};

use crate::support::*;

/// One process asks `fails` so many times. Gives the numbers of the calls that failed.
async fn ask(run: &Run, name: &'static str, times: usize) -> Vec<usize> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let asker = run.spawn(name, move |process| {
        sender
            .send(Vec::from_iter((0..times).filter(|_| process.fails(name))))
            .unwrap();
        async { Ok::<_, Error>(()) }
    });
    asker.await;
    receiver.recv().unwrap()
}

pub fn only_fails() -> Explorer {
    Explorer::thorough().only([Mishap::Fails])
}

pub fn schedules(
    explorer: Explorer,
    points: usize,
) -> (membroker::explore::Summary, Vec<Vec<usize>>) {
    let mut seen = Vec::new();
    let summary = check(explorer, async |run| {
        seen.push(ask(&run, "p", points).await);
        Ok(())
    });
    (summary.unwrap(), seen)
}

#[test]
fn every_schedule_is_tried_once_and_the_shorter_first() {
    let (summary, seen) = schedules(only_fails(), 3);
    let expected: [&[usize]; 7] = [&[], &[0], &[1], &[2], &[0, 1], &[0, 2], &[1, 2]];
    assert_eq!(seen, expected);
    assert_eq!((summary.runs, summary.exhaustive), (7, true));
    assert!(schedules(only_fails().max_runs(7), 3).0.exhaustive);
    assert_eq!(schedules(only_fails().max_mishaps(0), 3).0.runs, 1);
}

#[test]
fn a_search_that_is_cut_short_samples_its_last_level_evenly_and_says_so() {
    for max_runs in [1, 20, 41, 141] {
        let (summary, seen) = schedules(only_fails().max_runs(max_runs), 40);
        assert_eq!((summary.runs, summary.exhaustive), (max_runs, false));
        assert_eq!(BTreeSet::from_iter(&seen).len(), max_runs);
        assert_mentions(summary, &["not exhaustive"]);
        assert!(max_runs == 1 || seen[max_runs - 1][0] > 30, "{seen:?}");
    }
}

#[test]
fn a_bug_that_needs_two_mishaps_is_reported_with_two() {
    let found = check(only_fails().max_mishaps(3), async |run| {
        match ask(&run, "p", 5).await.len() {
            0 | 1 => Ok(()),
            _ => Err("two failures".into()),
        }
    });
    assert_eq!(found.unwrap_err().mishaps(), [Mishap::Fails; 2]);
}

#[test]
fn a_scenario_that_depends_on_a_counter_outside_it_is_called_not_deterministic() {
    type Twist = fn(usize) -> (usize, bool);
    let points_and_failure: [Twist; 3] = [
        |run| (3, run == 3),
        |run| (3, run >= 3),
        |run| (if run == 1 { 3 } else { 1 }, false),
    ];
    for twist in points_and_failure {
        let mut runs = 0;
        let found = check(only_fails(), async |run| {
            runs += 1;
            let (points, fails) = twist(runs);
            ask(&run, "p", points).await;
            if fails { Err("unlucky".into()) } else { Ok(()) }
        });
        assert_mentions(found.unwrap_err(), &["The scenario is not deterministic."]);
    }
}

#[test]
fn a_scenario_with_no_point_fails() {
    let found = check(only_fails(), async |run| {
        Ok(set_up(&run, &["q"]).await.map(drop)?)
    });
    assert_mentions(found.unwrap_err(), &["has no point"]);
}

#[test]
fn any_text_can_be_a_name_and_its_schedule_replays() {
    for name in [
        "",
        "none",
        "a:b,c%41",
        "two words\n\u{1b}[2J'\"$`\\",
        "zażółć 🦀",
    ] {
        let scenario = async |run| match ask(&run, name, 2).await[..] {
            [1] => Err("the second".into()),
            _ => Ok(()),
        };
        let found = check(only_fails(), scenario).unwrap_err();
        let schedule = found.schedule();
        assert!(
            schedule
                .chars()
                .all(|c| c.is_alphanumeric() || ":%".contains(c)),
            "{schedule}"
        );
        assert!(!found.to_string().contains('\u{1b}'));
        let again = check(only_fails().replay(&schedule), scenario).unwrap_err();
        assert_eq!(again.to_string(), found.to_string());
    }
}

#[test]
fn a_replay_runs_one_schedule_and_fails_if_it_is_malformed_or_does_not_fit() {
    let (summary, seen) = schedules(only_fails().replay("p:call:p:1:fails,p:call:p:3:fails"), 3);
    assert_eq!(
        (summary.runs, summary.exhaustive, seen),
        (1, false, vec![vec![0, 2]])
    );

    for (schedule, problem) in [
        ("", "five parts"),
        ("p:jump:p:1:fails", "the action should be one of: declare,"),
        ("p:call:p:0:fails", "a number from 1"),
        (
            "p:ack:p:1:half-done",
            "the mishap should be one of: crash-before,",
        ),
        ("p%f:call:p:1:fails", "two hex digits"),
        ("p:call:p:1:fails,p:call:p:1:fails", "has a mishap already"),
        (
            "p:call:p:4:fails",
            "does not fit: `p` never reached its 4th call to `p`",
        ),
    ] {
        let scenario = async |run| {
            ask(&run, "p", 3).await;
            Ok(())
        };
        assert_mentions(
            check(only_fails().replay(schedule), scenario).unwrap_err(),
            &[problem],
        );
    }
}

#[test]
fn the_variable_replays_too() {
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "search::a_bug_that_needs_two_mishaps_is_reported_with_two",
        ])
        .env("MEMBROKER_REPLAY", "p:call:p:1:fails")
        .output();
    assert_mentions(
        String::from_utf8_lossy(&output.unwrap().stdout),
        &["runs: 1, exhaustive: false"],
    );
}
