//! HTTP/1.1, for a mock server. A request goes on as it was sent. An answer changes only where it has
//! the mock's address.

mod addresses;
mod upstream;

use std::future::pending;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use url::Url;

use self::addresses::{Links, MockAddress};
use self::upstream::{Unanswered, Upstream, Whole};
use super::client::{Client, RESET, while_alive};
use super::link::Link;
use super::server::{PATIENCE, Server};
use super::urls;
use crate::explore::Arrival;
use crate::{Error, Result};

pub(super) struct Http {
    url: Url,
    /// Parsing adds one. A service that appends `/path` must get the URL as it was given.
    ends_in_a_slash: bool,
    address: MockAddress,
    upstream: Upstream,
}

/// The client is to get no answer.
#[derive(Debug, thiserror::Error)]
#[error("{RESET}")]
struct Reset;

impl Http {
    pub fn new(name: &str, text: &str) -> Result<Self> {
        match text
            .trim_start()
            .split_once("://")
            .map(|it| it.0.to_ascii_lowercase())
            .as_deref()
        {
            Some("http") => {}
            Some("https") => {
                let problem = "demands TLS, which a proxy does not speak. Use a mock on `http://`";
                return Err(urls::invalid(name, problem));
            }
            _ => return Err(urls::invalid(name, "must start with `http://`")),
        }
        let url = Url::parse(text)
            .map_err(|error| urls::invalid(name, format_args!("is malformed: {error}")))?;
        Ok(Self {
            ends_in_a_slash: text.trim_end().ends_with('/'),
            address: MockAddress::of(&url),
            upstream: Upstream::start(url.clone()).map_err(Error::backend)?,
            url,
        })
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Whole>,
        client: Client,
    ) -> Result<Response<Whole>, Reset> {
        let title = format!("{} {}", request.method(), request.uri());
        let sequel = match client.arrive(&name_of(&request)).await {
            Arrival::Arrives(sequel) => sequel,
            Arrival::Fails => {
                let mut response = Response::default();
                *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
                client.tell(
                    &title,
                    format_args!("{}, and the server saw nothing", response.status()),
                );
                return Ok(response);
            }
            Arrival::IsDown => {
                client.tell(&title, RESET);
                return Err(Reset);
            }
        };
        let mut digest = DefaultHasher::new();
        if client.requester.is_a_process() {
            (&client.proxy, &title, &request.body().data).hash(&mut digest);
        }
        let mut response = self.upstream.send(request);
        match &mut response {
            Ok(response) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                client.blame_the_client("plain HTTP/1", format_args!("`{title}` has switched to another protocol"));
            }
            Ok(response) => {
                client.tell(&title, response.status());
                response.status().hash(&mut digest);
                Links::of(&client).add(client.address, self.address.replace_in(response, client.address));
            }
            // A mock may drop a connection on purpose.
            Err(Unanswered::Dropped(error)) => client.tell(&title, format_args!("the server gave no answer: {error}")),
            Err(Unanswered::Unreachable(error)) => {
                client.blame_the_server(format_args!("`{title}` could not be sent to it: {error}"));
            }
            Err(Unanswered::Silent) => client.blame_the_server(format_args!(
                "it left `{title}` unanswered for {}s. If it runs in the test's own runtime, it cannot \
                 answer, so give it a thread",
                PATIENCE.as_secs()
            )),
        }
        client.unless_broken().await;
        match sequel.delivers_the_answer(Some(digest.finish())).await {
            true => response.map_err(|_| Reset),
            false => Err(Reset),
        }
    }
}

/// Whose a connection is, going by its first request. The address of a process that has ended still
/// serves the links that it has given out, since they may have been stored. Any other request there
/// is from a task that a real crash would have killed.
fn owner_of(client: &Client, path: &str) -> Option<Client> {
    match client.requester.has_ended() {
        false => Some(client.clone()),
        true => client
            .heir()
            .filter(|_| Links::of(client).lead_to(client.address, path)),
    }
}

impl Server for Http {
    fn url(&self, address: SocketAddr) -> String {
        let mut url = self.url.clone();
        let has_moved = url
            .set_ip_host(address.ip())
            .and(url.set_port(Some(address.port())));
        has_moved.expect("a URL with a host can have another");
        let mut text = String::from(url);
        if !self.ends_in_a_slash && text.ends_with('/') {
            text.pop();
        }
        text
    }

    fn gives_out_links(&self) -> bool {
        true
    }

    fn serve(self: Arc<Self>, mut socket: Link, client: Client) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let owner = OnceLock::new();
            let service = service_fn(|request: Request<Incoming>| {
                let owner = owner.get_or_init(|| owner_of(&client, request.uri().path()));
                let (this, owner) = (Arc::clone(&self), owner.clone());
                async move {
                    let Some(owner) = owner else {
                        return pending().await;
                    };
                    let (head, body) = request.into_parts();
                    let body = Whole::read(body).await.map_err(|_| Reset)?;
                    let requester = owner.requester.clone();
                    let answer = this.answer(Request::from_parts(head, body), owner);
                    // A task of its own, since a late request arrives even if the client has given up.
                    tokio::spawn(while_alive(requester, answer))
                        .await
                        .unwrap_or(Err(Reset))
                }
            });
            let mut builder = http1::Builder::new();
            builder.auto_date_header(false).preserve_header_case(true);
            let connection = builder.serve_connection(TokioIo::new(&mut socket), service);
            match connection.without_shutdown().await.map(drop) {
                Err(error) if error.is_parse() => client.blame_the_client("HTTP/1", error),
                Err(_) => {}
                Ok(()) => socket.close_gently().await,
            }
        })
    }
}

/// A stored format, since schedules hold it: the method and the path, with `*` for each segment that
/// has a digit.
fn name_of<B>(request: &Request<B>) -> String {
    let general = |segment| match str::contains(segment, |c: char| c.is_ascii_digit()) {
        true => "*",
        false => segment,
    };
    let path = Vec::from_iter(request.uri().path().split('/').map(general)).join("/");
    format!("{} {path}", request.method())
}
