//! A broker written from the documented rules, as plainly as possible: one list of messages, and a
//! scan for every question. It uses nothing of the library.

mod consuming;

use super::terms::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Scheduled { due: u64 },
    Pending,
    Unread { consumer: usize },
    Yielded { consumer: usize },
    Succeeded,
    Replaced,
    Dead,
    Abandoned,
    Dropped,
    Purged,
}

#[derive(Clone)]
pub struct Message {
    pub job: Job,
    pub place: Place,
    pub published: bool,
    /// When it joined its queue, or when it ended, on a counter.
    pub stamp: u64,
    dispatched: u64,
    dispatched_at: u64,
    redelivered: bool,
}

#[derive(PartialEq)]
enum Status {
    Open,
    Lost,
    Ended,
}

struct Consumer {
    client: usize,
    /// What settling its deliveries gives, once they have been taken back.
    revoked: Option<Failure>,
    queue: usize,
    prefetch: usize,
    status: Status,
    /// Of those with room, the lowest is served next.
    turn: u64,
}

#[derive(Clone, Copy)]
pub struct Delivery {
    message: usize,
    consumer: usize,
}

#[derive(Default)]
pub struct Broker {
    pub strict: bool,
    pub requeue_on_drop: bool,
    pub now: u64,
    pub closed: bool,
    pub outages: usize,
    pub faults: Vec<Fault>,
    pub exists: [bool; 4],
    pub max_priority: [Option<u8>; 4],
    pub messages: Vec<Message>,
    consumers: Vec<Consumer>,
    /// Who makes the calls. 0 is the backend's own handle.
    pub client: usize,
    closed_clients: Vec<usize>,
    pub ack_timeout: Option<u64>,
    counter: u64,
}

