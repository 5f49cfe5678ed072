//! Works out why work remains, and what to do about it.

use std::time::Duration;

use crate::memory::patience::Stall;
use crate::queue::QueueName;
use crate::state::{
    Comebacks, Goal, HandlerPanic, NextDue, Purpose, QueueSnapshot, Snapshot, Target, job_label,
};
use crate::text::{Span, counted, excerpt, quoted};
use crate::{Envelope, EventKind};

const CAUSES_SHOWN: usize = 4;
/// Fewer comebacks than this in a whole wait look like ordinary backoff.
const SUSPICIOUS_COMEBACKS: usize = 25;

/// Which clock the backend follows, and which the waiting code is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::memory) enum Time {
    Real,
    Paused,
    Manual,
    ManualInPaused,
    RealInPaused,
}

pub(in crate::memory) struct Wait<'a> {
    pub target: &'a Target,
    pub time: Time,
}

/// Why a wait gave up.
pub(in crate::memory) enum Ending {
    Runaway(Comebacks),
    Panicked(HandlerPanic),
    TimedOut {
        stall: Stall,
        most_comebacks: Option<Comebacks>,
    },
}

/// In order of blame: an earlier kind tends to bring about the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Closed,
    Outage,
    Endless,
    NoConsumer,
    NotPolled,
    NotSettled,
    Succession,
    NotDue,
    Slow,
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
    if let Some(Ending::Panicked(HandlerPanic {
        job: failed,
        message,
    })) = ending
    {
        let queue = QueueName(&failed.queue);
        return format!(
            "While handling {} on {queue}:{}",
            job(failed),
            quoted(message)
        );
    }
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
    let Target { goal, scope } = wait.target;
    let mut causes = Vec::from_iter(ending.and_then(endless));
    causes.extend(ending.and_then(succession));
    // While jobs go round there is always one that is not due yet, and that is not the trouble.
    let goes_round = !causes.is_empty();
    let mut working = None;
    for queue in &snapshot.queues {
        let awaited = scope.includes(&queue.name);
        // A manual clock does not jump while a queue with a consumer is busy, awaited or not.
        if awaited || (*goal == Goal::DrainedByJumps && queue.stats.consumers > 0) {
            causes.extend(no_consumer(queue, *goal));
            causes.extend(not_polled(queue));
            causes.extend(not_settled(queue, wait.time));
            working = working.or((queue.stats.in_flight > 0).then_some(queue));
        }
        let is_never_due = |next: &NextDue| next.scheduled.due_in == Duration::MAX;
        let matters = !goes_round || queue.next_due.as_ref().is_some_and(is_never_due);
        if awaited && *goal != Goal::Idle && matters {
            causes.extend(not_due(queue, wait.time));
        }
    }
    if causes.is_empty() {
        causes.extend(working.map(slow));
    }

    if causes.is_empty() && ending.is_none() {
        return causes;
    }
    if causes.is_empty() && *goal == Goal::Condition {
        causes.push(Cause::new(
            Kind::NothingLeft,
            "all work has ended, and the condition is still false",
            "It must read the backend, and stay true once true. Check where the jobs ended up.",
        ));
    }
    if causes.is_empty() && *goal == Goal::Never {
        causes.push(Cause::new(
            Kind::NothingLeft,
            "no job is left, so the test is waiting for something else",
            "Look for a process that never returns, a lock or a channel, or a sleep in a `hold`.",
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
    format!(
        "{} ({})",
        job_label(envelope.id, envelope.attempt),
        excerpt(&envelope.payload, 40)
    )
}

fn endless(ending: &Ending) -> Option<Cause> {
    let comebacks = match ending {
        Ending::Runaway(comebacks) => comebacks,
        Ending::Panicked(_) => return None,
        Ending::TimedOut { most_comebacks, .. } => {
            (most_comebacks.as_ref()).filter(|most| most.count >= SUSPICIOUS_COMEBACKS)?
        }
    };
    let Comebacks {
        count,
        panics,
        latest,
    } = comebacks;
    let (job, queue) = (job(&latest.envelope), QueueName(&latest.envelope.queue));
    if comebacks.mostly_panics() {
        return Some(Cause::new(
            Kind::Endless,
            format!("{job} on {queue} has come back {panics} times from a panic"),
            "Its handler panicked each time, which puts the job back. The panics are printed above.",
        ));
    }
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
        "{job} on {queue} has come back {count} times{}",
        why.unwrap_or_default()
    );
    Some(Cause::new(Kind::Endless, fact, advice))
}

fn succession(ending: &Ending) -> Option<Cause> {
    let Ending::TimedOut { stall, .. } = ending else {
        return None;
    };
    (stall.finished_lately >= 2).then(|| {
        Cause::new(
            Kind::Succession,
            "jobs keep following one another: new ones come as fast as others end",
            "A chain or a ticker never drains. Use `wait_until`, or wait on other queues only.\n\
             If it does end, raise `wait_timeout`.",
        )
    })
}

fn slow(queue: &QueueSnapshot) -> Cause {
    let (count, name) = (queue.stats.in_flight, QueueName(&queue.name));
    Cause::new(
        Kind::Slow,
        format!("the work on {name} goes on, with {count} in flight, but no less of it is left"),
        "Jobs are coming back, or making more. If that does end, raise `wait_timeout`.",
    )
}

fn no_consumer(queue: &QueueSnapshot, goal: Goal) -> Option<Cause> {
    let (pending, name) = (queue.stats.pending, QueueName(&queue.name));
    (pending > 0 && queue.stats.consumers == 0).then(|| {
        Cause::new(
            Kind::NoConsumer,
            format!("{pending} pending on {name}, which has no consumer"),
            match goal {
                Goal::Never => "Its worker has ended, or it has none. Each queue needs a process that reads it.",
                _ => "Start a worker, see whether it has ended or panicked, or wait on other queues only.",
            },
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

fn not_settled(queue: &QueueSnapshot, time: Time) -> Option<Cause> {
    let oldest = queue.oldest_unsettled.as_ref()?;
    let when = match oldest.duration {
        Duration::ZERO => String::new(),
        duration => format!(" {} ago", Span(duration)),
    };
    let others = match queue.unsettled - 1 {
        0 => String::new(),
        others => format!(", with {}", counted(others, "other")),
    };
    Some(Cause::new(
        Kind::NotSettled,
        format!(
            "{} on {} was delivered{when} and never settled{others}",
            job(&oldest.envelope),
            QueueName(&queue.name)
        ),
        match time {
            Time::Real | Time::Manual => {
                "The test holds it, or its handler is blocked or asleep. To skip sleeps, use paused \
                 tokio\nor `runtime::paused`. If the work is merely slow, raise `wait_timeout`."
            }
            Time::Paused | Time::ManualInPaused | Time::RealInPaused => {
                "The test holds it, or its handler waits for something that does not come.\n\
                 If the work is merely slow, raise `wait_timeout`."
            }
        },
    ))
}

fn not_due(queue: &QueueSnapshot, time: Time) -> Option<Cause> {
    let next = queue.next_due.as_ref()?;
    let what = match next.purpose {
        Purpose::Publish => "the delayed message",
        Purpose::Retry => "the retry",
        Purpose::Deferral => "the deferral",
    };
    let due_in = next.scheduled.due_in;
    let when = match due_in {
        Duration::MAX => "never due".to_owned(),
        _ => format!("due in {}", Span(due_in)),
    };
    let advice = match time {
        _ if due_in == Duration::MAX => {
            "A delay of 30 years or more never ends. Has a backoff overflowed?"
        }
        Time::Manual | Time::ManualInPaused => {
            "A manual clock moves on `advance`, and in `wait_drained` once workers are idle."
        }
        Time::Real => {
            "To skip the delay, pause tokio, use `runtime::paused`, or use `manual_clock` or `advance`."
        }
        Time::Paused => {
            "The clock jumps only when every task waits, and to the nearest timer. Is a task always \
             busy,\na `hold` open, or a short timer always running?"
        }
        Time::RealInPaused => {
            "The backend is on real time, though this code is not. Let it find the runtime by itself."
        }
    };
    let (job, name) = (job(&next.scheduled.envelope), QueueName(&queue.name));
    Some(Cause::new(
        Kind::NotDue,
        format!("{what} {job} on {name} is {when}"),
        advice,
    ))
}
