//! What the buttons do, also when the backend has moved on since their page was drawn.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::executor::block_on;
use membroker::{Admin, Backend, Envelope, Error, EventKind, MemoryBackend, Select};

use crate::client::Rig;

const HOUR: Duration = Duration::from_secs(3600);
const PENDING: &str = "/queue?name=q";
const DEAD: &str = "/queue?name=q&show=dead";

fn job(payload: &str) -> Envelope {
    Envelope::new("q", payload)
}

fn texts(jobs: impl IntoIterator<Item = Envelope>) -> Vec<String> {
    let text = |job: Envelope| String::from_utf8_lossy(&job.payload).into_owned();
    jobs.into_iter().map(text).collect()
}

fn dead(rig: &Rig) -> Vec<String> {
    texts(
        rig.backend
            .dead_letters("q")
            .into_iter()
            .map(|(job, _)| job),
    )
}

#[test]
fn a_skip_goes_to_the_next_delay_or_to_a_chosen_job() {
    let rig = Rig::new();
    for (queue, hours) in [("a", 2), ("b", 1), ("a", 3), ("a", 4)] {
        rig.schedule(Envelope::new(queue, ""), hours * HOUR);
    }
    let skipped = rig.press(&rig.get("/").button("Skip ahead"));
    assert_eq!(skipped.field("message"), "Skipped ahead by 1h.");
    assert_eq!((rig.backend.elapsed(), rig.backend.pending("b")), (HOUR, 1));

    let list = rig.get("/queue?name=a&show=scheduled");
    for _ in 0..2 {
        rig.press(&list.buttons("Skip to it")[1]);
        assert_eq!(
            (rig.backend.elapsed(), rig.backend.pending("a")),
            (3 * HOUR, 2)
        );
    }
}

#[test]
fn a_skip_goes_no_further_than_it_said() {
    let (rig, soon) = (Rig::new(), Duration::from_millis(690));
    rig.schedule(job("soon"), soon);
    rig.schedule(job("late"), 48 * HOUR);
    let page = rig.get("/");
    page.says_in_order(&["Skip ahead 690ms"]);

    rig.backend.advance(soon);
    let answer = rig.press(&page.button("Skip ahead"));
    assert_eq!((answer.status, rig.backend.elapsed()), (200, soon));
    assert_eq!(
        answer.field("message"),
        "That delay has already ended, so the clock was not moved."
    );
}

#[test]
fn dead_letters_are_redriven_or_discarded_singly_or_all_at_once() {
    let rig = Rig::new();
    for payload in ["a", "b", "c", "d"] {
        rig.dead_letter(job(payload), "");
    }
    let act = |path, label, row: usize| {
        let button = &rig.get(path).buttons(label)[row];
        rig.press(button).field("message")
    };

    assert_eq!(act(DEAD, "Redrive", 1), "Redrove 1 dead letter.");
    assert_eq!(act(DEAD, "Discard", 0), "Discarded 1 dead letter.");
    assert_eq!(act(DEAD, "Redrive all", 0), "Redrove 2 dead letters.");
    assert_eq!(texts(rig.backend.peek("q")), ["b", "c", "d"]);

    assert_eq!(act(PENDING, "Purge", 0), "Purged 3 pending jobs.");
    assert_eq!(rig.backend.pending("q"), 0);
}

#[test]
fn an_action_that_does_not_say_what_it_saw_does_nothing() {
    let rig = Rig::new();
    rig.dead_letter(job("dead"), "");
    rig.publish(job("pending"));
    rig.schedule(job("late"), HOUR);
    let before = rig.backend.history();
    for path in ["/skip", "/purge", "/redrive", "/discard"] {
        assert_eq!(rig.post(path, &[("queue", "q")]).status, 400, "{path}");
    }
    assert_eq!(rig.backend.history(), before);
}

#[test]
fn a_purge_spares_all_that_was_not_pending_when_it_was_asked_for() {
    let rig = Rig::new();
    rig.publish(job("in flight"));
    let in_flight = rig.take("q");
    rig.schedule(job("delayed"), HOUR);
    for payload in ["taken", "a", "b"] {
        rig.publish(job(payload));
    }
    let purge = rig.get(PENDING).button("Purge");

    block_on(rig.take("q").retry_after(Duration::ZERO)).unwrap();
    block_on(in_flight.requeue()).unwrap();
    rig.backend.advance(HOUR);
    rig.publish(job("urgent").with_priority(9));
    let answer = rig.press(&purge);
    assert_eq!(
        texts(rig.backend.peek("q")),
        ["urgent", "in flight", "taken", "delayed"]
    );
    assert_eq!(
        answer.field("message"),
        "Purged 2 pending jobs. 1 had already gone. 4 that came later stayed."
    );
    assert_eq!(rig.backend.stats("q").purged, 2);
}

#[test]
fn a_purge_takes_as_many_as_it_said_while_jobs_keep_arriving() {
    let (rig, done) = (Rig::new(), AtomicBool::new(false));
    let mut said = 0;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..200_000).take_while(|_| !done.load(Relaxed)) {
                rig.publish(job(""));
            }
        });
        for _ in 0..10 {
            rig.publish(job(""));
            let page = rig.get(PENDING);
            let (_, question) = page.body.split_once("data-confirm=\"Purge ").unwrap();
            let count = question.split(' ').next().unwrap().replace(',', "");
            said += count.parse::<usize>().unwrap();
            rig.press(&page.button("Purge"));
        }
        done.store(true, Relaxed);
    });
    assert_eq!(rig.backend.stats("q").purged, said);
}

