//! A mock sees each request as it was sent, and its client stays on the proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use membroker::explore::{Explorer, Mishap};
use membroker::proxy::{self, Proxy};
use reqwest::Client;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::time::{Instant, sleep, timeout};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

use crate::support::*;

/// Its headers would make a client with more features decode the body, and keep the cookie.
const ANSWER: &str = "HTTP/1.1 200 Fine\r\nSet-Cookie: a=1\r\nContent-Encoding: gzip\r\nkeep-ALIVE: timeout=5\r\n\
                      Content-Length: 4\r\n\r\nend\n";

/// A server that tells of each request, as it came up to `ending`.
fn recorder(ending: &'static str) -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, requests)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().take(2).map(Result::unwrap) {
            let (mut reader, mut request) = (BufReader::new(&socket), String::new());
            while !request.ends_with(ending) && reader.by_ref().read_line(&mut request).unwrap() > 0
            {
            }
            sender.send(request).unwrap();
            socket.write_all(ANSWER.as_bytes()).unwrap();
        }
    });
    (url, requests)
}

async fn exchange(url: &str, request: &str) -> Outcome<String> {
    let mut socket = TcpSocket::new_v4()?
        .connect(url.trim_start_matches("http://").parse()?)
        .await?;
    socket.write_all(request.as_bytes()).await?;
    let (mut reader, mut answer) = (tokio::io::BufReader::new(socket), String::new());
    while !answer.ends_with("end\n") && reader.read_line(&mut answer).await? > 0 {}
    Ok(answer)
}

#[test]
fn a_request_and_its_answer_arrive_byte_for_byte_as_without_a_proxy() -> Outcome {
    for (request, ending) in [
        (
            "POST /a%2fb/../c?d=%20+ HTTP/1.1\r\nHost: api.test\r\n\r\n",
            "\r\n\r\n",
        ),
        (
            "POST / HTTP/1.1\r\nhOsT: x\r\nContent-Length: 0\r\n\r\n",
            "\r\n\r\n",
        ),
        (
            "GET / HTTP/1.1\r\nHost: x\r\nConnection: X-Hop, TE\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nTE: trailers\r\n\r\n",
            "\r\n\r\n",
        ),
        (
            "GET / HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n\r\nbody\n",
            "body\n",
        ),
        (
            "PUT / HTTP/1.1\r\nHost: x\r\nTrailer: sum\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nsum: 1\r\n\r\n",
            "1\r\n\r\n",
        ),
    ] {
        let (url, requests) = recorder(ending);
        let api = Proxy::http("api", &url)?;
        let straight = [in_real_time(exchange(&url, request))?, requests.recv()?];
        let through_the_proxy = [
            proxy::block_on(async { exchange(&api.url(), request).await })?,
            requests.recv()?,
        ];
        assert_eq!(through_the_proxy, straight);
    }
    Ok(())
}

/// `/old` redirects to `/new`, which answers with its credentials. `/jobs` answers with a link to `/new`.
async fn mock_with_links() -> (MockServer, Proxy) {
    let mock = MockServer::builder().start().await;
    let new = format!("{}/new", mock.uri());
    let answer = move |request: &Request| match request.url.path() {
        "/old" => ResponseTemplate::new(307).insert_header("Location", &new),
        "/jobs" => {
            ResponseTemplate::new(201).set_body_string(new.replace("127.0.0.1", "localhost"))
        }
        "/spellings" => {
            let (in_json, in_a_query) = (
                new.replace('/', "\\/"),
                new.replace(':', "%3A").replace('/', "%2F"),
            );
            ResponseTemplate::new(200).set_body_string(format!(
                "{in_json} {in_a_query} {}",
                new.replace("/new", "0")
            ))
        }
        _ => ResponseTemplate::new(200).set_body_bytes(
            request
                .headers
                .get("Authorization")
                .map_or(&[][..], |it| it.as_bytes()),
        ),
    };
    Mock::given(matchers::any())
        .respond_with(answer)
        .mount(&mock)
        .await;
    let api = Proxy::http("api", &mock.uri()).unwrap();
    (mock, api)
}

async fn get(url: String) -> Result<String, String> {
    let request = Client::new().get(url).bearer_auth("7").timeout(10 * SECOND);
    let text = async { request.send().await?.error_for_status()?.text().await };
    text.await.map_err(|error| error.without_url().to_string())
}

