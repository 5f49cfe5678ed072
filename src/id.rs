//! Version 4 ids, from the system's randomness.

#[cfg(unix)]
pub(crate) use batched::random_id;

#[cfg(not(unix))]
pub(crate) fn random_id() -> uuid::Uuid {
    uuid::Uuid::new_v4()
}

/// A system call for each id would cost more than all the rest of a job, so one call serves a burst
/// of ids.
///
/// Bytes that are kept would be copied by a `fork`, and production code deduplicates on ids. So they
/// are thrown away after a pause shorter than a fork takes. In case one is ever quicker, the time is
/// mixed in too, which leaves the bits no less random.
#[cfg(unix)]
mod batched {
    use std::cell::RefCell;
    use std::time::{Duration, Instant};

    use uuid::{Builder, Uuid};

    const IDS_PER_CALL: usize = 32;
    const LONGEST_PAUSE: Duration = Duration::from_micros(10);

    struct Batch {
        bytes: [[u8; 16]; IDS_PER_CALL],
        used: usize,
        fetched: Instant,
        age_when_last_used: Duration,
    }

    impl Batch {
        fn fetch() -> Self {
            let mut bytes = [[0; 16]; IDS_PER_CALL];
            getrandom::fill(bytes.as_flattened_mut()).expect("the system gave no random bytes");
            Self {
                bytes,
                used: 0,
                fetched: Instant::now(),
                age_when_last_used: Duration::ZERO,
            }
        }

        fn take(&mut self, now: Instant) -> Option<Uuid> {
            let age = now.saturating_duration_since(self.fetched);
            if age > self.age_when_last_used + LONGEST_PAUSE {
                return None;
            }
            let random = u128::from_le_bytes(*self.bytes.get(self.used)?);
            self.used += 1;
            self.age_when_last_used = age;
            Some(Builder::from_random_bytes((random ^ age.as_nanos()).to_le_bytes()).into_uuid())
        }
    }

    thread_local! {
        /// It has no destructor, so it can be used in another thread-local's.
        static BATCH: RefCell<Option<Batch>> = const { RefCell::new(None) };
    }

    pub(crate) fn random_id() -> Uuid {
        let now = Instant::now();
        BATCH.with_borrow_mut(|batch| {
            let kept = batch.as_mut().and_then(|batch| batch.take(now));
            kept.or_else(|| batch.insert(Batch::fetch()).take(now))
                .expect("a new batch is neither stale nor used up")
        })
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn bytes_that_a_fork_could_have_copied_are_not_used() {
            let mut batch = Batch::fetch();
            let start = batch.fetched;
            assert!(batch.take(start + LONGEST_PAUSE).is_some());
            assert_eq!(batch.take(start + 3 * LONGEST_PAUSE), None);
        }

        #[test]
        fn two_copies_of_a_batch_give_different_ids_a_nanosecond_apart() {
            let mut parent = Batch::fetch();
            let (mut child, now) = (Batch { ..parent }, parent.fetched);
            assert_ne!(parent.take(now), child.take(now + Duration::from_nanos(1)));
        }
    }
}
