//! How long the dashboard's pages take on a large backend, and how long they keep others waiting.
//!
//! Arguments choose the backends whose names contain them.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/dashboard/client.rs"]
mod client;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::{block_on, block_on_stream};
use membroker::{Backend, Envelope, QueueConfig, Uuid};

use self::client::Rig;

const MILLION: u64 = 1_000_000;
const SAMPLES: usize = 11;

/// Fills a backend, and gives the id of a job on `q`.
type Fill = fn(&Rig) -> Uuid;

const BACKENDS: [(&str, Fill); 6] = [
    ("a million pending", |rig| million(rig, |_| None)),
    ("a million scheduled", |rig| {
        million(rig, |number| {
            Some(Duration::from_secs(1 + number * 7_919 % MILLION))
        })
    }),
    ("a million ended", |rig| {
        million(rig, |_| None);
        let config = QueueConfig::new("q").with_prefetch(1);
        let jobs = block_on_stream(block_on(rig.backend.consume(&config)).unwrap());
        for (number, job) in (0..MILLION).zip(jobs) {
            let settled = match number % 2 {
                0 => job.unwrap().ack(),
                _ => job.unwrap().dead_letter("the card was declined"),
            };
            block_on(settled).unwrap();
        }
        rig.publish(order("q", 0))
    }),
    ("a million in Cyrillic", |rig| {
        let publish = |number| {
            let payload = format!(r#"{{"order": {number}, "name": "Иван Петров", "cents": 4200}}"#);
            let job = Envelope::new("q", payload);
            rig.publish(job.with_header("trace-id", format!("{number:016x}")))
        };
        (1..MILLION).for_each(|number| _ = publish(number));
        publish(0)
    }),
    ("a 16 MiB payload", |rig| {
        let items = r#"{"sku":"e","n":1},"#.repeat(16 * 1024 * 1024 / 18 - 1);
        rig.publish(Envelope::new("q", format!("[{items}0]")))
    }),
    ("1,000 queues", |rig| {
        for number in 1..1_000 {
            rig.publish(order(&format!("q{number}"), number));
        }
        rig.publish(order("q", 0))
    }),
];

fn order(queue: &str, number: u64) -> Envelope {
    let payload = format!(r#"{{"order":{number},"email":"ada@example.com","cents":4200}}"#);
    Envelope::new(queue, payload)
}

fn million(rig: &Rig, delay: fn(u64) -> Option<Duration>) -> Uuid {
    let first = rig.publish(order("q", 0));
    for number in 1..MILLION {
        block_on(rig.backend.publish(&order("q", number), delay(number))).unwrap();
    }
    first
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The page's time, and the longest that a call of another thread took meanwhile.
fn sample(rig: &Rig, path: &str) -> [Duration; 2] {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let other = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while !done.load(Relaxed) {
                longest = longest.max(timed(|| assert!(!rig.backend.is_closed())));
                thread::sleep(Duration::from_micros(100));
            }
            longest
        });
        let page = timed(|| assert_eq!(rig.get(path).status, 200));
        done.store(true, Relaxed);
        [page, other.join().unwrap()]
    })
}

fn main() {
    let filters = Vec::from_iter(std::env::args().skip(1).filter(|a| !a.starts_with('-')));
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|f| name.contains(f));
    for (name, fill) in BACKENDS.into_iter().filter(|(name, _)| is_chosen(name)) {
        let rig = Rig::new();
        let job = format!("/job?id={}", fill(&rig));
        println!("{name:28}       page   longest wait of another call");
        for (page, path) in [
            ("front page", "/"),
            ("pending, last page", "/queue?name=q&page=99999"),
            ("scheduled, first page", "/queue?name=q&show=scheduled"),
            (
                "scheduled, last page",
                "/queue?name=q&show=scheduled&page=99999",
            ),
            ("job", &job),
            ("search, no match", "/search?q=nobody"),
            ("search, a copied line", "/search?q=%22order%22:+777777,"),
            ("search, Cyrillic", "/search?q=%D1%8E%D0%BB%D1%8F"),
            ("search, all match", "/search?q=e"),
        ] {
            let mut samples = [(); SAMPLES].map(|()| sample(&rig, path));
            let [time, wait] = [0, 1].map(|column| {
                samples.sort_by_key(|sample| sample[column]);
                samples[SAMPLES / 2][column].as_secs_f64() * 1_000.0
            });
            println!("  {page:26} {time:7.1} ms {wait:7.2} ms");
        }
    }
}
