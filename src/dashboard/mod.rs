//! A live page onto a [`MemoryBackend`].
//!
//! `server` does the I/O and `guard` decides who may ask. `site` answers each request: with one of
//! the `pages`, or by handing one of the `commands` to `actions`. Pages are rendered whole. In the
//! browser, `assets/live.js` fetches the same address each second, and patches in what has changed.

mod actions;
mod activity;
mod bytes;
mod commands;
mod draft;
mod guard;
mod life;
mod links;
mod pages;
mod reply;
mod search;
mod server;
mod site;
mod skips;
mod stalls;
mod words;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::{fmt, io};

use self::server::Server;
use self::site::Site;
use crate::MemoryBackend;

/// # The dashboard
impl MemoryBackend {
    /// Serves a live page that shows this backend's queues and jobs, on 127.0.0.1 at `port`. Port 0
    /// picks a free one. See [local development](crate::guide::local_development).
    ///
    /// It runs on a thread of its own, so it works under any executor. Looking at the page changes
    /// nothing in the backend.
    ///
    /// ```
    /// let backend = membroker::MemoryBackend::builder().strict().build();
    /// let dashboard = backend.dashboard(0)?;
    /// println!("the queues are at {}", dashboard.url());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the port is taken, or the thread cannot be started.
    pub fn dashboard(&self, port: u16) -> io::Result<Dashboard> {
        let asked = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let listener = TcpListener::bind(asked).map_err(|error| {
            let message = format!("the dashboard cannot listen on {asked}: {error}");
            io::Error::new(error.kind(), message)
        })?;
        Ok(Dashboard {
            address: listener.local_addr()?,
            _server: Server::start(listener, Site::new(self.clone()))?,
        })
    }
}

/// Serves the page until it is dropped. Made by [`MemoryBackend::dashboard`].
///
/// Dropping it ends an outage that was started from the page, frees the port, and waits for its
/// thread to end. That takes as long as the one page that it may be rendering.
#[must_use = "the page is served until this is dropped: keep it with `let dashboard = ...`"]
pub struct Dashboard {
    address: SocketAddr,
    _server: Server,
}

impl Dashboard {
    /// The page's address, such as `http://127.0.0.1:7070/`.
    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }
}

impl fmt::Debug for Dashboard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dashboard")
            .field("url", &self.url())
            .finish_non_exhaustive()
    }
}
