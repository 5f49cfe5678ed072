//! One database, and what its proxy keeps from run to run.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use super::catalogue::Catalogue;
use super::clock;
use super::login::{Login, LoginError, Parameters};
use super::pool::{Origin, Pool, log_in};
use super::session::{Row, Session};
use super::statements::Known;
use super::target::{Target, Targets};
use super::temporary::Temporary;
use crate::proxy::urls;
use crate::queue::QueueName as Name;
use crate::support::locking::lock;
use crate::{Error, Result, Uuid};

const OWN_NAME: &str = "membroker proxy";

/// What a role's or a database's settings must not do to the proxy's own sessions.
const OWN_SETTINGS: &str = "
    set search_path = pg_catalog; set statement_timeout = 0; set lock_timeout = 0; set idle_session_timeout = 0;
    set default_transaction_read_only = off; set default_transaction_isolation = 'read committed'; set jit = off";

/// All on the server that a login depends on.
const PREPARE_CONFIGURATION: &str = "
    prepare configuration as select concat_ws(' ',
        (select string_agg(concat(setrole, setdatabase, setconfig), '' order by setrole, setdatabase)
         from pg_db_role_setting where setrole in (0, r.oid) and setdatabase in (0, d.oid)),
        rolcanlogin, rolconnlimit, rolvaliduntil, rolsuper, datallowconn, datconnlimit, datacl, pg_conf_load_time())
    from pg_roles r, pg_database d where rolname = session_user and datname = current_database()";

pub(in crate::proxy) struct Database {
    pub(super) target: Target,
    /// What the proxy's URLs have in place of the real one.
    pub(super) proxy_password: String,
    pub(super) takes_a_password: bool,
    pub(super) statements: Known,
    pub(super) pool: Arc<Pool>,
    catalogue: Mutex<Catalogue>,
    /// For the proxy's own questions.
    spare: Mutex<Session>,
    /// Last, so that the sessions have ended when it is dropped.
    _temporary: Option<Temporary>,
}

/// A session for a client.
pub(super) struct Lease {
    pub session: Session,
    /// `None` if it is not to be used again.
    pub origin: Option<Origin>,
}

impl Database {
    pub fn existing(proxy: &str, url: &str) -> Result<Self> {
        let (target, login) = choose_a_target(proxy, url)?;
        Self::new(proxy, target, login, None)
    }

    pub fn temporary(proxy: &str, url: &str) -> Result<Self> {
        let (mut target, login) = choose_a_target(proxy, url)?;
        let _only_to_make_room = login.session.close();
        let cure = "Its user needs the right `CREATEDB`";
        let temporary = Temporary::create(target.clone());
        let temporary =
            temporary.map_err(|error| cannot(proxy, "create a database", error, cure))?;
        target.database.clone_from(&temporary.name);
        let login =
            log_in_as_itself(&target, OWN_NAME).map_err(|error| refused(proxy, &target, error))?;
        Self::new(proxy, target, login, Some(temporary))
    }

    fn new(
        proxy: &str,
        target: Target,
        mut login: Login,
        temporary: Option<Temporary>,
    ) -> Result<Self> {
        let cure = "Grant its user `CREATE` on the database, or use `Proxy::temporary_postgres`";
        let what = "add the schema `membroker`, which gives SQL the test's date";
        clock::install(&mut login.session).map_err(|error| cannot(proxy, what, error, cure))?;
        login
            .session
            .ask(PREPARE_CONFIGURATION)
            .map_err(Error::backend)?;
        Ok(Self {
            target,
            proxy_password: Uuid::new_v4().simple().to_string(),
            takes_a_password: login.took_a_password,
            statements: Known::default(),
            pool: Pool::new(),
            catalogue: Mutex::default(),
            spare: Mutex::new(login.session),
            _temporary: temporary,
        })
    }

    /// Only a session of the proxy's own user and database is used again.
    pub(super) fn lease(
        &self,
        parameters: Parameters,
        password: Option<&str>,
    ) -> Result<Lease, LoginError> {
        let user = parameters.get("user");
        let is_home = parameters.get("database").or(user) == Some(&self.target.database);
        if !is_home || user != Some(&self.target.user) {
            let mut session = log_in(&self.target, &parameters, password)?.session;
            if !is_home {
                // If it may not, a call of the clock there fails, and names the schema.
                let _ = clock::install(&mut session);
            }
            return Ok(Lease {
                session,
                origin: None,
            });
        }
        let configuration = self.ask("execute configuration")?.concat().concat();
        let origin = Origin {
            parameters,
            configuration,
        };
        let session = match self.pool.take(&origin) {
            Some(session) => session,
            None => log_in(&self.target, &origin.parameters, password)?.session,
        };
        Ok(Lease {
            session,
            origin: Some(origin),
        })
    }

    /// Once this returns `Ok`, the session's transaction is rolled back and its locks are free.
    pub(super) fn end_lease(
        &self,
        Lease {
            mut session,
            origin,
        }: Lease,
    ) -> io::Result<()> {
        let Some(origin) = origin.filter(|_| session.is_at_rest()) else {
            return session.close();
        };
        match session.reset() {
            Ok(()) => self.pool.keep(origin, session),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
            Err(_) => return session.close(),
        }
        Ok(())
    }

