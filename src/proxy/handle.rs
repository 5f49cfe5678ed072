use std::fmt;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;

use futures::future::select;
use tokio::net::{TcpListener, TcpSocket};

use super::client::{Client, while_alive};
use super::http::Http;
use super::link::Link;
use super::postgres::Postgres;
use super::scope::{Address, Scope};
use super::server::Server;
use crate::explore::{Process, Requester};
use crate::queue::QueueName as Name;
use crate::support::locking::lock;
use crate::{Error, Result};

/// A connection that found the backlog full would try again in real time, which the clock jumps past.
const BACKLOG: u32 = 1_024;

/// Stands between a service and a real server, in [`block_on`](super::block_on) and in
/// [`check_with_proxies`](crate::explore::Explorer::check_with_proxies).
///
/// A request takes no paused time, and requests take turns. One proxy can be made anywhere and serve
/// many tests and runs, and its clones are the same proxy. It listens only on the loopback.
#[derive(Clone)]
pub struct Proxy(Arc<Inner>);

struct Inner {
    name: Arc<str>,
    server: Arc<dyn Server>,
}

impl Proxy {
    /// A proxy for a new, empty database on the PostgreSQL server at `url`, whose user must be allowed
    /// to create one. `name` stands for it in reports and schedules.
    ///
    /// The database is dropped with the last clone of the proxy. If the test is killed first, a later
    /// call drops it. Its commits do not wait for the disk. This call blocks, and so does that drop.
    ///
    /// ```no_run
    /// use membroker::proxy::Proxy;
    ///
    /// let db = Proxy::temporary_postgres("db", "postgres://app:secret@localhost/postgres")?;
    /// # Ok::<(), membroker::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`postgres`](Self::postgres).
    pub fn temporary_postgres(name: &str, url: &str) -> Result<Self> {
        Self::new(name, || Postgres::temporary(name, url))
    }

    /// A proxy for the PostgreSQL database at `url`. `name` stands for it in reports and schedules.
    ///
    /// `url` can also be a `key=value` string. What it leaves out comes from `PGHOST`, `PGPORT` and the other
    /// variables, as it does for sqlx and libpq.
    ///
    /// It logs in at once, and blocks until it has. It keeps its sessions on the server for later
    /// runs, so drop it before you drop the database.
    ///
    /// It adds a schema `membroker`, whose functions give SQL [the test's date](crate::guide::services#time).
    /// A default, view or function that you make through the proxy depends on that schema if it reads
    /// the clock. Without a proxy it reads the real one.
    ///
    /// ```no_run
    /// let db = membroker::proxy::Proxy::postgres("db", "postgres://app:secret@localhost/test")?;
    /// # Ok::<(), membroker::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Invalid`](Error::Invalid) if `name` is empty or has a `/`, if the URL is malformed or
    /// demands TLS or a Unix socket, if a pooler such as PgBouncer answers, or if the server refuses the login
    /// or the schema. [`Backend`](Error::Backend) if
    /// the server cannot be reached.
    pub fn postgres(name: &str, url: &str) -> Result<Self> {
        Self::new(name, || Postgres::existing(name, url))
    }

    /// A proxy for the HTTP mock at `url`, such as wiremock's. `name` stands for it in reports and
    /// schedules. The mock must run on another thread, or in another process.
    ///
    /// ```
    /// use membroker::proxy::{self, Proxy};
    ///
    /// let payments = Proxy::http("payments", "http://127.0.0.1:8080/v1")?;
    /// assert!(proxy::block_on(async { payments.url() }).ends_with("/v1"));
    /// # Ok::<(), membroker::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Invalid`](Error::Invalid) if `name` is empty or has a `/`, or if the URL is malformed or does
    /// not start with `http://`.
    pub fn http(name: &str, url: &str) -> Result<Self> {
        Self::new(name, || Http::new(name, url))
    }

    fn new<S: Server>(name: &str, server: impl FnOnce() -> Result<S>) -> Result<Self> {
        if name.is_empty() || name.contains('/') {
            return Err(Error::Invalid(format!(
                "the name of a proxy is {}, and must not be empty or have a `/`",
                Name(name)
            )));
        }
        Ok(Self(Arc::new(Inner {
            name: name.into(),
            server: Arc::new(server()?),
        })))
    }

