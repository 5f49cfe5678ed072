//! The layout of the delay ladder. It outlives any release of this crate, so its names and arguments
//! must not change: a different ladder needs a new version in its names.
//!
//! RabbitMQ expires only the message at the head of a queue, so delays of different lengths cannot
//! share one. A delay is taken as a binary number of milliseconds instead. Rung `n` of the ladder
//! holds every message for 2^n ms, and a message stops on the rungs whose bit is set.

use std::time::Duration;

use lapin::ExchangeKind;
use lapin::types::{AMQPValue, FieldTable};

use crate::rabbitmq::format::wire::{string, table};
use crate::rabbitmq::topology::{self, Binding, QueueType};
use crate::rabbitmq::transport::pool::Pool;
use crate::{Envelope, Result};

/// Enough for 397 days.
const RUNGS: u32 = 35;
/// No quorum queue tells higher priorities apart.
const TOP_PRIORITY: u8 = 31;
/// The exchange below rung 0.
pub(crate) const EXIT: &str = "membroker.delay.v2.exit";
const ORPHANS: &str = "membroker.delay.v2.orphans";
/// What the broker's record of one stop takes, besides the name of the job's queue.
const RECORD_BYTES: usize = 200;

fn exchange(n: u32) -> String {
    format!("membroker.delay.v2.{n:02}")
}

fn exchange_below(n: u32) -> String {
    n.checked_sub(1).map_or_else(|| EXIT.to_owned(), exchange)
}

/// One piece of the ladder. They sort from the bottom up, which is the order to declare them in: what
/// a message can reach is then always there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Exit,
    /// Sends a message to its rung `n` if it stops there, and otherwise to the exchange below.
    Exchange {
        n: u32,
    },
    /// Each priority has its own, or an urgent message would go to the head of the queue and keep
    /// those behind it from expiring.
    Rung {
        n: u32,
        priority: u8,
    },
}

/// The priority under which a job goes down the ladder, to a queue with this maximum.
///
/// Levels that the queue cannot tell apart share its top one, and so its rungs. Those above 31, as
/// of every deferral, share rungs anyway. They stay as they are, for the sake of other clients.
pub(crate) fn travelling_priority(priority: u8, max_priority: Option<u8>) -> u8 {
    match max_priority {
        Some(max) if priority <= TOP_PRIORITY => priority.min(max),
        _ => priority,
    }
}

/// One message's way down the ladder.
pub(crate) struct Route {
    millis: u128,
    priority: u8,
}

impl Route {
    /// `delay` must not be zero, nor more than the ladder holds.
    pub fn new(delay: Duration, priority: u8) -> Self {
        Self {
            millis: delay.as_nanos().div_ceil(1_000_000),
            priority: priority.min(TOP_PRIORITY),
        }
    }

    fn stops(&self) -> impl Iterator<Item = u32> {
        (0..RUNGS).filter(|n| (self.millis >> n) & 1 == 1)
    }

    pub fn entry_exchange(&self) -> String {
        exchange(self.millis.ilog2())
    }

    /// The headers that steer the message.
    pub fn headers(&self) -> FieldTable {
        let mut headers = FieldTable::default();
        for n in self.stops() {
            headers.insert(stop_header(n).into(), stop_value(self.priority));
        }
        headers
    }

    /// The most that the broker adds to the headers on the way: a record of each stop, one of the
    /// exit, and a summary of the first and the last.
    pub fn growth(&self, envelope: &Envelope) -> usize {
        (self.stops().count() + 2) * (RECORD_BYTES + envelope.queue.len())
    }

    /// A quorum queue is costly, so only those that the message stops on are needed.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let priority = self.priority;
        std::iter::once(Part::Exit)
            .chain((0..=self.millis.ilog2()).map(|n| Part::Exchange { n }))
            .chain(self.stops().map(move |n| Part::Rung { n, priority }))
    }
}

fn stop_header(n: u32) -> String {
    format!("membroker-delay-{n}")
}

fn stop_value(priority: u8) -> AMQPValue {
    string(&format!("p{priority}"))
}

pub(crate) async fn declare(pool: &Pool, part: Part) -> Result<()> {
    match part {
        Part::Exit => declare_exit(pool).await,
        Part::Exchange { n } => {
            let (name, below) = (exchange(n), exchange_below(n));
            topology::declare_exchange(pool, &name, ExchangeKind::Headers, Some(&below)).await
        }
        Part::Rung { n, priority } => declare_rung(pool, n, priority).await,
    }
}

/// A rung keeps a message that it cannot route, and enough of them stall it. So those whose queue
/// has gone are sent to the orphans.
async fn declare_exit(pool: &Pool) -> Result<()> {
    topology::declare_queue(pool, ORPHANS, QueueType::Quorum.arguments()).await?;
    topology::declare_exchange(pool, ORPHANS, ExchangeKind::Fanout, None).await?;
    let binding = Binding {
        exchange: ORPHANS,
        queue: ORPHANS,
        routing_key: "",
        arguments: FieldTable::default(),
    };
    topology::bind(pool, binding).await?;
    topology::declare_exchange(pool, EXIT, ExchangeKind::Direct, Some(ORPHANS)).await
}

async fn declare_rung(pool: &Pool, n: u32, priority: u8) -> Result<()> {
    let queue = format!("membroker.delay.v2.p{priority}.{n:02}");
    let arguments = table([
        ("x-queue-type", string("quorum")),
        ("x-message-ttl", AMQPValue::LongLongInt(1 << n)),
        ("x-dead-letter-exchange", string(&exchange_below(n))),
        ("x-dead-letter-strategy", string("at-least-once")),
        // The broker ignores the strategy unless the overflow is set so.
        ("x-overflow", string("reject-publish")),
    ]);
    topology::declare_queue(pool, &queue, arguments).await?;
    let binding = Binding {
        exchange: &exchange(n),
        queue: &queue,
        routing_key: "",
        arguments: table([
            ("x-match", string("all")),
            (&stop_header(n), stop_value(priority)),
        ]),
    };
    topology::bind(pool, binding).await
}
