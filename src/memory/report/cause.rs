//! Works out why work remains, and what to do about it.

use std::time::Duration;

use super::{Ending, Goal, Wait};
use crate::state::{Comebacks, Purpose, QueueSnapshot, Snapshot};
use crate::text::{QueueName, Span, counted, excerpt};
use crate::{Envelope, EventKind};

const CAUSES_SHOWN: usize = 4;
/// Fewer comebacks than this in a whole wait look like ordinary backoff.
const SUSPICIOUS_COMEBACKS: usize = 25;

/// In order of blame: an earlier kind tends to bring about the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Closed,
    Outage,
    Endless,
    NoConsumer,
    NotPolled,
    NotSettled,
    NotDue,
    NothingLeft,
}

struct Cause {
    kind: Kind,
    fact: String,
    advice: &'static str,
}

impl Cause {
    fn new(kind: Kind, fact: impl Into<String>, advice: &'static str) -> Self {
        Self {
            kind,
            fact: fact.into(),
            advice,
        }
    }
}

/// Without an `ending` nothing has gone wrong yet, so this gives the facts and no advice.
pub(super) fn explain(wait: &Wait<'_>, ending: Option<&Ending>, snapshot: &Snapshot) -> String {
    let mut causes = find(wait, ending, snapshot);
    causes.sort_by_key(|cause| cause.kind);
    let mut lines = Vec::new();
    for (index, cause) in causes.iter().take(CAUSES_SHOWN).enumerate() {
        let fact = &cause.fact;
        lines.push(match (index, ending) {
            (0, Some(_)) => format!("Likely cause: {fact}.\n{}", cause.advice),
            (0, None) => format!("Unfinished: {fact}."),
            _ => format!("Also: {fact}."),
        });
    }
    lines.join("\n")
}

fn find(wait: &Wait<'_>, ending: Option<&Ending>, snapshot: &Snapshot) -> Vec<Cause> {
    // With a job going round so fast, where the others stand at this instant means nothing.
    if let Some(runaway @ Ending::Runaway(_)) = ending {
        return Vec::from_iter(endless(runaway));
    }
    // A manual clock does not jump while a queue with a consumer is busy, awaited or not.
    let waits_for_jump = wait.manual_clock && wait.goal == Goal::Drained;
    let mut causes = Vec::new();
    for queue in &snapshot.queues {
        let awaited = wait.scope.includes(&queue.name);
        if awaited || (waits_for_jump && queue.stats.consumers > 0) {
            causes.extend(no_consumer(queue));
            causes.extend(not_polled(queue));
            causes.extend(not_settled(queue));
        }
        if awaited && wait.goal != Goal::Idle {
            causes.extend(not_due(queue, wait.manual_clock));
        }
    }
    causes.extend(ending.and_then(endless));

    if causes.is_empty() && ending.is_none() {
        return causes;
    }
    if causes.is_empty() && wait.goal == Goal::Condition {
        causes.push(Cause::new(
            Kind::NothingLeft,
            "all work has ended, and the condition is still false",
            "It must read the backend, and stay true once true. Check where the jobs ended up.",
        ));
    }
    if snapshot.closed {
        causes.push(Cause::new(
            Kind::Closed,
            "the backend is closed, so nothing more is delivered",
            "Wait first, and close afterwards.",
        ));
    } else if snapshot.in_outage {
        causes.push(Cause::new(
            Kind::Outage,
            "nothing is delivered during an outage",
            "Drop the `Outage` to end it. Workers must then call `consume` again.",
        ));
    }
    causes
}

fn job(envelope: &Envelope) -> String {
    let (id, payload) = (envelope.id.as_fields().0, excerpt(&envelope.payload, 20));
    format!("{id:08x} #{} ({payload})", envelope.attempt)
}