#[test]
fn dead_letters_that_came_later_are_neither_discarded_nor_redriven() {
    for label in ["Discard all", "Redrive all"] {
        let rig = Rig::new();
        rig.publish(job("dies later"));
        let running = rig.take("q");
        rig.dead_letter(job("seen"), "");
        let button = rig.get(DEAD).button(label);

        block_on(running.dead_letter("")).unwrap();
        rig.dead_letter(job("new"), "");
        let message = rig.press(&button).field("message");
        assert_eq!(dead(&rig), ["dies later", "new"]);
        assert!(message.ends_with("1 dead letter. 2 that came later stayed."));
    }
}

#[test]
fn a_second_press_does_not_hit_a_job_that_has_died_again() {
    for label in ["Redrive", "Redrive all"] {
        // With no history, the second death reuses the memory of the first.
        let rig = Rig::on(MemoryBackend::builder().history_limit(0).build());
        rig.dead_letter(job("a"), "");
        let button = rig.get(DEAD).button(label);
        for status in [200, 409, 409] {
            assert_eq!(rig.press(&button).status, status);
            if status == 200 {
                block_on(rig.take("q").dead_letter("")).unwrap();
            }
        }
        assert_eq!(dead(&rig), ["a"]);
    }
}

#[test]
fn a_button_does_not_reach_into_a_queue_that_was_made_anew() {
    let rig = Rig::new();
    rig.dead_letter(job("old"), "");
    let discard = rig.get(DEAD).button("Discard all");
    block_on(rig.backend.delete_queue("q")).unwrap();
    rig.dead_letter(job("new"), "");
    assert_eq!(
        rig.press(&discard).field("message"),
        "That dead letter has already gone, so nothing was done."
    );
    assert_eq!(dead(&rig), ["new"]);
}

#[test]
fn a_rows_button_hits_its_own_message_among_those_that_share_an_id() {
    let rig = Rig::new();
    let id = job("").derive_id("receipt");
    for payload in ["a", "b", "b", "c"] {
        rig.dead_letter(job(payload).with_id(id), "");
    }
    let list = rig.get(DEAD);
    rig.press(&list.buttons("Discard")[1]);
    assert_eq!(dead(&rig), ["a", "b", "c"]);
    rig.press(&list.buttons("Redrive")[3]);
    assert_eq!(dead(&rig), ["a", "b"]);
    assert_eq!(texts(rig.backend.peek("q")), ["c"]);

    let discarded = block_on(rig.backend.discard("q", Select::Id(id)));
    assert_eq!(discarded.unwrap(), 2);
}

#[test]
fn no_button_of_an_earlier_run_works_on_the_next() {
    let [earlier, next] = [(); 2].map(|()| {
        let rig = Rig::new();
        rig.dead_letter(job("dead").with_id(membroker::Uuid::nil()), "");
        rig.publish(job("pending"));
        rig.schedule(job("late"), 400 * 24 * HOUR);
        rig
    });
    for (path, label) in [
        ("/queue?name=q&show=scheduled", "Skip to it"),
        ("/", "Skip ahead"),
        ("/", "Start outage"),
        (PENDING, "Purge"),
        (DEAD, "Redrive"),
        (DEAD, "Discard all"),
    ] {
        let answer = next.press(&earlier.get(path).button(label));
        assert!(answer.field("message").contains("has restarted"), "{label}");
    }
    let form = next.post("/enqueue", &[("queue", "q"), ("run", "earlier")]);
    assert_eq!(form.status, 409);
    assert_eq!(next.backend.elapsed(), Duration::ZERO);
    let history = next.backend.history();
    assert_eq!((history.len(), history[4].kind), (5, EventKind::Published));
}

#[test]
fn an_outage_lasts_until_it_is_ended_or_the_dashboard_is_dropped() {
    let rig = Rig::new();
    let backend = rig.backend.clone();
    let publish = || block_on(backend.publish(&Envelope::new("q", ""), None));

    rig.post("/start-outage", &[]);
    rig.post("/start-outage", &[]);
    assert!(matches!(publish(), Err(Error::Disconnected)));
    rig.get("/")
        .says_in_order(&["End outage", "The broker is in an outage"]);
    let refused = rig.post("/enqueue", &[("queue", "q"), ("create", "q")]);
    assert_eq!(
        refused.field("message"),
        "The broker refuses this during an outage."
    );
    rig.press(&rig.get("/").button("End outage"));
    publish().unwrap();

    rig.post("/start-outage", &[]);
    drop(rig);
    publish().unwrap();
}

#[test]
fn the_page_cannot_end_the_programs_own_outage() {
    let rig = Rig::new();
    let _outage = rig.backend.outage();
    assert_eq!(rig.post("/end-outage", &[("outage", "0")]).status, 409);
    rig.get("/").says_in_order(&["only the program can end it"]);
}

#[test]
fn a_button_does_not_end_a_later_outage() {
    let rig = Rig::new();
    rig.post("/start-outage", &[]);
    let end = rig.get("/").button("End outage");
    assert_eq!(rig.press(&end).status, 200);
    rig.post("/start-outage", &[]);
    assert_eq!(rig.press(&end).status, 409);
    rig.get("/").says_in_order(&["The broker is in an outage"]);
}
