//! The two ways into a runtime in which proxies work.

use std::error::Error;

use super::scope::{InSearch, Scope};
use crate::explore::{Counterexample, Explorer, Run, Summary};

/// Runs an ordinary test on a new tokio runtime, whose clock is paused and waits for the proxies.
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
/// Inside a tokio runtime. Also if a server behind a proxy breaks or says nothing for 30 s, or if a
/// client does not speak its proxy's protocol.
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    refuse_a_runtime("proxy::block_on");
    run(None, future)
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
        self.check_on(|future| run(Some(InSearch), future), scenario)
    }
}

#[track_caller]
fn run<F: Future>(search: Option<InSearch>, future: F) -> F::Output {
    match Scope::run(search, future) {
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
