use std::error::Error;
use std::time::Duration;

use super::mishap::Mishap;
use super::report::{Counterexample, Summary};
use super::search::{self, Budget, Settings};
use super::sim::{Host, Run};
use super::world::World;
use crate::queue::MAX_BROKER_DELAY;
use crate::{MemoryBackend, MemoryBackendBuilder};

/// What holds unless it is set.
struct Defaults {
    budget: Budget,
    lasting: Duration,
    wait_timeout: Duration,
}

const IN_MEMORY: Defaults = Defaults {
    budget: Budget::InAll(10_000),
    // Longer than the locks, leases and time-outs that people set.
    lasting: Duration::from_secs(2 * 3_600),
    wait_timeout: Duration::from_secs(2),
};

/// Each run costs real queries, and so does each tick of a poller.
const REAL_IO: Defaults = Defaults {
    budget: Budget::BeyondSingles(1_000),
    lasting: Duration::from_secs(120),
    wait_timeout: Duration::from_secs(30),
};

/// Runs a scenario with no mishap, then with each one, then with each pair, until a run fails.
///
/// ```
/// use membroker::explore::{Explorer, Mishap};
///
/// let deeper = Explorer::thorough().max_mishaps(3).max_runs(100_000).without(Mishap::Stall);
/// let again = Explorer::thorough().replay("billing:ack:orders:1:crash-before");
/// ```
#[derive(Clone, Debug)]
#[must_use = "an explorer does nothing until `check` is awaited"]
pub struct Explorer {
    world: World,
    max_mishaps: usize,
    max_runs: Option<usize>,
    lasting: Option<Duration>,
    only: Option<Vec<Mishap>>,
    without: Vec<Mishap>,
    replay: Option<String>,
    backend: Option<MemoryBackendBuilder>,
}

impl Default for Explorer {
    fn default() -> Self {
        Self::thorough()
    }
}

impl Explorer {
    /// A search with every [`Mishap`], those that last too: slow calls, outages, deploys, late
    /// duplicates and a second replica. It tries up to 2 mishaps in a run, and 10,000 runs.
    ///
    /// Any panic fails it: in a process, in a [`Worker`](crate::Worker)'s handler, or in a task.
    ///
    /// Later releases may make it stricter, so a test that passes today may then find a bug.
    pub fn thorough() -> Self {
        Self {
            world: World::InMemory,
            max_mishaps: 2,
            max_runs: None,
            lasting: None,
            only: None,
            without: Vec::new(),
            replay: None,
            backend: None,
        }
    }

    /// How long [`Slow`](Mishap::Slow), [`Down`](Mishap::Down) and [`Echo`](Mishap::Echo) last. The
    /// default is 2 hours. Choose more than your longest lock or time-out, and no more than your
    /// retries are meant to outlast.
    ///
    /// On real servers it is 2 minutes. Through proxies the default also allows for leases: if a crash
    /// sets the work back by longer than that, each single `Slow` is tried again so as to outlast it.
    ///
    /// # Panics
    ///
    /// If `length` is 0, or over 365 days.
    #[track_caller]
    pub fn lasting(mut self, length: Duration) -> Self {
        assert!(
            !length.is_zero() && length <= MAX_BROKER_DELAY,
            "`lasting` is {length:?}, and must be above 0 and at most 365 days"
        );
        self.lasting = Some(length);
        self
    }

    /// For a scenario whose effects are real I/O, such as queries to a database. A tokio service on PostgreSQL
    /// needs none of this: see [proxies](crate::guide::services).
    ///
    /// 1. Write a `#[tokio::test]` without `start_paused`.
    /// 2. Wrap each query in [`try_effect`](super::try_effect). Do the same for taking a connection from the
    ///    pool, for `begin` and `commit`, and for the scenario's own queries.
    /// 3. Empty the tables at the start of the scenario, and give each test a schema of its own.
    /// 4. Sleep with `runtime::sleep`, and start tasks with `runtime::spawn`.
    ///
    /// One pool can serve the whole search. Queries take turns while the clock stands still, and one that blocks
    /// on a lock lets the others and the clock go on. A crash drops the process's futures at once, so its
    /// transactions roll back. A failing run is repeated at a slower pace, and only that result counts. A query
    /// may take up to a second without failing a run.
    ///
    /// By default the search tries every single mishap and 1,000 runs more, [`lasting`](Self::lasting) is
    /// 2 minutes, and a run is stuck after 30 s without progress.
    ///
    /// # Limits
    ///
    /// - **Tokio's time-outs never fire**, since they follow the real clock. That includes those inside a pool
    ///   or an HTTP client. Only `runtime::timeout` follows the run's clock.
    /// - **A shared pool keeps a dead process's session open**, with its advisory locks. If your code takes
    ///   such locks, give each process a pool of its own.
    /// - **The database's own clock is not paused.** `now()` in SQL barely moves during a run, so a lease or a
    ///   due time that is computed there never runs out. Pass the time in from your code.
    /// - **A query outside an effect is invisible.** No mishap can reach it, and the clock may jump past it.
    pub fn real_io(mut self) -> Self {
        self.world = World::RealIo;
        self
    }

