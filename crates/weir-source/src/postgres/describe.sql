-- What Weir must know of a table. Output functions name the kind of a column, or of its items, even behind a domain.
select json_build_object(
    'name', format('%I.%I', n.nspname, c.relname),
    'id', c.oid::int8,
    'is_partitioned', c.relkind = 'p',
    'logs_whole_rows', c.relreplident = 'f',
    'wal_level', current_setting('wal_level'),
    'wal_end', case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_flush_lsn() end - '0/0',
    'is_published', published is not null,
    'publishes_all', coalesce(p.pubinsert and p.pubupdate and p.pubdelete and p.pubtruncate, false),
    'row_filter', published ->> 'rowfilter',
    'identity', concat_ws(' ', c.oid, p.oid, published ->> 'rowfilter',
        (select oid from pg_publication_rel where prpubid = p.oid and prrelid = c.oid)),
    'slot_lsn', (select confirmed_flush_lsn - '0/0' from pg_replication_slots
        where slot_name = wanted.slot and wal_status <> 'lost'),
    'columns', (select coalesce(json_agg(json_build_object('number', attnum, 'name', attname,
            'type_id', atttypid::int8, 'modifier', atttypmod,
            'is_filled', atthasdef or atthasmissing or attidentity <> '') order by attnum), '[]')
        from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = ''
            and coalesce(published -> 'attnames' ? attname, true)),
    'generated', array(select attname from pg_attribute where attrelid = c.oid and not attisdropped and attgenerated <> ''),
    -- Each stays true unless rows are rewritten, a partition comes or goes, or an enum's label is renamed.
    'facts', array(
        with recursive parts (id) as (select c.oid union select inhrelid from pg_inherits, parts
                where inhparent = id and c.relkind = 'p'),
            types (id) as (select atttypid from pg_attribute where attrelid = c.oid and attnum > 0
                union select unnest(array[typelem, typbasetype]) from pg_type, types where oid = id)
        select md5(string_agg(oid || ' ' || relfilenode, ' ' order by oid)) from pg_class, parts where oid = id
        union all
        select oid || ' ' || enumlabel from pg_enum, types where enumtypid = id order by 1),
    'uniques', (select coalesce(json_agg(json_build_object('columns', (indkey::int2[])[0:indnkeyatts - 1],
            'is_identity', c.relreplident = 'd' and indisprimary or c.relreplident = 'i' and indisreplident)), '[]')
        from pg_index where indrelid = c.oid and indisunique and indimmediate and indisvalid and indpred is null))
from wanted
join pg_namespace n on n.nspname = wanted.schema
join pg_class c on c.relnamespace = n.oid and c.relname = wanted.name and c.relkind in ('r', 'p')
left join pg_publication p on p.pubname = wanted.publication
left join lateral (select to_jsonb(t) as published from pg_publication_tables t
    where (t.pubname, t.schemaname, t.tablename) = (p.pubname, n.nspname, c.relname)) as member on true
