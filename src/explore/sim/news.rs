//! Tells work from idle polling. A run asks only this, and never the broker or a proxy.
//!
//! Each event on the broker is news. So is a request that the run has not seen before, with that answer.

use std::collections::HashSet;
use std::time::Instant;

use crate::explore::site::SiteId;
use crate::{MemoryBackend, runtime};

#[derive(Clone, Copy)]
pub(super) struct NewRequest {
    pub site: SiteId,
    pub at: Instant,
}

#[derive(Default)]
pub(super) struct News {
    /// The digests of the requests so far.
    seen: HashSet<u64>,
    pub latest_request: Option<NewRequest>,
}

impl News {
    /// Says whether it is news.
    #[cfg(feature = "proxy")]
    pub fn note_request(&mut self, site: SiteId, digest: u64) -> bool {
        let is_new = self.seen.insert(digest);
        if is_new {
            let at = runtime::now();
            self.latest_request = Some(NewRequest { site, at });
        }
        is_new
    }

    pub fn requests(&self) -> usize {
        self.seen.len()
    }

    /// It rises with any news.
    pub fn count(&self, broker: &MemoryBackend) -> usize {
        broker.total_events() + self.requests()
    }

    pub fn latest(&self, broker: &MemoryBackend) -> Option<Instant> {
        let event = broker.time_since_the_last_event();
        let event = event.and_then(|since| runtime::now().checked_sub(since));
        event.max(self.latest_request.map(|request| request.at))
    }
}
