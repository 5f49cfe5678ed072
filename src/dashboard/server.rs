//! The thread that speaks HTTP.
//!
//! Its tokio runtime only moves bytes. The site answers between two calls of `block_on`, where no
//! runtime is current: a backend that was called from inside would adopt that runtime's clock.

use std::convert::Infallible;
use std::io;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout, timeout_at};

use super::activity::SAMPLE_PERIOD;
use super::draft::MAX_FIELD_BYTES;
use super::guard;
use super::reply::{Refusal, Reply};
use super::site::Site;
use crate::Bytes;

/// Encoding can make a payload three times as long, and the other fields need room too.
const MAX_BODY_BYTES: usize = 4 * MAX_FIELD_BYTES;
/// Browsers send the cookies of every other server on this host too.
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// For a request's head, and again for its body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A process that has run out of file descriptors must not spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

enum Order {
    Answer(Box<Request<Bytes>>, oneshot::Sender<Reply>),
    Stop,
}

type Orders = mpsc::UnboundedSender<Order>;

pub(super) struct Server {
    orders: Orders,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(listener: std::net::TcpListener, site: Site) -> io::Result<Self> {
        let (orders, inbox) = mpsc::unbounded();
        let (report, started) = std::sync::mpsc::channel();
        let for_connections = orders.clone();
        // The runtime is made there, since tokio forbids dropping one inside the caller's own.
        let run = move || match listen(listener, for_connections) {
            Ok(runtime) => {
                let _ = report.send(Ok(()));
                serve(&runtime, inbox, site);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let name = "membroker-dashboard".to_owned();
        let thread = Some(thread::Builder::new().name(name).spawn(run)?);
        started.recv().map_err(io::Error::other)??;
        Ok(Self { orders, thread })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.orders.unbounded_send(Order::Stop);
        // A waker or a log subscriber that an action runs could be what drops this.
        let is_another = |thread: &JoinHandle<()>| thread.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take().filter(is_another) {
            let _ = thread.join();
        }
    }
}

fn listen(listener: std::net::TcpListener, orders: Orders) -> io::Result<Runtime> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    runtime.spawn(accept(listener, orders));
    Ok(runtime)
}

fn serve(runtime: &Runtime, mut inbox: mpsc::UnboundedReceiver<Order>, mut site: Site) {
    let mut next_sample = Instant::now();
    loop {
        if next_sample <= Instant::now() {
            site.sample();
            next_sample = Instant::now() + SAMPLE_PERIOD;
        }
        match runtime.block_on(async { timeout_at(next_sample.into(), inbox.next()).await }) {
            Ok(Some(Order::Answer(request, reply))) => drop(reply.send(site.answer(&request))),
            Ok(Some(Order::Stop) | None) => return,
            Err(_time_to_sample) => {}
        }
    }
}

async fn accept(listener: TcpListener, orders: Orders) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let orders = orders.clone();
        let service = service_fn(move |request| respond(request, orders.clone()));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(READ_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(socket), service);
        tokio::spawn(connection);
    }
}

async fn respond(request: Request<Incoming>, orders: Orders) -> Result<Reply, Infallible> {
    let reply = relay(request, orders).await.unwrap_or_else(Reply::from);
    Ok(guard::protect(reply))
}

async fn relay(request: Request<Incoming>, orders: Orders) -> Result<Reply, Refusal> {
    guard::admit(&request)?;
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, read(body).await?);
    let (reply, answer) = oneshot::channel();
    // If this fails, so does the next line.
    let _ = orders.unbounded_send(Order::Answer(Box::new(request), reply));
    let stopping = |_| {
        Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The dashboard has stopped.",
        )
    };
    answer.await.map_err(stopping)
}

async fn read(body: Incoming) -> Result<Bytes, Refusal> {
    let too_large = || {
        let message = format!("The request is over the limit of {MAX_BODY_BYTES} bytes.");
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "The request is incomplete.",
        )),
    }
}
