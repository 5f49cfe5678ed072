use std::time::Instant;

use crate::admin::INTERRUPTIONS_HEADER;
use crate::conformance::compare::{same, same_dead_letters, same_envelope};
use crate::conformance::probe::{LONG_DELAY, Probe, SHORT_DELAY};
use crate::conformance::stop::{Checked, Stop};
use crate::{Admin, DeliveryStream, Depth, Envelope, Error, QueueConfig, Result, Select};

pub const RULE: &str = "`Admin` counts, lists and removes just what it is asked to, and says how \
    many. Dead letters go oldest first, and one that is redriven starts afresh. Its calls fail as \
    other calls do.";

type Letter = (Envelope, String);

/// The calls of [`Admin`] on one queue, each of which adds itself to the list of calls.
struct Operator<'a> {
    probe: &'a Probe<'a>,
    admin: &'a dyn Admin,
    queue: String,
}

impl<'a> Operator<'a> {
    /// For a fresh queue with these payloads.
    async fn new(probe: &'a Probe<'a>, payloads: &[&str]) -> Checked<Self> {
        let admin = probe.harness.admin();
        Ok(Self {
            probe,
            admin: admin.ok_or(Stop::Unsupported("give an `Admin`"))?,
            queue: probe.queue(payloads).await?,
        })
    }

    async fn listed<T>(
        &self,
        name: &str,
        more_arguments: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let calls = &self.probe.calls;
        let text = format!("{name}({}{more_arguments})", calls.alias(&self.queue));
        calls.make(text, call).await
    }

