//! The layout of the delay ladders. They outlive any release of this crate, so their names and
//! arguments must not change: a different ladder needs a new version in its names.
//!
//! RabbitMQ expires only the message at the head of a queue, so delays of different lengths cannot
//! share one. A delay is taken as a binary number of milliseconds instead. Rung `n` of a ladder
//! holds every message for 2^n ms, and a message stops on the rungs whose bit is set.

use std::time::Duration;

use lapin::ExchangeKind;
use lapin::types::{AMQPValue, FieldTable};

use crate::rabbitmq::format::wire::{string, table};
use crate::rabbitmq::topology::{self, Binding, DEFAULT_EXCHANGE, QueueType};
use crate::rabbitmq::transport::pool::Pool;
use crate::{Envelope, Result};

/// Enough for 397 days.
const RUNGS: u32 = 35;
/// No quorum queue tells higher priorities apart.
const TOP_PRIORITY: u8 = 31;
const ORPHANS: &str = "membroker.delay.v2.orphans";
/// What the broker's record of one stop takes, besides the name of the job's queue.
const RECORD_BYTES: usize = 200;

/// The queues in which RabbitMQ holds delayed jobs.
/// See [`delay_ladder`](crate::RabbitMqBackend::delay_ladder).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DelayLadder {
    /// Topology 1, of classic queues. A crash of the broker can lose the jobs on it.
    Classic,
    /// Topology 2, of quorum queues. The jobs on it survive a crash.
    Quorum,
}

impl DelayLadder {
    fn name(self, part: impl std::fmt::Display) -> String {
        match self {
            Self::Classic => format!("membroker.delay.v1.{part}"),
            Self::Quorum => format!("membroker.delay.v2.{part}"),
        }
    }

    /// The exchange below rung 0.
    pub(crate) fn exit(self) -> String {
        self.name("exit")
    }

    fn exchange(self, n: u32) -> String {
        self.name(format_args!("{n:02}"))
    }

    fn exchange_below(self, n: u32) -> String {
        (n.checked_sub(1)).map_or_else(|| self.exit(), |below| self.exchange(below))
    }
}

/// One piece of a ladder. They sort from the bottom up, which is the order to declare them in: what
/// a message can reach is then always there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Exit,
    /// Sends a message to its rung `n` if it stops there, and otherwise to the exchange below.
    Exchange {
        n: u32,
    },
    /// On a quorum ladder each priority has its own, or an urgent message would go to the head of
    /// the queue and keep those behind it from expiring.
    Rung {
        n: u32,
        priority: u8,
    },
}

/// The priority under which a job goes down the quorum ladder, to a queue with this maximum.
///
/// Levels that the queue cannot tell apart share its top one, and so its rungs. Those above 31, as
/// of every deferral, share rungs anyway. They stay as they are, for the sake of other clients.
pub(crate) fn travelling_priority(priority: u8, max_priority: Option<u8>) -> u8 {
    match max_priority {
        Some(max) if priority <= TOP_PRIORITY => priority.min(max),
        _ => priority,
    }
}

/// One message's way down a ladder.
pub(crate) struct Route {
    pub ladder: DelayLadder,
    millis: u128,
    priority: u8,
}

impl Route {
    /// `delay` must not be zero, nor more than the ladder holds.
    pub fn new(ladder: DelayLadder, delay: Duration, priority: u8) -> Self {
        Self {
            ladder,
            millis: delay.as_nanos().div_ceil(1_000_000),
            priority: match ladder {
                DelayLadder::Classic => 0,
                DelayLadder::Quorum => priority.min(TOP_PRIORITY),
            },
        }
    }

    fn stops(&self) -> impl Iterator<Item = u32> {
        (0..RUNGS).filter(|n| (self.millis >> n) & 1 == 1)
    }

    pub fn entry_exchange(&self) -> String {
        self.ladder.exchange(self.millis.ilog2())
    }

