//! The start of a client's connection, up to its first request.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use postgres_protocol::message::backend::{AUTHENTICATION_TAG, BACKEND_KEY_DATA_TAG};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::database::{Database, Lease};
use super::loans::{Lent, Loans};
use super::login::{LoginError, Parameters};
use super::messages::{Frame, ServerError, from_client, put, ready_for_query, take_text};
use super::session::{IDLE, Key};
use crate::proxy::client::Client;
use crate::proxy::link::Link;

/// What stands in a first message, after its length.
const VERSION_3_0: u32 = 3 << 16;
const LAST_OF_VERSION_3: u32 = VERSION_3_0 | 0xffff;
const CANCEL: u32 = 80_877_102;
const ASK_FOR_TLS: u32 = 80_877_103;
const ASK_FOR_GSS: u32 = 80_877_104;
/// The answer to a client that asks for a later version, or for an extension of the protocol.
const NEGOTIATE_TAG: u8 = b'v';
/// The server's own limit.
const LONGEST_FIRST_MESSAGE: u32 = 10_000;

/// What an `Authentication` message asks for.
const LOGGED_IN: u32 = 0;
/// The password stays on the loopback. SCRAM would cost more than a run.
const PLAIN_PASSWORD: u32 = 3;

/// Why a connection ends.
pub(super) enum End {
    /// The client has gone, or is to be reset.
    Reset,
    /// The client is to read these bytes first.
    LastWords(Vec<u8>),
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
    let lease = admit(database, socket, parameters)
        .await?
        .map_err(|error| match error {
            // Then the fault lies in what this client has asked for.
            LoginError::Refused(error) if database.check_health().is_ok() => {
                client.tell("a login", &error);
                error.into()
            }
            error => End::ServerBroke(error),
        })?;
    let began = database.begin_test(client.scope.test.number);
    began.map_err(|error| End::ServerBroke(error.into()))?;
    let mut reply = BytesMut::new();
    put(&mut reply, AUTHENTICATION_TAG, &LOGGED_IN.to_be_bytes());
    reply.put_slice(&lease.session.greeting);
    let lent = Loans::lend(client, database, lease);
    let key = [lent.key.process, lent.key.secret].map(i32::to_be_bytes);
    put(&mut reply, BACKEND_KEY_DATA_TAG, key.as_flattened());
    reply.put_slice(&ready_for_query(IDLE));
    // If the client has gone, the first read finds that out.
    let _ = socket.write_all(&reply).await;
    Ok(lent)
}

/// The proxy's own user gets a session that is logged in already, so the proxy must check the password.
/// The server judges any other user.
async fn admit(
    database: &Database,
    socket: &mut Link,
    parameters: Parameters,
) -> Result<Result<Lease, LoginError>, End> {
    let refusal = |code, text: &str| Ok(Err(LoginError::Refused(ServerError::fatal(code, text))));
    let password = database.target.password.as_deref();
    if parameters
        .get("replication")
        .is_some_and(|it| !["false", "off", "no", "0"].contains(&&**it))
    {
        return refusal(
            "0A000",
            "a proxy does not carry a connection for replication",
        );
    }
    if parameters.get("user") != Some(&database.target.user) {
        return Ok(match database.lease(parameters.clone(), None) {
            Err(LoginError::NoPassword) => {
                database.lease(parameters, Some(&ask_for_a_password(socket).await?))
            }
            outcome => outcome,
        });
    }
    if database.takes_a_password {
        let given = ask_for_a_password(socket).await?;
        if given != database.proxy_password && Some(&*given) != password {
            let user = &database.target.user;
            return refusal(
                "28P01",
                &format!("password authentication failed for user \"{user}\""),
            );
        }
    }
    Ok(database.lease(parameters, password))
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
                return Err(End::LastWords(Vec::new()));
            }
            version @ VERSION_3_0..=LAST_OF_VERSION_3 => {
                let (mut parameters, mut extensions) = (Parameters::new(), Parameters::new());
                while body.first().is_some_and(|&byte| byte != 0) {
                    let (name, value) = (take_text(&mut body), take_text(&mut body));
                    match name.starts_with("_pq_.") {
                        true => extensions.insert(name.into(), value.into()),
                        false => parameters.insert(name.into(), value.into()),
                    };
                }
                if version != VERSION_3_0 || !extensions.is_empty() {
                    socket.write_all(&offer_version_3_0(&extensions)).await?;
                }
                return Ok(parameters);
            }
            other => {
                let (major, minor) = (other >> 16, other & 0xffff);
                return Err(End::Nonsense(format!(
                    "it asks for version {major}.{minor}, and not 3"
                )));
            }
        }
    }
}

fn offer_version_3_0(extensions: &Parameters) -> BytesMut {
    let mut body = [VERSION_3_0, extensions.len() as u32]
        .map(u32::to_be_bytes)
        .concat();
    body.extend(extensions.keys().flat_map(|name| name.bytes().chain([0])));
    let mut message = BytesMut::new();
    put(&mut message, NEGOTIATE_TAG, &body);
    message
}

/// A client sends nothing more until it has the answer to its password.
async fn ask_for_a_password(socket: &mut Link) -> Result<String, End> {
    let (mut question, mut received) = (BytesMut::new(), BytesMut::new());
    put(
        &mut question,
        AUTHENTICATION_TAG,
        &PLAIN_PASSWORD.to_be_bytes(),
    );
    socket.write_all(&question).await?;
    loop {
        if socket.read_buf(&mut received).await? == 0 {
            return Err(End::Reset);
        }
        match (received[0], Frame::take(&mut received)) {
            (from_client::PASSWORD, Ok(None)) => {}
            (from_client::PASSWORD, Ok(Some(frame))) => {
                return Ok(frame.text().into());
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
