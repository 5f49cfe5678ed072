-- Each of the user's objects that has code: its oid, schema, name and kind, the part that has the code,
-- whether that is a parsed expression which reads the real clock, the oids of the user's objects in that
-- expression, and else its text.
-- It reads the parsed form itself, since `pg_get_expr` would wait for a test's locks.
with clock as (
    select 'SQLVALUEFUNCTION :op [0-8] |COERCEVIAIO :arg .CONST[^}]* 0 110 111 119 ]|:funcid ('
        || string_agg(oid::text, '|') || ') ' as pattern
    from pg_proc
    where pronamespace = 'pg_catalog'::regnamespace and (
        proname in ('now', 'transaction_timestamp', 'statement_timestamp', 'clock_timestamp', 'timeofday')
        or (proname = 'age' and pronargs = 1 and prorettype = 'interval'::regtype))
), functions as (
    select p.oid, pronamespace, proname, prosqlbody::text as tree, prosrc || coalesce(
        '; set ' || array_to_string(proconfig, '; set '), '') as text
    from pg_proc p join pg_language l on l.oid = prolang
    where p.oid >= 16384 and lanname in ('sql', 'plpgsql')
), parts (relation, part, tree, text) as (
    select adrelid, 'a default', adbin::text, '' from pg_attrdef
    union all select attrelid, 'a default', typdefaultbin::text, '' from pg_type t
        join pg_attribute on atttypid = t.oid where t.oid >= 16384 and typdefaultbin is not null
    union all select conrelid, 'a constraint', conbin::text, '' from pg_constraint where conbin is not null
    union all select polrelid, 'a policy', concat(polqual, polwithcheck), '' from pg_policy
    union all select ev_class, 'the query', ev_action::text, '' from pg_rewrite where oid >= 16384
    union all select tgrelid, 'a trigger', concat(tgqual), coalesce(f.text, '') from pg_trigger t
        left join functions f on f.oid = tgfoid where not tgisinternal
), objects (oid, namespace, name, kind, part, tree, text) as (
    select c.oid, relnamespace, relname, case when relkind in ('v', 'm') then 'view' else 'table' end, part, tree, text
    from parts join pg_class c on c.oid = relation where c.oid >= 16384
    union all select oid, pronamespace, proname, 'function', 'the body', tree, text from functions
    -- What happens at a login cannot be made to happen again.
    union all select evtfoid, pronamespace, proname, 'function', 'the body', null, 'set a.trace = 1'
    from pg_event_trigger join pg_proc p on p.oid = evtfoid where evtevent = 'login'
)
select o.oid, nspname, name, kind, part, coalesce(tree ~ pattern, false), used, text
from objects o join pg_namespace n on n.oid = namespace, clock, lateral (
    select string_agg(distinct id[1], ' ') as used
    from regexp_matches(tree, ':(?:funcid|opfuncid|relid) (\d{5,})', 'g') as id) as uses
where nspname <> 'membroker' and (tree ~ pattern or used <> '' or text <> '')
