//! The protocol's messages, as far as the proxy reads or writes them. It passes most on unread.

use std::borrow::Cow;
use std::ffi::CStr;
use std::fmt;
use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::message::backend::{Header, READY_FOR_QUERY_TAG};

use super::sql::{Sql, restored};

/// A message's tag and its length.
const HEADER_BYTES: usize = 5;

/// The tags of what a client sends.
pub(super) mod from_client {
    pub const BIND: u8 = b'B';
    pub const CLOSE: u8 = b'C';
    pub const COPY_DATA: u8 = b'd';
    pub const COPY_DONE: u8 = b'c';
    pub const COPY_FAIL: u8 = b'f';
    pub const DESCRIBE: u8 = b'D';
    pub const EXECUTE: u8 = b'E';
    pub const FLUSH: u8 = b'H';
    pub const FUNCTION_CALL: u8 = b'F';
    pub const PARSE: u8 = b'P';
    pub const PASSWORD: u8 = b'p';
    pub const QUERY: u8 = b'Q';
    pub const SYNC: u8 = b'S';
    pub const TERMINATE: u8 = b'X';
}

/// One whole message, in either direction.
pub(super) struct Frame(pub BytesMut);

impl Frame {
    /// Takes the first message out of `buffer`, if all of it is there.
    pub fn take(buffer: &mut BytesMut) -> io::Result<Option<Self>> {
        if buffer.is_empty() {
            return Ok(None);
        }
        Ok(match Header::parse(buffer)? {
            Some(header) if (header.len() as usize) < buffer.len() => {
                Some(Self(buffer.split_to(1 + header.len() as usize)))
            }
            _ => None,
        })
    }

    pub fn tag(&self) -> u8 {
        self.0[0]
    }

    pub fn body(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }

    /// The string with which the body starts.
    pub fn text(&self) -> Cow<'_, str> {
        take_text(&mut self.body())
    }
}

/// The values of a `DataRow` or a `Bind`. `bytes` start at their count.
pub(super) fn values(mut bytes: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    (0..bytes.try_get_u16().unwrap_or(0)).map_while(move |_| {
        let Ok(length) = usize::try_from(bytes.try_get_i32().ok()?) else {
            return Some(None);
        };
        let value;
        (value, bytes) = bytes.split_at_checked(length)?;
        Some(Some(value))
    })
}

/// Takes a string and its end off the front of `bytes`.
pub(super) fn take_string<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let Ok(string) = CStr::from_bytes_until_nul(bytes) else {
        return std::mem::take(bytes);
    };
    *bytes = &bytes[string.count_bytes() + 1..];
    string.to_bytes()
}

pub(super) fn take_text<'a>(bytes: &mut &'a [u8]) -> Cow<'a, str> {
    String::from_utf8_lossy(take_string(bytes))
}

/// Adds a message to `buffer`.
pub(super) fn put(buffer: &mut impl BufMut, tag: u8, body: &[u8]) {
    let [a, b, c, d] = (4 + body.len() as u32).to_be_bytes();
    buffer.put_slice(&[tag, a, b, c, d]);
    buffer.put_slice(body);
}

pub(super) fn ready_for_query(status: u8) -> [u8; 6] {
    [READY_FOR_QUERY_TAG, 0, 0, 0, 5, status]
}

/// An `ErrorResponse` or a `NoticeResponse`.
#[derive(Debug)]
pub(super) struct ServerError {
    pub whole: Bytes,
}

impl ServerError {
    pub fn of(frame: Frame) -> Self {
        let whole = frame.0.freeze();
        Self { whole }
    }

    /// One of the proxy's own, after which it closes the connection.
    pub fn fatal(code: &str, text: &str) -> Self {
        let mut whole = BytesMut::new();
        put(
            &mut whole,
            b'E',
            format!("SFATAL\0VFATAL\0C{code}\0M{text}\0\0").as_bytes(),
        );
        Self::of(Frame(whole))
    }

    fn fields(&self) -> impl Iterator<Item = (&u8, &[u8])> {
        self.whole[HEADER_BYTES..]
            .split(|&byte| byte == 0)
            .filter_map(<[u8]>::split_first)
    }

    pub fn field(&self, kind: u8) -> Cow<'_, str> {
        let field = self.fields().find(|field| *field.0 == kind);
        String::from_utf8_lossy(field.map_or(&[], |field| field.1))
    }

    pub fn code(&self) -> Cow<'_, str> {
        self.field(b'C')
    }

    /// Whether the server ends the session with it.
    pub fn is_fatal(&self) -> bool {
        self.field(b'V') == "FATAL"
    }

    /// Adds it to `buffer` as it would be if no code had been rewritten. It answers `sql`.
    pub fn put_restored(&self, buffer: &mut Vec<u8>, sql: Option<&Sql>) {
        let mut body = Vec::new();
        for (&kind, bytes) in self.fields() {
            let changed = std::str::from_utf8(bytes).ok().and_then(|text| {
                // The server counts from 1.
                let position = || text.parse::<usize>().ok()?.checked_sub(1);
                let position = match kind {
                    b'P' => sql?
                        .rewriting
                        .as_ref()?
                        .position_in(&sql?.text, position()?),
                    b'p' => {
                        let query = self.field(b'q');
                        restored(&String::from_iter(query.chars().take(position()?)))
                            .chars()
                            .count()
                    }
                    b'q' | b'W' => return Some(restored(text)),
                    _ => return None,
                };
                Some((position + 1).to_string())
            });
            body.extend(
                [
                    &[kind][..],
                    changed.as_ref().map_or(bytes, String::as_bytes),
                    &[0],
                ]
                .concat(),
            );
        }
        body.push(0);
        put(buffer, self.whole[0], &body);
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {}", self.code(), self.field(b'M'))
    }
}
