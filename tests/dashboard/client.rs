//! Just enough of a browser. The benchmark uses it too.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use futures::{FutureExt, StreamExt};
use membroker::{Backend, Dashboard, Delivery, Envelope, MemoryBackend, QueueConfig, Uuid};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Rig {
    pub backend: MemoryBackend,
    pub dashboard: Dashboard,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Rig {
    pub fn new() -> Self {
        Self::on(MemoryBackend::builder().manual_clock().build())
    }

    /// It takes one sample for work to count as stalled.
    pub fn impatient() -> Self {
        let builder = MemoryBackend::builder().manual_clock();
        Self::on(builder.wait_timeout(Duration::from_millis(1)).build())
    }

    pub fn on(backend: MemoryBackend) -> Self {
        let dashboard = backend.dashboard(0).unwrap();
        Self { backend, dashboard }
    }

    pub fn host(&self) -> String {
        let url = self.dashboard.url();
        url["http://".len()..url.len() - 1].to_owned()
    }

    /// `head` is the request line and any headers, with no line break at its end.
    pub fn send(&self, head: &str, body: &str) -> Answer {
        let mut socket = TcpStream::connect(self.host()).unwrap();
        let request = format!("{head}\r\nConnection: close\r\n\r\n{body}");
        // A server that refuses a request may reset the connection before it has read it all.
        let _ = socket.write_all(request.as_bytes());
        let mut answer = Vec::new();
        let _ = socket.read_to_end(&mut answer);
        let answer = String::from_utf8_lossy(&answer);
        let (head, body) = answer.split_once("\r\n\r\n").expect("an answer");
        Answer {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: {}", self.host()), "")
    }

    /// Sends a form, as the page of this run would.
    pub fn post(&self, path: &str, form: &[(&str, &str)]) -> Answer {
        let page = self.get("/other");
        let run = [("run", after(&page.body, r#"name="run" value=""#))];
        self.submit(path, &encode(&[&run, form].concat()))
    }

    /// `button` is from [`Answer::buttons`].
    pub fn press(&self, button: &str) -> Answer {
        self.submit(button, "")
    }

    fn submit(&self, path: &str, body: &str) -> Answer {
        let (host, length) = (self.host(), body.len());
        let headers = format!("Host: {host}\r\nOrigin: http://{host}");
        let head = format!("POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {length}");
        self.send(&head, body)
    }

    /// The page, once it says this. Some of what it says is sampled once a second.
    #[track_caller]
    pub fn get_when(&self, path: &str, phrase: &str) -> Answer {
        let start = Instant::now();
        loop {
            let page = self.get(path);
            let text = page.text();
            if text.contains(phrase) {
                return page;
            }
            assert!(start.elapsed() < PATIENCE, "no `{phrase}` in: {text}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Returns once all that has happened so far is old enough for a warning. A job that is taken
    /// now, and never settled, shows when that is.
    pub fn wait_until_all_is_old(&self) {
        self.publish(Envelope::new("witness", ""));
        let held = self.take("witness");
        self.get_when("/queue?name=witness", "Not finishing");
        block_on(held.ack()).unwrap();
    }

    pub fn publish(&self, job: Envelope) -> Uuid {
        block_on(self.backend.publish(&job, None)).unwrap();
        job.id
    }

    pub fn schedule(&self, job: Envelope, delay: Duration) {
        block_on(self.backend.publish(&job, Some(delay))).unwrap();
    }

    /// The queue's next job.
    pub fn take(&self, queue: &str) -> Box<dyn Delivery> {
        let config = QueueConfig::new(queue).with_prefetch(1);
        let mut jobs = block_on(self.backend.consume(&config)).unwrap();
        jobs.next().now_or_never().flatten().unwrap().unwrap()
    }

    /// Nothing may be pending on its queue.
    pub fn dead_letter(&self, job: Envelope, reason: &str) -> Uuid {
        let id = self.publish(job.clone());
        block_on(self.take(&job.queue).dead_letter(reason)).unwrap();
        id
    }
}

pub fn encode(params: &[(&str, &str)]) -> String {
    let mut encoded = form_urlencoded::Serializer::new(String::new());
    encoded.extend_pairs(params).finish()
}

impl Answer {
    /// What a page says, with a space for each run of tags.
    pub fn text(&self) -> String {
        let html = self.body.replace("<mark>", "").replace("</mark>", "");
        let words = Vec::from_iter(between_tags(&html).filter(|text| !text.is_empty()));
        unescape(&words.join(" "))
    }

    /// What a search has marked.
    pub fn marks(&self) -> Vec<String> {
        let marks = self.body.split("<mark>").skip(1);
        Vec::from_iter(marks.map(|rest| unescape(rest.split('<').next().unwrap())))
    }

    /// Where each button with this label posts to.
    pub fn buttons(&self, label: &str) -> Vec<String> {
        let is_it = |button: &&str| between_tags(button).next() == Some(label);
        let buttons = self.body.split("<button").skip(1).filter(is_it);
        Vec::from_iter(buttons.map(|button| unescape(after(button, "data-post=\""))))
    }

    #[track_caller]
    pub fn button(&self, label: &str) -> String {
        let [button] = self.buttons(label).try_into().expect("one such button");
        button
    }

    /// The payload as it is laid out.
    pub fn preformatted(&self) -> String {
        let block = &self.body[self.body.find("<pre").unwrap()..self.body.find("</pre>").unwrap()];
        unescape(&String::from_iter(between_tags(block)))
    }

    /// One field of an action's answer.
    pub fn field(&self, name: &str) -> String {
        let answer: serde_json::Value = serde_json::from_str(&self.body).unwrap();
        answer[name].as_str().unwrap_or_default().to_owned()
    }

    /// The fields of the form that were refused, each with its message.
    pub fn errors(&self) -> Vec<[String; 2]> {
        let answer: serde_json::Value = serde_json::from_str(&self.body).unwrap();
        let errors = answer["errors"].as_array().into_iter().flatten();
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        Vec::from_iter(errors.map(|error| [text(&error["field"]), text(&error["message"])]))
    }

    #[track_caller]
    pub fn says_in_order(&self, phrases: &[&str]) {
        let text = self.text();
        let mut rest = text.as_str();
        for phrase in phrases {
            let Some((_, after)) = rest.split_once(phrase) else {
                panic!("`{phrase}` is missing or out of order in: {text}");
            };
            rest = after;
        }
    }
}

/// The rest of the attribute that begins with `start`.
fn after<'a>(html: &'a str, start: &str) -> &'a str {
    let (_, rest) = html.split_once(start).expect(start);
    rest.split('"').next().unwrap()
}

fn between_tags(html: &str) -> impl Iterator<Item = &str> {
    (html.split('<')).filter_map(|piece| Some(piece.split_once('>')?.1))
}

fn unescape(text: &str) -> String {
    let text = text.replace("&lt;", "<").replace("&gt;", ">");
    text.replace("&quot;", "\"").replace("&amp;", "&")
}
