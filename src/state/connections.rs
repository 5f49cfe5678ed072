//! Who can reach the broker.

use std::collections::BTreeSet;

use super::ids::ClientId;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Connections {
    backend_closed: bool,
    outages: usize,
    opened: u64,
    /// Those that still have a handle.
    closed: BTreeSet<ClientId>,
}

impl Connections {
    pub fn open(&mut self) -> ClientId {
        self.opened += 1;
        ClientId(self.opened)
    }

    /// Says whether it was open until now. Closing the backend closes every connection.
    pub fn close(&mut self, client: ClientId) -> bool {
        match client {
            ClientId::BACKEND => !std::mem::replace(&mut self.backend_closed, true),
            _ => self.closed.insert(client),
        }
    }

    pub fn forget(&mut self, client: ClientId) {
        self.closed.remove(&client);
    }

    pub fn is_closed(&self, client: ClientId) -> bool {
        self.backend_closed || (client != ClientId::BACKEND && self.closed.contains(&client))
    }

    pub fn begin_outage(&mut self) {
        self.outages += 1;
    }

    pub fn end_outage(&mut self) {
        self.outages -= 1;
    }

    pub fn in_outage(&self) -> bool {
        self.outages > 0
    }

    pub fn check(&self, client: ClientId) -> Result<()> {
        if self.is_closed(client) {
            Err(Error::ShutDown)
        } else if self.in_outage() {
            Err(Error::Disconnected)
        } else {
            Ok(())
        }
    }
}
