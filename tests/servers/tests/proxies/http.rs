//! reqwest and wiremock through a proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use membroker::explore::{Explorer, Mishap};
use membroker::proxy::{self, Proxy};
use reqwest::{Client, Method};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

use crate::support::*;

/// It answers with the request's body, after 20 ms of real time on the path `/slow`.
async fn echo() -> (MockServer, Proxy) {
    let mock = MockServer::builder().start().await;
    let answer = |request: &Request| {
        let delay = Duration::from_millis(if request.url.path() == "/slow" { 20 } else { 0 });
        let status = if request.url.path() == "/nothing" {
            204
        } else {
            200
        };
        ResponseTemplate::new(status)
            .set_body_bytes(&*request.body)
            .set_delay(delay)
            .insert_header("X-Seen", request.url.query().unwrap_or("-"))
    };
    Mock::given(matchers::any())
        .respond_with(answer)
        .mount(&mock)
        .await;
    let proxy = Proxy::http("api", &mock.uri()).unwrap();
    (mock, proxy)
}

#[test]
fn bodies_of_any_size_headers_and_queries_get_through_in_no_paused_time() -> Outcome {
    proxy::block_on(async {
        let ((mock, api), start) = (echo().await, Instant::now());
        let client = Client::builder()
            .timeout(Duration::from_millis(1))
            .build()?;
        for (method, path, size) in [
            (Method::GET, "/slow?a=%20b", 0),
            (Method::HEAD, "/", 0),
            (Method::POST, "/", 0),
            (Method::DELETE, "/nothing", 0),
            (Method::DELETE, "/", 5),
            (Method::from_bytes(b"PURGE")?, "/", 0),
            (Method::PUT, "/", 30_000_000),
        ] {
            let mut request = client
                .request(method.clone(), api.url() + path)
                .header("X-Key", "7");
            if size > 0 {
                request = request.body(vec![b'x'; size]);
            }
            let response = request.send().await?.error_for_status()?;
            assert_eq!(
                response.headers()["X-Seen"],
                path.split_once('?').map_or("-", |it| it.1)
            );
            assert_eq!(response.bytes().await?.len(), size);
            let seen = mock.received_requests().await.unwrap().pop().unwrap();
            assert_eq!(
                (seen.method, seen.headers["X-Key"].as_bytes()),
                (method, &b"7"[..])
            );
        }
        assert_eq!(start.elapsed(), Duration::ZERO);
        Ok(())
    })
}

#[test]
fn a_request_in_chunks_gets_through_and_so_does_an_answer_after_which_the_connection_closes()
-> Outcome {
    proxy::block_on(async {
        let (_mock, api) = echo().await;
        let mut socket = TcpStream::connect(api.url().trim_start_matches("http://")).await?;
        let head =
            "POST / HTTP/1.1\r\nHost: x\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n";
        for part in [head, "2\r\nab\r\n", "1\r\nc\r\n0\r\n\r\n"] {
            socket.write_all(part.as_bytes()).await?;
            sleep(SECOND).await;
        }
        let mut answer = String::new();
        socket.read_to_string(&mut answer).await?;
        assert!(
            answer.starts_with("HTTP/1.1 200") && answer.ends_with("\r\n\r\nabc"),
            "{answer}"
        );
        Ok(())
    })
}

/// A server that gives each connection the next of these answers, and then closes it.
fn scripted(answers: &'static [&str]) -> Proxy {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (answer, socket) in answers.iter().zip(listener.incoming()) {
            let mut socket = socket.unwrap();
            BufReader::new(&socket)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            socket.write_all(answer.as_bytes()).unwrap();
        }
    });
    Proxy::http("api", &url).unwrap()
}

#[test]
fn an_answer_in_chunks_and_a_redirect_get_through_and_a_dropped_connection_is_the_clients_error()
-> Outcome {
    let api = scripted(&[
        "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n",
        "HTTP/1.1 302 Found\r\nConnection: close\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n",
        "",
        "",
    ]);
    proxy::block_on(async {
        let client = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        assert_eq!(client.get(api.url()).send().await?.text().await?, "abc");
        assert_eq!(
            client.get(api.url()).send().await?.headers()["Location"],
            "/there"
        );
        assert!(client.get(api.url()).send().await.is_err());
        Ok(())
    })
}

