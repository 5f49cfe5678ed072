//! What the proxies share within one runtime, which lasts for one test or one run of a search.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::task::AtomicWaker;
use futures_timer::Delay;

use super::link::Bulk;
use crate::explore::Requester;
use crate::support::locking::lock;

/// An idle runtime wakes this often in real time, to hear what a server has said unasked.
const HEARTBEAT: Duration = Duration::from_millis(20);
/// Linux delivers on the loopback before a send returns. Elsewhere each leg of a handshake may be late.
const LOOPBACK_TRIPS: usize = if cfg!(target_os = "linux") { 1 } else { 3 };

thread_local! {
    static CURRENT: RefCell<Option<Arc<Scope>>> = const { RefCell::new(None) };
}

/// What a protocol keeps for the length of a scope.
pub(super) trait Upkeep: Send + Sync + 'static {
    /// No task can run. The clock moves next, unless this wakes one.
    fn on_idle(&self);

    fn on_process_end(&self, process: &Requester);

    fn on_scope_end(&self);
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
    /// `None` in an ordinary test.
    pub search: Option<InSearch>,
    pub addresses: Mutex<Vec<Address>>,
    pub bulk: Bulk,
    /// The name of the proxy of each connection so far.
    connections: Mutex<Vec<Arc<str>>>,
    kept: Mutex<Vec<Kept>>,
    /// Why the test cannot go on.
    breakage: OnceLock<String>,
    main: AtomicWaker,
    /// It sends to itself.
    loopback: UdpSocket,
}

/// Marks a scope as one run of a search.
pub(super) struct InSearch;

impl Scope {
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Runs `future` on a new, paused runtime. The error says what has broken.
    pub fn run<F: Future>(search: Option<InSearch>, future: F) -> Result<F::Output, String> {
        let cannot_start = |error| format!("The proxies' runtime could not be started: {error}.");
        let scope = Arc::new(Self::new(search).map_err(cannot_start)?);
        // The scope holds a waker of the runtime, so the runtime must not hold the scope.
        let parking = Arc::downgrade(&scope);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .on_thread_park(move || parking.upgrade().iter().for_each(|scope| scope.on_idle()))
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

    fn new(search: Option<InSearch>) -> io::Result<Self> {
        let loopback = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        loopback.connect(loopback.local_addr()?)?;
        loopback.set_read_timeout(Some(Duration::from_secs(1)))?;
        Ok(Self {
            search,
            addresses: Mutex::default(),
            bulk: Bulk::default(),
            connections: Mutex::default(),
            kept: Mutex::default(),
            breakage: OnceLock::new(),
            main: AtomicWaker::new(),
            loopback,
        })
    }

    async fn unless_broken<F: Future>(&self, future: F) -> Option<F::Output> {
        let (mut future, mut heartbeat) = (pin!(future), Delay::new(HEARTBEAT));
        poll_fn(|cx| {
            self.main.register(cx.waker());
            if self.is_broken() {
                return Poll::Ready(None);
            }
            while heartbeat.poll_unpin(cx).is_ready() {
                heartbeat.reset(HEARTBEAT);
            }
            future.as_mut().poll(cx).map(Some)
        })
        .await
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
        lock(&self.kept)
            .iter()
            .for_each(|kept| kept.upkeep.on_idle());
        if self.bulk.pause() {
            self.main.wake();
        }
        // Once these have arrived, so has all that was sent before, and the clock cannot jump past it.
        for _ in 0..LOOPBACK_TRIPS {
            let _at_worst_no_wait =
                (self.loopback.send(&[0])).and_then(|_| self.loopback.recv(&mut [0]));
        }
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
        // Both lists refer back to the scope.
        lock(&self.0.addresses).clear();
        let kept = std::mem::take(&mut *lock(&self.0.kept));
        kept.iter().for_each(|kept| kept.upkeep.on_scope_end());
    }
}
