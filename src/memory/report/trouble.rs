//! What is wrong with one queue. `Stuck` and the dashboard both say it in these words.

use std::time::Duration;

use crate::Envelope;
use crate::memory::pauses::{Pause, Pauses};
use crate::state::{FailedAttempt, Oldest, QueueSnapshot, Stalled, job_label};
use crate::support::text::{Span, counted, excerpt, shortened};

/// Fewer failures in a row are ordinary bad luck.
const LEAST_FAILURES: usize = 3;
const REASON_BYTES: usize = 300;

/// In order of blame: an earlier one tends to bring about the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    Throttled,
    NoConsumer,
    NotPolled,
    /// Jobs are not settled, and that keeps the pending ones from starting.
    SlotsTaken,
    NotSettled,
    Failing,
    Deferring,
    /// A worker keeps jobs waiting, as it does for a rate limit.
    NotStarted,
    /// A worker takes no jobs for now, as it does for a slow rate limit.
    Unsubscribed,
    Dropping,
}

/// A sentence with no full stop, in two parts that the queue's name goes between.
pub(crate) struct Trouble {
    pub symptom: Symptom,
    pub before_name: String,
    pub after_name: String,
}

impl Trouble {
    fn new(symptom: Symptom, before_name: String, after_name: impl Into<String>) -> Self {
        Self {
            symptom,
            before_name,
            after_name: after_name.into(),
        }
    }
}

pub(in crate::memory) fn troubles(queue: &QueueSnapshot, pauses: &Pauses) -> Vec<Trouble> {
    let (polling, hanging) = (not_polled(queue), not_finished(queue));
    let found = match pauses.get(&queue.name).filter(|_| queue.jobs_left() > 0) {
        // Whoever is throttled keeps its jobs unstarted, or stops consuming. Neither is a fault.
        Some(&Pause::Throttled { delay, left }) => {
            vec![Some(throttling(delay, left)), polling, hanging]
        }
        pause => {
            let absence = no_consumer(queue, pause.is_some());
            // With nobody left to make an attempt, those that failed are past.
            let is_deserted = absence.is_some() && pause.is_none();
            let failing = failing(queue).filter(|_| !is_deserted);
            // Jobs that wait behind a handler that hangs are no trouble of their own.
            let holding = (hanging.or_else(|| not_settled(queue))).or_else(|| not_started(queue));
            vec![absence, polling, holding, failing]
        }
    };
    found.into_iter().flatten().chain(dropping(queue)).collect()
}

/// Both ends of a failure's reason, on one line.
pub(super) fn reason(text: &str) -> String {
    // An escape takes at most ten characters, so this cuts no more.
    excerpt(&*shortened(text, REASON_BYTES), 10 * REASON_BYTES)
}

pub(super) fn job(envelope: &Envelope) -> String {
    format!(
        "{} ({})",
        job_label(envelope.id, envelope.attempt),
        excerpt(&envelope.payload, 40)
    )
}

pub(super) fn and_others(count: usize) -> String {
    match count {
        0 => String::new(),
        _ => format!(", with {}", counted(count, "other")),
    }
}

fn throttling(delay: Duration, left: Duration) -> Trouble {
    let left = Duration::from_secs(left.as_secs() + u64::from(left.subsec_nanos() > 0)).min(delay);
    let (delay, left) = (Span(delay), Span(left));
    Trouble::new(
        Symptom::Throttled,
        "a worker on ".to_owned(),
        format!(" is throttled for {delay}, with {left} to go"),
    )
}

fn no_consumer(queue: &QueueSnapshot, has_worker: bool) -> Option<Trouble> {
    let stats = queue.stats;
    let waiting = match (
        stats.consumers,
        stats.pending,
        stats.delayed + stats.deferred,
    ) {
        (1.., _, _) | (_, 0, 0) => return None,
        (_, 0, scheduled) => format!("{scheduled} scheduled on "),
        (_, pending, _) => format!("{pending} pending on "),
    };
    let (symptom, after_name) = match has_worker {
        true => (
            Symptom::Unsubscribed,
            ", whose worker has unsubscribed for now",
        ),
        false => (Symptom::NoConsumer, ", which has no consumer"),
    };
    Some(Trouble::new(symptom, waiting, after_name))
}

