//! Keeps a client on the proxy, by putting the proxy's address wherever an answer has the mock's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use hyper::Response;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use super::upstream::Whole;
use crate::proxy::client::Client;
use crate::proxy::scope::Upkeep;
use crate::support::locking::lock;

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
/// As it is written in a URL, and in a URL within a query.
const COLONS: [&str; 3] = [":", "%3A", "%3a"];

/// Each way to write it: a host, a colon and the port.
pub(super) struct MockAddress(Vec<Spelling>);

struct Spelling {
    text: String,
    before: &'static str,
    colon: &'static str,
}

impl MockAddress {
    pub fn of(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default();
        let hosts = if LOOPBACK_NAMES.contains(&host) {
            &LOOPBACK_NAMES[..]
        } else {
            &[host]
        };
        let (port, mut spellings) = (url.port().unwrap_or(80), Vec::new());
        for host in hosts {
            spellings.extend(COLONS.map(|colon| Spelling {
                text: format!("{host}{colon}{port}"),
                before: "",
                colon,
            }));
            let without_a_port = |before| Spelling {
                text: format!("{before}{host}"),
                before,
                colon: ":",
            };
            spellings.extend(
                ["http://", r"http:\/\/"]
                    .map(without_a_port)
                    .into_iter()
                    .filter(|_| port == 80),
            );
        }
        Self(spellings)
    }

    /// Gives the paths of the links that now lead to `proxy`.
    pub fn replace_in(&self, response: &mut Response<Whole>, proxy: SocketAddr) -> Vec<String> {
        let mut paths = Vec::new();
        for value in response.headers_mut().values_mut() {
            if let Some(text) = self.replaced(value.as_bytes(), proxy, &mut paths) {
                *value = HeaderValue::try_from(text).expect("an address can be in a header");
            }
        }
        let is_compressed = response
            .headers()
            .get(CONTENT_ENCODING)
            .is_some_and(|it| it != "identity");
        let body =
            (!is_compressed).then(|| self.replaced(&response.body().data, proxy, &mut paths));
        if let Some(body) = body.flatten() {
            if let Some(length) = response.headers_mut().get_mut(CONTENT_LENGTH) {
                *length = body.len().into();
            }
            response.body_mut().data = body.into();
        }
        paths
    }

    /// `None` if `bytes` are no text, or need no change.
    fn replaced(&self, bytes: &[u8], proxy: SocketAddr, paths: &mut Vec<String>) -> Option<String> {
        let (original, mut changed) = (std::str::from_utf8(bytes).ok()?, None::<String>);
        let own = proxy.to_string();
        for Spelling {
            text,
            before,
            colon,
        } in &self.0
        {
            let current = changed.as_deref().unwrap_or(original);
            let (mut next, mut from) = (String::new(), 0);
            for (at, _) in current.match_indices(text) {
                let rest = &current[at + text.len()..];
                // Without a port, it may be the start of another host, or have another port.
                let goes_on = |it: char| {
                    it.is_ascii_digit()
                        || (!before.is_empty() && (it.is_alphabetic() || ":.-".contains(it)))
                };
                if !rest.starts_with(goes_on) {
                    next.extend([&current[from..at], before, &own.replace(':', colon)]);
                    from = at + text.len();
                }
            }
            if from > 0 {
                changed = Some(next + &current[from..]);
            }
        }
        // Also those that the mock has made from the request's `Host`.
        for own in COLONS.map(|colon| own.replace(':', colon)) {
            paths.extend(
                changed
                    .as_deref()
                    .unwrap_or(original)
                    .split(&own)
                    .skip(1)
                    .map(path_at_the_start_of),
            );
        }
        changed
    }
}

fn path_at_the_start_of(text: &str) -> String {
    let is_an_end = |it: char| it.is_whitespace() || "\"'<>?#&{,;)".contains(it);
    let written = text
        .split(is_an_end)
        .next()
        .unwrap_or_default()
        .replace('\\', "");
    decoded(&written)
        .split('?')
        .next()
        .unwrap_or_default()
        .to_owned()
}

fn decoded(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

/// The paths of the links that each of a scope's addresses has given out.
#[derive(Default)]
pub(super) struct Links(Mutex<BTreeMap<SocketAddr, BTreeSet<String>>>);

impl Links {
    pub fn of(client: &Client) -> Arc<Self> {
        client.scope.kept(Self::default)
    }

    pub fn add(&self, address: SocketAddr, paths: Vec<String>) {
        lock(&self.0).entry(address).or_default().extend(paths);
    }

    /// A service may add to a link.
    pub fn lead_to(&self, address: SocketAddr, path: &str) -> bool {
        let (links, path) = (lock(&self.0), decoded(path));
        (links.get(&address).into_iter().flatten()).any(|link| path.starts_with(link))
    }
}

impl Upkeep for Links {}