    /// The headers that steer the message.
    pub fn headers(&self) -> FieldTable {
        let mut headers = FieldTable::default();
        for n in self.stops() {
            headers.insert(
                stop_header(n).into(),
                stop_value(self.ladder, self.priority),
            );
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
        let (height, rungs) = match self.ladder {
            DelayLadder::Classic => (RUNGS, Vec::from_iter(0..RUNGS)),
            DelayLadder::Quorum => (self.millis.ilog2() + 1, self.stops().collect()),
        };
        let priority = self.priority;
        std::iter::once(Part::Exit)
            .chain((0..height).map(|n| Part::Exchange { n }))
            .chain(rungs.into_iter().map(move |n| Part::Rung { n, priority }))
    }
}

fn stop_header(n: u32) -> String {
    format!("membroker-delay-{n}")
}

fn stop_value(ladder: DelayLadder, priority: u8) -> AMQPValue {
    match ladder {
        DelayLadder::Classic => AMQPValue::Boolean(true),
        DelayLadder::Quorum => string(&format!("p{priority}")),
    }
}

pub(crate) async fn declare(pool: &Pool, ladder: DelayLadder, part: Part) -> Result<()> {
    match part {
        Part::Exit => declare_exit(pool, ladder).await,
        Part::Exchange { n } => {
            let (name, below) = (ladder.exchange(n), ladder.exchange_below(n));
            topology::declare_exchange(pool, &name, ExchangeKind::Headers, Some(&below)).await
        }
        Part::Rung { n, priority } => {
            let queue = match ladder {
                DelayLadder::Classic => ladder.exchange(n),
                DelayLadder::Quorum => ladder.name(format_args!("p{priority}.{n:02}")),
            };
            let arguments = expiring(ladder, 1 << n, &ladder.exchange_below(n));
            topology::declare_queue(pool, &queue, arguments).await?;
            let binding = Binding {
                exchange: &ladder.exchange(n),
                queue: &queue,
                routing_key: "",
                arguments: table([
                    ("x-match", string("all")),
                    (&stop_header(n), stop_value(ladder, priority)),
                ]),
            };
            topology::bind(pool, binding).await
        }
    }
}

async fn declare_exit(pool: &Pool, ladder: DelayLadder) -> Result<()> {
    let exit = ladder.exit();
    match ladder {
        DelayLadder::Classic => {
            declare_fanout(pool, &exit, expiring(ladder, 0, DEFAULT_EXCHANGE)).await
        }
        // A quorum rung keeps a message that it cannot route, and enough of them stall it. So those
        // whose queue has gone must have somewhere to go.
        DelayLadder::Quorum => {
            declare_fanout(pool, ORPHANS, QueueType::Quorum.arguments()).await?;
            topology::declare_exchange(pool, &exit, ExchangeKind::Direct, Some(ORPHANS)).await
        }
    }
}

/// An exchange that sends everything to the queue of the same name.
async fn declare_fanout(pool: &Pool, name: &str, arguments: FieldTable) -> Result<()> {
    topology::declare_queue(pool, name, arguments).await?;
    topology::declare_exchange(pool, name, ExchangeKind::Fanout, None).await?;
    let binding = Binding {
        exchange: name,
        queue: name,
        routing_key: "",
        arguments: FieldTable::default(),
    };
    topology::bind(pool, binding).await
}

/// The arguments of a queue that holds each message for `millis`, and then sends it to `exchange`.
fn expiring(ladder: DelayLadder, millis: i64, exchange: &str) -> FieldTable {
    let mut arguments = match ladder {
        DelayLadder::Classic => QueueType::Classic.arguments(),
        // The broker ignores the strategy unless the overflow is set so.
        DelayLadder::Quorum => table([
            ("x-queue-type", string("quorum")),
            ("x-dead-letter-strategy", string("at-least-once")),
            ("x-overflow", string("reject-publish")),
        ]),
    };
    arguments.insert("x-message-ttl".into(), AMQPValue::LongLongInt(millis));
    arguments.insert("x-dead-letter-exchange".into(), string(exchange));
    arguments
}
