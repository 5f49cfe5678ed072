//! The text of `Stuck`, of `{:#?}`, and of a strict backend's panics.

mod cause;
mod counts;
mod timeline;
mod trouble;

use std::cmp::Reverse;
use std::fmt;

pub(super) use self::cause::{Ending, Time, Wait};
pub(crate) use self::timeline::{Row, render_rows};
#[cfg(feature = "dashboard")]
pub(super) use self::trouble::troubles;
#[cfg(feature = "dashboard")]
pub(crate) use self::trouble::{Symptom, Trouble};
use super::pauses::Pauses;
use crate::queue::QueueName;
use crate::state::{Fault, Goal, Scope, Snapshot, Target};
use crate::support::text::{Span, counted};

/// Lists in a sentence are cut to this many.
const LISTED: usize = 12;

/// A wait gave up. The text says what remains, the likely cause, and the latest events.
///
/// `Debug` gives the same text as `Display`, so `unwrap` and `?` in a test both show it.
///
/// ```
/// use std::time::Duration;
/// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};
///
/// # futures::executor::block_on(async {
/// let backend = MemoryBackend::builder().strict().wait_timeout(Duration::from_millis(10)).build();
/// backend.declare(&[QueueConfig::new("audit")]).await.unwrap();
/// backend.publish(&Envelope::new("audit", "login"), None).await.unwrap();
///
/// let stuck = backend.wait_idle().await.unwrap_err();
/// assert!(stuck.to_string().contains("1 pending on `audit`, which has no consumer"));
/// # });
/// ```
#[derive(Clone)]
pub struct Stuck {
    text: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Wait,
    Runaway,
    Run,
}

impl Stuck {
    /// Whether the wait gave up early, on a job that keeps coming back.
    pub(crate) fn is_runaway(&self) -> bool {
        self.kind == Kind::Runaway
    }

    /// For work that the broker cannot see, on which a run has given up.
    pub(crate) fn on_the_runs_clock(text: String) -> Self {
        let kind = Kind::Run;
        Self { text, kind }
    }

    pub(crate) fn is_on_the_runs_clock(&self) -> bool {
        self.kind == Kind::Run
    }

    /// The timeline is the last section.
    pub(crate) fn without_timeline(&self) -> &str {
        self.text
            .rsplit_once("\n\n")
            .map_or(&self.text, |(rest, _)| rest)
    }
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

pub(super) fn stuck(wait: &Wait<'_>, ending: &Ending, snapshot: &Snapshot) -> Stuck {
    let method = match wait.target.goal {
        Goal::Idle => "wait_idle",
        Goal::Drained | Goal::DrainedByJumps => "wait_drained",
        Goal::Condition => "wait_until",
        Goal::Never => "The explorer",
    };
    let call = match wait.target.scope.names() {
        None => method.to_owned(),
        Some(names) => format!("{method}_on({})", list(names.iter().map(|n| QueueName(n)))),
    };
    let headline = match ending {
        Ending::Runaway(_) => format!("{call} gave up early, on a message that keeps coming back."),
        Ending::Panicked(_) => format!("{call} gave up, because a handler has panicked."),
        Ending::Flawed(flaws) if flaws.losses.is_empty() => {
            format!("{call} found no work left, but a fault has tested nothing.")
        }
        Ending::Flawed(_) => format!("{call} found no work left, but a job has been lost."),
        Ending::TimedOut { stall, .. } => {
            let timeout = Span(stall.timeout);
            match stall.finished {
                0 => format!("{call} gave up after {timeout} of real time."),
                jobs => format!(
                    "{call} gave up after {timeout} of real time without progress, in a run in which \
                     {} ended.",
                    counted(jobs, "job")
                ),
            }
        }
    };
    let causes = cause::explain(wait, Some(ending), snapshot);
    Stuck {
        text: assemble(headline, causes, snapshot),
        kind: match ending {
            Ending::Runaway(_) => Kind::Runaway,
            _ => Kind::Wait,
        },
    }
}

pub(super) fn overview(snapshot: &Snapshot, pauses: Pauses) -> String {
    let (goal, scope) = (Goal::Drained, Scope::All);
    let wait = Wait {
        target: &Target { goal, scope },
        // It only chooses the advice, of which an overview has none.
        time: Time::Real,
        pauses,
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
    let cause = if snapshot.queues.is_empty() {
        "Likely cause: no queue has been declared yet. Call `declare` or `Producer::new` first."
            .to_owned()
    } else {
        format!(
            "Likely cause: a misspelt name, or a missing `declare`.\nDeclared queues: {}.",
            likest_queues(name, snapshot)
        )
    };
    assemble(headline, cause, snapshot)
}

pub(super) fn unfired_faults(mut snapshot: Snapshot) -> String {
    let faults = std::mem::take(&mut snapshot.unfired_faults);
    let mut headline = format!("{} never fired:", counted(faults.len(), "fault"));
    for fault in &faults {
        headline += &format!("\n  {}", fault.describe());
        let is_known = |name: &&str| snapshot.queues.iter().any(|queue| queue.name == *name);
        if fault.queue_name().is_some_and(|name| !is_known(&name)) {
            headline += " (there is no such queue)";
        }
    }
    assemble(headline, String::new(), &snapshot)
}

/// The list may be cut, and the queue that was meant by `name` should survive that.
fn likest_queues(name: &str, snapshot: &Snapshot) -> String {
    let mut known: Vec<_> = snapshot.queues.iter().map(|queue| &*queue.name).collect();
    known.sort_by_key(|known| Reverse(likeness(known, name)));
    match known.is_empty() {
        true => "none".to_owned(),
        false => list(known.into_iter().map(QueueName)),
    }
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
        counts::table(&snapshot.queues),
        causes,
        circumstances(snapshot),
        timeline::of(snapshot),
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
