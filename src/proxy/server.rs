//! What a protocol must provide.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::client::Client;
use super::link::Link;

/// A server that has said nothing for this long has broken.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// A real server, and the way to speak to it.
///
/// It blocks the thread while the server works. That alone keeps the paused clock still, and makes
/// requests take turns.
pub(super) trait Server: Send + Sync + 'static {
    /// The URL for a client of the proxy at `address`.
    fn url(&self, address: SocketAddr) -> String;

    /// Whether its answers can have the proxy's address, which must then outlive its process.
    fn gives_out_links(&self) -> bool {
        false
    }

    /// Serves one connection.
    fn serve(self: Arc<Self>, socket: Link, client: Client) -> BoxFuture<'static, ()>;
}