    async fn ok<T>(
        &self,
        name: &str,
        more_arguments: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Checked<T> {
        self.probe
            .ok(name, self.listed(name, more_arguments, call))
            .await
    }

    /// Waits for the counts to be right, since a broker may update them in the background.
    async fn has_depth(&self, expected: Depth) -> Checked {
        // Enough for ten seconds on a real clock, and too few to end `LONG_DELAY` on a virtual one.
        let mut tries_left = 100;
        loop {
            let depth = self.ok("depth", "", self.admin.depth(&self.queue)).await?;
            if depth == expected || tries_left == 0 {
                return same("the counts", expected, depth);
            }
            tries_left -= 1;
            self.probe.pause().await;
        }
    }

    async fn lists(&self, limit: usize, expected: &[Letter]) -> Checked {
        let call = self.admin.list_dead_letters(&self.queue, limit);
        let listed = self
            .ok("list_dead_letters", &format!(", {limit}"), call)
            .await?;
        same_dead_letters(expected, &listed)
    }

    async fn redrives(&self, which: Select, expected: usize) -> Checked {
        let call = self.admin.redrive(&self.queue, which);
        let count = self.ok("redrive", &format!(", {which:?}"), call).await?;
        same("`redrive` to return", expected, count)
    }

    async fn discards(&self, which: Select, expected: usize) -> Checked {
        let call = self.admin.discard(&self.queue, which);
        let count = self.ok("discard", &format!(", {which:?}"), call).await?;
        same("`discard` to return", expected, count)
    }

    /// Makes the dead letters `a` to `f`, where `c` and `e` share an id.
    async fn bury_six(&self, stream: &mut DeliveryStream) -> Checked<Vec<Letter>> {
        let mut jobs = ["a", "b", "c", "d", "e", "f"].map(|text| Envelope::new(&self.queue, text));
        jobs[4].id = jobs[2].id;
        // Their order is that of their deaths, whatever their priority.
        jobs[3].priority = 9;
        let mut letters = Vec::new();
        for (index, job) in jobs.into_iter().enumerate() {
            letters.push(
                self.probe
                    .bury(stream, job, &format!("reason {index}"))
                    .await?,
            );
        }
        Ok(letters)
    }

    async fn each_call_fails_with(&self, like: &Error) -> Checked {
        let (admin, queue) = (self.admin, self.queue.as_str());
        self.fails("depth", like, admin.depth(queue)).await?;
        self.fails("list_dead_letters", like, admin.list_dead_letters(queue, 1))
            .await?;
        self.fails("redrive", like, admin.redrive(queue, Select::All))
            .await?;
        self.fails("discard", like, admin.discard(queue, Select::All))
            .await?;
        self.fails("purge", like, admin.purge(queue)).await?;
        self.fails("delete_queue", like, admin.delete_queue(queue))
            .await
    }

    async fn fails<T>(
        &self,
        name: &str,
        like: &Error,
        call: impl Future<Output = Result<T>>,
    ) -> Checked {
        self.probe
            .fails(name, like, self.listed(name, "", call))
            .await
            .map(drop)
    }
}

pub async fn depth_counts_pending_jobs_dead_letters_and_consumers(probe: &Probe<'_>) -> Checked {
    let operator = Operator::new(probe, &[]).await?;
    let queue = &operator.queue;
    operator.has_depth(Depth::default()).await?;

    let mut stream = probe.consume(queue, 1).await?;
    for payload in ["dead", "dead too"] {
        probe
            .bury(&mut stream, Envelope::new(queue, payload), "no")
            .await?;
    }
    probe.publish(queue, &["held", "a", "b", "c"]).await?;
    let _held = probe.receives(&mut stream, ["held"]).await?;
    probe
        .send(&Envelope::new(queue, "delayed"), Some(LONG_DELAY))
        .await?;
    let mut expected = Depth {
        pending: 3,
        dead_letters: 2,
        consumers: 1,
    };
    operator.has_depth(expected).await?;
    drop(stream);
    expected.consumers = 0;
    operator.has_depth(expected).await
}

pub async fn listing_gives_the_oldest_dead_letters_and_keeps_them(probe: &Probe<'_>) -> Checked {
    let operator = Operator::new(probe, &[]).await?;
    operator.lists(10, &[]).await?;
    let letters = operator
        .bury_six(&mut probe.consume(&operator.queue, 1).await?)
        .await?;
    operator.lists(0, &[]).await?;
    operator.lists(2, &letters[..2]).await?;
    operator.lists(usize::MAX, &letters).await
}

pub async fn a_redriven_job_starts_afresh(probe: &Probe<'_>) -> Checked {
    let operator = Operator::new(probe, &[]).await?;
    let mut stream = probe.consume(&operator.queue, 1).await?;
    let fresh = Envelope::new(&operator.queue, "a")
        .with_priority(3)
        .with_header("k", "v");
    let mut worn = fresh.clone().with_header(INTERRUPTIONS_HEADER, "5");
    (worn.attempt, worn.deferrals) = (20, 4);
    probe.bury(&mut stream, worn, "no").await?;

    operator.redrives(Select::All, 1).await?;
    let [job] = probe.receives(&mut stream, ["a"]).await?;
    same_envelope(&fresh, job.envelope())?;
    operator.lists(10, &[]).await
}

pub async fn redrive_sends_just_the_selected_dead_letters(probe: &Probe<'_>) -> Checked {
    let operator = Operator::new(probe, &[]).await?;
    let mut stream = probe.consume(&operator.queue, 0).await?;
    let letters = operator.bury_six(&mut stream).await?;
    let mut held = Vec::new();
    for (which, sent) in [
        (Select::Oldest(0), &[][..]),
        (Select::Id(letters[2].0.id), &["c", "e"]),
        (Select::Oldest(2), &["a", "b"]),
        (Select::Oldest(usize::MAX), &["d", "f"]),
        (Select::All, &[]),
    ] {
        operator.redrives(which, sent.len()).await?;
        held.push(probe.receives_all(&mut stream, sent).await?);
    }
    probe.is_quiet(&mut stream).await
}

pub async fn discard_deletes_just_the_selected_dead_letters(probe: &Probe<'_>) -> Checked {
    let operator = Operator::new(probe, &[]).await?;
    let mut stream = probe.consume(&operator.queue, 0).await?;
    let letters = operator.bury_six(&mut stream).await?;
    for (which, count, left) in [
        (Select::Id(letters[2].0.id), 2, &[0, 1, 3, 5][..]),
        (Select::Id(letters[2].0.id), 0, &[0, 1, 3, 5]),
        (Select::Oldest(1), 1, &[1, 3, 5]),
        (Select::All, 3, &[]),
    ] {
        operator.discards(which, count).await?;
        let left = Vec::from_iter(left.iter().map(|&index| letters[index].clone()));
        operator.lists(10, &left).await?;
    }
    probe.is_quiet(&mut stream).await
}

pub async fn purge_deletes_just_the_pending_jobs(probe: &Probe<'_>) -> Checked {
    let operator = Operator::new(probe, &[]).await?;
    let queue = &operator.queue;
    let mut stream = probe.consume(queue, 1).await?;
    let letter = probe
        .bury(&mut stream, Envelope::new(queue, "dead"), "no")
        .await?;
    probe.publish(queue, &["held", "a", "b"]).await?;
    let [held] = probe.receives(&mut stream, ["held"]).await?;

    let delay = 4 * SHORT_DELAY;
    let asked = Instant::now();
    probe
        .send(&Envelope::new(queue, "delayed"), Some(delay))
        .await?;
    let count = operator
        .ok("purge", "", operator.admin.purge(queue))
        .await?;
    // On a very slow machine the delay is over by now, and its job is fairly purged.
    let was_due = count == 3 && asked.elapsed() >= delay;
    same("`purge` to return", if was_due { 3 } else { 2 }, count)?;
    operator.lists(10, &[letter]).await?;

    probe.ok("requeue", held.requeue()).await?;
    let [held] = probe.receives(&mut stream, ["held*"]).await?;
    probe.ok("ack", held.ack()).await?;
    probe.pass_time(delay).await;
    let left: &[&str] = if was_due { &[] } else { &["delayed"] };
    probe.receives_only(&mut stream, left).await.map(drop)
}

pub async fn deleting_a_queue_ends_its_streams_and_takes_all_it_has(probe: &Probe<'_>) -> Checked {
    let operator = Operator::new(probe, &[]).await?;
    let (queue, other) = (&operator.queue, probe.queue(&["other"]).await?);
    let mut stream = probe.consume(queue, 1).await?;
    probe
        .bury(&mut stream, Envelope::new(queue, "dead"), "no")
        .await?;
    probe.publish(queue, &["held", "pending"]).await?;
    let held = probe.receives(&mut stream, ["held"]).await?;

    operator
        .ok("delete_queue", "", operator.admin.delete_queue(queue))
        .await?;
    let accept = |item| match item {
        Some(Err(Error::UnknownQueue(_))) => Ok(()),
        other => Err(other),
    };
    probe
        .item(&mut stream, "the error UnknownQueue", accept)
        .await?;
    probe.ends(&mut stream).await?;

    probe.declare(queue).await?;
    drop(held);
    operator.lists(10, &[]).await?;
    probe.leaves(stream, queue, []).await?;
    let mut stream = probe.consume(&other, 1).await?;
    probe.receives(&mut stream, ["other"]).await.map(drop)
}

pub async fn admin_calls_treat_an_unknown_queue_as_consume_does(probe: &Probe<'_>) -> Checked {
    let mut operator = Operator::new(probe, &[]).await?;
    operator.queue = probe.fresh_name(0);
    let undeclared = QueueConfig::new(probe.fresh_name(0));
    let consume = probe.backend.consume(&undeclared);
    match probe.patiently("`consume` to answer", consume).await? {
        Err(Error::UnknownQueue(_)) => {
            let unknown = Error::UnknownQueue("...".into());
            operator.each_call_fails_with(&unknown).await
        }
        // A backend that makes queues on demand has no unknown ones, only empty ones.
        _ => operator.has_depth(Depth::default()).await,
    }
}

pub async fn admin_calls_fail_after_close(probe: &Probe<'_>) -> Checked {
    let operator = Operator::new(probe, &[]).await?;
    probe.ok("close", probe.backend.close()).await?;
    operator.each_call_fails_with(&Error::ShutDown).await
}
