//! Closing the backend, and losing the connection to it.

use super::State;
use super::history::Detail;
use crate::{Error, Result};

impl State {
    pub(super) fn check_connected(&self) -> Result<()> {
        if self.closed {
            Err(Error::ShutDown)
        } else if self.outages > 0 {
            Err(Error::Disconnected)
        } else {
            Ok(())
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.dismiss_consumers("backend closed");
    }

    pub fn begin_outage(&mut self) {
        const REASON: &str = "connection lost";
        self.outages += 1;
        self.dismiss_consumers(REASON);
        for held in self.held.drain().map(|(_, held)| held).collect::<Vec<_>>() {
            self.give_back(held, Detail::reason(REASON));
        }
    }

    pub fn end_outage(&mut self) {
        self.outages -= 1;
    }

    fn dismiss_consumers(&mut self, reason: &'static str) {
        for (_, consumer) in self.consumers.drain().collect::<Vec<_>>() {
            self.dismiss(consumer, reason);
        }
        self.watches.note_change();
    }
}
