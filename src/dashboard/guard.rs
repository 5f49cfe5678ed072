//! Keeps other sites from reading the page or pressing its buttons.

use hyper::header::HeaderValue;
use hyper::http::uri::Authority;
use hyper::{Method, Request, StatusCode};

use super::reply::{Refusal, Reply};

const LOOPBACK_HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

/// No inline script or style, nothing from elsewhere, and no frame around the buttons.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn admit<B>(request: &Request<B>) -> Result<(), Refusal> {
    let text = |name: &str| request.headers().get(name)?.to_str().ok();
    // Another site can point its own name at 127.0.0.1, but cannot change the name that is sent.
    let Some(host) = text("host").filter(|host| is_loopback(host)) else {
        let message = "The dashboard answers only to 127.0.0.1 and localhost.";
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    };
    // No page can forge either of these. Browsers send the first with every POST. The second holds
    // also behind a forwarder that has changed the `Host`.
    let origin = text("origin").and_then(|origin| origin.split_once("://"));
    let is_own_page = matches!(origin, Some(("http" | "https", from)) if from == host)
        || text("sec-fetch-site") == Some("same-origin");
    if !matches!(*request.method(), Method::GET | Method::HEAD) && !is_own_page {
        let message = "Only the dashboard's own page can change anything.";
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    Ok(())
}

/// At any port, since the page may be reached through a forwarded one.
fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        (LOOPBACK_HOSTS.iter()).any(|name| name.eq_ignore_ascii_case(authority.host()))
    })
}

pub(super) fn protect(mut reply: Reply) -> Reply {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-store"),
    ] {
        (reply.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    reply
}
