//! Counts dead letters without waiting for a reader, though the broker leaves out those it holds.

use std::sync::Mutex;

use crate::Result;
use crate::support::locking::lock;

/// The readers of one queue that put back what they take. One is at work at a time.
#[derive(Default)]
pub(crate) struct Inspections(Mutex<Latest>);

#[derive(Clone, Copy, Default)]
struct Latest {
    /// How many have begun, and how many ended.
    begun: u64,
    ended: u64,
    /// The letters that it found, less those that it has removed.
    stored: usize,
}

impl Inspections {
    pub fn begin(&self, stored: usize) -> Inspection<'_> {
        let mut latest = lock(&self.0);
        latest.begun += 1;
        latest.stored = stored;
        Inspection(self)
    }

    /// Adds what the readers hold to the `visible` letters, which are counted while this waits.
    pub async fn correct(
        &self,
        visible: impl Future<Output = Result<Option<usize>>>,
    ) -> Result<Option<usize>> {
        let before = *lock(&self.0);
        let visible = visible.await?;
        let after = *lock(&self.0);
        let was_inspected = after.begun > before.ended;
        Ok(visible.map(|visible| {
            if was_inspected {
                visible.max(after.stored)
            } else {
                visible
            }
        }))
    }

    pub fn note_removed(&self, letters: usize) {
        let mut latest = lock(&self.0);
        latest.stored = latest.stored.saturating_sub(letters);
    }
}

/// To be dropped once the letters are back.
pub(crate) struct Inspection<'a>(&'a Inspections);

impl Drop for Inspection<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).ended += 1;
    }
}