fn not_polled(queue: &QueueSnapshot) -> Option<Trouble> {
    let (count, state) = match (queue.never_polled, queue.no_longer_polled) {
        (0, 0) => return None,
        (0, count) => (count, "is no longer being polled"),
        (count, _) => (count, "has never been polled"),
    };
    Some(Trouble::new(
        Symptom::NotPolled,
        format!("{count} in flight on "),
        format!(", to a consumer that {state}"),
    ))
}

fn not_finished(queue: &QueueSnapshot) -> Option<Trouble> {
    hang(queue, &queue.running, |when| {
        format!(" was started{when} and has not finished")
    })
}

fn not_settled(queue: &QueueSnapshot) -> Option<Trouble> {
    hang(queue, &queue.unsettled, |when| {
        format!(" was delivered{when} and never settled")
    })
}

/// `say` is given how long ago the oldest of the jobs began.
fn hang(queue: &QueueSnapshot, jobs: &Stalled, say: fn(&str) -> String) -> Option<Trouble> {
    let Oldest {
        envelope, duration, ..
    } = jobs.oldest.as_ref()?;
    let when = match *duration {
        Duration::ZERO => String::new(),
        duration => format!(" {} ago", Span(duration)),
    };
    let mut trouble = Trouble::new(
        Symptom::NotSettled,
        format!("{} on ", job(envelope)),
        say(&when) + &and_others(jobs.count - 1),
    );
    // A job is pending only while no consumer has room.
    let stats = queue.stats;
    if stats.pending > 0 && stats.consumers > 0 && queue.stalled == stats.in_flight {
        trouble.symptom = Symptom::SlotsTaken;
        trouble.after_name += &format!(
            ".\nOn that queue every slot is taken, so {} pending cannot start",
            stats.pending
        );
    }
    Some(trouble)
}

fn not_started(queue: &QueueSnapshot) -> Option<Trouble> {
    let count = queue.waiting.count;
    (count > 0).then(|| {
        Trouble::new(
            Symptom::NotStarted,
            "a worker on ".to_owned(),
            format!(" holds {} that it has not started", counted(count, "job")),
        )
    })
}

fn failing(queue: &QueueSnapshot) -> Option<Trouble> {
    let failures = queue.failures.as_ref()?;
    // On a queue that has fallen quiet, one bad job says nothing of the next.
    let evidence = match queue.jobs_left() {
        0 => failures.dead_lettered.min(queue.dead_letters),
        _ => failures.count,
    };
    if evidence < LEAST_FAILURES {
        return None;
    }
    let (ending, why) = match &failures.latest {
        FailedAttempt::Retried(why) => ("was retried".to_owned(), why.as_ref()),
        FailedAttempt::Deferred(delay) => (format!("was deferred for {}", Span(*delay)), None),
        FailedAttempt::PutBack(why) => ("was put back".to_owned(), why.as_ref()),
        FailedAttempt::DeadLettered(why) => ("became a dead letter".to_owned(), Some(why)),
    };
    let why = (why.filter(|why| !why.is_empty()))
        .map(|why| format!(": {}", reason(why.trim_end_matches('.'))));
    Some(Trouble::new(
        match failures.latest.is_deferral() {
            true => Symptom::Deferring,
            false => Symptom::Failing,
        },
        format!("none of the last {} attempts on ", failures.count),
        format!(
            " has succeeded. The latest {ending}{}",
            why.unwrap_or_default()
        ),
    ))
}

fn dropping(queue: &QueueSnapshot) -> Option<Trouble> {
    (queue.drops > 0).then(|| {
        Trouble::new(
            Symptom::Dropping,
            "a consumer of ".to_owned(),
            format!(" has dropped {} unsettled", counted(queue.drops, "job")),
        )
    })
}
