//! Giving up on a future. The limits here are in real time, whatever the runtime's clock does.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use futures_timer::Delay;

/// What happens when the work and its limit are both ready.
pub(crate) enum Tie {
    /// An answer that is there counts, however late the caller comes for it.
    #[cfg(feature = "rabbitmq")]
    WorkWins,
    /// The limit's wake-up cannot rescue work that has lost its own.
    #[cfg(feature = "conformance")]
    LimitWins,
}

/// The output of `work`, or `None` after `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    tie: Tie,
    work: impl Future<Output = T>,
) -> Option<T> {
    let limit = Delay::new(limit);
    match tie {
        #[cfg(feature = "rabbitmq")]
        Tie::WorkWins => unless(limit, work).await.ok(),
        #[cfg(feature = "conformance")]
        Tie::LimitWins => unless(work, limit).await.err(),
    }
}

/// The output of `work`, or that of `stop` if it is ready first. `work` wins a tie.
pub(crate) async fn unless<T, E>(
    stop: impl Future<Output = E>,
    work: impl Future<Output = T>,
) -> Result<T, E> {
    match select(pin!(work), pin!(stop)).await {
        Either::Left((output, _)) => Ok(output),
        Either::Right((cause, _)) => Err(cause),
    }
}