fn endless(ending: &Ending) -> Option<Cause> {
    let Comebacks { count, latest } = match ending {
        Ending::Runaway(comebacks) => comebacks,
        Ending::TimedOut { most_comebacks, .. } => {
            (most_comebacks.as_ref()).filter(|most| most.count >= SUSPICIOUS_COMEBACKS)?
        }
    };
    let advice = match (latest.kind, &latest.reason) {
        (EventKind::Retried, _) => {
            "That looks like an endless retry. Dead-letter a job after so many attempts."
        }
        (EventKind::Deferred, _) => {
            "That looks like endless deferral. Dead-letter a job after so many `deferrals`."
        }
        (_, None) => "Its handler requeues it without end. Use `retry`, which counts attempts.",
        (_, Some(_)) => {
            "A delivery is put back whenever it is dropped unsettled, or its settle fails."
        }
    };
    let why = (latest.reason.as_ref()).map(|reason| format!(" ({})", excerpt(reason, 300)));
    let fact = format!(
        "{} on {} has come back {count} times{}",
        job(&latest.envelope),
        QueueName(&latest.envelope.queue),
        why.unwrap_or_default()
    );
    Some(Cause::new(Kind::Endless, fact, advice))
}

fn no_consumer(queue: &QueueSnapshot) -> Option<Cause> {
    let (pending, name) = (queue.stats.pending, QueueName(&queue.name));
    (pending > 0 && queue.stats.consumers == 0).then(|| {
        Cause::new(
            Kind::NoConsumer,
            format!("{pending} pending on {name}, which has no consumer"),
            "Start a worker, see whether it has ended or panicked, or wait on other queues only.",
        )
    })
}

fn not_polled(queue: &QueueSnapshot) -> Option<Cause> {
    let (count, state) = match (queue.never_polled, queue.no_longer_polled) {
        (0, 0) => return None,
        (0, count) => (count, "is no longer being polled"),
        (count, _) => (count, "has never been polled"),
    };
    Some(Cause::new(
        Kind::NotPolled,
        format!(
            "{count} in flight on {}, to a consumer that {state}",
            QueueName(&queue.name)
        ),
        "An open stream is given messages even if nobody reads it. Read it in a task, or drop it.",
    ))
}

fn not_settled(queue: &QueueSnapshot) -> Option<Cause> {
    let longest = queue.longest_held.as_ref()?;
    let when = match longest.duration {
        Duration::ZERO => String::new(),
        duration => format!(" {} ago", Span(duration)),
    };
    let others = match queue.held - 1 {
        0 => String::new(),
        others => format!(", with {}", counted(others, "other")),
    };
    Some(Cause::new(
        Kind::NotSettled,
        format!(
            "{} on {} was delivered{when} and never settled{others}",
            job(&longest.envelope),
            QueueName(&queue.name)
        ),
        "The test holds it, or its handler is blocked or asleep: only paused tokio skips \
         sleeps.\nIf the work is merely slow, raise `wait_timeout`.",
    ))
}

fn not_due(queue: &QueueSnapshot, manual_clock: bool) -> Option<Cause> {
    let next = queue.next_due.as_ref()?;
    let what = match next.purpose {
        Purpose::Publish => "the delayed message",
        Purpose::Retry => "the retry",
        Purpose::Deferral => "the deferral",
    };
    let due_in = next.scheduled.due_in;
    let (when, advice) = if due_in == Duration::MAX {
        (
            "never due".to_owned(),
            "A delay of 30 years or more never ends. Has a backoff overflowed?",
        )
    } else if manual_clock {
        let advice =
            "A manual clock moves on `advance`, and in `wait_drained` once workers are idle.";
        (format!("due in {}", Span(due_in)), advice)
    } else {
        let advice = "To skip the delay, use `manual_clock`, paused tokio, or `advance`.";
        (format!("due in {}", Span(due_in)), advice)
    };
    let (job, name) = (job(&next.scheduled.envelope), QueueName(&queue.name));
    Some(Cause::new(
        Kind::NotDue,
        format!("{what} {job} on {name} is {when}"),
        advice,
    ))
}
