//! What a seed chooses before its run begins.

use std::time::Duration;

use fastrand::Rng;

use crate::JobErrorKind;
use crate::worker::policy::{Limits, Rate};
use crate::worker::settings::Settings;

pub const LONGEST_TROUBLE: Duration = Duration::from_secs(10 * 3_600);
pub const ACK_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const FAULTS: [Fault; 4] = [Fault::Death, Fault::Stop, Fault::Cut, Fault::BrokerCrash];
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

impl Size {
    pub fn is_one_worker(self) -> bool {
        self.processes * self.queues * self.workers_per_queue == 1
    }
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
    /// Faults and arrivals come within this time.
    pub trouble: Duration,
    /// The share of settles that fail, and of those that are slow, during the trouble.
    pub bad_settles: f64,
    pub recurring: Option<Recurring>,
}

/// During the trouble, it strikes each process this long after that is given a job.
#[derive(Clone, Copy, Debug)]
pub struct Recurring {
    pub fault: Fault,
    pub after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Succeeds,
    FailsOnce(JobErrorKind),
    Hopeless(JobErrorKind),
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Death,
    Stop,
    Cut,
    BrokerCrash,
}

#[derive(Clone, Copy)]
pub struct Strike {
    pub fault: Fault,
    pub process: usize,
}

pub struct Plan {
    pub setting: Setting,
    pub jobs: Vec<Job>,
    pub faults: Vec<(Duration, Strike)>,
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
        let lengths = [0, 20, 2_000, 20_000, 200_000, 1_200_000, 3_000_000];
        let mut load = Load {
            jobs: pick(random, &[3, 20, 150]),
            longest: Duration::from_millis(pick(random, &lengths)),
            faults: pick(random, &[0, 2, 8, 20]),
        };
        // Many faults of one kind are what raises a job's count.
        let mut only_kind = Some(pick(random, &FAULTS)).filter(|_| random.bool());
        // Chance alone would seldom bring these together.
        match random.u8(..8) {
            0 => (load, only_kind) = (Load::BACKLOG, Some(Fault::BrokerCrash)),
            1 => (load, setting.limits.rate) = (Load::SPRINT, Some(FAST)),
            2 => (load.faults, setting.bad_settles, setting.recurring) = (0, 0.0, None),
            _ => {}
        }
        let new_job = |_| Job::new(&setting, load.longest, random);
        let mut jobs = Vec::from_iter((0..load.jobs).map(new_job));
        for _ in 0..pick(random, &[0, 0, 1, 1, 3]) {
            jobs[random.usize(..load.jobs)].poison(random);
        }
        let faults = (0..load.faults).map(|_| {
            let strike = Strike {
                fault: only_kind.unwrap_or_else(|| pick(random, &FAULTS)),
                process: random.usize(..size.processes),
            };
            (up_to(random, setting.trouble), strike)
        });
        Self {
            faults: faults.collect(),
            setting,
            jobs,
        }
    }

    pub fn has_one_poison_job_and_no_other_trouble(&self) -> bool {
        // A job's handler and its hook are equally long.
        let may_time_out = |job: &Job| job.length > ACK_TIMEOUT / 3;
        let poison_jobs = self.jobs.iter().filter(|job| job.nature.is_poison());
        poison_jobs.count() == 1
            && !self.jobs.iter().any(may_time_out)
            && self.faults.is_empty()
            && self.setting.recurring.is_none()
            && self.setting.bad_settles == 0.0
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
        let trouble = pick(random, &[120, 120, 3_600, LONGEST_TROUBLE.as_secs()]);
        let fault = pick(random, &FAULTS);
        // Hours of a frequent fault that raises no count would take too long to simulate.
        let after = match fault {
            _ if trouble == 120 => pick(random, &[0, 3, 15, 60]),
            Fault::Death => pick(random, &[1, 3, 15, 60]),
            _ => trouble / 60,
        };
        let after = Duration::from_secs(after) + Duration::from_millis(50);
        Self {
            size,
            prefetch: pick(random, &[0, 1, 2, 4, 16]),
            limits: Limits {
                max_attempts: 3,
                max_deferrals: 100,
                max_interruptions: Settings::default().limits.max_interruptions,
                grace: pick(random, &graces).filter(|_| random.u8(..4) > 0),
                rate: pick(random, &rates).filter(|_| random.bool()),
                has_hook: random.bool(),
            },
            latency: Duration::from_millis(pick(random, &[0, 2, 30])),
            drains: random.bool(),
            trouble: Duration::from_secs(trouble),
            bad_settles: pick(random, &[0.0, 0.0, 0.05, 0.5]),
            recurring: random.bool().then_some(Recurring { fault, after }),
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
    }

    fn new(setting: &Setting, longest: Duration, random: &mut Rng) -> Self {
        let delay = Duration::from_millis(pick(random, &[0, 500, 100_000]));
        Self {
            queue: random.usize(..setting.size.queues),
            priority: pick(random, &[0, 0, 0, 0, 0, 9]),
            arrives: match random.u8(..4) {
                0 => up_to(random, setting.trouble),
                _ => Duration::ZERO,
            },
            length: up_to(random, longest),
            nature: match random.u8(..30) {
                0 => Nature::Hopeless(JobErrorKind::Permanent),
                5 => Nature::Hopeless(JobErrorKind::Retry),
                1 | 2 => Nature::FailsOnce(JobErrorKind::Retry),
                3 => Nature::FailsOnce(JobErrorKind::Deferred(delay)),
                4 => Nature::FailsOnce(JobErrorKind::Throttled(delay)),
                _ => Nature::Succeeds,
            },
        }
    }
}
