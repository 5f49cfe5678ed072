//! What is wrong with one queue. `Stuck` and the dashboard both say it in these words.

use std::time::Duration;

use crate::Envelope;
use crate::memory::throttling::{InForce, Throttled};
use crate::state::{QueueSnapshot, job_label};
use crate::support::text::{Span, counted, excerpt};

/// In order of blame: an earlier one tends to bring about the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    Throttled,
    NoConsumer,
    NotPolled,
    /// Jobs are not settled, and that keeps the pending ones from starting.
    SlotsTaken,
    NotSettled,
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

pub(in crate::memory) fn troubles(queue: &QueueSnapshot, throttled: &Throttled) -> Vec<Trouble> {
    let stats = queue.stats;
    let has_work = stats.pending + stats.in_flight + stats.delayed + stats.deferred > 0;
    let found = match throttled.get(&queue.name).filter(|_| has_work) {
        // A throttled worker keeps its jobs unstarted, or stops consuming. Neither is a fault.
        Some(&in_force) => [Some(throttling(in_force)), not_polled(queue), None],
        None => [no_consumer(queue), not_polled(queue), not_settled(queue)],
    };
    found.into_iter().flatten().chain(dropping(queue)).collect()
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

fn throttling(InForce { delay, left }: InForce) -> Trouble {
    let left = Duration::from_secs(left.as_secs() + u64::from(left.subsec_nanos() > 0)).min(delay);
    let (delay, left) = (Span(delay), Span(left));
    Trouble::new(
        Symptom::Throttled,
        "a worker on ".to_owned(),
        format!(" is throttled for {delay}, with {left} to go"),
    )
}

fn no_consumer(queue: &QueueSnapshot) -> Option<Trouble> {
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
    let after_name = ", which has no consumer";
    Some(Trouble::new(Symptom::NoConsumer, waiting, after_name))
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

fn not_settled(queue: &QueueSnapshot) -> Option<Trouble> {
    let oldest = queue.oldest_unsettled.as_ref()?;
    let when = match oldest.duration {
        Duration::ZERO => String::new(),
        duration => format!(" {} ago", Span(duration)),
    };
    let others = and_others(queue.unsettled - 1);
    let mut trouble = Trouble::new(
        Symptom::NotSettled,
        format!("{} on ", job(&oldest.envelope)),
        format!(" was delivered{when} and never settled{others}"),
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

fn dropping(queue: &QueueSnapshot) -> Option<Trouble> {
    (queue.drops > 0).then(|| {
        Trouble::new(
            Symptom::Dropping,
            "a consumer of ".to_owned(),
            format!(" has dropped {} unsettled", counted(queue.drops, "job")),
        )
    })
}
