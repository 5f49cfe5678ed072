//! These need PostgreSQL at `DATABASE_URL`, as a superuser. One needs PgBouncer.

mod alike;
mod catalogue;
mod clock;
mod dates;
mod drivers;
mod endings;
mod features;
mod guide;
mod http;
mod leases;
mod links;
mod locks;
mod logins;
mod misuse;
mod news;
mod node;
mod points;
mod protocol;
mod real_io;
mod sessions;
mod support;
mod temporary;