    pub(super) fn catalogue(&self) -> MutexGuard<'_, Catalogue> {
        lock(&self.catalogue)
    }

    /// Between two tests, anything may have been made without a proxy.
    pub(super) fn begin_test(&self, test: u64) -> io::Result<()> {
        let mut catalogue = self.catalogue();
        if catalogue.test < test {
            *catalogue = self.with_the_spare(|spare| Catalogue::read(spare, test))?;
        }
        Ok(())
    }

    pub(super) fn read_the_catalogue(&self) -> io::Result<MutexGuard<'_, Catalogue>> {
        let mut catalogue = self.catalogue();
        let test = catalogue.test;
        *catalogue = self.with_the_spare(|spare| Catalogue::read(spare, test))?;
        Ok(catalogue)
    }

    /// The process ids of the sessions that this one waits for.
    pub(super) fn blockers_of(&self, process: i32) -> io::Result<Vec<i32>> {
        let rows = self.ask(&format!(
            "select unnest(pg_blocking_pids({process}) || pg_safe_snapshot_blocking_pids({process}))"
        ))?;
        let parse = |process: &String| process.parse().map_err(io::Error::other);
        rows.iter().flatten().map(parse).collect()
    }

    /// Tells a server that has broken from one that has ended or refused a single session.
    pub(super) fn check_health(&self) -> Result<(), LoginError> {
        // The server is starting or stopping, or the database is gone.
        let is_a_breakage = |code: &str| code.starts_with("57") || code == "3D000";
        match log_in_as_itself(&self.target, OWN_NAME) {
            Ok(login) => Ok(login.session.close()?),
            Err(LoginError::Refused(error)) if !is_a_breakage(&error.code()) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn ask(&self, sql: &str) -> io::Result<Vec<Row>> {
        self.with_the_spare(|spare| spare.ask(sql))
    }

    fn with_the_spare<T>(&self, act: impl Fn(&mut Session) -> io::Result<T>) -> io::Result<T> {
        let spare = &mut lock(&self.spare);
        match act(spare) {
            // A test may have ended every other session of its database.
            Err(error) if error.kind() != io::ErrorKind::TimedOut && !spare.is_untouched() => {
                **spare = log_in_as_itself(&self.target, OWN_NAME)
                    .map_err(io::Error::other)?
                    .session;
                spare.ask(PREPARE_CONFIGURATION)?;
                act(spare)
            }
            outcome => outcome,
        }
    }
}

/// `name` is what the server's lists call the session.
pub(super) fn log_in_as_itself(target: &Target, name: &str) -> Result<Login, LoginError> {
    let parameters = [
        ("user", &*target.user),
        ("database", &*target.database),
        ("application_name", name),
    ];
    let parameters = parameters.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let mut login = log_in(target, &parameters.into(), target.password.as_deref())?;
    // A pooler makes up a process id, and lends its own session to others between two queries.
    let (session, asked) = (
        &mut login.session,
        "select pg_backend_pid(), current_setting('server_version_num')::int >= 140000",
    );
    match &session.ask(asked)?.concat()[..] {
        [process, _] if *process != session.key.process.to_string() => {
            return Err(LoginError::Pooler);
        }
        [_, is_new_enough] if is_new_enough != "t" => return Err(LoginError::TooOld),
        _ => session.ask(OWN_SETTINGS)?,
    };
    Ok(login)
}

/// The first of the URL's hosts that can be reached, as with libpq.
fn choose_a_target(proxy: &str, url: &str) -> Result<(Target, Login)> {
    let mut failure = None;
    for Targets {
        as_written,
        with_spaces,
    } in Targets::parse(proxy, url)?
    {
        let try_it = |target: Target| (log_in_as_itself(&target, OWN_NAME), target);
        match (try_it(as_written), with_spaces.map(try_it)) {
            ((Ok(_), one), Some((Ok(_), other)))
                if one.user != other.user || one.database != other.database =>
            {
                let problem =
                    "has a `+` in its query, which drivers read differently. Write `%20` or `%2B`";
                return Err(urls::invalid(proxy, problem));
            }
            ((Ok(login), target), _) | (_, Some((Ok(login), target))) => {
                return Ok((target, login));
            }
            ((Err(error @ LoginError::Unreachable(_)), target), _) => {
                failure = Some(refused(proxy, &target, error))
            }
            ((Err(error), target), _) => return Err(refused(proxy, &target, error)),
        }
    }
    Err(failure.expect("a URL has a host"))
}

fn refused(proxy: &str, target: &Target, error: LoginError) -> Error {
    let Target {
        host,
        port,
        user,
        database,
        ..
    } = target;
    let text = format!(
        "the proxy {} cannot log in to the database {} at {host}:{port} as {}: {error}",
        Name(proxy),
        Name(database),
        Name(user),
    );
    match error {
        LoginError::Unreachable(_) => Error::backend(text),
        _ => Error::Invalid(text),
    }
}

fn cannot(proxy: &str, what: &str, error: io::Error, cure: &str) -> Error {
    Error::Invalid(format!(
        "the proxy {} cannot {what}: {error}. {cure}",
        Name(proxy)
    ))
}
