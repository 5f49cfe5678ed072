//! The model's streams, deliveries and connections.

use super::super::terms::*;
use super::{Broker, Consumer, Delivery, Message, Place, Status};

impl Broker {
    pub fn consume(&mut self, queue: usize, prefetch: usize) -> Result<usize, Failure> {
        let consumer = self.consumers.len();
        let (status, turn) = (Status::Ended, self.tick());
        self.consumers.push(Consumer {
            client: self.client,
            revoked: None,
            queue,
            prefetch,
            status,
            turn,
        });
        if self.is_closed() && !self.strict {
            return Ok(consumer);
        }
        self.connected()?;
        self.acceptable(queue, 0)?;
        let (effect, outcome) = self.roll(Call::Consume, &[queue], false);
        if effect == Effect::Full {
            self.exists[queue] = true;
            self.consumers[consumer].status = Status::Open;
            self.dispatch();
        }
        if outcome.is_err() {
            self.drop_stream(consumer);
        }
        outcome.map(|()| consumer)
    }

    pub fn poll(&mut self, consumer: usize) -> (Polled, Option<Delivery>) {
        match self.consumers[consumer].status {
            Status::Open => {}
            Status::Lost => {
                self.consumers[consumer].status = Status::Ended;
                return (Polled::Disconnected, None);
            }
            _ => return (Polled::Ended, None),
        }
        let unread = (self.messages.iter_mut().enumerate())
            .filter(|(_, message)| message.place == Place::Unread { consumer });
        let Some((index, message)) = unread.min_by_key(|(_, message)| message.dispatched) else {
            return (Polled::Nothing, None);
        };
        message.place = Place::Yielded { consumer };
        let polled = Polled::Message {
            tag: message.job.tag,
            redelivered: message.redelivered,
        };
        (
            polled,
            Some(Delivery {
                message: index,
                consumer,
            }),
        )
    }

    fn put_back(&mut self, which: impl Fn(Place) -> bool) {
        for message in self
            .messages
            .iter_mut()
            .filter(|message| which(message.place))
        {
            (message.place, message.redelivered) = (Place::Pending, true);
        }
        self.dispatch();
    }

    pub fn drop_stream(&mut self, consumer: usize) {
        self.consumers[consumer].status = Status::Ended;
        self.put_back(|place| place == Place::Unread { consumer });
    }

    pub fn close(&mut self) {
        if self.client != 0 {
            self.closed_clients.push(self.client);
            return self.cut_off(self.own_consumers(), Failure::ShutDown);
        }
        self.closed = true;
        (self.consumers.iter_mut()).for_each(|consumer| consumer.status = Status::Ended);
        self.put_back(|place| matches!(place, Place::Unread { .. }));
    }

    pub fn crash(&mut self) {
        self.begin_outage();
        for message in &mut self.messages {
            message.redelivered |= message.place == Place::Pending;
        }
    }

    pub fn begin_outage(&mut self) {
        self.outages += 1;
        self.cut_off((0..self.consumers.len()).collect(), Failure::Disconnected);
    }

    pub fn cut(&mut self) {
        self.cut_off(self.own_consumers(), Failure::Disconnected);
    }

    fn own_consumers(&self) -> Vec<usize> {
        let all = 0..self.consumers.len();
        all.filter(|&c| self.consumers[c].client == self.client)
            .collect()
    }

    pub(super) fn cut_off(&mut self, consumers: Vec<usize>, failure: Failure) {
        for &index in &consumers {
            let consumer = &mut self.consumers[index];
            consumer.revoked.get_or_insert(failure);
            if failure == Failure::ShutDown {
                consumer.status = Status::Ended;
            } else if consumer.status == Status::Open {
                consumer.status = Status::Lost;
            }
        }
        self.put_back(|place| match place {
            Place::Unread { consumer } | Place::Yielded { consumer } => {
                consumers.contains(&consumer)
            }
            _ => false,
        });
    }

    fn end_delivery(&mut self, message: usize, place: Place) {
        let Place::Yielded { consumer } = self.messages[message].place else {
            unreachable!("only a yielded message is settled");
        };
        if !self.has_room(consumer) {
            self.consumers[consumer].turn = self.tick();
        }
        self.messages[message].place = place;
        match place {
            Place::Pending => self.messages[message].redelivered = true,
            _ => self.messages[message].stamp = self.tick(),
        }
        self.dispatch();
    }

    pub fn drop_delivery(&mut self, delivery: Delivery) {
        let place = if self.strict || self.requeue_on_drop {
            Place::Pending
        } else {
            Place::Abandoned
        };
        if self.consumers[delivery.consumer].revoked.is_none() {
            self.end_delivery(delivery.message, place);
        }
    }

    pub fn settle(&mut self, delivery: Delivery, settle: Settle) -> Outcome {
        match (self.consumers[delivery.consumer].revoked, settle) {
            (Some(Failure::ShutDown), Settle::Requeue) => return Ok(()),
            (Some(failure), _) => return Err(failure),
            (None, _) => {}
        }
        let (call, done) = match settle {
            Settle::Ack => (Call::Ack, Place::Succeeded),
            Settle::Replace(job) if job.hold => (Call::Defer, Place::Replaced),
            Settle::Replace(_) => (Call::Retry, Place::Replaced),
            Settle::DeadLetter => (Call::DeadLetter, Place::Dead),
            Settle::Requeue => (Call::Requeue, Place::Pending),
        };
        if self.closed && call != Call::Requeue && (self.strict || call != Call::Ack) {
            self.drop_delivery(delivery);
            return Err(Failure::ShutDown);
        }
        let original = self.messages[delivery.message].clone();
        let checked = match settle {
            Settle::Replace(job) => self.acceptable(job.queue, job.delay),
            _ => Ok(()),
        };
        let (effect, outcome) = match checked {
            Ok(()) => self.roll(call, &[original.job.queue], true),
            Err(_) => (Effect::None, checked),
        };
        match (settle, effect) {
            (Settle::Replace(job), Effect::BeforeAck | Effect::Full) => self.accept(job, false),
            (Settle::DeadLetter, Effect::BeforeAck) => {
                let (place, stamp) = (Place::Dead, self.tick());
                self.messages.push(Message {
                    place,
                    stamp,
                    published: false,
                    ..original
                });
            }
            _ => {}
        }
        let place = if effect == Effect::Full {
            done
        } else {
            Place::Pending
        };
        self.end_delivery(delivery.message, place);
        outcome
    }
}
