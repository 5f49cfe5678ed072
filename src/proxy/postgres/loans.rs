//! The sessions that are lent to one scope's clients, through any of its proxies.
//!
//! Whenever the thread is not in here, no session is running: each is at rest, or waits for a lock
//! that another of them holds. So nothing changes on the server while the tasks and the clock go on.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::database::Database;
use super::loan::{Loan, State};
use super::locks::{Waits, has_a_deadlock};
use super::login::Parameters;
use super::session::{Answer, Identity, Key, Session};
use super::statements::Statements;
use crate::Uuid;
use crate::explore::Requester;
use crate::proxy::client::Client;
use crate::proxy::scope::Upkeep;
use crate::proxy::server::PATIENCE;
use crate::support::locking::lock;

/// When an answer is this late, the server is asked whether the query waits for a lock.
const FIRST_WAIT: Duration = Duration::from_millis(2);
/// A slow query is asked about less and less often.
const LONGEST_WAIT: Duration = Duration::from_millis(32);
const TIME_FOR_A_SIGNAL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Table {
    loans: Vec<Loan>,
    lent: usize,
}

#[derive(Default)]
pub(super) struct Loans(Mutex<Table>);

/// A client's hold on its session. The scope ends the session, unless [`Self::end`] has.
pub(super) struct Lent {
    loans: Arc<Loans>,
    number: usize,
    pub key: Key,
}

impl Loans {
    pub fn of(client: &Client) -> Arc<Self> {
        client.scope.kept(Self::default)
    }

    pub fn lend(
        client: &Client,
        database: &Arc<Database>,
        parameters: Parameters,
        session: Session,
    ) -> Lent {
        let (loans, secret) = (Self::of(client), Uuid::new_v4().as_fields().0 as i32);
        let key = Key {
            secret,
            ..session.key
        };
        let mut table = lock(&loans.0);
        table.lent += 1;
        let number = table.lent;
        let loan = Loan {
            number,
            database: Arc::clone(database),
            parameters,
            session,
            client: client.clone(),
            key,
            request: Statements::default(),
            state: State::Running,
            has_told_of_its_wait: false,
            last_heard: Instant::now(),
            waker: None,
        };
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
        if let Some(loan) = table.get(self.number).filter(|it| it.state != State::Ended) {
            (loan.request, loan.last_heard) = (request.clone(), Instant::now());
            loan.state = State::Running;
            loan.session.send(batch);
            table.settle();
            if table.loans.iter().any(Loan::is_busy) && request.send_a_signal() {
                table.wait_for_a_signal();
            }
        }
    }

    /// Ready with the whole answer to the last request.
    pub fn poll_answer(&self, cx: &Context<'_>) -> Poll<Answer> {
        self.poll(cx, |loan| !loan.is_busy())
    }

    /// Ready when the server has said something unasked.
    pub fn poll_news(&self, cx: &Context<'_>) -> Poll<Answer> {
        self.poll(cx, Loan::has_news)
    }

    fn poll(&self, cx: &Context<'_>, is_ready: fn(&Loan) -> bool) -> Poll<Answer> {
        let table = &mut *lock(&self.loans.0);
        let Some(loan) = table.get(self.number) else {
            return Poll::Pending;
        };
        if is_ready(loan) && !loan.client.scope.is_broken() {
            loan.waker = None;
            loan.forget_its_wait();
            return Poll::Ready(std::mem::take(&mut loan.session.answer));
        }
        loan.waker = Some(cx.waker().clone());
        Poll::Pending
    }

    pub fn end(self) {
        lock(&self.loans.0).end(|loan| loan.number == self.number);
    }
}

impl Upkeep for Loans {
    /// Only real time, or a client that uses no proxy, can have changed anything.
    fn on_idle(&self) {
        let table = &mut *lock(&self.0);
        if !table
            .loans
            .iter()
            .any(|loan| loan.session.may_speak_unasked())
        {
            return;
        }
        let has_one_ended = table.has_a_wait_ended(Duration::ZERO);
        for loan in table.loans.iter().filter(|loan| loan.is_busy()) {
            // In a search, this is the run getting stuck.
            if loan.client.scope.search.is_none() && loan.last_heard.elapsed() > PATIENCE {
                loan.blame_the_lock();
            }
        }
        match has_one_ended {
            true => table.settle(),
            false => table.hand_over(),
        }
    }

    fn on_process_end(&self, process: &Requester) {
        lock(&self.0).end(|loan| loan.client.requester == *process);
    }

    fn on_scope_end(&self) {
        lock(&self.0).end(|_| true);
    }
}

impl Table {
    fn get(&mut self, number: usize) -> Option<&mut Loan> {
        self.loans.iter_mut().find(|loan| loan.number == number)
    }

    fn end(&mut self, is_chosen: impl Fn(&Loan) -> bool) {
        let (mut ending, kept): (Vec<_>, _) = self.loans.drain(..).partition(is_chosen);
        self.loans = kept;
        // Those that wait go first, or they would get their locks and go on.
        ending.sort_by_key(|loan| !loan.is_busy());
        for mut loan in ending {
            loan.forget_its_wait();
            if loan.state != State::Ended && !loan.client.scope.is_broken() {
                let ended = loan.database.end_session(loan.parameters, loan.session);
                ended.unwrap_or_else(|error| loan.client.blame_the_server(error));
            }
        }
        self.settle();
    }

    fn has_a_wait_ended(&mut self, within: Duration) -> bool {
        (self.loans.iter_mut().filter(|loan| loan.is_busy())).any(|loan| {
            loan.receive(within);
            !loan.is_busy()
        })
    }

    /// The signal may be for a session that is not waiting, so this gives up.
    fn wait_for_a_signal(&mut self) {
        let deadline = Instant::now() + TIME_FOR_A_SIGNAL;
        while !self.has_a_wait_ended(FIRST_WAIT) && Instant::now() < deadline {}
        self.settle();
    }

    /// Blocks until no session is running.
    fn settle(&mut self) {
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
        self.hand_over();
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
            if loan.state != State::Ended && !loan.client.scope.is_broken() {
                let fetched = loan.session.fetch_notifications();
                fetched.unwrap_or_else(|error| loan.lose(error));
            }
            if loan.has_news() {
                loan.waker.take().into_iter().for_each(Waker::wake);
            }
        }
    }
}
