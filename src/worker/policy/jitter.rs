use std::time::Duration;

/// Spreads delays out. Ids are random, so they would make a test's times differ from run to run.
pub(super) struct Jitter(u32);

impl Jitter {
    /// Fractions of 2^32. Steps of an irrational size leave wide gaps between any run of values,
    /// and with two sizes no worker follows in another's steps.
    const STEP_PER_SEED: u32 = 0x6a09_e667;
    const STEP_PER_USE: u32 = 0x9e37_79b9;

    pub fn new(seed: u64) -> Self {
        Self((seed as u32).wrapping_mul(Self::STEP_PER_SEED))
    }

    /// Takes off up to a fifth, in whole milliseconds.
    pub fn shorten(&mut self, delay: Duration) -> Duration {
        let most = (delay / 5).as_millis() as u64;
        let cut = Duration::from_millis((most * u64::from(self.0)) >> 32);
        self.0 = self.0.wrapping_add(Self::STEP_PER_USE);
        delay - cut
    }
}
