//! The payment provider's API.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, StatusCode};
use serde::Serialize;

const TIMEOUT: Duration = Duration::from_secs(10);
/// For a 429 that does not say how long to wait.
const USUAL_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Payments {
    client: Client,
    url: String,
}

pub enum Charge {
    Made,
    Declined,
    TooMany { retry_after: Duration },
}

#[derive(Serialize)]
struct NewCharge {
    amount: i32,
}

impl Payments {
    pub fn new(url: String) -> reqwest::Result<Self> {
        let client = Client::builder().timeout(TIMEOUT).build()?;
        Ok(Self { client, url })
    }

    /// The provider makes one charge for each `key`. After an error, even a time-out, the charge may
    /// have been made or be still on its way, so call this again with the same key.
    pub async fn charge(&self, key: &str, amount: i32) -> reqwest::Result<Charge> {
        let request = self.client.post(format!("{}/charges", self.url));
        let request = request
            .header("Idempotency-Key", key)
            .json(&NewCharge { amount });
        let response = request.send().await?;
        match response.status() {
            StatusCode::PAYMENT_REQUIRED => Ok(Charge::Declined),
            StatusCode::TOO_MANY_REQUESTS => {
                let header = response.headers().get(RETRY_AFTER);
                let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
                let retry_after = seconds.map_or(USUAL_PAUSE, Duration::from_secs);
                Ok(Charge::TooMany { retry_after })
            }
            _ => response.error_for_status().map(|_| Charge::Made),
        }
    }
}
