//! When a run is over.

use std::error::Error;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use futures::future::{Either, select};

use super::real_io::RealIo;
use super::simulation::Simulation;
use crate::explore::mishap::{LONGEST_WORK, QUIET};
use crate::explore::world::World;
use crate::queue::QueueName as Name;
use crate::support::text::Span;
use crate::{QueueStats, Stuck, runtime};

/// A broker that is still not quiet after this many tries may never be, so more are no progress.
const HOPEFUL_QUIETS: usize = 10;
/// How long requests alone may keep a run from being quiet.
const LONGEST_BUSY: Duration = Duration::from_secs(3_600);
/// The same where the scenario has said what to wait for, so that the quiet is only a precaution.
const LONGEST_BUSY_IF_TOLD: Duration = Duration::from_secs(600);

const USE_FINISH_WHEN: &str =
    "Call `run.finish_when(..)`, with a query that says whether the work is done.";

/// What a scenario waits for.
#[derive(Clone, Copy)]
pub(super) enum Awaited<'a> {
    Everything,
    Queues(&'a [&'a str]),
    Condition,
}

impl<'a> Awaited<'a> {
    fn queues(self) -> Option<&'a [&'a str]> {
        match self {
            Self::Queues(queues) => Some(queues),
            Self::Everything | Self::Condition => None,
        }
    }
}

/// Changes whenever something happens on the queues that are awaited.
#[derive(PartialEq)]
enum Activity {
    Everywhere { events: usize },
    On(Vec<QueueStats>),
}

pub(super) async fn finish(simulation: &Simulation, awaited: Awaited<'_>) -> Result<(), Stuck> {
    if let Some(trace) = &mut simulation.record().trace {
        trace.awaited = (awaited.queues()).map(|all| all.iter().map(|&it| it.to_owned()).collect());
    }
    unless_stuck(simulation, become_quiet(simulation, awaited)).await?;
    insist_on_a_broker(simulation)?;
    simulation.record().has_finished = true;
    Ok(())
}

pub(super) async fn finish_when<E: Into<Box<dyn Error>>>(
    simulation: &Simulation,
    mut is_done: impl AsyncFnMut() -> Result<bool, E>,
) -> Result<(), Box<dyn Error>> {
    let (began, patience) = (runtime::now(), LONGEST_WORK.max(simulation.rules.lasting));
    let mut pause = QUIET;
    loop {
        unless_stuck(simulation, become_quiet(simulation, Awaited::Condition)).await?;
        if is_done().await.map_err(Into::into)? {
            simulation.record().has_finished = true;
            return Ok(());
        }
        let last_mishap_ends = simulation.record().points.last_mishap_ends;
        let deadline = last_mishap_ends.map_or(began, |it| it.max(began)) + patience;
        if runtime::now() >= deadline {
            return Err(never_ended(simulation, patience).into());
        }
        let next = deadline.min(runtime::now() + pause);
        simulation.progress.expect_to_wait_until(next);
        runtime::sleep(next - runtime::now()).await;
        pause = patience.min(2 * pause);
    }
}

async fn unless_stuck(
    simulation: &Simulation,
    wait: impl Future<Output = Result<(), Stuck>>,
) -> Result<(), Stuck> {
    match select(pin!(wait), simulation.on_stuck()).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right((Ok(stuck), _)) => Err(stuck),
        Either::Right((Err(oneshot::Canceled), wait)) => wait.await,
    }
}

