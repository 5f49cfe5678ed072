//! What a seed chooses before its run begins.

use std::time::Duration;

use fastrand::Rng;

use crate::JobErrorKind;
use crate::worker::policy::{Limits, Rate};

/// Faults and arrivals come within this time.
pub const TROUBLE: Duration = Duration::from_secs(120);
const FAULT_KINDS: u8 = 4;
/// Its starts are closer together than the timers are exact.
const FAST: Rate = Rate {
    jobs: 10,
    per: Duration::from_millis(20),
};

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub processes: usize,
    pub queues: usize,
    /// In each process.
    pub workers_per_queue: usize,
}

#[derive(Debug)]
pub struct Setting {
    pub size: Size,
    pub prefetch: u16,
    pub limits: Limits,
    /// How long a job is on its way, and each half of a settle.
    pub latency: Duration,
    /// Whether a stream yields the jobs on their way before it is dropped.
    pub drains: bool,
    /// The share of settles that fail, and of those that are slow, during the trouble.
    pub bad_settles: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Succeeds,
    FailsOnce(JobErrorKind),
    Hopeless,
    /// Its handler kills the process. Its hook does too, if it has this flaw as well.
    Poison {
        in_hook_too: bool,
    },
    /// It is hopeless, and its hook kills the process.
    PoisonInHook,
}

impl Nature {
    pub fn is_poison(self) -> bool {
        matches!(self, Self::Poison { .. } | Self::PoisonInHook)
    }
}

#[derive(Debug)]
pub struct Job {
    pub queue: usize,
    pub priority: u8,
    pub arrives: Duration,
    /// Of its handler, and of its hook.
    pub length: Duration,
    pub nature: Nature,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Death { process: usize },
    Stop { process: usize },
    Cut { process: usize },
    BrokerCrash,
}

pub struct Plan {
    pub setting: Setting,
    pub jobs: Vec<Job>,
    pub faults: Vec<(Duration, Fault)>,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn up_to(random: &mut Rng, longest: Duration) -> Duration {
    Duration::from_millis(random.u64(..=longest.as_millis() as u64))
}

impl Plan {
    pub fn new(size: Size, random: &mut Rng) -> Self {
        let mut setting = Setting::new(size, random);
        let mut load = Load {
            jobs: pick(random, &[3, 20, 150]),
            longest: Duration::from_millis(pick(random, &[0, 20, 2_000, 20_000, 200_000])),
            faults: pick(random, &[0, 2, 8, 20]),
        };
        // Many faults of one kind are what wears a job's chances down.
        let mut only_kind = Some(random.u8(..6)).filter(|&kind| kind < FAULT_KINDS);
        // Chance alone would seldom bring these together.
        match random.u8(..8) {
            0 => (load, only_kind) = (Load::BACKLOG, Some(FAULT_KINDS - 1)),
            1 => (load, setting.limits.rate) = (Load::SPRINT, Some(FAST)),
            _ => {}
        }
        let mut jobs = Vec::from_iter((0..load.jobs).map(|_| Job::new(size, load.longest, random)));
        for _ in 0..pick(random, &[0, 1, 1, 1, 3]) {
            jobs[random.usize(..load.jobs)].poison(random);
        }
        let faults = (0..load.faults).map(|_| {
            let process = random.usize(..size.processes);
            let fault = match only_kind.unwrap_or_else(|| random.u8(..FAULT_KINDS)) {
                0 => Fault::Death { process },
                1 => Fault::Stop { process },
                2 => Fault::Cut { process },
                _ => Fault::BrokerCrash,
            };
            (up_to(random, TROUBLE), fault)
        });
        Self {
            faults: faults.collect(),
            setting,
            jobs,
        }
    }
}

struct Load {
    jobs: usize,
    longest: Duration,
    faults: usize,
}

impl Load {
    /// It outlasts its faults.
    const BACKLOG: Self = Self {
        jobs: 300,
        longest: Duration::from_secs(100),
        faults: 10,
    };
    /// Only a rate limit slows it down.
    const SPRINT: Self = Self {
        jobs: 150,
        longest: Duration::from_millis(5),
        faults: 2,
    };
}

impl Setting {
    fn new(size: Size, random: &mut Rng) -> Self {
        let rate = |jobs, millis| {
            let per = Duration::from_millis(millis);
            Some(Rate { jobs, per })
        };
        let rates = [Some(FAST), rate(2, 1_000), rate(6, 60_000), rate(1, 45_000)];
        let graces = [0, 1, 25].map(|seconds| Some(Duration::from_secs(seconds)));
        Self {
            size,
            prefetch: pick(random, &[0, 1, 2, 4, 16]),
            limits: Limits {
                max_attempts: 20,
                max_deferrals: 100,
                max_interruptions: 5,
                grace: pick(random, &graces).filter(|_| random.u8(..4) > 0),
                rate: pick(random, &rates).filter(|_| random.bool()),
                has_hook: random.bool(),
            },
            latency: Duration::from_millis(pick(random, &[0, 2, 30])),
            drains: random.bool(),
            bad_settles: pick(random, &[0.0, 0.0, 0.05, 0.5]),
        }
    }
}

impl Job {
    fn poison(&mut self, random: &mut Rng) {
        let in_hook_too = random.bool();
        self.nature = pick(
            random,
            &[Nature::Poison { in_hook_too }, Nature::PoisonInHook],
        );
        // Nothing is promised of a hook that takes over a minute to kill.
        self.length = up_to(random, self.length.min(Duration::from_secs(40)));
    }

    fn new(size: Size, longest: Duration, random: &mut Rng) -> Self {
        let delay = Duration::from_millis(pick(random, &[0, 500, 100_000]));
        Self {
            queue: random.usize(..size.queues),
            priority: pick(random, &[0, 0, 0, 0, 0, 9]),
            arrives: match random.u8(..4) {
                0 => up_to(random, TROUBLE),
                _ => Duration::ZERO,
            },
            length: up_to(random, longest),
            nature: match random.u8(..30) {
                0 => Nature::Hopeless,
                1 | 2 => Nature::FailsOnce(JobErrorKind::Retry),
                3 => Nature::FailsOnce(JobErrorKind::Deferred(delay)),
                4 => Nature::FailsOnce(JobErrorKind::Throttled(delay)),
                _ => Nature::Succeeds,
            },
        }
    }
}
