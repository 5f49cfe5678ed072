-- The functions that stand for the server's clock. `clock.rs` says how the proxy feeds them.
-- Each goes by the real clock in a session that has been given no date.

create schema if not exists membroker;

-- 1 is the date of the transaction, and 2 that of the statement.
create or replace function membroker.given(which integer) returns timestamptz
language plpgsql stable parallel safe as $$ begin
    return timestamptz 'epoch' + interval '1 microsecond'
        * nullif(split_part(current_setting('membroker.date', true), ' ', which), '')::bigint;
end $$;

create or replace function membroker.now() returns timestamptz
language plpgsql stable parallel safe as $$ begin
    -- A transaction can begin in the middle of a request, where the proxy cannot see it.
    return coalesce(
        membroker.given(case when pg_catalog.now() < pg_catalog.statement_timestamp() then 1 else 2 end),
        pg_catalog.now());
end $$;

create or replace function membroker.statement_timestamp() returns timestamptz
language plpgsql stable parallel safe as $$ begin
    return coalesce(membroker.given(2), pg_catalog.statement_timestamp());
end $$;

create or replace function membroker.clock_timestamp() returns timestamptz
language plpgsql volatile as $$
declare
    micros bigint := nullif(split_part(current_setting('membroker.date', true), ' ', 2), '')::bigint;
begin
    if micros is null then
        return pg_catalog.clock_timestamp();
    end if;
    -- Only a statement that has taken real time can have waited for a lock.
    if pg_catalog.clock_timestamp() > pg_catalog.statement_timestamp() + interval '1 millisecond' then
        micros := micros + 1000 * (
            select coalesce(max(objid::bigint), 0) from pg_catalog.pg_locks
            where locktype = 'advisory' and objsubid = 2 and classid::bigint = 4294967296 - pg_backend_pid());
    end if;
    micros := 1 + greatest(micros, nullif(current_setting('membroker.reading', true), '')::bigint);
    perform set_config('membroker.reading', micros::text, false);
    raise info using errcode = 'MB001', message = micros::text;
    return timestamptz 'epoch' + interval '1 microsecond' * micros;
end $$;

create or replace function membroker.timeofday() returns text language sql volatile
as $$ select to_char(membroker.clock_timestamp(), 'Dy Mon DD HH24:MI:SS.US YYYY TZ') $$;

create or replace function membroker.transaction_timestamp() returns timestamptz
language sql stable parallel safe as $$ select membroker.now() $$;
create or replace function membroker.current_timestamp() returns timestamptz
language sql stable parallel safe as $$ select membroker.now() $$;
create or replace function membroker.localtimestamp() returns timestamp
language sql stable parallel safe as $$ select membroker.now()::timestamp $$;
create or replace function membroker.current_date() returns date
language sql stable parallel safe as $$ select membroker.now()::date $$;
create or replace function membroker.current_time() returns timetz
language sql stable parallel safe as $$ select membroker.now()::timetz $$;
create or replace function membroker.localtime() returns time
language sql stable parallel safe as $$ select membroker.now()::time $$;

create or replace function membroker.age(timestamptz) returns interval
language sql stable parallel safe as $$ select pg_catalog.age(membroker.current_date()::timestamptz, $1) $$;
create or replace function membroker.age(timestamp) returns interval
language sql stable parallel safe as $$ select pg_catalog.age(membroker.current_date()::timestamp, $1) $$;
create or replace function membroker.age(xid) returns integer
language sql stable as $$ select pg_catalog.age($1) $$;

grant usage on schema membroker to public;
grant execute on all functions in schema membroker to public;
