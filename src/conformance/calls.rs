//! The calls that a case has made, for the report of its failure.

use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::Result;
use crate::support::locking::lock;
use crate::support::text::{Span, counted, excerpt};

/// A long list is cut to its start, which sets the scene, and its end, which goes wrong.
const FIRST_SHOWN: usize = 8;
const LAST_SHOWN: usize = 32;

enum Entry {
    Text(String),
    Unanswered(String),
    Dropped(String),
    TimePassed(Duration),
}

#[derive(Default)]
struct Record {
    entries: Vec<Entry>,
    queues: Vec<String>,
    consumers: usize,
}

/// Clones add to the same list.
#[derive(Clone, Default)]
pub(super) struct Calls(Arc<Mutex<Record>>);

impl Calls {
    fn record(&self) -> MutexGuard<'_, Record> {
        lock(&self.0)
    }

    pub fn add_queue(&self, name: &str) {
        self.record().queues.push(name.to_owned());
    }

    pub fn queues(&self) -> Vec<String> {
        self.record().queues.clone()
    }

    /// `q1` for the case's first queue, and so on: the real names are long and random.
    pub fn alias(&self, queue: &str) -> String {
        match self.record().queues.iter().position(|name| name == queue) {
            Some(index) => format!("q{}", index + 1),
            None => format!("`{}`", excerpt(queue, 20)),
        }
    }

    pub fn name_a_consumer(&self) -> String {
        let mut record = self.record();
        record.consumers += 1;
        format!("consumer {}", record.consumers)
    }

    pub fn note(&self, text: String) {
        self.record().entries.push(Entry::Text(text));
    }

    pub fn dropped(&self, what: String) {
        self.record().entries.push(Entry::Dropped(what));
    }

    pub fn time_passed(&self, duration: Duration) {
        let entries = &mut self.record().entries;
        match entries.last_mut() {
            Some(Entry::TimePassed(total)) => *total += duration,
            _ => entries.push(Entry::TimePassed(duration)),
        }
    }

    /// Lists the call when it starts, so that one that hangs or panics is there too.
    pub async fn make<T>(&self, text: String, call: impl Future<Output = Result<T>>) -> Result<T> {
        let index = {
            let entries = &mut self.record().entries;
            entries.push(Entry::Unanswered(text.clone()));
            entries.len() - 1
        };
        let outcome = call.await;
        self.record().entries[index] = Entry::Text(match &outcome {
            Ok(_) => text,
            Err(error) => format!("{text} -> {}", excerpt(format!("{error:?}"), 100)),
        });
        outcome
    }

    /// One call a line, each but the first after `indent`.
    pub fn list(&self, indent: &str) -> String {
        let record = self.record();
        // A case that fails drops all it holds, and that did not lead to the failure.
        let is_drop = |entry: &&Entry| matches!(entry, Entry::Dropped(_));
        let count = record.entries.len() - record.entries.iter().rev().take_while(is_drop).count();
        let hidden = FIRST_SHOWN..count.saturating_sub(LAST_SHOWN);

        let mut list = String::new();
        for (index, entry) in record.entries[..count].iter().enumerate() {
            let line = match entry {
                _ if hidden.contains(&index) && index > hidden.start => continue,
                _ if hidden.contains(&index) => {
                    format!("({})", counted(hidden.len(), "other call"))
                }
                Entry::Text(text) => text.clone(),
                Entry::Unanswered(text) => format!("{text} -> no answer"),
                Entry::Dropped(what) => format!("drop({what})"),
                Entry::TimePassed(total) => format!("pass_time({})", Span(*total)),
            };
            let _ = write!(list, "\n{indent}{line}");
        }
        list.trim_start().to_owned()
    }
}
