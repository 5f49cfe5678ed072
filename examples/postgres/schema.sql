-- Jobs that were asked for in a transaction, for the relay to publish.
create table if not exists outbox (
    id      bigserial primary key,
    queue   text not null,
    payload bytea not null,
    due_at  timestamptz not null
);

create table if not exists orders (
    id     integer primary key,
    amount integer not null,
    state  text not null check (state in ('placed', 'cancelled', 'charging', 'declined', 'paid'))
);

-- One row: the money taken, and the figure that the front page shows.
create table if not exists till (balance integer not null, shown integer not null);
insert into till select 0, 0 where not exists (select from till);

-- A row for each job that must not be queued twice while it waits.
create table if not exists waiting_jobs (name text primary key, requests integer not null);

create table if not exists nightly_reports (day date primary key, balance integer not null);
