//! The protocol's messages, as far as the proxy reads or writes them. It passes most on unread.

use std::borrow::Cow;
use std::fmt;
use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use postgres_protocol::message::backend::Header;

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
        let length = Header::parse(buffer)?.map(|header| 1 + header.len() as usize);
        Ok((length.filter(|&length| length <= buffer.len()))
            .map(|length| Self(buffer.split_to(length))))
    }

    pub fn tag(&self) -> u8 {
        self.0[0]
    }

    pub fn body(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }

    /// The strings with which the body starts.
    pub fn strings(&self) -> impl Iterator<Item = Cow<'_, str>> {
        strings(self.body())
    }
}

pub(super) fn strings(bytes: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    bytes.split(|&byte| byte == 0).map(String::from_utf8_lossy)
}

/// Adds a message for a client to `buffer`.
pub(super) fn put(buffer: &mut BytesMut, tag: u8, body: &[u8]) {
    buffer.put_u8(tag);
    buffer.put_u32(4 + body.len() as u32);
    buffer.put_slice(body);
}

/// An `ErrorResponse`.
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

    fn field(&self, kind: char) -> String {
        let mut fields = strings(&self.whole[HEADER_BYTES..]);
        (fields.find_map(|field| field.strip_prefix(kind).map(str::to_owned))).unwrap_or_default()
    }

    /// Whether the server ends the session with it.
    pub fn is_fatal(&self) -> bool {
        self.field('V') == "FATAL"
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {}", self.field('C'), self.field('M'))
    }
}
