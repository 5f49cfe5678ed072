use crate::conformance::probe::{Probe, SHORT_DELAY};
use crate::conformance::stop::Checked;
use crate::{Envelope, Error};

pub const RULE: &str = "When a settle fails before it has acked, and the backend is open, the \
    original is put back.";

pub async fn a_failed_retry_or_deferral_puts_the_original_back(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a"]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let (nowhere, invalid) = (Envelope::new("", "next"), Error::Invalid("...".into()));

    let [a] = probe.receives(&mut stream, ["a"]).await?;
    probe
        .fails("retry", &invalid, a.retry(nowhere.clone(), SHORT_DELAY))
        .await?;
    let [a] = probe.receives(&mut stream, ["a*"]).await?;
    probe
        .fails("defer", &invalid, a.defer(nowhere, SHORT_DELAY))
        .await?;
    probe.receives(&mut stream, ["a*"]).await.map(drop)
}
