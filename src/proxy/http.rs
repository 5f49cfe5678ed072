//! HTTP/1.1, for a mock server. hyper speaks to the client, and ureq to the mock.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use ureq::config::AutoHeaderValue;
use url::{Position, Url};

use super::client::{Client, RESET, while_alive};
use super::link::Link;
use super::server::{PATIENCE, Server};
use super::urls;
use crate::Result;
use crate::explore::Arrival;

/// These describe one hop, and each side writes its own.
const OF_ONE_HOP: [HeaderName; 4] = [
    header::CONNECTION,
    header::EXPECT,
    header::HOST,
    header::TRANSFER_ENCODING,
];

pub(super) struct Http {
    url: Url,
    /// Parsing adds one. A service that appends `/path` must get the URL as it was given.
    ends_in_a_slash: bool,
    agent: ureq::Agent,
}

/// The client is to get no answer.
#[derive(Debug, thiserror::Error)]
#[error("{RESET}")]
struct Reset;

impl Http {
    pub fn new(name: &str, text: &str) -> Result<Self> {
        let url = urls::parse(name, text)?;
        match url.scheme() {
            "http" => {}
            "https" => {
                let problem = "demands TLS, which a proxy does not speak. Use a mock on `http://`";
                return Err(urls::invalid(name, problem));
            }
            _ => return Err(urls::invalid(name, "must start with `http://`")),
        }
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .user_agent(AutoHeaderValue::None)
            .accept(AutoHeaderValue::None)
            .accept_encoding(AutoHeaderValue::None)
            .timeout_connect(Some(PATIENCE))
            .timeout_send_request(Some(PATIENCE))
            .timeout_send_body(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE))
            .timeout_recv_body(Some(PATIENCE));
        Ok(Self {
            url,
            ends_in_a_slash: text.trim_end().ends_with('/'),
            agent: agent.build().into(),
        })
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Bytes>,
        client: Client,
    ) -> Result<Response<Bytes>, Reset> {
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
        let response = self.forward(request);
        match &response {
            Ok(response) => client.tell(&title, response.status()),
            // A mock may drop a connection on purpose.
            Err(error) if !matches!(error, ureq::Error::Timeout(_)) && self.is_up() => {
                client.tell(&title, format_args!("the server gave no answer: {error}"));
            }
            Err(error) => client.blame_the_server(Unanswered { title, error }),
        }
        client.unless_broken().await;
        match sequel.delivers_the_answer().await {
            true => response.map_err(|_| Reset),
            false => Err(Reset),
        }
    }

    fn forward(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ureq::Error> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let authority = &self.url[Position::BeforeHost..Position::AfterPort];
        let uri = format!("http://{authority}{path}");
        head.uri = uri.parse().map_err(|_| ureq::Error::BadUri(uri))?;
        let has_a_body = !body.is_empty() || head.headers.contains_key(header::CONTENT_LENGTH);
        remove_those_of_one_hop(&mut head.headers);
        let response = match has_a_body {
            true => self.agent.run(Request::from_parts(head, &body[..])),
            false => self.agent.run(Request::from_parts(head, ())),
        };
        let (mut head, body) = response?.into_parts();
        remove_those_of_one_hop(&mut head.headers);
        let body = body.into_with_config().read_to_vec()?;
        Ok(Response::from_parts(head, body.into()))
    }

    fn is_up(&self) -> bool {
        let addresses = self.url.socket_addrs(|| None).unwrap_or_default();
        (addresses.iter())
            .any(|address| std::net::TcpStream::connect_timeout(address, PATIENCE).is_ok())
    }
}

impl Server for Http {
    fn url(&self, address: SocketAddr) -> String {
        let mut text = String::from(urls::with_address(self.url.clone(), address));
        if !self.ends_in_a_slash && text.ends_with('/') {
            text.pop();
        }
        text
    }

    fn serve(self: Arc<Self>, mut socket: Link, client: Client) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let service = service_fn(|request: Request<Incoming>| {
                let (this, client) = (Arc::clone(&self), client.clone());
                async move {
                    let (head, body) = request.into_parts();
                    let body = body.collect().await.map_err(|_| Reset)?.to_bytes();
                    let requester = client.requester.clone();
                    let answer = this.answer(Request::from_parts(head, body), client);
                    // A task of its own, since a late request arrives even if the client has given up.
                    let response = tokio::spawn(while_alive(requester, answer)).await;
                    response
                        .unwrap_or(Err(Reset))
                        .map(|response| response.map(Full::new))
                }
            });
            let mut builder = http1::Builder::new();
            match builder
                .auto_date_header(false)
                .serve_connection(TokioIo::new(&mut socket), service)
                .without_shutdown()
                .await
                .map(drop)
            {
                Err(error) if error.is_parse() => client.blame_the_client("HTTP/1", error),
                Err(_) => {}
                Ok(()) => socket.close_gently().await,
            }
        })
    }
}

fn remove_those_of_one_hop(headers: &mut HeaderMap) {
    for name in OF_ONE_HOP {
        headers.remove(name);
    }
}

struct Unanswered<'a> {
    title: String,
    error: &'a ureq::Error,
}

impl fmt::Display for Unanswered<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, error } = self;
        match error {
            ureq::Error::Timeout(_) => write!(
                f,
                "it left `{title}` unanswered for {}s. If it runs in the test's own runtime, it cannot \
                 answer, so give it a thread",
                PATIENCE.as_secs()
            ),
            _ => write!(f, "`{title}` could not be sent to it: {error}"),
        }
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
