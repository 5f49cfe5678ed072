//! The text of `Stuck`, of `{:#?}`, and of a strict backend's panics.

mod cause;
mod layout;

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use crate::state::{Comebacks, Fault, Scope, Snapshot};
use crate::text::{QueueName, Span, counted};

/// Lists in a sentence are cut to this many.
const LISTED: usize = 12;

/// A wait gave up. The text says what remains, the likely cause, and the latest events.
///
/// `Debug` gives the same text as `Display`, so `unwrap` and `?` in a test both show it.
///
/// ```
/// use std::time::Duration;
/// use membroker::{Backend, Envelope, MemoryBackend};
///
/// # futures::executor::block_on(async {
/// let backend = MemoryBackend::builder().wait_timeout(Duration::from_millis(10)).build();
/// backend.publish(&Envelope::new("audit", "login"), None).await.unwrap();
///
/// let stuck = backend.wait_idle().await.unwrap_err();
/// assert!(stuck.to_string().contains("1 pending on `audit`, which has no consumer"));
/// # });
/// ```
#[derive(Clone)]
pub struct Stuck {
    text: String,
}

impl fmt::Display for Stuck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Stuck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Stuck {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Idle,
    Drained,
    Condition,
}

pub(super) struct Wait<'a> {
    pub goal: Goal,
    pub scope: &'a Scope,
    pub manual_clock: bool,
}

/// Why a wait gave up.
pub(super) enum Ending {
    Runaway(Comebacks),
    TimedOut {
        timeout: Duration,
        /// Jobs that came to an end during the wait.
        finished: usize,
        most_comebacks: Option<Comebacks>,
    },
}

pub(super) fn stuck(wait: &Wait<'_>, ending: &Ending, snapshot: &Snapshot) -> Stuck {
    let method = match wait.goal {
        Goal::Idle => "wait_idle",
        Goal::Drained => "wait_drained",
        Goal::Condition => "wait_until",
    };
    let call = match wait.scope {
        Scope::All => method.to_owned(),
        Scope::Named(names) => format!("{method}_on({})", list(names.iter().map(|n| QueueName(n)))),
    };
    let headline = match ending {
        Ending::Runaway(_) => format!("{call} gave up early, on a message that keeps coming back."),
        Ending::TimedOut {
            timeout, finished, ..
        } => {
            let meanwhile = match finished {
                0 => String::new(),
                _ => format!(", in which {} ended", counted(*finished, "job")),
            };
            format!(
                "{call} gave up after {} of real time{meanwhile}.",
                Span(*timeout)
            )
        }
    };
    let causes = cause::explain(wait, Some(ending), snapshot);
    Stuck {
        text: assemble(headline, causes, snapshot),
    }
}

pub(super) fn overview(snapshot: &Snapshot, manual_clock: bool) -> String {
    let wait = Wait {
        goal: Goal::Drained,
        scope: &Scope::All,
        manual_clock,
    };
    let status = if snapshot.closed { "closed" } else { "open" };
    let headline = format!(
        "MemoryBackend, {status}, {} on its clock.",
        Span(snapshot.now)
    );
    assemble(headline, cause::explain(&wait, None, snapshot), snapshot)
}

pub(super) fn undeclared_queue(name: &str, snapshot: &Snapshot) -> String {
    let headline = format!(
        "queue {} has not been declared on this strict backend.",
        QueueName(name)
    );
    let mut known: Vec<_> = snapshot.queues.iter().map(|queue| &*queue.name).collect();
    // The list may be cut, and the name that was meant should survive that.
    known.sort_by_key(|known| Reverse(likeness(known, name)));
    let cause = if known.is_empty() {
        "Likely cause: no queue has been declared yet. Call `declare` or `Producer::new` first."
            .to_owned()
    } else {
        format!(
            "Likely cause: a misspelt name, or a missing `declare`.\nDeclared queues: {}.",
            list(known.into_iter().map(QueueName))
        )
    };
    assemble(headline, cause, snapshot)
}

/// How many bytes two names share at their start and at their end.
fn likeness(a: &str, b: &str) -> usize {
    let same = |(a, b): &(u8, u8)| a == b;
    a.bytes().zip(b.bytes()).take_while(same).count()
        + a.bytes()
            .rev()
            .zip(b.bytes().rev())
            .take_while(same)
            .count()
}

fn assemble(headline: String, causes: String, snapshot: &Snapshot) -> String {
    let sections = [
        headline,
        layout::counts(&snapshot.queues),
        causes,
        circumstances(snapshot),
        layout::timeline(&snapshot.latest_events, snapshot.total_events),
    ];
    let sections: Vec<_> = sections.into_iter().filter(|s| !s.is_empty()).collect();
    sections.join("\n\n")
}

/// What else bears on the run: calls that were refused, and what the test has done to the broker.
fn circumstances(snapshot: &Snapshot) -> String {
    let mut lines = Vec::new();
    if !snapshot.refused_names.is_empty() {
        let names = list(snapshot.refused_names.iter().map(|name| QueueName(name)));
        lines.push(format!(
            "Calls failed because their queue was not declared: {names}."
        ));
    }
    if snapshot.in_outage {
        lines.push("An outage is in force.".to_owned());
    }
    let unfired = abridge(snapshot.unfired_faults.iter().map(Fault::describe));
    lines.extend(
        unfired
            .iter()
            .map(|fault| format!("Fault that never fired: {fault}.")),
    );
    if !snapshot.seeds.is_empty() {
        let plural = if snapshot.seeds.len() == 1 { "" } else { "s" };
        lines.push(format!(
            "Random faults used seed{plural} {}.",
            list(snapshot.seeds.iter())
        ));
    }
    lines.join("\n")
}

fn list(items: impl ExactSizeIterator<Item = impl fmt::Display>) -> String {
    abridge(items).join(", ")
}

fn abridge(items: impl ExactSizeIterator<Item = impl fmt::Display>) -> Vec<String> {
    let more = items.len().saturating_sub(LISTED);
    let mut shown: Vec<_> = items.take(LISTED).map(|item| item.to_string()).collect();
    if more > 0 {
        shown.push(format!("and {more} more"));
    }
    shown
}
