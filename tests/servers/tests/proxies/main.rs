//! These need PostgreSQL at `DATABASE_URL`, as a user who may create databases.

mod clock;
mod drivers;
mod endings;
mod features;
mod guide;
mod http;
mod locks;
mod misuse;
mod node;
mod points;
mod real_io;
mod sessions;
mod support;
