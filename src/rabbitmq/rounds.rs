//! One request that serves many callers, each of whom needs it to be sent after they have asked.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::tasks::run_to_end;
use super::transport::refusal::copy_of;
use crate::Result;
use crate::support::locking::lock;

/// Any of its callers can drive it, so none depends on another being polled.
type Round = Shared<BoxFuture<'static, Arc<Result<()>>>>;

#[derive(Default)]
pub(super) struct Rounds(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    sent: Option<Round>,
    /// It waits for the answer to `sent`, and serves all who ask until then.
    unsent: Option<Round>,
}

impl Rounds {
    /// Gives the outcome of a request that has yet to begin: another caller's, or else this one.
    pub async fn join(
        &self,
        request: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<()> {
        let round = {
            let State { sent, unsent } = &mut *lock(&self.0);
            let round = unsent.get_or_insert_with(|| self.after(sent.clone(), request));
            round.clone()
        };
        (*run_to_end(round).await)
            .as_ref()
            .map_err(copy_of)
            .copied()
    }

    fn after(
        &self,
        earlier: Option<Round>,
        request: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Round {
        let state = Arc::clone(&self.0);
        let round = async move {
            if let Some(earlier) = earlier {
                earlier.await;
            }
            {
                let mut state = lock(&state);
                state.sent = state.unsent.take();
            }
            Arc::new(request.await)
        };
        round.boxed().shared()
    }
}

#[cfg(test)]
mod tests {
    use futures::channel::oneshot;
    use futures::executor::block_on;
    use futures::poll;

    use super::*;
    use crate::Error;

    #[test]
    fn those_who_ask_during_a_request_share_the_next_one_and_not_its_outcome() {
        block_on(async {
            let rounds = Rounds::default();
            let (answer, answered) = oneshot::channel();
            let mut first = rounds.join(async { answered.await.unwrap() }).boxed();
            assert!(poll!(&mut first).is_pending());
            let mut second = rounds.join(async { Err(Error::Disconnected) }).boxed();
            let mut third = rounds.join(async { unreachable!() }).boxed();
            assert!(poll!(&mut second).is_pending() && poll!(&mut third).is_pending());

            answer.send(Ok(())).unwrap();
            assert!(matches!(third.await, Err(Error::Disconnected)));
            assert!(matches!(second.await, Err(Error::Disconnected)));
            first.await.unwrap();
            rounds.join(async { Ok(()) }).await.unwrap();
        });
    }
}
