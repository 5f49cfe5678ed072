//! The wording of `Stuck` and of `{:#?}`.

mod causes;
mod layout;
mod progress;
#[cfg(feature = "tokio")]
mod workers;

use membroker::{Envelope, MemoryBackend, Uuid};

use crate::support::*;

fn impatient() -> MemoryBackend {
    manual().wait_timeout(5 * MILLI).build()
}

fn known_job(queue: &str, payload: impl AsRef<[u8]>) -> Envelope {
    let mut envelope = Envelope::new(queue, payload);
    envelope.id = Uuid::from_u128(0xabcd_0001 << 96);
    envelope
}

async fn why_not_idle(backend: &MemoryBackend) -> String {
    backend.wait_idle().await.unwrap_err().to_string()
}
