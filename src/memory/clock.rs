//! The backend's one clock, which follows one runtime at a time and survives a change of runtime.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::runtime::ambient::{self, RuntimeId};
use crate::runtime::{self, Runtime};

/// Where the builder said that time comes from.
#[derive(Clone)]
pub(super) enum Timing {
    Automatic,
    Chosen(Arc<dyn Runtime>),
    Manual,
}

impl Timing {
    pub fn is_manual(&self) -> bool {
        matches!(self, Self::Manual)
    }

    /// Reads the clock that the backend most likely follows. This is done before taking the lock,
    /// which keeps users' adapters out of it and makes it much less contended.
    #[inline]
    pub fn sample(&self) -> Sample {
        match self {
            Self::Manual => Sample::None,
            Self::Chosen(adapter) => Sample::Chosen(adapter.now()),
            Self::Automatic => match ambient::id() {
                Some(id) => Sample::Tokio(ambient::now(), id),
                None => Sample::Real(Instant::now()),
            },
        }
    }
}

impl fmt::Debug for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Automatic => "Automatic",
            Self::Chosen(_) => "Chosen",
            Self::Manual => "Manual",
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Sample {
    None,
    Chosen(Instant),
    Tokio(Instant, RuntimeId),
    Real(Instant),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Chosen,
    Adopted(RuntimeId),
    Fallback,
    /// The fallback, after a paused runtime has died. If the next runtime is paused too, the real
    /// time since the last call is not counted, so that virtual time stays exact across the two.
    Interlude,
}

struct Source {
    kind: Kind,
    runtime: Arc<dyn Runtime>,
    /// The runtime's reading at the moment the clock began to follow it.
    origin: Instant,
}

/// `now` is `base` plus the time that the source has run since its origin.
#[derive(Default)]
pub(super) struct Clock {
    /// `None` before the first call, and always on a manual clock.
    source: Option<Source>,
    base: Duration,
    now: Duration,
    /// The last runtime that the timer task died on. It would die there again.
    unfit: Option<RuntimeId>,
}

impl Clock {
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Catches up, if the sample is from the source that the clock follows. This is the usual case.
    #[inline]
    pub fn accept(&mut self, sample: &Sample) -> bool {
        let Some(source) = &self.source else {
            // A manual clock has nothing to catch up with. Any other has yet to start.
            return matches!(sample, Sample::None);
        };
        match (source.kind, sample) {
            (Kind::Adopted(id), Sample::Tokio(instant, caller)) if id == *caller => {
                self.tick(*instant)
            }
            (Kind::Chosen, Sample::Chosen(instant))
            | (Kind::Fallback | Kind::Interlude, Sample::Real(instant)) => self.tick(*instant),
            _ => return false,
        }
        true
    }

    /// Catches up by asking the source. The first call starts the clock.
    pub fn read(&mut self, timing: &Timing, sample: &Sample) {
        match &self.source {
            Some(source) => self.tick(source.runtime.now()),
            None => self.start(timing, sample),
        }
    }

    #[inline]
    fn tick(&mut self, instant: Instant) {
        if let Some(source) = &self.source {
            let run = instant.saturating_duration_since(source.origin);
            // A sample may be older than one that reached the lock first.
            self.now = self.now.max(self.base.saturating_add(run));
        }
    }

    fn start(&mut self, timing: &Timing, sample: &Sample) {
        match (timing, sample) {
            (Timing::Chosen(adapter), Sample::Chosen(instant)) => {
                self.follow(Kind::Chosen, Arc::clone(adapter), *instant);
            }
            (_, Sample::Tokio(instant, caller)) => {
                self.follow(Kind::Adopted(*caller), ambient::adapter(), *instant);
            }
            (_, Sample::Real(instant)) => {
                self.follow(Kind::Fallback, runtime::fallback(), *instant)
            }
            _ => {}
        }
    }

    /// Whether this call is from a paused runtime and ends an interlude, which is then not read.
    pub fn ends_interlude(&self, sample: &Sample) -> bool {
        matches!(&self.source, Some(source) if source.kind == Kind::Interlude)
            && matches!(sample, Sample::Tokio(..))
            && is_paused(&*ambient::adapter())
    }

    /// Changes to the caller's tokio runtime, unless delays tie the clock to another. Says whether
    /// it did.
    pub fn adopt(&mut self, sample: &Sample, next_deadline: Option<Duration>) -> bool {
        let (Some(source), Sample::Tokio(_, caller)) = (&self.source, sample) else {
            return false;
        };
        let stay = match source.kind {
            Kind::Adopted(id) => id == *caller || next_deadline.is_some(),
            Kind::Chosen | Kind::Fallback | Kind::Interlude => false,
        };
        if stay || self.unfit == Some(*caller) {
            return false;
        }
        // Not the sample's time: what has passed since then is counted on the old clock already.
        self.follow(Kind::Adopted(*caller), ambient::adapter(), ambient::now());
        true
    }

    /// Leaves a runtime that can no longer run the timer. False if there is nowhere else to go.
    pub fn fall_back(&mut self) -> bool {
        let kind = match &self.source {
            Some(Source {
                kind: Kind::Chosen, ..
            }) => Kind::Fallback,
            Some(Source {
                kind: Kind::Adopted(id),
                runtime,
                ..
            }) => {
                self.unfit = Some(*id);
                if is_paused(&**runtime) {
                    Kind::Interlude
                } else {
                    Kind::Fallback
                }
            }
            _ => return false,
        };
        self.follow(kind, runtime::fallback(), Instant::now());
        true
    }

    fn follow(&mut self, kind: Kind, runtime: Arc<dyn Runtime>, origin: Instant) {
        self.base = self.now;
        self.source = Some(Source {
            kind,
            runtime,
            origin,
        });
    }

    pub fn skip(&mut self, duration: Duration) {
        self.base = self.base.saturating_add(duration);
        self.now = self.now.saturating_add(duration);
    }

    pub fn runtime(&self) -> Option<&Arc<dyn Runtime>> {
        self.source.as_ref().map(|source| &source.runtime)
    }

    /// What the runtime's clock will read when this one reaches `deadline`.
    pub fn instant_of(&self, deadline: Duration) -> Option<Instant> {
        let origin = self.source.as_ref()?.origin;
        origin.checked_add(deadline.saturating_sub(self.base))
    }
}

/// Tokio does not tell, so see whether its clock stands still while the real one ticks.
fn is_paused(runtime: &dyn Runtime) -> bool {
    let before = runtime.now();
    let real = Instant::now();
    while Instant::now() == real {
        std::hint::spin_loop();
    }
    runtime.now() == before
}
