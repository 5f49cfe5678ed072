//! What the proxies share within one runtime, which lasts for one test or one run of a search.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::FutureExt;
use futures::task::AtomicWaker;
use futures_timer::Delay;

use super::link::Bulk;
use super::server::PATIENCE;
use crate::explore::Requester;
use crate::runtime::{self, Calendar};
use crate::support::locking::lock;

/// An idle runtime wakes this often in real time, to hear what a server has said unasked.
const HEARTBEAT: Duration = Duration::from_millis(20);
/// Linux delivers on the loopback before a send returns. Elsewhere each leg of a handshake may be late.
const LOOPBACK_TRIPS: usize = if cfg!(target_os = "linux") { 1 } else { 3 };
const FAR_FROM_THE_REAL_DATE: Duration = Duration::from_secs(60);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Scope>>> = const { RefCell::new(None) };
}

/// What a protocol keeps for the length of a scope.
pub(super) trait Upkeep: Send + Sync + 'static {
    /// No task can run. The clock moves next, unless this wakes one.
    fn on_idle(&self) {}

    fn on_process_end(&self, _process: &Requester) {}

    fn on_scope_end(&self) {}
}

struct Kept {
    kind: TypeId,
    value: Arc<dyn Any + Send + Sync>,
    upkeep: Arc<dyn Upkeep>,
}

/// A proxy's address for one requester.
pub(super) struct Address {
    /// Tells proxies apart, and keeps this one's identity from being used again.
    pub proxy: Arc<dyn Any + Send + Sync>,
    pub requester: Requester,
    pub address: SocketAddr,
}

pub(super) struct Scope {
    pub test: Test,
    calendar: OnceLock<Calendar>,
    pub addresses: Mutex<Vec<Address>>,
    pub bulk: Bulk,
    /// The name of the proxy of each connection so far.
    connections: Mutex<Vec<Arc<str>>>,
    kept: Mutex<Vec<Kept>>,
    /// Why the test cannot go on.
    breakage: OnceLock<String>,
    /// Why it cannot, once the date is far from the real one.
    real_clock_reader: OnceLock<String>,
    main: AtomicWaker,
    /// It sends to itself.
    loopback: UdpSocket,
}

/// One call of `block_on`, or all the runs of one search.
#[derive(Clone, Copy)]
pub(super) struct Test {
    /// A later one has a greater number.
    pub number: u64,
    pub is_a_search: bool,
    first_date: SystemTime,
}

impl Test {
    pub fn ordinary() -> Self {
        Self::new(false, |now| Duration::from_micros(now.as_micros() as u64))
    }

    /// It starts at a whole minute, so that a replay meets the minutes at the same points.
    pub fn search() -> Self {
        Self::new(true, |now| {
            Duration::from_secs((now.as_secs() / 60 + 1) * 60)
        })
    }

    fn new(is_a_search: bool, round: fn(Duration) -> Duration) -> Self {
        static TESTS: AtomicU64 = AtomicU64::new(1);
        Self {
            number: TESTS.fetch_add(1, Relaxed),
            is_a_search,
            first_date: UNIX_EPOCH + round(UNIX_EPOCH.elapsed().unwrap_or_default()),
        }
    }
}

impl Scope {
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Runs `future` on a new, paused runtime. The error says what has broken.
    pub fn run<F: Future>(test: Test, future: F) -> Result<F::Output, String> {
        let cannot_start = |error| format!("The proxies' runtime could not be started: {error}.");
        let scope = Arc::new(Self::new(test).map_err(cannot_start)?);
        // The scope holds a waker of the runtime, so the runtime must not hold the scope.
        let (parking, starting) = (Arc::downgrade(&scope), Arc::downgrade(&scope));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .on_thread_park(move || parking.upgrade().iter().for_each(|scope| scope.on_idle()))
            .on_thread_start(move || {
                starting
                    .upgrade()
                    .iter()
                    .for_each(|it| it.calendar().put_in_force())
            })
            .build()
            .map_err(cannot_start)?;
        let entered = Entered::new(&scope);
        let output = runtime.block_on(scope.unless_broken(future));
        drop(entered);
        match scope.breakage.get() {
            Some(breakage) => Err(breakage.clone()),
            None => Ok(output.expect("only a breakage ends it early")),
        }
    }

