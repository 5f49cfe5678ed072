//! The way to the mock.
//!
//! hyper's bare connection sends what it is given, whatever features a user's build turns on. It runs on
//! a thread of its own, so that the test's thread can block.

use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::sync::mpsc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::channel::oneshot;
use futures::future::{Either, select};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle};
use url::Url;

use crate::proxy::server::PATIENCE;

/// A body that has been read to its end.
#[derive(Default)]
pub(super) struct Whole {
    pub data: Bytes,
    trailers: Option<HeaderMap>,
    /// Its length was not known in advance, and so it is sent in chunks again.
    is_streamed: bool,
}

impl Whole {
    pub async fn read(body: Incoming) -> hyper::Result<Self> {
        let (is_streamed, body) = (body.size_hint().exact().is_none(), body.collect().await?);
        Ok(Self {
            is_streamed,
            trailers: body.trailers().cloned(),
            data: body.to_bytes(),
        })
    }
}

impl Body for Whole {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let data = Some(std::mem::take(&mut self.data)).filter(|data| !data.is_empty());
        let frame = data
            .map(Frame::data)
            .or_else(|| self.trailers.take().map(Frame::trailers));
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && !self.is_streamed
    }

    fn size_hint(&self) -> SizeHint {
        match self.is_streamed {
            true => SizeHint::default(),
            false => SizeHint::with_exact(self.data.len() as u64),
        }
    }
}

pub(super) enum Unanswered {
    Unreachable(io::Error),
    Dropped(hyper::Error),
    Silent,
}

pub(super) struct Upstream {
    url: Url,
    runtime: Handle,
    /// Dropping it ends the thread.
    _stop: oneshot::Sender<()>,
}

impl Upstream {
    pub fn start(url: Url) -> io::Result<Self> {
        let (runtime, (_stop, stopped)) = (
            Builder::new_current_thread().enable_io().build()?,
            oneshot::channel(),
        );
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("membroker-proxy".to_owned());
        thread.spawn(move || runtime.block_on(stopped))?;
        Ok(Self {
            url,
            runtime: handle,
            _stop,
        })
    }

    /// It blocks. Each request has a new connection, so none can meet one that the mock is closing.
    pub fn send(&self, request: Request<Whole>) -> Result<Response<Whole>, Unanswered> {
        let (url, (sender, receiver)) = (self.url.clone(), mpsc::channel());
        let task = self.runtime.spawn(async move {
            let outcome = match connect(&url).await {
                Ok(socket) => exchange(socket, request).await.map_err(Unanswered::Dropped),
                Err(error) => Err(Unanswered::Unreachable(error)),
            };
            // A mock that has died in the middle of a request has not dropped it on purpose.
            let has_died = match &outcome {
                Err(Unanswered::Dropped(_)) => connect(&url).await.err(),
                _ => None,
            };
            sender
                .send(has_died.map(Unanswered::Unreachable).map_or(outcome, Err))
                .is_ok()
        });
        let outcome = receiver.recv_timeout(PATIENCE);
        task.abort();
        outcome.unwrap_or(Err(Unanswered::Silent))
    }
}

async fn connect(url: &Url) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(&url.socket_addrs(|| None)?[..]).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

async fn exchange(socket: TcpStream, request: Request<Whole>) -> hyper::Result<Response<Whole>> {
    let mut builder = http1::Builder::new();
    let (mut sender, connection) = builder
        .preserve_header_case(true)
        .handshake(TokioIo::new(socket))
        .await?;
    let answer = pin!(async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok(Response::from_parts(head, Whole::read(body).await?))
    });
    match select(answer, connection).await {
        Either::Left((answer, _)) => answer,
        Either::Right((_ended, answer)) => answer.await,
    }
}
