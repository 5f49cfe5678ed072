//! Looking at a backend from outside its program's work.
//!
//! Unlike inspection, this releases nothing, does not start the clock, and adopts no runtime.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use super::MemoryBackend;
use super::shared::Shared;
use crate::Event;
use crate::runtime::ambient::Reading;
use crate::state::{Due, Glance, Placed, QueueSummary, Section, Summary};

/// A scan looks at this many messages each time it has the lock: a fraction of a millisecond.
const STRETCH: usize = 8_192;

/// The lock is not fair, so a scan that took it again at once would keep the workers out.
const PAUSE: Duration = Duration::from_micros(20);

/// Its scans block the thread.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    shared: &'a Shared,
}

impl MemoryBackend {
    pub(crate) fn window(&self) -> Window<'_> {
        let shared = &self.shared;
        Window { shared }
    }
}

impl Window<'_> {
    /// The time on the backend's clock.
    pub fn now(self) -> Duration {
        let followed = self.shared.lock().clock.followed().cloned();
        let reading = followed.map(|followed| Reading {
            runtime: followed.id,
            now: followed.runtime.now(),
        });
        let core = self.shared.lock();
        (reading.and_then(|reading| core.clock.time_at(reading))).unwrap_or(core.clock.now())
    }

    pub fn summary(self) -> Summary {
        self.shared.lock().state.summary()
    }

    pub fn page(self, queue: &str, section: Section, positions: Range<usize>) -> Vec<Placed> {
        self.shared.lock().state.page(queue, section, positions)
    }

    /// The wanted events among those with these numbers, newest first. `wanted` runs under the lock.
    pub fn events(
        self,
        numbers: Range<usize>,
        mut wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> impl Iterator<Item = Event> {
        stretches(numbers)
            .flat_map(move |numbers| self.shared.lock().state.sift_events(numbers, &mut wanted))
    }

    /// The wanted messages in the sections of these queues. One that moves meanwhile may be missed,
    /// or be given twice. `wanted` runs under the lock.
    pub fn messages(
        self,
        queues: &[QueueSummary],
        wanted: impl FnMut(Glance<'_>) -> bool + Clone,
    ) -> impl Iterator<Item = Placed> {
        let lists = (queues.iter()).flat_map(|queue| Section::ALL.map(|section| (queue, section)));
        lists.flat_map(move |(queue, section)| {
            let (mut wanted, mut bookmark) = (wanted.clone(), Due::default());
            stretches(0..queue.len(section)).flat_map(move |stretch| {
                let (state, name) = (&self.shared.lock().state, &queue.name);
                match section {
                    Section::Scheduled => {
                        state.sift_scheduled(name, &mut bookmark, stretch.len(), &mut wanted)
                    }
                    _ => state.sift(name, section, stretch, &mut wanted),
                }
            })
        })
    }
}

/// Cuts `all` up, and pauses between the pieces. The last comes first: messages move towards the
/// front of a queue, so none can slip past a scan that goes the same way.
fn stretches(all: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    all.clone().rev().step_by(STRETCH).map(move |last| {
        if last + 1 < all.end {
            thread::sleep(PAUSE);
        }
        (last + 1).saturating_sub(STRETCH).max(all.start)..last + 1
    })
}