impl Broker {
    fn tick(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub fn consumers_of(&self, queue: usize) -> Vec<usize> {
        let open = |c: &Consumer| c.queue == queue && c.status == Status::Open;
        (0..self.consumers.len())
            .filter(|&c| open(&self.consumers[c]))
            .collect()
    }

    fn has_room(&self, consumer: usize) -> bool {
        let places = [Place::Unread { consumer }, Place::Yielded { consumer }];
        let unsettled = self.messages.iter().filter(|m| places.contains(&m.place));
        let prefetch = self.consumers[consumer].prefetch;
        prefetch == 0 || unsettled.count() < prefetch
    }

    /// The pending messages of a queue, in order.
    pub fn pending(&self, queue: usize) -> Vec<usize> {
        let top = self.max_priority[queue]
            .filter(|_| self.strict)
            .unwrap_or(255);
        let is_pending = |m: &Message| m.job.queue == queue && m.place == Place::Pending;
        let mut pending: Vec<_> = (0..self.messages.len()).collect();
        pending.retain(|&m| is_pending(&self.messages[m]));
        pending.sort_by_key(|&m| {
            let message = &self.messages[m];
            (255 - message.job.priority.min(top), message.stamp)
        });
        pending
    }

    fn dispatch(&mut self) {
        for queue in 0..INVALID_QUEUE {
            for message in self.pending(queue) {
                let with_room = self
                    .consumers_of(queue)
                    .into_iter()
                    .filter(|&c| self.has_room(c));
                if let Some(consumer) = with_room.min_by_key(|&c| self.consumers[c].turn) {
                    self.messages[message].place = Place::Unread { consumer };
                    self.consumers[consumer].turn = self.tick();
                    self.messages[message].dispatched = self.tick();
                    self.messages[message].dispatched_at = self.now;
                }
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.closed || self.closed_clients.contains(&self.client)
    }

    fn connected(&self) -> Outcome {
        match (self.is_closed(), self.outages) {
            (true, _) => Err(Failure::ShutDown),
            (false, 0) => Ok(()),
            (false, _) => Err(Failure::Disconnected),
        }
    }

    fn acceptable(&self, queue: usize, delay: u64) -> Outcome {
        if queue == INVALID_QUEUE || (self.strict && delay > LONGEST_STRICT_DELAY) {
            Err(Failure::Invalid)
        } else if self.strict && !self.exists[queue] {
            Err(Failure::UnknownQueue)
        } else {
            Ok(())
        }
    }

    /// How much of the call takes effect, and what it returns.
    fn roll(&mut self, call: Call, queues: &[usize], has_ack: bool) -> (Effect, Outcome) {
        let mut result = (Effect::Full, Ok(()));
        for fault in &mut self.faults {
            let matches = fault.call == call
                && fault.times != Some(0)
                && fault.queue.is_none_or(|queue| queues.contains(&queue))
                && (has_ack || fault.effect != Effect::BeforeAck);
            if matches && fault.skip > 0 {
                fault.skip -= 1;
            } else if matches && result.1.is_ok() {
                fault.times = fault.times.map(|times| times - 1);
                result = (fault.effect, Err(Failure::Injected));
            }
        }
        result
    }

    pub fn declare(&mut self, queues: &[(usize, u8)]) -> Outcome {
        self.connected()?;
        let mut declared = self.max_priority;
        for &(queue, max) in queues {
            let first = *declared[queue].get_or_insert(max);
            if queue == INVALID_QUEUE || (self.strict && first != max) {
                return Err(Failure::Invalid);
            }
        }
        let names: Vec<_> = queues.iter().map(|&(queue, _)| queue).collect();
        let (effect, outcome) = self.roll(Call::Declare, &names, false);
        if effect == Effect::Full {
            self.max_priority = declared;
            names.iter().for_each(|&queue| self.exists[queue] = true);
        }
        outcome
    }

    pub fn publish(&mut self, job: Job) -> Outcome {
        self.connected()?;
        self.acceptable(job.queue, job.delay)?;
        let call = if job.hold { Call::Defer } else { Call::Publish };
        let (effect, outcome) = self.roll(call, &[job.queue], false);
        if effect == Effect::Full {
            self.accept(job, true);
        }
        outcome
    }

    fn accept(&mut self, job: Job, published: bool) {
        self.exists[job.queue] = true;
        let place = match job.delay {
            0 => Place::Pending,
            ENDLESS.. => Place::Scheduled { due: u64::MAX },
            delay => Place::Scheduled {
                due: self.now + delay,
            },
        };
        let stamp = self.tick();
        self.messages.push(Message {
            job,
            place,
            published,
            stamp,
            dispatched: 0,
            dispatched_at: 0,
            redelivered: false,
        });
        self.dispatch();
    }

    pub fn next_deadline(&self) -> Option<u64> {
        let deadlines = self
            .messages
            .iter()
            .filter_map(|message| match message.place {
                Place::Scheduled { due } if due != u64::MAX => Some(due),
                _ => self.ack_deadline(message).map(|(due, _)| due),
            });
        deadlines.min()
    }

    /// When a message in flight gets its consumer cut off, and which that is.
    fn ack_deadline(&self, message: &Message) -> Option<(u64, usize)> {
        let (Place::Unread { consumer } | Place::Yielded { consumer }) = message.place else {
            return None;
        };
        Some((message.dispatched_at + self.ack_timeout?, consumer))
    }

    pub fn advance(&mut self, seconds: u64) {
        let end = self.now + seconds;
        while let Some(due) = self.next_deadline().filter(|&due| due <= end) {
            self.now = due;
            for message in 0..self.messages.len() {
                if self.messages[message].place == (Place::Scheduled { due }) {
                    let place = if self.closed {
                        Place::Dropped
                    } else {
                        Place::Pending
                    };
                    self.messages[message].place = place;
                    self.messages[message].stamp = self.tick();
                }
            }
            let deadlines = self.messages.iter().filter_map(|m| self.ack_deadline(m));
            let overdue = deadlines.filter(|&(deadline, _)| deadline == due);
            self.cut_off(
                overdue.map(|(_, consumer)| consumer).collect(),
                Failure::Disconnected,
            );
        }
        self.now = end;
    }

    pub fn purge(&mut self, queue: usize) -> Result<usize, Failure> {
        self.connected()?;
        self.acceptable(queue, 0)?;
        let pending = self.pending(queue);
        for &message in &pending {
            self.messages[message].place = Place::Purged;
        }
        Ok(pending.len())
    }
}
