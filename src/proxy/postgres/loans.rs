//! The sessions that are lent to one scope's clients, through any of its proxies.
//!
//! Whenever the thread is not in here, no session is running: each is at rest, or waits for a lock
//! that another of them holds. So nothing changes on the server while the tasks and the clock go on.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::answer::Answer;
use super::batch::Batch;
use super::database::{Database, Lease};
use super::loan::{Loan, State};
use super::locks::{Waits, has_a_deadlock};
use super::session::{Identity, Key};
use super::statements::Statements;
use crate::explore::Requester;
use crate::proxy::client::Client;
use crate::proxy::scope::Upkeep;
use crate::proxy::server::PATIENCE;
use crate::support::locking::lock;

/// When an answer is this late, the server is asked whether the query waits for a lock.
const FIRST_WAIT: Duration = Duration::from_millis(2);
/// A slow query is asked about less and less often.
const LONGEST_WAIT: Duration = Duration::from_millis(32);
/// What no session expects is looked for no more often than this.
const BETWEEN_LOOKS: Duration = Duration::from_millis(1);
const TIME_FOR_A_SIGNAL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Table {
    loans: Vec<Loan>,
    lent: usize,
    last_look: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Loans(Mutex<Table>);

/// A client's hold on its session, until it is dropped.
pub(super) struct Lent {
    loans: Arc<Loans>,
    number: usize,
    pub key: Key,
}

impl Loans {
    pub fn of(client: &Client) -> Arc<Self> {
        client.scope.kept(Self::default)
    }

    pub fn lend(client: &Client, database: &Arc<Database>, lease: Lease) -> Lent {
        let loans = Self::of(client);
        let mut table = lock(&loans.0);
        table.lent += 1;
        let loan = Loan::new(table.lent, client, database, lease);
        let (number, key) = (loan.number, loan.key);
        table.loans.push(loan);
        drop(table);
        Lent { loans, number, key }
    }

    /// Only a query that waits for a lock can be cancelled, since any other has ended by now.
    pub fn cancel(&self, key: Key) {
        let table = &mut *lock(&self.0);
        if let Some(loan) = table
            .loans
            .iter_mut()
            .find(|loan| loan.key == key && loan.is_busy())
        {
            (loan.state, loan.last_heard) = (State::Cancelled, Instant::now());
            let sent = loan.session.cancel();
            sent.unwrap_or_else(|error| loan.blame_the_server(error));
            table.settle();
        }
    }
}

impl Lent {
    /// Returns once the request is answered, or waits for a lock.
    pub fn send(&self, batch: Batch, request: &Statements) {
        let table = &mut *lock(&self.loans.0);
        table.tell_waiters_the_date();
        if let Some(loan) = table.get(self.number).filter(|it| it.state != State::Ended) {
            let habits = loan.send(batch, request);
            let database = Arc::clone(&loan.database);
            table.settle();
            if request.habits().signals {
                // Or one that is about to end could be lent.
                database.pool.close();
            }
            if habits.signals {
                table.wait_for_a_signal(request.habits().signals);
            }
        }
    }

    /// What the server would answer to a ping, if that is known.
    pub fn known_status(&self) -> Option<u8> {
        lock(&self.loans.0).get(self.number)?.known_status()
    }

    /// Ready with the whole answer to the last request.
    pub fn poll_answer(&self, cx: &Context<'_>) -> Poll<Answer> {
        self.poll(cx, |loan| !loan.is_busy())
    }

    /// Ready when the server has said something unasked.
    pub fn poll_unasked(&self, cx: &Context<'_>) -> Poll<Answer> {
        self.poll(cx, Loan::has_something_to_say)
    }

    fn poll(&self, cx: &Context<'_>, is_ready: fn(&Loan) -> bool) -> Poll<Answer> {
        let table = &mut *lock(&self.loans.0);
        let Some(loan) = table.get(self.number) else {
            return Poll::Pending;
        };
        if is_ready(loan) && !loan.client.scope.is_broken() {
            return Poll::Ready(loan.take_answer());
        }
        loan.waker = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        lock(&self.loans.0).orphan(|loan| loan.number == self.number);
    }
}

impl Upkeep for Loans {
    /// Only real time, or a client that uses no proxy, can have changed anything.
    fn on_idle(&self) {
        let table = &mut *lock(&self.0);
        if !table.is_time_for_a_look() {
            return;
        }
        let has_one_ended = table.take_what_has_come() | table.has_a_wait_ended(Duration::ZERO);
        for loan in table.loans.iter().filter(|loan| loan.is_busy()) {
            // In a search, this is the run getting stuck.
            if !loan.client.scope.test.is_a_search && loan.last_heard.elapsed() > PATIENCE {
                loan.blame_the_lock();
            }
        }
        match has_one_ended {
            true => table.settle(),
            false => table.hand_over(),
        }
    }

    fn on_process_end(&self, process: &Requester) {
        lock(&self.0).orphan(|loan| loan.client.requester == *process);
    }

    fn on_scope_end(&self) {
        lock(&self.0).kill(|_| true);
    }
}

impl Table {
    fn get(&mut self, number: usize) -> Option<&mut Loan> {
        self.loans.iter_mut().find(|loan| loan.number == number)
    }

    fn is_time_for_a_look(&self) -> bool {
        (self.last_look).is_none_or(|last| last.elapsed() >= BETWEEN_LOOKS)
            || self.loans.iter().any(Loan::expects_a_word)
    }

    /// Says whether the server has ended a session.
    fn take_what_has_come(&mut self) -> bool {
        self.last_look = Some(Instant::now());
        let mut has_one_ended = false;
        for loan in self.loans.iter_mut().filter(|it| it.state != State::Ended) {
            loan.take_what_has_come();
            has_one_ended |= loan.state == State::Ended;
        }
        has_one_ended
    }

    fn tell_waiters_the_date(&mut self) {
        let waiters = self
            .loans
            .iter_mut()
            .filter(|it| it.is_busy() && !it.client.scope.is_broken());
        waiters.for_each(Loan::tell_it_the_date);
    }

    /// The clients of these have gone.
    fn orphan(&mut self, is_chosen: impl Fn(&Loan) -> bool) {
        if self.loans.iter().any(&is_chosen) {
            self.tell_waiters_the_date();
            self.loans
                .iter_mut()
                .for_each(|loan| loan.is_orphaned |= is_chosen(loan));
            // A server that goes down ends them all at once, so none gets the lock of another.
            self.kill(|loan| loan.client.requester.is_cut_off_from(&loan.client.proxy));
        }
    }

    /// Ends these sessions, and no statement of theirs goes on.
    fn kill(&mut self, is_chosen: impl Fn(&Loan) -> bool) {
        loop {
            let chosen = || {
                self.loans
                    .iter()
                    .enumerate()
                    .filter(|(_, loan)| is_chosen(loan))
            };
            let waiters = Vec::from_iter(
                chosen()
                    .map(|it| it.1)
                    .filter(|it| it.is_busy() && !it.client.scope.is_broken()),
            );
            let blockers = Vec::from_iter(waiters.iter().flat_map(|loan| self.blockers_of(loan)));
            let is_awaited = |loan: &Loan| blockers.iter().any(|it| it.number == loan.number);
            let Some((index, _)) =
                chosen().min_by_key(|(_, loan)| (!loan.is_busy(), is_awaited(loan)))
            else {
                return self.settle();
            };
            self.loans.remove(index).end();
        }
    }

    fn has_a_wait_ended(&mut self, within: Duration) -> bool {
        (self.loans.iter_mut().filter(|loan| loan.is_busy())).any(|loan| {
            loan.receive(within);
            !loan.is_busy()
        })
    }

    /// The signal may be for no session that is waiting, so this gives up. `is_likely` if the request
    /// itself sends one, and not just some function that it may have called.
    fn wait_for_a_signal(&mut self, is_likely: bool) {
        self.loans.iter_mut().for_each(|loan| loan.hear(true));
        let deadline = Instant::now()
            + if is_likely {
                TIME_FOR_A_SIGNAL
            } else {
                Duration::ZERO
            };
        while self.loans.iter().any(Loan::is_busy)
            && !self.has_a_wait_ended(FIRST_WAIT)
            && Instant::now() < deadline
        {}
        self.settle();
    }

    /// Blocks until no session is running, and each whose client has gone has ended or waits.
    fn settle(&mut self) {
        loop {
            self.wait_for_answers();
            let Some(index) = self
                .loans
                .iter()
                .position(|it| it.is_orphaned && !it.is_busy())
            else {
                return self.hand_over();
            };
            let loan = self.loans.remove(index);
            if loan.has_told_of_its_wait {
                loan.tell_what_came_of_it();
            }
            loan.end();
        }
    }

    fn wait_for_answers(&mut self) {
        let mut wait = FIRST_WAIT;
        loop {
            let mut was_any_running = false;
            for loan in self.loans.iter_mut().filter(|loan| loan.is_busy()) {
                let is_running = loan.state != State::Waiting;
                loan.receive(if is_running { wait } else { Duration::ZERO });
                was_any_running |= is_running && loan.is_busy();
            }
            if !(self.loans.iter()).any(|loan| loan.is_busy() && !loan.client.scope.is_broken()) {
                break;
            }
            // One that has only just begun to wait may have freed another's lock first.
            if self.are_all_waiting() && !was_any_running {
                self.tell_of_waits();
                break;
            }
            wait = LONGEST_WAIT.min(2 * wait);
        }
    }

    /// Asks the server about each busy session, and notes which wait for another of ours.
    fn are_all_waiting(&mut self) -> bool {
        let mut waits = self.waits();
        if has_a_deadlock(waits.clone()) {
            // The server ends it in real time.
            waits.clear();
        }
        let mut are_all_waiting = true;
        for loan in self.loans.iter_mut().filter(|loan| loan.is_busy()) {
            match (waits.contains_key(&loan.number), loan.state) {
                (true, _) => loan.state = State::Waiting,
                (false, State::Waiting) => {
                    (loan.state, loan.last_heard) = (State::Running, Instant::now())
                }
                (false, _) if loan.last_heard.elapsed() > PATIENCE => loan.blame_the_silence(),
                (false, _) => {}
            }
            are_all_waiting &= loan.state == State::Waiting;
        }
        are_all_waiting
    }

    fn waits(&self) -> Waits {
        let may_wait = |loan: &&Loan| loan.is_busy() && loan.state != State::Cancelled;
        let waits = self.loans.iter().filter(may_wait);
        let numbers = |loans: Vec<&Loan>| Vec::from_iter(loans.iter().map(|loan| loan.number));
        let waits = waits.map(|loan| (loan.number, numbers(self.blockers_of(loan))));
        waits.filter(|(_, blockers)| !blockers.is_empty()).collect()
    }

    /// Only those that are loans.
    fn blockers_of(&self, loan: &Loan) -> Vec<&Loan> {
        let Identity { server, process } = loan.session.identity();
        let blockers = loan.database.blockers_of(process).unwrap_or_else(|error| {
            loan.blame_the_server(error);
            Vec::new()
        });
        let is_a_blocker = |other: &&Loan| {
            (blockers.iter())
                .any(|&process| other.session.identity() == Identity { server, process })
        };
        self.loans.iter().filter(is_a_blocker).collect()
    }

    fn tell_of_waits(&mut self) {
        for loan in self
            .loans
            .iter()
            .filter(|it| it.is_busy() && !it.has_told_of_its_wait)
        {
            let holders = self.blockers_of(loan).into_iter();
            let holders = Vec::from_iter(holders.map(|holder| holder.client.to_string()));
            let holders = holders.join(" and ");
            loan.tell_of_its_wait(&holders);
        }
        self.loans
            .iter_mut()
            .for_each(|loan| loan.has_told_of_its_wait |= loan.is_busy());
    }

    /// Wakes each client for which there is something.
    fn hand_over(&mut self) {
        for loan in self.loans.iter_mut() {
            loan.hear(false);
            if loan.has_something_to_say() {
                loan.waker.take().into_iter().for_each(Waker::wake);
            }
        }
    }
}
