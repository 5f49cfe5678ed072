-- Jobs that were asked for in a transaction, for the relay to publish.
create table outbox (
    id            bigserial primary key,
    payload       text not null,
    delay_seconds bigint not null,
    is_sent       boolean not null default false
);
create index on outbox (id) where not is_sent;

create table orders (id integer primary key, amount integer not null);
-- The key is what makes a charge happen once.
create table payments (order_id integer primary key);
-- One row: the money taken, and the figure that the front page shows.
create table till (balance integer not null, shown integer not null);
insert into till values (0, 0);

-- A row for each job that must not be queued twice while it waits.
create table waiting_jobs (payload text primary key, requests integer not null);

create table nightly_reports (day integer primary key, balance integer not null);

create table reminders (
    order_id integer primary key,
    state    text not null check (state in ('due', 'cancelled', 'shown'))
);
create table notifications (order_id integer not null);
