//! Searches for the crash, outage or slow call that breaks a worker, and replays it.
//!
//! [The guide](crate::guide::exploring) has a whole test, and says what a pass proves.
//!
//! ```
//! use membroker::explore::{Explorer, Mishap};
//! use membroker::{Backend, Envelope, Error, QueueConfig};
//!
//! let search = Explorer::thorough().without(Mishap::Cut).check(async |run| {
//!     run.backend().declare(&[QueueConfig::new("orders")]).await?;
//!     let shop = run.spawn("shop", |process| async move {
//!         let _ignored = process.publish(&Envelope::new("orders", "42"), None).await;
//!         Ok::<_, Error>(())
//!     });
//!     shop.await;
//!     match run.backend().pending("orders") {
//!         0 => Err("the order is lost".into()),
//!         _ => Ok(()),
//!     }
//! });
//! let found = futures::executor::block_on(search).unwrap_err();
//! assert_eq!(found.mishaps(), [Mishap::Refused]);
//! assert_eq!(found.schedule(), "shop:publish:orders:1:refused");
//! ```

// `search` chooses the schedules, `sim` runs one, and `report` tells what came of it.
mod action;
mod description;
mod explorer;
mod mishap;
mod report;
mod scene;
mod schedule;
mod search;
mod sim;
mod site;
mod trace;
mod world;

pub use self::explorer::Explorer;
pub use self::mishap::Mishap;
pub use self::report::{Counterexample, Summary};
#[cfg(feature = "proxy")]
pub(crate) use self::sim::{Arrival, Requester, Sequel};
pub use self::sim::{Exit, Process, Run, effect, try_effect};