#[test]
fn a_point_is_named_by_its_method_and_path_and_the_timeline_shows_that_a_connection_is_kept() {
    let (_mock, api) = proxy::block_on(echo());
    let found = Explorer::thorough()
        .only([Mishap::Fails])
        .check_with_proxies(async |run| {
            spawn(&run, &api, |url, _| async move {
                let client = Client::new();
                let _may_fail = client.get(&url).send().await.unwrap().bytes().await;
                sleep(SECOND).await;
                let response = client
                    .post(url + "/v1/orders/a7b/pay?key=x")
                    .send()
                    .await
                    .unwrap();
                response
                    .error_for_status()
                    .map(drop)
                    .map_err(|error| error.without_url().to_string())
            })
            .await;
            Ok(())
        });
    let found = found.unwrap_err();
    assert_eq!(
        found.schedule(),
        "p:request:api/POST+/%2a/orders/%2a/pay:1:fails"
    );
    assert_mentions(
        found,
        &[
            "`p` on api#1: GET / -> 200 OK",
            "`p` on api#1: POST /v1/orders/a7b/pay?key=x -> 503",
        ],
    );
}

#[test]
fn each_mishap_does_to_a_request_what_its_name_says() -> Outcome {
    // What the last life saw, and how many requests the server saw.
    for (mishap, lingers, expected) in [
        ("fails", MINUTE, "503, 0"),
        ("unconfirmed", MINUTE, "an error, 1"),
        ("down", MINUTE, "an error, 0"),
        ("stall", MINUTE, "200, 1"),
        ("slow-30s", MINUTE, "a time-out, 1"),
        ("slow-30s", SECOND, "a time-out, 0"),
        ("cut", MINUTE, "200, 1"),
        ("crash-before", MINUTE, "200, 1"),
        ("crash-after", MINUTE, "200, 2"),
        ("deploy", SECOND, "200, 2"),
    ] {
        replay(&format!("p:request:api/POST+/:1:{mishap}"), async |run| {
            let ((mock, api), (sender, seen)) = (echo().await, std::sync::mpsc::channel());
            spawn(&run, &api, move |url, process| {
                let (sender, _stop) = (sender.clone(), process.stopping());
                async move {
                    let seen = match Client::new().post(url).timeout(10 * SECOND).send().await {
                        Ok(response) => response.status().as_str().to_owned(),
                        Err(error) if error.is_timeout() => "a time-out".to_owned(),
                        Err(_) => "an error".to_owned(),
                    };
                    sender.send(seen).unwrap();
                    sleep(lingers).await;
                    Ok(())
                }
            })
            .await;
            run.finish().await?;
            let (seen, requests) = (
                seen.try_iter().last().unwrap(),
                mock.received_requests().await.unwrap(),
            );
            assert_eq!(format!("{seen}, {}", requests.len()), expected, "{mishap}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_mock_that_is_not_there_is_no_verdict() {
    // Bound, so that no other test gets the port, but not listening.
    let unused = tokio::net::TcpSocket::new_v4().unwrap();
    unused.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let api = Proxy::http("api", &format!("http://{}", unused.local_addr().unwrap())).unwrap();
    let message = panic_of(|| proxy::block_on(async { reqwest::get(api.url() + "/orders").await }));
    assert_mentions(
        message,
        &[
            "behind the proxy `api` has broken",
            "`GET /orders` could not be sent",
        ],
    );
}

#[test]
#[ignore = "it takes 30 s, so .ci/long-searches runs it"]
fn a_mock_that_says_nothing_ends_the_test_with_the_requests_name() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let api = Proxy::http("api", &format!("http://{}", silent.local_addr().unwrap())).unwrap();
    let message = panic_of(|| proxy::block_on(async { reqwest::get(api.url() + "/orders").await }));
    assert_mentions(
        message,
        &["left `GET /orders` unanswered for 30s", "give it a thread"],
    );
}
