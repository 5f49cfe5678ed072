//! The contract of [`Backend`], as tests that any implementation can run.
//!
//! Implement [`Harness`], and [`tests!`] gives one test for each [`Case`]. The cases need no
//! particular executor. [The guide](crate::guide::backends#testing-it) has a whole harness.
//!
//! A failure shows only the fields that differ. It names each message by its payload, and adds `*` if the
//! message is redelivered. A call that hangs or panics is a failure like any other.
//!
//! ```text
//! a_retry_sends_next_as_given failed
//!     rule: `ack` finishes a message. `retry` and `defer` send `next` to `next.queue` exactly as ...
//! expected: an envelope with attempt: 7
//!     came: an envelope with attempt: 8
//!    calls: declare(q1)
//!           publish(`a` to q1)
//!           declare(q2)
//!           consume(q1, prefetch 1) as consumer 1
//!           consumer 1 gets the delivery `a`
//!           `a`.retry(`next` to q2, priority 3, attempt 7, deferrals 4, 1 header, delay 300ms)
//!           pass_time(300ms)
//!           consume(q2, prefetch 1) as consumer 2
//!           consumer 2 gets the delivery `next`
//! ```

mod calls;
mod cases;
mod client;
mod compare;
mod list;
mod macros;
mod probe;
mod receiving;
mod scheduling;
mod stop;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

#[doc(hidden)]
pub use self::cases::CaseName;
#[doc(hidden)]
pub use self::macros::run_as_test;
use self::probe::Probe;
use self::stop::{Checked, Stop};
#[doc(inline)]
pub use crate::__conformance_tests as tests;
use crate::support::racing::{Tie, within};
use crate::support::text::{Span, panic_text};
use crate::{Admin, Backend, Envelope, Result};

/// A short patience is meant for one call, and some cases make hundreds.
const LEAST_TIME_FOR_A_CASE: Duration = Duration::from_secs(60);

/// A backend under test, with the few things that [`Backend`] cannot do to it.
///
/// Each case needs a fresh harness, because it may close the backend. Cases use queue names of
/// their own, so harnesses can share a broker and run in parallel.
#[async_trait]
pub trait Harness: Send + Sync {
    /// The backend: open, and the same one on every call.
    fn backend(&self) -> &dyn Backend;

    /// Lets `duration` go by on the backend's clock: sleep, or advance a virtual one.
    async fn pass_time(&self, duration: Duration);

    /// The dead letters of `queue`, oldest first, each with its reason.
    async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>>;

    /// Breaks the backend's connection, leaving the broker reachable for a new one.
    ///
    /// Without this, the cases about a lost connection are skipped. With it, pass `with_cuts` to
    /// [`tests!`].
    async fn cut_connection(&self) -> Cut {
        Cut::Unsupported
    }

    /// Connects another client to the same broker. Closing it must leave
    /// [`backend`](Self::backend) open. With this, pass `with_second_client` to [`tests!`].
    ///
    /// ```
    /// # use membroker::{Backend, MemoryBackend};
    /// # struct Mine(MemoryBackend);
    /// # impl Mine {
    /// async fn second_client(&self) -> Option<Box<dyn Backend>> {
    ///     Some(Box::new(self.0.connect()))
    /// }
    /// # }
    /// ```
    async fn second_client(&self) -> Option<Box<dyn Backend>> {
        None
    }

    /// The same object as [`backend`](Self::backend), as an [`Admin`]. With this, pass `with_admin`
    /// to [`tests!`].
    ///
    /// ```
    /// # use membroker::{Admin, MemoryBackend};
    /// # struct Mine(MemoryBackend);
    /// # impl Mine {
    /// fn admin(&self) -> Option<&dyn Admin> {
    ///     Some(&self.0)
    /// }
    /// # }
    /// ```
    fn admin(&self) -> Option<&dyn Admin> {
        None
    }

    /// Runs one of several competing consumers to its end.
    ///
    /// By default they share the case's task, so they overlap only where the backend awaits. Spawn
    /// them on several threads to find races between threads too.
    ///
    /// ```
    /// # use futures::future::BoxFuture;
    /// # struct Mine;
    /// # impl Mine {
    /// async fn run_in_parallel(&self, consumer: BoxFuture<'static, ()>) {
    ///     tokio::spawn(consumer).await.unwrap();
    /// }
    /// # }
    /// ```
    async fn run_in_parallel(&self, consumer: BoxFuture<'static, ()>) {
        consumer.await;
    }

