//! Connections, and the ways in which consumers lose theirs.

use super::core::{Outcome, State};
use crate::state::consumers::{Delivery, Ending};
use crate::state::ids::{ClientId, ConsumerId};

impl State {
    pub fn connect(&mut self) -> ClientId {
        self.connections.open()
    }

    /// Its last handle is gone. Its streams and deliveries carry on.
    pub fn forget(&mut self, client: ClientId) {
        self.connections.forget(client);
    }

    pub fn close(&mut self, client: ClientId) {
        if !self.connections.close(client) {
            return;
        }
        let consumers = self.consumers.of_client(client);
        if client == ClientId::BACKEND {
            self.record_milestone("the backend is closed");
            // What the streams have yielded can still be settled.
            for consumer in consumers {
                self.end_stream(consumer, Ending::Closed, Outcome::Unread("backend closed"));
            }
        } else {
            self.note_about(client, "is closed");
            self.cut_off(&consumers, Ending::Closed, "connection closed");
        }
    }

    pub fn cut(&mut self, client: ClientId) {
        self.note_about(client, "is cut");
        self.disconnect(client);
    }

    pub fn begin_outage(&mut self) {
        if !self.connections.in_outage() {
            self.record_milestone("an outage begins");
        }
        self.connections.begin_outage();
        self.disconnect(ClientId::BACKEND);
    }

    /// Begins an outage, in which the broker forgets which messages it had never sent.
    pub fn crash(&mut self) {
        self.record_milestone("the broker crashes");
        self.begin_outage();
        self.queues.mark_all_redelivered();
    }

    pub fn end_outage(&mut self) {
        self.connections.end_outage();
        if !self.connections.in_outage() {
            self.record_milestone("the outage ends");
        }
    }

    fn note_about(&mut self, client: ClientId, what: &str) {
        let text = format!("connection {} {what}", client.number());
        self.record_milestone(text);
    }

    fn disconnect(&mut self, client: ClientId) {
        let consumers = self.consumers.of_client(client);
        self.cut_off(&consumers, Ending::Disconnected, "connection lost");
    }

    /// Ends the consumers' streams, and puts back all that they have in flight.
    pub(super) fn cut_off(
        &mut self,
        consumers: &[ConsumerId],
        ending: Ending,
        reason: &'static str,
    ) {
        for &consumer in consumers {
            self.end_stream(consumer, ending.clone(), Outcome::Unread(reason));
        }
        let mut served = Vec::new();
        for &consumer in consumers {
            self.revoke(consumer, ending.clone(), Outcome::put_back(reason));
            let queue = self.consumers.queue(consumer);
            served.extend(self.queues.contains(queue).then_some(queue));
        }
        // Only now, so that everything is back in its place before any of it goes out again.
        for queue in served {
            self.dispatch(queue);
        }
    }

    /// What the stream has not yielded meets `outcome`. Does not dispatch.
    pub(super) fn end_stream(&mut self, consumer: ConsumerId, ending: Ending, outcome: Outcome) {
        let queue = self.consumers.queue(consumer);
        if self.consumers.is_open(consumer) {
            self.queues.consumer_left(queue);
            self.watches.note_change();
        }
        for queued in (self.consumers).end_stream(consumer, ending, &mut self.wakeups) {
            self.end_delivery(Delivery { queue, queued }, outcome.clone());
        }
    }

    /// What the stream has yielded meets `outcome`, and can no longer be settled. Does not dispatch.
    pub(super) fn revoke(&mut self, consumer: ConsumerId, ending: Ending, outcome: Outcome) {
        let queue = self.consumers.queue(consumer);
        self.keep_lost_runs(consumer);
        for queued in self.consumers.revoke(consumer, ending) {
            self.end_delivery(Delivery { queue, queued }, outcome.clone());
        }
    }
}
