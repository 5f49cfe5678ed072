//! The sessions that are kept for later clients, since a login costs more than a run's queries.

use std::sync::{Arc, Mutex, Weak};

use super::login::{self, Login, LoginError, Parameters};
use super::session::Session;
use super::target::Target;
use crate::support::locking::lock;

/// Sessions with parameters that never come again must not use up the server's.
const MOST_IDLE_SESSIONS: usize = 32;

/// Those of all proxies, since they may share a server's limit.
static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());

/// All that decides what a new session is like.
#[derive(PartialEq)]
pub(super) struct Origin {
    pub parameters: Parameters,
    /// The settings and rights of the role and the database, as one text.
    pub configuration: String,
}

struct Idle {
    origin: Origin,
    session: Session,
}

/// Oldest first.
pub(super) struct Pool(Mutex<Vec<Idle>>);

impl Pool {
    pub fn new() -> Arc<Self> {
        let (pool, pools) = (Arc::new(Self(Mutex::default())), &mut lock(&POOLS));
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        pool
    }

    pub fn take(&self, origin: &Origin) -> Option<Session> {
        let idle = &mut lock(&self.0);
        loop {
            let index = idle.iter().rposition(|idle| idle.origin == *origin)?;
            let mut session = idle.remove(index).session;
            if session.is_untouched() {
                return Some(session);
            }
        }
    }

    pub fn keep(&self, origin: Origin, session: Session) {
        let idle = &mut lock(&self.0);
        idle.push(Idle { origin, session });
        if idle.len() > MOST_IDLE_SESSIONS {
            idle.remove(0);
        }
    }

    /// Returns once the server has room for as many others.
    pub fn close(&self) {
        for idle in std::mem::take(&mut *lock(&self.0)) {
            let _the_next_login_finds_out = idle.session.close();
        }
    }
}

/// If the server is full, the idle sessions make room.
pub(super) fn log_in(
    target: &Target,
    parameters: &Parameters,
    password: Option<&str>,
) -> Result<Login, LoginError> {
    match login::log_in(target, parameters, password) {
        Err(error) if error.is_for_want_of_room() => {
            let pools = Vec::from_iter(lock(&POOLS).iter().filter_map(Weak::upgrade));
            pools.iter().for_each(|pool| pool.close());
            login::log_in(target, parameters, password)
        }
        outcome => outcome,
    }
}