#[test]
fn a_redirect_keeps_its_credentials_and_each_spelling_of_the_mocks_address_leads_to_the_proxy()
-> Outcome {
    let (mock, api) = proxy::block_on(mock_with_links());
    assert_eq!(in_real_time(get(mock.uri() + "/old"))?, "Bearer 7");
    proxy::block_on(async {
        assert_eq!(get(api.url() + "/old").await?, "Bearer 7");
        assert_eq!(get(api.url() + "/jobs").await?, api.url() + "/new");
        let port = api.url().rsplit(':').next().unwrap().to_owned();
        let expected = format!(
            "http:\\/\\/127.0.0.1:{port}\\/new http%3A%2F%2F127.0.0.1%3A{port}%2Fnew {}0",
            mock.uri()
        );
        assert_eq!(get(api.url() + "/spellings").await?, expected);
        Ok(())
    })
}

#[test]
fn mishaps_strike_behind_a_redirect() {
    let (_mock, api) = proxy::block_on(mock_with_links());
    let explorer = Explorer::thorough().replay("p:request:api/GET+/new:1:fails");
    let found = explorer.check_with_proxies(async |run| {
        spawn(&run, &api, |url, _| async move {
            get(url + "/old").await.map(drop)
        })
        .await;
        Ok(())
    });
    assert_mentions(found.unwrap_err(), &["GET /new -> 503"]);
}

#[test]
fn a_stored_link_works_in_the_next_life_while_the_dead_ones_tasks_get_no_answer() -> Outcome {
    let (_mock, api) = proxy::block_on(mock_with_links());
    let explorer = Explorer::thorough().only([Mishap::CrashBefore, Mishap::CrashAfter]);
    let mut lives_that_followed_it = 0;
    let summary = explorer.check_with_proxies(async |run| {
        let (stored, (sender, answers)) = (Arc::new(Mutex::new(None)), mpsc::channel());
        let theirs = Arc::clone(&stored);
        spawn(&run, &api, move |url, _| {
            let (stored, sender, own) = (Arc::clone(&theirs), sender.clone(), url.clone());
            tokio::spawn(async move {
                sleep(MINUTE).await;
                sender.send(get(own + "/other").await).unwrap();
            });
            async move {
                if stored.lock().unwrap().is_none() {
                    let link = get(url + "/jobs").await?;
                    *stored.lock().unwrap() = Some(link);
                }
                let link = stored.lock().unwrap().clone().unwrap();
                get(link).await.map(drop)
            }
        })
        .await;
        sleep(2 * MINUTE).await;
        let answers = Vec::from_iter(answers.try_iter());
        assert!(!answers.is_empty() && answers.iter().all(Result::is_err));
        lives_that_followed_it = answers.len().max(lives_that_followed_it);
        let link = stored.lock().unwrap().clone().unwrap();
        Ok(get(link).await.map(drop)?)
    })?;
    // With two crashes at the link, each in a life of its own.
    assert!(
        summary.exhaustive && summary.runs == 1 + 4 + 12 && lives_that_followed_it == 3,
        "{summary}"
    );
    Ok(())
}

#[test]
fn no_byte_is_on_its_way_when_the_clock_moves_whatever_the_clients_socket_options() -> Outcome {
    let mock = proxy::block_on(MockServer::builder().start());
    let echo = |request: &Request| ResponseTemplate::new(200).set_body_bytes(&*request.body);
    proxy::block_on(Mock::given(matchers::any()).respond_with(echo).mount(&mock));
    let api = Proxy::http("api", &mock.uri())?;
    proxy::block_on(async {
        let start = Instant::now();
        for (buffers, size) in [
            (None, 10),
            (None, 3_000),
            (Some(4_096), 10),
            (Some(4_096), 100_000),
        ] {
            let socket = TcpSocket::new_v4()?;
            if let Some(bytes) = buffers {
                socket
                    .set_send_buffer_size(bytes)
                    .and(socket.set_recv_buffer_size(bytes))?;
            }
            // It has no `TCP_NODELAY`, and writes each request in three parts.
            let socket = socket
                .connect(api.url().trim_start_matches("http://").parse()?)
                .await?;
            let mut socket = tokio::io::BufReader::new(socket);
            for _ in 0..30 {
                let head = format!(
                    "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n",
                    2 * size
                );
                let exchange = async {
                    for part in [head.as_bytes(), &vec![b'x'; size], &vec![b'y'; size]] {
                        socket.write_all(part).await?;
                    }
                    let mut head = String::new();
                    while !head.ends_with("\r\n\r\n") && socket.read_line(&mut head).await? > 0 {}
                    assert_eq!(
                        start.elapsed(),
                        Duration::ZERO,
                        "asking: {buffers:?}, {size}"
                    );
                    socket.read_exact(&mut vec![0; 2 * size]).await
                };
                timeout(30 * SECOND, exchange)
                    .await
                    .map_err(|_| format!("{buffers:?}, {size}"))??;
                assert_eq!(
                    start.elapsed(),
                    Duration::ZERO,
                    "reading: {buffers:?}, {size}"
                );
            }
        }
        Ok(())
    })
}
