//! These need PostgreSQL, at `DATABASE_URL` or else on 127.0.0.1:5432.

mod binary;
mod ordinary;
mod planted;
mod scenarios;
mod searches;
mod servers;
