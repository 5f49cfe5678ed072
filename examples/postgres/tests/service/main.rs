//! These need PostgreSQL, at `DATABASE_URL` or else on 127.0.0.1:5432.

mod plain;
mod planted;
mod scenarios;
mod schema;
mod trouble;
