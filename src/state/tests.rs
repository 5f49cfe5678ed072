//! The state machine alone: no runtime, no clock, nothing async.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::*;
use crate::{Envelope, QueueConfig};

const SECOND: Duration = Duration::from_secs(1);

fn publish(state: &mut State, envelope: Envelope, delay: Option<Duration>) {
    let submission = Submission::publish(&envelope, delay);
    state.publish(ClientId::BACKEND.into(), submission).unwrap();
}

fn consume(state: &mut State, queue: &str, prefetch: u16) -> ConsumerId {
    let config = QueueConfig::new(queue).with_prefetch(prefetch);
    state
        .consume(ClientId::BACKEND.into(), &config)
        .unwrap()
        .unwrap()
}

fn take(state: &mut State, consumer: ConsumerId) -> Option<Delivered> {
    match state.next(consumer, Waker::noop(), Redelivery::Take) {
        Next::Delivery(delivered) => Some(delivered),
        _ => None,
    }
}

fn woken(state: &mut State) -> usize {
    state.take_wakeups().len()
}

#[test]
fn a_backoff_runs_to_its_end_by_jumping_from_deadline_to_deadline() {
    let mut state = State::new(Settings::default());
    let consumer = consume(&mut state, "q", 1);
    publish(&mut state, Envelope::new("q", "job"), None);

    let mut tried_at = Vec::new();
    for attempt in 1..=4 {
        let delivered = take(&mut state, consumer).unwrap();
        tried_at.push(state.now().as_secs());
        let next = delivered.envelope.next_attempt();
        let retry = Submission {
            envelope: &next,
            delay: Some(SECOND * attempt),
            purpose: Purpose::Retry,
        };
        state
            .settle(&delivered, Settle::Replace(retry), None)
            .unwrap();
        assert!(take(&mut state, consumer).is_none());
        state.advance_to(state.next_deadline().unwrap());
    }
    assert_eq!(tried_at, [0, 1, 3, 6]);
}

#[test]
fn the_next_deadline_is_the_earliest_of_all_queues_and_ignores_endless_delays() {
    let mut state = State::new(Settings::default());
    publish(&mut state, Envelope::new("a", ""), Some(Duration::MAX));
    assert_eq!(state.next_deadline(), None);
    for (queue, seconds) in [("a", 9), ("b", 7), ("a", 3), ("b", 8)] {
        publish(&mut state, Envelope::new(queue, ""), Some(SECOND * seconds));
    }
    for seconds in [3, 7, 8, 9] {
        assert_eq!(state.next_deadline(), Some(SECOND * seconds));
        state.advance_to(SECOND * seconds);
    }
    assert_eq!(state.next_deadline(), None);
}

#[test]
fn thousands_of_delays_end_by_deadline_and_then_in_call_order_while_more_begin() {
    let seed = 1;
    println!("seed {seed}");
    let (mut state, mut rng) = (
        State::new(Settings::default()),
        fastrand::Rng::with_seed(seed),
    );
    let mut expected = Vec::new();
    for number in 0..5_000u32 {
        let delay = SECOND * rng.u32(1..200);
        expected.push((state.now() + delay, number.to_string()));
        publish(
            &mut state,
            Envelope::new("q", number.to_string()),
            Some(delay),
        );
        if number % 50 == 0 {
            state.advance_to(state.now() + SECOND);
        }
    }
    state.advance_to(SECOND * 1_000);
    expected.sort_by_key(|(deadline, _)| *deadline);
    let released = state
        .queue("q")
        .unwrap()
        .peek()
        .into_iter()
        .map(|job| job.payload);
    assert!(released.eq(expected.into_iter().map(|(_, payload)| payload)));
}

#[test]
fn only_a_consumer_that_is_waiting_and_has_been_served_is_woken() {
    let mut state = State::new(Settings::default());
    let served = consume(&mut state, "a", 2);
    let bystander = consume(&mut state, "b", 2);
    assert!(take(&mut state, served).is_none());
    assert!(take(&mut state, bystander).is_none());

    publish(&mut state, Envelope::new("a", ""), None);
    assert_eq!(woken(&mut state), 1);
    publish(&mut state, Envelope::new("a", ""), None);
    assert_eq!(woken(&mut state), 0);
}

#[test]
fn nothing_of_a_consumer_remains_once_its_stream_and_deliveries_are_gone() {
    let mut state = State::new(Settings::default());
    let consumer = consume(&mut state, "q", 5);
    publish(&mut state, Envelope::new("q", ""), None);
    let delivered = take(&mut state, consumer).unwrap();

    state.drop_stream(consumer);
    state.drop_delivery(delivered.tag, Dropped::Normally);
    assert!(!state.has_consumers());
}

#[test]
fn a_wait_is_woken_only_by_the_change_that_it_waits_for() {
    let mut state = State::new(Settings::default());
    let consumer = consume(&mut state, "a", 0);
    for queue in ["a", "a", "b"] {
        publish(&mut state, Envelope::new(queue, ""), None);
    }
    for scope in [Scope::All, Scope::Named(["a".to_owned()].into())] {
        let goal = Goal::Idle;
        let watch = state.begin_watch(Arc::new(Target { goal, scope }));
        assert!(matches!(state.look(watch), Look::Sleep(_)));
    }

    for expected in [0, 1] {
        let delivered = take(&mut state, consumer).unwrap();
        state.settle(&delivered, Settle::Ack, None).unwrap();
        assert_eq!(woken(&mut state), expected);
    }
}

#[test]
fn however_a_message_ends_its_envelope_is_freed_unless_it_is_a_dead_letter() {
    let mut state = State::new(Settings {
        history_limit: Some(0),
        ..Settings::default()
    });
    let job = Envelope::new("q", "");
    let later = Submission {
        envelope: &job,
        delay: Some(SECOND),
        purpose: Purpose::Retry,
    };
    for op in [Op::Publish, Op::Ack, Op::Retry, Op::DeadLetter, Op::Requeue] {
        state.inject(Fault::on(op));
        state.inject(Fault::on(op).after_effect());
    }
    state.inject(Fault::on(Op::Retry).before_ack());
    for _ in 0..20 {
        let _ = state.publish(ClientId::BACKEND.into(), Submission::publish(&job, None));
    }

    let consumer = consume(&mut state, "q", 0);
    for settle in [
        Settle::Ack,
        Settle::Requeue,
        Settle::Replace(later),
        Settle::DeadLetter(""),
    ] {
        for _ in 0..4 {
            let delivered = take(&mut state, consumer).unwrap();
            let _ = state.settle(&delivered, settle, None);
        }
    }
    while let Some(delivered) = take(&mut state, consumer) {
        state.drop_delivery(delivered.tag, Dropped::Normally);
    }
    state.close(ClientId::BACKEND);
    state.advance_to(SECOND);

    let stats = state.queue("q").unwrap().stats();
    assert!(stats.abandoned > 0 && stats.dropped > 0 && stats.dead_lettered > 0);
    assert_eq!(state.stored_envelopes(), stats.dead_lettered);
}
