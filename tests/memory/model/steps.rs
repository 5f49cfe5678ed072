//! Random scripts.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::terms::*;

#[derive(Clone, Debug)]
pub enum Step {
    Declare(Vec<(usize, u8)>),
    Publish(Job),
    Consume {
        queue: usize,
        prefetch: u16,
    },
    Poll(Index),
    DropStream(Index),
    Settle(Index, Settle),
    DropDelivery(Index),
    Advance(u64),
    /// One look by `wait_idle` or `wait_drained`, at one queue or at all.
    Wait {
        drained: bool,
        queue: Option<usize>,
    },
    Inject(Fault),
    ClearFaults,
    BeginOutage,
    Crash,
    EndOutage,
    /// Closes the backend, or the connection that is in use.
    Close,
    /// Opens a connection.
    Connect,
    /// Makes the later calls on this connection, or on the backend's own handle.
    Use(Index),
    Cut,
    Purge(usize),
}

#[derive(Clone, Debug)]
pub struct Script {
    pub strict: bool,
    pub requeue_on_drop: bool,
    pub history_limit: Option<usize>,
    pub ack_timeout: Option<u64>,
    pub steps: Vec<Step>,
}

fn queue() -> impl Strategy<Value = usize> {
    prop_oneof![20 => Just(0), 8 => Just(1), 3 => Just(2), 1 => Just(INVALID_QUEUE)]
}

fn job() -> impl Strategy<Value = Job> {
    let priority = select(&[0, 0, 0, 1, 2, 3, 4, 255][..]);
    let long = select(&[LONGEST_STRICT_DELAY, LONGEST_STRICT_DELAY + 1, ENDLESS][..]);
    let delay = prop_oneof![15 => Just(0), 14 => 1..5u64, 1 => long];
    (queue(), priority, delay, any::<bool>()).prop_map(|(queue, priority, delay, hold)| Job {
        tag: 0,
        queue,
        priority,
        delay,
        hold,
    })
}

fn fault() -> impl Strategy<Value = Fault> {
    use Call::*;
    let call = select(
        &[
            Declare, Publish, Defer, Consume, Ack, Retry, DeadLetter, Requeue,
        ][..],
    );
    let effect = select(&[Effect::None, Effect::BeforeAck, Effect::Full][..]);
    let queue = proptest::option::of(0..INVALID_QUEUE);
    let times = proptest::option::weighted(0.9, 1..3usize);
    (call, queue, 0..3usize, times, effect).prop_map(|(call, queue, skip, times, effect)| {
        let has_ack = matches!(call, Retry | Defer | DeadLetter);
        let effect = if effect == Effect::BeforeAck && !has_ack {
            Effect::None
        } else {
            effect
        };
        Fault {
            call,
            queue,
            skip,
            times,
            effect,
        }
    })
}

fn step() -> impl Strategy<Value = Step> {
    let settle = prop_oneof![
        3 => Just(Settle::Ack),
        3 => job().prop_map(Settle::Replace),
        1 => Just(Settle::DeadLetter),
        2 => Just(Settle::Requeue),
    ];
    let declared = proptest::collection::vec((queue(), select(&[0, 2, 2, 2][..])), 0..3);
    let wait = (any::<bool>(), proptest::option::of(0..INVALID_QUEUE));
    prop_oneof![
        12 => declared.prop_map(Step::Declare),
        70 => job().prop_map(Step::Publish),
        24 => (queue(), 0..4u16).prop_map(|(queue, prefetch)| Step::Consume { queue, prefetch }),
        120 => any::<Index>().prop_map(Step::Poll),
        10 => any::<Index>().prop_map(Step::DropStream),
        70 => (any::<Index>(), settle).prop_map(|(which, settle)| Step::Settle(which, settle)),
        8 => any::<Index>().prop_map(Step::DropDelivery),
        20 => (0..4u64).prop_map(Step::Advance),
        16 => wait.prop_map(|(drained, queue)| Step::Wait { drained, queue }),
        18 => fault().prop_map(Step::Inject),
        2 => Just(Step::ClearFaults),
        2 => Just(Step::BeginOutage),
        1 => Just(Step::Crash),
        30 => Just(Step::EndOutage),
        2 => Just(Step::Close),
        8 => Just(Step::Connect),
        30 => any::<Index>().prop_map(Step::Use),
        8 => Just(Step::Cut),
        2 => queue().prop_map(Step::Purge),
    ]
}

pub fn script(steps: usize) -> impl Strategy<Value = Script> {
    let history_limit = proptest::option::weighted(0.2, 0..4usize);
    let ack_timeout = proptest::option::weighted(0.4, 1..9u64);
    // A range, so that a failing script can be shrunk by leaving steps out.
    let steps = proptest::collection::vec(step(), 0..=2 * steps);
    (
        any::<bool>(),
        any::<bool>(),
        history_limit,
        ack_timeout,
        steps,
    )
        .prop_map(
            |(strict, requeue_on_drop, history_limit, ack_timeout, steps)| Script {
                strict,
                requeue_on_drop,
                history_limit,
                ack_timeout,
                steps,
            },
        )
}
