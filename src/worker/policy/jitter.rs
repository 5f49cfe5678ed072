use std::time::Duration;

/// Spreads delays out. It is seeded, so that a test's times are the same in every run.
pub(super) struct Jitter(u32);

impl Jitter {
    /// Fractions of 2^32. Steps of an irrational size keep successive values far apart. The two
    /// sizes differ, so that no worker repeats another's values.
    const STEP_PER_SEED: u32 = 0x6a09_e667;
    const STEP_PER_USE: u32 = 0x9e37_79b9;

    pub fn new(seed: u64) -> Self {
        Self((seed as u32).wrapping_mul(Self::STEP_PER_SEED))
    }

    /// Takes off up to a fifth.
    pub fn shorten(&mut self, delay: Duration) -> Duration {
        delay - self.up_to(delay / 5)
    }

    /// Scales by 0.5 to 1.5.
    pub fn spread(&mut self, delay: Duration) -> Duration {
        delay / 2 + self.up_to(delay)
    }

    /// In whole milliseconds.
    fn up_to(&mut self, most: Duration) -> Duration {
        let millis = (most.as_millis() as u64 * u64::from(self.0)) >> 32;
        self.0 = self.0.wrapping_add(Self::STEP_PER_USE);
        Duration::from_millis(millis)
    }
}