async fn become_quiet(simulation: &Simulation, awaited: Awaited<'_>) -> Result<(), Stuck> {
    let Simulation {
        backend,
        rules,
        progress,
        real_io,
        ..
    } = simulation;
    let activity = || match awaited.queues() {
        Some(queues) => Activity::On(queues.iter().map(|queue| backend.stats(queue)).collect()),
        None => Activity::Everywhere {
            events: backend.total_events(),
        },
    };
    let mishaps_end = || simulation.record().conditions.until();
    let requests = || simulation.record().news.requests();
    let (mut quiets, mut is_held_up) = (0, false);
    // Since when only requests have broken the quiet.
    let mut busy_since: Option<Instant> = None;
    loop {
        let began = runtime::now();
        match backend.drained_however_long(awaited.queues()).await {
            Err(stuck) if progress.excuses(&stuck, began) => continue,
            drained => drained?,
        }
        let (before, requests_before, until) = (activity(), requests(), mishaps_end());
        // The quiet that has passed already counts, since each round of a poller takes real time.
        let latest = simulation.record().news.latest(backend);
        let since = latest
            .filter(|_| quiets > 0 && !is_held_up)
            .unwrap_or_else(runtime::now);
        let calm = until.map_or(since, |until| until.max(since));
        quiets += usize::from(busy_since.is_none());
        match (
            awaited,
            calm.saturating_duration_since(*busy_since.get_or_insert(calm)),
        ) {
            (Awaited::Everything, busy) if busy >= LONGEST_BUSY => {
                return Err(never_quiet(simulation));
            }
            (Awaited::Queues(_) | Awaited::Condition, busy) if busy >= LONGEST_BUSY_IF_TOLD => {
                return Ok(());
            }
            _ => {}
        }
        let stay_quiet_from = |instant| {
            let ends = instant + rules.quiet;
            if quiets <= HOPEFUL_QUIETS {
                progress.expect_to_wait_until(ends);
            }
            runtime::sleep(ends - runtime::now())
        };
        stay_quiet_from(calm).await;
        // Only one more start is owed, since a process may fail for ever.
        let late_start = simulation.record().conditions.last_start_owed(calm);
        if let Some(due) = late_start.filter(|&due| due > calm) {
            stay_quiet_from(due).await;
        }
        is_held_up = real_io.as_ref().is_some_and(RealIo::has_overdue);
        if is_held_up || activity() != before || mishaps_end() != until {
            busy_since = None;
        } else if requests() == requests_before {
            return Ok(());
        }
    }
}

/// A service that uses no broker has its work in a table, where it may wait for any time.
fn insist_on_a_broker(simulation: &Simulation) -> Result<(), Stuck> {
    let record = simulation.record();
    let has_no_mishap = record.points.mishaps == 0 && record.points.unreached.is_empty();
    let uses_the_broker = record.instances.iter().any(|it| it.has_called_the_broker());
    let running = record
        .starts
        .iter()
        .find(|start| !start.program.has_exited());
    match running {
        Some(start)
            if simulation.rules.world == World::Proxied && has_no_mishap && !uses_the_broker =>
        {
            Err(Stuck::on_the_runs_clock(format!(
                "`finish` cannot see work that waits in a table. {} is still running, and no process uses \
                 the broker.\n{USE_FINISH_WHEN}",
                Name(&start.program.name)
            )))
        }
        _ => Ok(()),
    }
}

fn never_quiet(simulation: &Simulation) -> Stuck {
    Stuck::on_the_runs_clock(format!(
        "`finish` gave up, because requests kept bringing news for {}.\n{}\n{USE_FINISH_WHEN}",
        Span(LONGEST_BUSY),
        last_news(simulation)
    ))
}

fn never_ended(simulation: &Simulation, patience: Duration) -> Stuck {
    let text = format!(
        "the work never ended. `finish_when` gave up after {}.\n{}",
        Span(patience),
        last_news(simulation)
    );
    let record = &mut *simulation.record();
    let last = (record.news.latest(&simulation.backend)).max(record.points.last_mishap_ends);
    if let Some((trace, last)) = record.trace.as_mut().zip(last) {
        trace.forget_polls(&simulation.backend, runtime::now() - last);
    }
    Stuck::on_the_runs_clock(text)
}

fn last_news(simulation: &Simulation) -> String {
    let record = simulation.record();
    let Some(request) = record.news.latest_request else {
        return "No request has brought any news.".to_owned();
    };
    let site = record.sites.get(request.site);
    let ago = Span(runtime::now() - request.at);
    format!(
        "The last news was the {} in {}, {ago} before that.",
        site.what(),
        Name(&site.process)
    )
}