    /// Removes the queues that a case has named, and their dead letters. It is called after a
    /// failure too. Some may never have been created, and the backend may be closed.
    async fn clean_up(&self, queues: &[String]) {
        let _ = queues;
    }

    /// The real time that a case waits for one call or one delivery: 10 seconds unless overridden.
    ///
    /// A whole case gets twelve times as long, and at least a minute. A delay may end late by a
    /// fifth of this, and at least by 2 seconds.
    fn patience(&self) -> Duration {
        Duration::from_secs(10)
    }
}

/// What [`Harness::cut_connection`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cut {
    /// The connection is broken.
    Made,
    /// This harness cannot break it.
    Unsupported,
}

/// How a [`Case`] ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "a case reports a failure here, and does not panic"]
pub enum Outcome {
    /// The backend did as the contract says.
    Passed,
    /// The harness lacks something that the case needs. The text says what.
    Skipped(String),
    /// The backend broke the contract. The text gives the rule, what was expected, what came, and
    /// the calls that led to it.
    Failed(String),
}

/// One check of one rule. [`tests!`] is the usual way to run them; this is for a runner of your own.
///
/// ```
/// use membroker::conformance::{Case, Harness, Outcome};
///
/// async fn report<H: Harness>(fresh: impl Fn() -> H) {
///     for case in Case::all() {
///         let outcome: Outcome = case.run(&fresh()).await;
///         println!("{}: {outcome:?}", case.name());
///     }
/// }
/// ```
pub struct Case {
    name: &'static str,
    rule: &'static str,
    needs_eager_dispatch: bool,
    check: for<'a> fn(&'a Probe<'a>) -> BoxFuture<'a, Checked>,
}

impl Case {
    /// Every case but the [opt-in](Self::opt_in) ones. Later releases may add to them.
    pub fn all() -> &'static [Case] {
        cases::ALL
    }

    /// The cases that need [`Harness::second_client`] or [`Harness::admin`], and are
    /// [skipped](Outcome::Skipped) without it.
    ///
    /// ```
    /// use membroker::conformance::Case;
    ///
    /// for case in Case::all().iter().chain(Case::opt_in()) {
    ///     println!("{}", case.name());
    /// }
    /// ```
    pub fn opt_in() -> &'static [Case] {
        cases::OPT_IN
    }

    /// Whether it fails a correct backend that fetches only when it is polled. These are the cases
    /// that `pull_based` leaves out of [`tests!`].
    ///
    /// ```
    /// use membroker::conformance::Case;
    ///
    /// let mut pull_based = Case::all().iter().filter(|case| !case.needs_eager_dispatch());
    /// assert!(pull_based.all(|case| case.name() != "consumers_take_turns"));
    /// ```
    pub fn needs_eager_dispatch(&self) -> bool {
        self.needs_eager_dispatch
    }

    /// The name of the test that [`tests!`] makes for it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Runs the case on a fresh harness, then cleans up.
    ///
    /// A panic, or a future that is not ready in time, is a failure. Only code that blocks its
    /// thread can keep this from returning.
    pub async fn run(&self, harness: &dyn Harness) -> Outcome {
        let probe = Probe::new(harness);
        let limit = harness
            .patience()
            .saturating_mul(12)
            .max(LEAST_TIME_FOR_A_CASE);
        let checked = guarded(limit, "the case", (self.check)(&probe)).await;
        let cleaned = guarded(limit, "`clean_up`", async {
            harness.clean_up(&probe.calls.queues()).await;
            Ok(())
        });
        match checked.and(cleaned.await) {
            Ok(()) => Outcome::Passed,
            Err(Stop::Unsupported(what)) => Outcome::Skipped(format!("the harness cannot {what}")),
            Err(Stop::Mismatch { expected, came }) => Outcome::Failed(format!(
                "{} failed\n    rule: {}\nexpected: {expected}\n    came: {came}\n   calls: {}",
                self.name,
                self.rule,
                probe.calls.list("          ")
            )),
        }
    }
}

async fn guarded(limit: Duration, what: &str, work: impl Future<Output = Checked>) -> Checked {
    let work = AssertUnwindSafe(work).catch_unwind();
    let came = match within(limit, Tie::LimitWins, work).await {
        Some(Ok(checked)) => return checked,
        Some(Err(panic)) => {
            let text = panic_text(&*panic);
            format!("a panic: {}", text.unwrap_or("(no message)"))
        }
        None => format!("no end after {}", Span(limit)),
    };
    Err(Stop::mismatch(format!("{what} to finish"), came))
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Case").field(&self.name).finish()
    }
}
