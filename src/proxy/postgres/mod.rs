//! PostgreSQL.
//!
//! The proxy logs in by itself, and lends a `Session` to each client's `connection`. It cuts what the
//! client sends into a `Batch` at a time, and the scope's `Loans` carry each out.

mod answer;
mod batch;
mod catalogue;
mod clock;
mod connection;
mod conninfo;
mod database;
mod digest;
mod handshake;
mod loan;
mod loans;
mod locks;
mod login;
mod messages;
mod pool;
mod session;
mod sql;
mod statements;
mod target;
mod temporary;
mod wire;

use std::net::SocketAddr;
use std::sync::Arc;

use futures::future::BoxFuture;

pub(super) use self::database::Database as Postgres;
use super::client::Client;
use super::link::Link;
use super::server::Server;

impl Server for Postgres {
    fn url(&self, address: SocketAddr) -> String {
        self.target.url_at(address, &self.proxy_password)
    }

    fn serve(self: Arc<Self>, socket: Link, client: Client) -> BoxFuture<'static, ()> {
        Box::pin(connection::serve(self, socket, client))
    }
}
