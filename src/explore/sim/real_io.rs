//! Makes real I/O repeatable on a paused clock.
//!
//! An effect holds the clock, waits for its turn, and starts only when every other task is idle. So
//! it is the one thing in motion, and the order of events does not depend on the sockets. The
//! exception is an effect that takes too long, since it may be waiting for a lock.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::task::{Poll, Waker};
use std::time::Duration;

use futures::future::{Either, select};
use futures_timer::Delay;

use super::conditions::Setback;
use crate::explore::mishap::SETBACK;
use crate::runtime;
use crate::support::locking::lock;

/// How long a run waits, in real time.
#[derive(Clone, Copy)]
pub(in crate::explore) struct Pace {
    /// An effect that has taken this long is overdue.
    patience: Duration,
    /// An overdue effect lets a second of paused time pass this often.
    per_second: Duration,
    /// For the database to act on a rollback, or to grant a lock that has become free.
    moment: Duration,
}

impl Pace {
    pub const QUICK: Self = Self {
        patience: Duration::from_millis(50),
        per_second: Duration::from_millis(20),
        moment: Duration::from_millis(4),
    };

    /// For a verdict. A query of up to a second, which is also how long PostgreSQL takes to break a
    /// deadlock, is not overdue.
    pub const CAREFUL: Self = Self {
        patience: Duration::from_millis(1_300),
        per_second: Duration::from_millis(200),
        moment: Duration::from_millis(50),
    };
}

#[derive(Default)]
struct Line {
    /// By ticket. The first has the turn.
    waiting: BTreeMap<u64, Option<Waker>>,
    tickets: u64,
    /// The names of those that are overdue, by ticket.
    overdue: BTreeMap<u64, String>,
    /// Those that were dropped while they were overdue.
    abandoned: Vec<String>,
}

pub(super) struct RealIo {
    pace: Pace,
    line: Mutex<Line>,
}

/// A place in the line, until it is dropped.
pub(super) struct Turn<'a> {
    io: &'a RealIo,
    ticket: u64,
}

impl RealIo {
    pub fn new(pace: Pace) -> Self {
        let line = Mutex::default();
        Self { pace, line }
    }

    pub fn has_overdue(&self) -> bool {
        !lock(&self.line).overdue.is_empty()
    }

    pub fn unreturned(&self) -> Vec<String> {
        let line = lock(&self.line);
        let mut names = Vec::from_iter(line.overdue.values().chain(&line.abandoned).cloned());
        names.sort();
        names.dedup();
        names
    }

    /// The caller holds the clock.
    pub async fn take_turn(&self) -> Turn<'_> {
        let turn = {
            let line = &mut *lock(&self.line);
            line.tickets += 1;
            line.waiting.insert(line.tickets, None);
            let ticket = line.tickets;
            Turn { io: self, ticket }
        };
        poll_fn(|cx| {
            let waiting = &mut lock(&self.line).waiting;
            if waiting.keys().next() == Some(&turn.ticket) {
                return Poll::Ready(());
            }
            waiting.insert(turn.ticket, Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
        // A sleep ends only when no task can run.
        runtime::sleep(Duration::ZERO).await;
        turn
    }

    /// Lets the transactions of a process that has just been dropped roll back.
    pub async fn allow_rollback(&self) {
        runtime::hold(async {
            let _turn = self.take_turn().await;
            Delay::new(self.pace.moment).await;
        })
        .await;
    }
}

impl Turn<'_> {
    /// The caller holds the clock. `is_any_slow` says whether a process is held up for a long time.
    pub async fn run<F: Future>(
        self,
        name: &str,
        is_any_slow: impl Fn() -> bool,
        effect: F,
    ) -> F::Output {
        let output = match select(pin!(effect), pin!(self.give_way(name, is_any_slow))).await {
            Either::Left((output, _)) => output,
            Either::Right((never, _)) => match never {},
        };
        lock(&self.io.line).overdue.remove(&self.ticket);
        output
    }

    /// Once the effect is overdue, lets others go on, and then lets their setbacks end.
    async fn give_way(&self, name: &str, is_any_slow: impl Fn() -> bool) -> Infallible {
        let RealIo { pace, line } = self.io;
        Delay::new(pace.patience).await;
        lock(line).overdue.insert(self.ticket, name.to_owned());
        self.leave_line();
        Delay::new(pace.per_second).await;
        loop {
            let tickets = lock(line).tickets;
            Setback::new(SETBACK).await;
            // The lock is probably with the slow process, and only another effect could free it.
            if !is_any_slow() {
                Delay::new(pace.per_second).await;
            } else if lock(line).tickets != tickets {
                Delay::new(pace.moment).await;
            }
        }
    }

    fn leave_line(&self) {
        let mut line = lock(&self.io.line);
        line.waiting.remove(&self.ticket);
        let next = line.waiting.values_mut().next().and_then(Option::take);
        drop(line);
        next.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.leave_line();
        let line = &mut *lock(&self.io.line);
        line.abandoned.extend(line.overdue.remove(&self.ticket));
    }
}
