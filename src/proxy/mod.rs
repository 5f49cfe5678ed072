//! A real database, or an HTTP mock, on a paused clock and under the explorer.
//!
//! Give your service a [`Proxy`]'s address in place of the server's. The clock then stands still while
//! the server works, and the explorer can strike at each request. The service's code does not change.
//! [The guide](crate::guide::services) goes from a first test to a search.
//!
//! ```no_run
//! use membroker::proxy::{self, Proxy};
//!
//! # async fn serve(_: String) {}
//! let db = Proxy::postgres("db", "postgres://app:secret@localhost/test")?;
//! proxy::block_on(async {
//!     tokio::spawn(serve(db.url()));
//!     tokio::time::sleep(std::time::Duration::from_secs(3600)).await; // takes no real time
//! });
//! # Ok::<(), membroker::Error>(())
//! ```

// A protocol implements `server::Server`, and needs nothing else changed.
mod client;
mod entry;
mod handle;
mod http;
mod link;
mod postgres;
mod scope;
mod server;
mod urls;
mod wall_clock;

pub use self::entry::block_on;
pub use self::handle::Proxy;