    /// The server's URL with the proxy's address, for the test's own clients and for a service in an
    /// ordinary test. No mishap befalls its requests. It works until this test or run ends.
    ///
    /// # Panics
    ///
    /// Outside [`block_on`](super::block_on) and
    /// [`check_with_proxies`](crate::explore::Explorer::check_with_proxies).
    #[track_caller]
    pub fn url(&self) -> String {
        let Some(scope) = Scope::current() else {
            panic!(
                "The proxy {} has an address only inside `proxy::block_on` or `check_with_proxies`.\n\
                 Call `url` in there, on that thread, in a plain `#[test]`.",
                Name(&self.0.name)
            );
        };
        self.url_in(&scope, Requester::of_the_test())
    }

    /// The URL for one life of one process. Each request to it is a point for the explorer. When the
    /// process dies or returns, its sessions end, and this address answers no more. Only the links
    /// that an HTTP mock has given out at it go on working, for the next life of the process.
    ///
    /// # Panics
    ///
    /// Outside [`check_with_proxies`](crate::explore::Explorer::check_with_proxies).
    #[track_caller]
    pub fn url_for(&self, process: &Process) -> String {
        let Some(scope) = Scope::current().filter(|scope| scope.test.is_a_search) else {
            panic!(
                "The proxy {} has an address for a process only inside `check_with_proxies`.\n\
                 Use that in place of `check`, in a plain `#[test]`.",
                Name(&self.0.name)
            );
        };
        self.url_in(&scope, Requester::of(process))
    }

    #[track_caller]
    fn url_in(&self, scope: &Arc<Scope>, requester: Requester) -> String {
        let addresses = &mut lock(&scope.addresses);
        let is_wanted = |known: &&Address| {
            known.requester == requester && std::ptr::addr_eq(&*known.proxy, &*self.0)
        };
        if let Some(known) = addresses.iter().find(is_wanted) {
            return self.0.server.url(known.address);
        }
        let (listener, address) = match listen() {
            Ok(bound) => bound,
            Err(error) => {
                let cause = self.0.cannot_listen(&error);
                scope.abort(cause.clone());
                panic!("{cause}");
            }
        };
        let (ending, ended) = (Arc::downgrade(scope), requester.clone());
        requester.on_end(move || {
            ending
                .upgrade()
                .into_iter()
                .for_each(|it| it.on_process_end(&ended))
        });
        let accept =
            Arc::clone(&self.0).accept(listener, address, Arc::clone(scope), requester.clone());
        tokio::spawn(accept);
        addresses.push(Address {
            proxy: Arc::clone(&self.0) as _,
            requester,
            address,
        });
        self.0.server.url(address)
    }
}

fn listen() -> io::Result<(TcpListener, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    // Some others pace what they send, in real time. Each connection inherits this.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket).set_tcp_congestion(b"reno")?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

impl Inner {
    async fn accept(
        self: Arc<Self>,
        listener: TcpListener,
        address: SocketAddr,
        scope: Arc<Scope>,
        requester: Requester,
    ) {
        loop {
            let socket = match listener.accept().await {
                Ok((socket, _)) => socket,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => return scope.abort(self.cannot_listen(&error)),
            };
            let Ok(socket) = Link::new(socket, &scope.bulk) else {
                continue; // The client has gone already.
            };
            if requester.has_ended() && self.server.gives_out_links() {
                tokio::spawn(
                    Arc::clone(&self.server)
                        .serve(socket, self.client(address, &scope, &requester)),
                );
            } else {
                let serve =
                    Arc::clone(&self).serve(socket, address, Arc::clone(&scope), requester.clone());
                tokio::spawn(while_alive(requester.clone(), serve));
            }
        }
    }

    async fn serve(
        self: Arc<Self>,
        socket: Link,
        address: SocketAddr,
        scope: Arc<Scope>,
        requester: Requester,
    ) {
        if !requester.finds_down(&self.name).await {
            let client = self.client(address, &scope, &requester);
            // As in a restart of the server, an idle connection is reset too.
            let serve = Arc::clone(&self.server).serve(socket, client);
            select(serve, pin!(requester.outage_of(&self.name))).await;
        }
    }

    fn client(&self, address: SocketAddr, scope: &Arc<Scope>, requester: &Requester) -> Client {
        Client {
            number: scope.count_connection(&self.name),
            proxy: Arc::clone(&self.name),
            address,
            scope: Arc::clone(scope),
            requester: requester.clone(),
        }
    }

    fn cannot_listen(&self, error: &io::Error) -> String {
        format!(
            "The proxy {} cannot listen on the loopback: {error}.\nIf the test has run out of open \
             files, raise `ulimit -n`.",
            Name(&self.name)
        )
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy")
            .field("name", &self.0.name)
            .finish_non_exhaustive()
    }
}
