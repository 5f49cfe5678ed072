//! The two ways into a runtime in which proxies work.

use std::error::Error;
use std::sync::Arc;

use super::scope::{Scope, Test};
use super::wall_clock;
use crate::explore::{Counterexample, Explorer, Run, Summary};

/// Runs an ordinary test on a new tokio runtime, whose clock is paused and waits for the proxies.
///
/// [The date](crate::guide::services#time) follows that clock, in `SystemTime::now()` and in SQL.
///
/// Call it from a plain `#[test]`. When `future` ends, its tasks are dropped and its sessions on the
/// servers are ended.
///
/// ```
/// use std::time::Duration;
///
/// membroker::proxy::block_on(async {
///     let start = tokio::time::Instant::now();
///     tokio::time::sleep(Duration::from_secs(3600)).await;
///     assert_eq!(start.elapsed(), Duration::from_secs(3600));
/// });
/// ```
///
/// # Panics
///
/// Inside a tokio runtime. Also if a server behind a proxy breaks or says nothing for 30 s, if a
/// client does not speak its proxy's protocol, or if SQL reads the real clock while a minute is skipped.
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    refuse_a_runtime("proxy::block_on");
    run(Test::ordinary(), future)
}

impl Explorer {
    /// Like [`check`](Self::check), for a service that reaches its servers through a
    /// [`Proxy`](super::Proxy). Each request to a [`url_for`](super::Proxy::url_for) address is a point.
    ///
    /// Call it from a plain `#[test]`. Each run has a paused tokio runtime of its own, so the service
    /// may use `tokio::spawn` and `tokio::time`. The defaults are those of [`real_io`](Self::real_io).
    /// [The guide](crate::guide::services) has a whole test.
    ///
    /// # Errors
    ///
    /// As for `check`. Also if no request came through a `url_for` address.
    ///
    /// # Panics
    ///
    /// As [`proxy::block_on`](block_on) does.
    #[cfg_attr(docsrs, doc(cfg(feature = "proxy")))]
    #[track_caller]
    pub fn check_with_proxies(
        self,
        scenario: impl AsyncFnMut(Run) -> Result<(), Box<dyn Error>>,
    ) -> Result<Summary, Counterexample> {
        refuse_a_runtime("check_with_proxies");
        let test = Test::search();
        let mut summary = self.check_on(Arc::new(move |future| run(test, future)), scenario)?;
        if !wall_clock::can_be_set() {
            summary.note_a_real_wall_clock();
        }
        Ok(summary)
    }
}

#[track_caller]
fn run<F: Future>(test: Test, future: F) -> F::Output {
    match Scope::run(test, future) {
        Ok(output) => output,
        Err(breakage) => panic!("{breakage}"),
    }
}

#[track_caller]
fn refuse_a_runtime(function: &str) {
    assert!(
        tokio::runtime::Handle::try_current().is_err(),
        "`{function}` starts a tokio runtime of its own, and so cannot be called inside one.\nCall it \
         from a plain `#[test]`, and not from `#[tokio::test]` or `proxy::block_on`."
    );
}
