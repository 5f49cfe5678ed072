//! Works out why work remains, and what to do about it.

use std::time::Duration;

use super::trouble::{Symptom, Trouble, and_others, job, reason, troubles};
use crate::EventKind;
use crate::memory::patience::Stall;
use crate::memory::pauses::Pauses;
use crate::queue::QueueName;
use crate::state::{
    Comebacks, Flaws, Goal, HandlerPanic, NextDue, Purpose, QueueSnapshot, Snapshot, Target,
};
use crate::support::text::{Span, quoted};

const CAUSES_SHOWN: usize = 4;
/// Fewer comebacks than this in a whole wait look like ordinary backoff.
const SUSPICIOUS_COMEBACKS: usize = 25;

const SETTLE_EACH: &str =
    "Such a job is abandoned. Settle each delivery, also when its handler returns early.";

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
    pub pauses: Pauses,
}

/// Why a wait gave up.
pub(in crate::memory) enum Ending {
    Runaway(Comebacks),
    Panicked(HandlerPanic),
    Flawed(Flaws),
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
    Queue(Symptom),
    Succession,
    NotDue,
    Slow,
    Abandoned,
    StrayFault,
    NothingLeft,
}

struct Cause {
    kind: Kind,
    fact: String,
    advice: String,
}

impl Cause {
    fn new(kind: Kind, fact: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            kind,
            fact: fact.into(),
            advice: advice.into(),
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
    if let Some(Ending::Flawed(flaws)) = ending {
        return flawed(flaws, snapshot);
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
            let mut troubles = troubles(queue, &wait.pauses);
            if goes_round {
                troubles
                    .retain(|each| !matches!(each.symptom, Symptom::Failing | Symptom::Deferring));
            }
            let troubles = troubles.into_iter();
            causes.extend(troubles.filter_map(|trouble| blame(trouble, queue, wait)));
            working = working.or((queue.stats.in_flight > 0).then_some(queue));
        }
        let is_never_due = |next: &NextDue| next.scheduled.due_in == Duration::MAX;
        let matters = !goes_round || queue.next_due.as_ref().is_some_and(is_never_due);
        if awaited && *goal != Goal::Idle && matters {
            causes.extend(not_due(queue, wait.time));
        }
    }
    // An abandoned job may explain a false condition, but not what has become of the other jobs.
    let is_unexplained = |causes: &[Cause]| causes.iter().all(|each| each.kind == Kind::Abandoned);
    if is_unexplained(&causes) {
        causes.extend(working.map(slow));
    }

    if causes.is_empty() && ending.is_none() {
        return causes;
    }
    if is_unexplained(&causes) && *goal == Goal::Condition {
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
            "Look for a process that never returns, a lock or a channel, a sleep in a `hold`, or a \
             `spawn_blocking`\ntask that lives on, which stops the clock.",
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

fn flawed(flaws: &Flaws, snapshot: &Snapshot) -> Vec<Cause> {
    let losses = flaws.losses.iter().map(|loss| {
        let (envelope, reason) = (&loss.first.envelope, loss.first.note());
        let (job, queue) = (job(envelope), QueueName(&envelope.queue));
        let others = and_others(loss.count - 1);
        let fact = format!("{job} on {queue} was {reason}{others}");
        Cause::new(Kind::Abandoned, fact, SETTLE_EACH)
    });
    let strays = flaws.stray_faults.iter().map(|fault| {
        let queues = super::likest_queues(fault.queue_name().unwrap_or_default(), snapshot);
        Cause::new(
            Kind::StrayFault,
            format!(
                "a fault names a queue that does not exist: {}",
                fault.describe()
            ),
            format!("Mend the name, or declare the queue before you wait. Known queues: {queues}."),
        )
    });
    losses.chain(strays).collect()
}

fn endless(ending: &Ending) -> Option<Cause> {
    let comebacks = match ending {
        Ending::Runaway(comebacks) => comebacks,
        Ending::Panicked(_) | Ending::Flawed(_) => return None,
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
    let why = (latest.reason.as_ref()).map(|why| format!(" ({})", reason(why)));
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

/// `None` if the trouble does not hold this wait up.
fn blame(trouble: Trouble, queue: &QueueSnapshot, wait: &Wait<'_>) -> Option<Cause> {
    let goal = wait.target.goal;
    let is_idle = queue.stats.pending + queue.stats.in_flight == 0;
    let awaits_jobs = !matches!(goal, Goal::Condition | Goal::Never);
    let advice = match trouble.symptom {
        Symptom::Throttled => {
            "It starts nothing meanwhile, and waits on its runtime's clock, which `advance` does not \
             move.\nTo skip the wait, run it on paused tokio or in `runtime::paused`."
        }
        Symptom::NoConsumer | Symptom::Unsubscribed if queue.stats.pending == 0 => return None,
        Symptom::NoConsumer => no_consumer(goal),
        Symptom::NotPolled => {
            "An open stream is given messages even if nobody reads it. Read it in a task, or drop it."
        }
        // Its handler has outlived its delivery, and the job has ended elsewhere.
        Symptom::NotSettled if is_idle && awaits_jobs => return None,
        Symptom::NotSettled => not_settled(wait.time),
        Symptom::Failing | Symptom::Deferring
            if (awaits_jobs && queue.jobs_left() == 0) || (goal == Goal::Idle && is_idle) =>
        {
            return None;
        }
        Symptom::Failing | Symptom::Deferring => {
            "Mend the handler, or what it depends on. If the test expects this, use `wait_until`."
        }
        Symptom::NotStarted | Symptom::Unsubscribed => {
            "It waits for its `rate_limit` or for a free slot, or nobody polls it.\n\
             To skip a wait, run it on paused tokio or in `runtime::paused`."
        }
        Symptom::SlotsTaken => &format!(
            "{}\nIf a handler waits for a job of its own queue, send that job to another queue.",
            not_settled(wait.time)
        ),
        // A job that is abandoned has ended, and one that is put back shows as a comeback.
        Symptom::Dropping if goal != Goal::Condition || queue.stats.abandoned == 0 => return None,
        Symptom::Dropping => SETTLE_EACH,
    };
    let kind = match trouble.symptom {
        Symptom::Dropping => Kind::Abandoned,
        symptom => Kind::Queue(symptom),
    };
    let name = QueueName(&queue.name);
    let fact = format!("{}{name}{}", trouble.before_name, trouble.after_name);
    Some(Cause::new(kind, fact, advice))
}

fn no_consumer(goal: Goal) -> &'static str {
    match goal {
        Goal::Never => {
            "Its worker has ended, or it has none. Each queue needs a process that reads it."
        }
        _ => "Start a worker, see whether it has ended or panicked, or wait on other queues only.",
    }
}

fn not_settled(time: Time) -> &'static str {
    match time {
        Time::Real | Time::Manual => {
            "The test holds it, or its handler is blocked or asleep. To skip sleeps, use paused \
             tokio\nor `runtime::paused`. If the work is merely slow, raise `wait_timeout`."
        }
        Time::Paused | Time::ManualInPaused | Time::RealInPaused => {
            "The test holds it, or its handler waits for something that does not come. No sleep ends \
             while\na `spawn_blocking` task runs. If the work is merely slow, raise `wait_timeout`."
        }
    }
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
             busy,\na `spawn_blocking` task still running, a `hold` open, or a short timer always running?"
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
