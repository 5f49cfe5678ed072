//! What is refused, and what stays text.

use membroker::Envelope;

use crate::client::{Rig, encode};

#[test]
fn only_a_loopback_host_is_answered() {
    let rig = Rig::new();
    let status = |host| {
        rig.send(&format!("GET / HTTP/1.1\r\nHost: {host}"), "")
            .status
    };
    for host in ["127.0.0.1:1", "LocalHost:8080", "localhost", "[::1]:7070"] {
        assert_eq!(status(host), 200, "{host}");
    }
    for host in [
        "shop.example",
        "localhost.example",
        "127.0.0.1.example:7070",
        "",
    ] {
        assert_eq!(status(host), 403, "{host}");
    }
    assert_eq!(rig.send("GET / HTTP/1.0", "").status, 403);
}

#[test]
fn only_a_post_from_its_own_page_changes_anything() {
    let rig = Rig::new();
    rig.publish(Envelope::new("q", "kept"));
    let host = rig.host();
    let button = rig.get("/queue?name=q").button("Purge");
    let purge = |method: &str, origin: &str| {
        let head = format!("{method} {button} HTTP/1.1\r\nHost: {host}{origin}");
        rig.send(&head, "").status
    };
    for other in [
        "http://shop.example",
        "http://127.0.0.1:1",
        "https://127.0.0.1:1",
        "http://127.0.0.1:1\r\nSec-Fetch-Site: same-site",
        "null",
        &format!("http://{host}0"),
    ] {
        assert_eq!(
            purge("POST", &format!("\r\nOrigin: {other}")),
            403,
            "{other}"
        );
    }
    let own = format!("\r\nOrigin: http://{host}");
    assert_eq!(
        [purge("POST", ""), purge("GET", &own), purge("PUT", &own)],
        [403, 404, 405]
    );
    assert_eq!(rig.backend.pending("q"), 1);
    assert_eq!((purge("POST", &own), rig.backend.pending("q")), (200, 0));
}

#[test]
fn the_buttons_work_through_a_port_that_is_forwarded_over_https() {
    for headers in [
        "Host: localhost:8443\r\nOrigin: https://localhost:8443",
        // Some forwarders put in the address that they forward to.
        "Host: 127.0.0.1:7070\r\nOrigin: https://localhost:8443\r\nSec-Fetch-Site: same-origin",
    ] {
        let rig = Rig::new();
        let button = rig.get("/").button("Start outage");
        let answer = rig.send(&format!("POST {button} HTTP/1.1\r\n{headers}"), "");
        assert_eq!(answer.status, 200, "{headers}");
    }
}

#[test]
fn oversized_requests_are_refused() {
    let rig = Rig::new();
    let host = rig.host();
    let head = format!("POST /enqueue?queue=q HTTP/1.1\r\nHost: {host}\r\nOrigin: http://{host}");
    let body = "x".repeat(4 * 1024 * 1024 + 1);

    let announced = rig.send(&format!("{head}\r\nContent-Length: 1000000000000"), "");
    let chunk = format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
    let chunked = rig.send(&format!("{head}\r\nTransfer-Encoding: chunked"), &chunk);
    let long_head = rig.send(&format!("{head}\r\nCookie: {}", &body[..200_000]), "");
    assert_eq!(
        [announced.status, chunked.status, long_head.status],
        [413, 413, 431]
    );
    assert_eq!(rig.backend.history(), []);
}

#[test]
fn html_stays_text_wherever_it_is_shown() {
    const HTML: &str = r#""><blink a="&lt;">"#;
    let rig = Rig::new();
    let job = |payload: &str| Envelope::new(HTML, payload).with_header(HTML, HTML);
    let dead = rig.dead_letter(job(HTML), HTML);
    let json = rig.publish(job(&serde_json::json!({ HTML: HTML }).to_string()));
    let binary = rig.publish(job("<blink>\0"));

    let (name, query) = (encode(&[("name", HTML)]), encode(&[("q", HTML)]));
    let lists = [format!("/queue?{name}"), format!("/queue?{name}&show=dead")];
    let jobs = [dead, json, binary].map(|id| format!("/job?id={id}"));
    let others = ["/".to_owned(), format!("/search?{query}")];
    for path in lists.iter().chain(&jobs).chain(&others) {
        let page = rig.get(path);
        page.says_in_order(&[HTML]);
        assert!(!page.body.contains("<blink"), "{path}");
        assert!(
            page.head
                .contains("content-security-policy: default-src 'none'")
        );
    }

    let download = rig.get(&format!("/payload?id={dead}"));
    assert_eq!(download.body, HTML);
    assert!(
        download
            .head
            .contains("content-type: application/octet-stream")
    );
}
