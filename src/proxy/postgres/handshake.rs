//! The start of a client's connection, up to its first request.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use postgres_protocol::message::backend::{
    AUTHENTICATION_TAG, BACKEND_KEY_DATA_TAG, READY_FOR_QUERY_TAG,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::database::Database;
use super::loans::{Lent, Loans};
use super::login::{LoginError, Parameters};
use super::messages::{Frame, ServerError, from_client, put, strings};
use super::session::{IDLE, Key};
use crate::proxy::client::Client;
use crate::proxy::link::Link;

/// What stands in a first message, after its length.
const VERSION_3_0: u32 = 3 << 16;
const CANCEL: u32 = 80_877_102;
const ASK_FOR_TLS: u32 = 80_877_103;
const ASK_FOR_GSS: u32 = 80_877_104;
/// The server's own limit.
const LONGEST_FIRST_MESSAGE: u32 = 10_000;

/// What an `Authentication` message asks for.
const LOGGED_IN: u32 = 0;
/// The password is the proxy's own and stays on the loopback. SCRAM would cost more than a run.
const PLAIN_PASSWORD: u32 = 3;

/// Why a connection ends.
pub(super) enum End {
    /// The client has gone, or is to be reset.
    Reset,
    /// The client is to read these bytes first.
    LastWords(BytesMut),
    Nonsense(String),
    ServerBroke(LoginError),
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> Self {
        Self::Reset
    }
}

impl From<ServerError> for End {
    fn from(error: ServerError) -> Self {
        Self::LastWords(error.whole.into())
    }
}

pub(super) async fn greet(
    database: &Arc<Database>,
    socket: &mut Link,
    client: &Client,
) -> Result<Lent, End> {
    let parameters = read_parameters(socket, client).await?;
    let mut reply = BytesMut::new();
    put(
        &mut reply,
        AUTHENTICATION_TAG,
        &PLAIN_PASSWORD.to_be_bytes(),
    );
    socket.write_all_buf(&mut reply).await?;
    let is_the_user = parameters.get("user") == Some(&database.target.user);
    if read_password(socket).await? != database.proxy_password || !is_the_user {
        let text = "password authentication failed: a proxy takes only the user and the password that \
                    are in its own URL";
        return Err(ServerError::fatal("28P01", text).into());
    }
    let session = database
        .take_session(&parameters)
        .map_err(|error| match error {
            // Then the fault lies in what this client has asked for.
            LoginError::Refused(error) if database.check_health().is_ok() => error.into(),
            error => End::ServerBroke(error),
        })?;
    put(&mut reply, AUTHENTICATION_TAG, &LOGGED_IN.to_be_bytes());
    reply.put_slice(&session.greeting);
    let lent = Loans::lend(client, database, parameters, session);
    let key = [lent.key.process, lent.key.secret].map(i32::to_be_bytes);
    put(&mut reply, BACKEND_KEY_DATA_TAG, key.as_flattened());
    put(&mut reply, READY_FOR_QUERY_TAG, &[IDLE]);
    // If the client has gone, the first read finds that out.
    let _ = socket.write_all(&reply).await;
    Ok(lent)
}

async fn read_parameters(socket: &mut Link, client: &Client) -> Result<Parameters, End> {
    loop {
        let length = socket.read_u32().await?;
        if !(8..=LONGEST_FIRST_MESSAGE).contains(&length) {
            let start = length.to_be_bytes();
            return Err(End::Nonsense(format!(
                "it starts with `{}`",
                start.escape_ascii()
            )));
        }
        let mut message = vec![0; length as usize - 4];
        socket.read_exact(&mut message).await?;
        let mut body = &message[..];
        match body.get_u32() {
            ASK_FOR_TLS | ASK_FOR_GSS => socket.write_all(b"N").await?,
            CANCEL if body.len() == 8 => {
                let (process, secret) = (body.get_i32(), body.get_i32());
                Loans::of(client).cancel(Key { process, secret });
                return Err(End::LastWords(BytesMut::new()));
            }
            VERSION_3_0 => {
                let words = Vec::from_iter(strings(body).map(String::from));
                let pairs = words.chunks_exact(2).take_while(|pair| !pair[0].is_empty());
                return Ok(pairs
                    .map(|pair| (pair[0].clone(), pair[1].clone()))
                    .collect());
            }
            other => {
                let (major, minor) = (other >> 16, other & 0xffff);
                return Err(End::Nonsense(format!(
                    "it asks for version {major}.{minor}, and not 3.0"
                )));
            }
        }
    }
}

/// A client sends nothing more until it has the answer to this.
async fn read_password(socket: &mut Link) -> Result<String, End> {
    let mut received = BytesMut::new();
    loop {
        if socket.read_buf(&mut received).await? == 0 {
            return Err(End::Reset);
        }
        match (received[0], Frame::take(&mut received)) {
            (from_client::PASSWORD, Ok(None)) => {}
            (from_client::PASSWORD, Ok(Some(frame))) => {
                return Ok(frame.strings().next().unwrap_or_default().into());
            }
            (from_client::TERMINATE, _) => return Err(End::Reset),
            _ => {
                return Err(End::Nonsense(
                    "it sent no password when it was asked for one".into(),
                ));
            }
        }
    }
}