    fn new(test: Test) -> io::Result<Self> {
        let loopback = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        loopback.connect(loopback.local_addr()?)?;
        loopback.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            test,
            calendar: OnceLock::new(),
            addresses: Mutex::default(),
            bulk: Bulk::default(),
            connections: Mutex::default(),
            kept: Mutex::default(),
            breakage: OnceLock::new(),
            real_clock_reader: OnceLock::new(),
            main: AtomicWaker::new(),
            loopback,
        })
    }

    async fn unless_broken<F: Future>(&self, future: F) -> Option<F::Output> {
        let (mut future, mut heartbeat) = (pin!(future), Delay::new(HEARTBEAT));
        let calendar = || Calendar::ticking_from(self.test.first_date);
        self.calendar.get_or_init(calendar).put_in_force();
        let began = runtime::now();
        let check_the_clocks = || {
            let is_far = |_: &&String| runtime::now() - began >= FAR_FROM_THE_REAL_DATE;
            if let Some(cause) = self.real_clock_reader.get().filter(is_far) {
                self.abort(cause.clone());
            }
        };
        let output = poll_fn(|cx| {
            self.main.register(cx.waker());
            check_the_clocks();
            if self.is_broken() {
                return Poll::Ready(None);
            }
            while heartbeat.poll_unpin(cx).is_ready() {
                heartbeat.reset(HEARTBEAT);
            }
            future.as_mut().poll(cx).map(Some)
        });
        let output = output.await;
        check_the_clocks();
        output
    }

    pub fn calendar(&self) -> &Calendar {
        self.calendar.get().expect("it is set before any task runs")
    }

    /// Ends the test with `cause` if its clock moves far, or has.
    pub fn note_a_real_clock_reader(&self, cause: impl FnOnce() -> Option<String>) {
        if let Some(cause) = self.real_clock_reader.get().is_none().then(cause).flatten() {
            self.real_clock_reader.get_or_init(|| cause);
            self.main.wake();
        }
    }

    /// Ends the test with a panic, which no search can take for a verdict. The first cause stands.
    pub fn abort(&self, cause: String) {
        self.breakage.get_or_init(|| cause);
        self.main.wake();
    }

    pub fn is_broken(&self) -> bool {
        self.breakage.get().is_some()
    }

    /// Which of this proxy's connections a new one is, from 1.
    pub fn count_connection(&self, proxy: &Arc<str>) -> usize {
        let connections = &mut lock(&self.connections);
        connections.push(Arc::clone(proxy));
        connections.iter().filter(|&name| name == proxy).count()
    }

    /// The scope's one value of this type.
    pub fn kept<T: Upkeep>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let (all, kind) = (&mut lock(&self.kept), TypeId::of::<T>());
        if let Some(kept) = all.iter().find(|kept| kept.kind == kind) {
            return Arc::clone(&kept.value)
                .downcast()
                .expect("it is of that type");
        }
        let value = Arc::new(make());
        all.push(Kept {
            kind,
            value: Arc::clone(&value) as _,
            upkeep: Arc::clone(&value) as _,
        });
        value
    }

    pub fn on_process_end(&self, process: &Requester) {
        (lock(&self.kept).iter()).for_each(|kept| kept.upkeep.on_process_end(process));
    }

    fn on_idle(&self) {
        for kept in &*lock(&self.kept) {
            kept.upkeep.on_idle();
        }
        if let Err(error) = self.wait_for_what_was_sent() {
            self.abort(format!(
                "The proxies cannot tell whether all that was sent has arrived: {error}.\nIf the test \
                 has run out of open files, raise `ulimit -n`."
            ));
        }
    }

    fn wait_for_what_was_sent(&self) -> io::Result<()> {
        if self.bulk.pause()? {
            self.main.wake();
        }
        // Once these have arrived, so has all that was sent before, and the clock cannot jump past it.
        for _ in 0..LOOPBACK_TRIPS {
            self.loopback.send(&[0])?;
            while let Err(error) = self.loopback.recv(&mut [0]) {
                if error.kind() != io::ErrorKind::Interrupted {
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

/// Ends the scope also when the test panics.
struct Entered(Arc<Scope>);

impl Entered {
    fn new(scope: &Arc<Scope>) -> Self {
        CURRENT.set(Some(Arc::clone(scope)));
        Self(Arc::clone(scope))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(None);
        self.0
            .calendar
            .get()
            .into_iter()
            .for_each(Calendar::withdraw);
        // Both lists refer back to the scope.
        lock(&self.0.addresses).clear();
        let kept = std::mem::take(&mut *lock(&self.0.kept));
        kept.iter().for_each(|kept| kept.upkeep.on_scope_end());
    }
}
