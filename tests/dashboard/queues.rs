//! The front page, and a queue's lists.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::executor::block_on;
use membroker::{Backend, Envelope, QueueConfig};

use crate::client::{Rig, encode};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn an_empty_backend_says_so() {
    Rig::new().get("/").says_in_order(&["No queues yet"]);
}

#[test]
fn the_front_page_counts_each_queue_and_points_out_one_with_no_consumer() {
    let rig = Rig::new();
    rig.dead_letter(Envelope::new("emails", "bounced"), "no such user");
    let config = QueueConfig::new("emails").with_prefetch(2);
    let _jobs = block_on(rig.backend.consume(&config)).unwrap();
    for queue in ["audit", "emails", "emails", "emails", "emails", "emails"] {
        rig.publish(Envelope::new(queue, "x"));
    }
    let page = rig.get("/");
    page.says_in_order(&["Pending 4 In flight 2 Scheduled 0 Dead letters 1 Succeeded 0"]);
    page.says_in_order(&["No consumer", "audit", "none 1 0 0 0 0", "1 3 2 0 1 0"]);
}

#[test]
fn the_plot_shows_what_was_settled_since_the_dashboard_started() {
    let earlier = Rig::new();
    earlier.dead_letter(Envelope::new("q", "earlier"), "");
    let rig = Rig::on(earlier.backend);
    // The first sample has been taken by the time of the first answer.
    rig.get("/");
    rig.publish(Envelope::new("q", "x"));
    block_on(rig.take("q").retry_after(Duration::ZERO)).unwrap();
    block_on(rig.take("q").ack()).unwrap();

    let start = Instant::now();
    while !rig
        .get("/")
        .body
        .contains("1 succeeded, 1 retried or deferred, 0 dead-lettered")
    {
        assert!(start.elapsed() < 60 * SECOND, "{}", rig.get("/").text());
        std::thread::sleep(SECOND / 20);
    }
}

#[test]
fn pending_jobs_are_listed_in_delivery_order_a_page_at_a_time() {
    let rig = Rig::new();
    for number in 0..120 {
        rig.publish(Envelope::new("q", format!("job-{number};")));
    }
    rig.publish(Envelope::new("q", "urgent").with_priority(9));

    let first = rig.get("/queue?name=q");
    first.says_in_order(&["urgent Next in line", "job-0;", "job-48;", "1 to 50 of 121"]);
    assert!(!first.body.contains("job-49;"));
    rig.get("/queue?name=q&page=2")
        .says_in_order(&["job-49; 50 ahead of it", "job-98;"]);
    let beyond = rig.get(&format!("/queue?name=q&page={}", usize::MAX));
    beyond.says_in_order(&["job-119;", "101 to 121 of 121"]);
}

#[test]
fn scheduled_jobs_are_listed_soonest_first_across_pages() {
    let rig = Rig::new();
    // 37 and 120 have no common factor, so this shuffles the delays.
    for seconds in (0..120).map(|index| index * 37 % 120 + 1) {
        let job = Envelope::new("q", format!("in-{seconds};"));
        block_on(rig.backend.publish(&job, Some(seconds * SECOND))).unwrap();
    }
    block_on(
        rig.backend
            .defer(&Envelope::new("q", "held"), Duration::MAX),
    )
    .unwrap();

    let middle = Vec::from_iter((51..=100).map(|seconds| format!("in-{seconds};")));
    let middle = Vec::from_iter(middle.iter().map(String::as_str));
    rig.get("/queue?name=q&show=scheduled&page=2")
        .says_in_order(&middle);
    let last = rig.get("/queue?name=q&show=scheduled&page=3");
    last.says_in_order(&["in-120; Delayed, due in 2m", "held Deferred, never due"]);
}

#[test]
fn jobs_in_flight_say_for_how_long() {
    let rig = Rig::new();
    let mut jobs = block_on(rig.backend.consume(&QueueConfig::new("q"))).unwrap();
    for payload in ["old", "new", "unread"] {
        rig.publish(Envelope::new("q", payload));
    }
    let _old = block_on(jobs.next());
    rig.backend.advance(60 * SECOND);
    let _new = block_on(jobs.next());
    rig.backend.advance(5 * SECOND);
    rig.get("/queue?name=q&show=in-flight").says_in_order(&[
        "old Running for 1m5s",
        "new Running for 5s",
        "unread Prefetched, not started",
    ]);
}

#[test]
fn dead_letters_and_successes_have_their_lists() {
    let rig = Rig::new();
    rig.dead_letter(Envelope::new("q", "first"), "disk full");
    rig.dead_letter(Envelope::new("q", "second"), "bad card");
    for payload in ["earlier", "later"] {
        rig.publish(Envelope::new("q", payload));
        block_on(rig.take("q").ack()).unwrap();
    }
    rig.get("/queue?name=q&show=dead")
        .says_in_order(&["first disk full", "second bad card"]);
    rig.get("/queue?name=q&show=succeeded")
        .says_in_order(&["later", "earlier"]);
}

#[test]
fn any_name_that_a_queue_can_have_leads_to_it() {
    let rig = Rig::new();
    for name in ["..", "a/b?c=d&e#f", "100% + ü "] {
        rig.publish(Envelope::new(name, "found"));
        let query = encode(&[("name", name)]);
        assert!(rig.get("/").body.contains(&format!("/queue?{query}&amp;")));
        rig.get(&format!("/queue?{query}"))
            .says_in_order(&[name, "found"]);
    }
}

#[test]
fn what_does_not_exist_is_not_found() {
    let rig = Rig::new();
    let unknown = format!("/job?id={}", membroker::Uuid::nil());
    for path in ["/queue?name=q", "/job?id=7", &unknown, "/payload", "/other"] {
        assert_eq!(rig.get(path).status, 404, "{path}");
    }
    assert_eq!(rig.backend.queue_names(), [""; 0]);
}

#[test]
fn a_skip_does_not_count_as_time_that_a_job_has_run() {
    let rig = Rig::new();
    rig.schedule(Envelope::new("other", ""), 3_603 * SECOND);
    let id = rig.publish(Envelope::new("q", "before"));
    let mut jobs = block_on(rig.backend.consume(&QueueConfig::new("q"))).unwrap();
    let before = block_on(jobs.next()).unwrap().unwrap();
    rig.backend.advance(3 * SECOND);
    rig.press(&rig.get("/").button("Skip ahead"));
    rig.publish(Envelope::new("q", "after"));
    let _after = block_on(jobs.next());
    rig.backend.advance(2 * SECOND);

    rig.get("/queue?name=q&show=in-flight")
        .says_in_order(&["before Running for 5s", "after Running for 2s"]);
    block_on(before.ack()).unwrap();
    rig.get(&format!("/job?id={id}"))
        .says_in_order(&["Attempt 1 succeeded  after 5s"]);
}