    /// The most mishaps in one run.
    pub fn max_mishaps(mut self, mishaps: usize) -> Self {
        self.max_mishaps = mishaps;
        self
    }

    /// The most schedules to try. If there are more, they are sampled, and the [`Summary`] and a line
    /// on standard error say so. A search that takes over 10 s reports its progress there too.
    ///
    /// # Panics
    ///
    /// If `runs` is 0.
    #[track_caller]
    pub fn max_runs(mut self, runs: usize) -> Self {
        assert!(runs > 0, "`max_runs` is 0, and must be at least 1");
        self.max_runs = Some(runs);
        self
    }

    /// Leaves out one kind of mishap. Call it again for another.
    pub fn without(mut self, mishap: Mishap) -> Self {
        self.without.push(mishap);
        self
    }

    /// Tries only these kinds of mishap. [`without`](Self::without) still applies. The search fails
    /// if none of them can happen.
    ///
    /// ```
    /// use membroker::explore::{Explorer, Mishap};
    ///
    /// let races = Explorer::thorough().only([Mishap::Stall, Mishap::Slow]).max_mishaps(3);
    /// ```
    pub fn only(mut self, mishaps: impl IntoIterator<Item = Mishap>) -> Self {
        self.only = Some(Vec::from_iter(mishaps));
        self
    }

    /// Runs only this [schedule](Counterexample::schedule). The variable `MEMBROKER_REPLAY` does the
    /// same for every explorer that has none.
    pub fn replay(mut self, schedule: &str) -> Self {
        self.replay = Some(schedule.to_owned());
        self
    }

    /// The settings of each run's backend, in place of `strict` and a `wait_timeout` of 2 s.
    /// They replace both, so ask for `strict` again.
    pub fn backend(mut self, builder: MemoryBackendBuilder) -> Self {
        self.backend = Some(builder);
        self
    }

    /// Searches for a schedule of mishaps under which `scenario` fails.
    ///
    /// It is cancel safe: dropping it drops the run in progress.
    ///
    /// # Errors
    ///
    /// A [`Counterexample`] for the first run that panics, returns `Err` or gets stuck, which is
    /// among those with the fewest mishaps. Also if the scenario has no point or is not
    /// deterministic, or if a schedule to replay is malformed or does not fit it.
    pub async fn check(
        self,
        scenario: impl AsyncFnMut(Run) -> Result<(), Box<dyn Error>>,
    ) -> Result<Summary, Counterexample> {
        search::check(self.settings(Host::Ambient), scenario).await
    }

    /// A search through proxies. `block_on` drives each run, on a runtime of that run's own.
    #[cfg(feature = "proxy")]
    pub(crate) fn check_on(
        mut self,
        block_on: super::sim::BlockOn,
        scenario: impl AsyncFnMut(Run) -> Result<(), Box<dyn Error>>,
    ) -> Result<Summary, Counterexample> {
        self.world = World::Proxied;
        let search = search::check(self.settings(Host::Blocking(block_on)), scenario);
        let mut search = std::pin::pin!(search);
        // It waits for nothing, and only yields between runs. An executor here would clash with one
        // in the scenario.
        loop {
            if let Some(outcome) = futures::FutureExt::now_or_never(search.as_mut()) {
                return outcome;
            }
        }
    }

    fn settings(self, host: Host) -> Settings {
        let defaults = if self.world.is_real() {
            REAL_IO
        } else {
            IN_MEMORY
        };
        let strict = || {
            MemoryBackend::builder()
                .strict()
                .wait_timeout(defaults.wait_timeout)
        };
        Settings {
            host,
            world: self.world,
            max_mishaps: self.max_mishaps,
            budget: self.max_runs.map_or(defaults.budget, Budget::InAll),
            lasting: self.lasting.unwrap_or(defaults.lasting),
            outlasts_leases: self.world == World::Proxied && self.lasting.is_none(),
            only: self.only,
            without: self.without,
            replay: self.replay,
            backend: self.backend.unwrap_or_else(strict),
        }
    }
}
