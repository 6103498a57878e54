-- The DDL of a database, much as pg_dump would give it. Indexes and foreign keys keep the order in which
-- they were made, since a write visits them in that order.
--
-- Each row has a kind ('late' for what follows the rows), the table that it belongs to, the name whose
-- use sets it off, and the SQL.
WITH spaces AS (
  SELECT oid, nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), of_extensions AS (
  SELECT objid FROM pg_depend WHERE deptype = 'e'
), relations AS (
  SELECT c.oid, relname, relkind, relpersistence, relispartition, relpartbound, relforcerowsecurity,
    c.oid::regclass::text AS name, CASE relkind WHEN 'r' THEN c.oid::regclass::text END AS own
  FROM pg_class c
  WHERE relnamespace IN (SELECT oid FROM spaces) AND relkind <> 'i' AND c.oid NOT IN (TABLE of_extensions)
), types AS (
  SELECT * FROM pg_type WHERE typnamespace IN (SELECT oid FROM spaces) AND oid NOT IN (TABLE of_extensions)
), sequences AS MATERIALIZED (
  SELECT r.oid, r.name, r.relname, seqtypid, d.deptype, d.refobjid, d.refobjsubid,
    concat_ws(' ',
      'INCREMENT BY ' || nullif(seqincrement, 1), 'MINVALUE ' || nullif(seqmin, 1),
      CASE WHEN seqmax NOT IN (32767, 2147483647, 9223372036854775807) THEN 'MAXVALUE ' || seqmax END,
      'START WITH ' || nullif(seqstart, 1), 'CACHE ' || nullif(seqcache, 1),
      CASE WHEN seqcycle THEN 'CYCLE' END) AS options
  FROM relations r
  JOIN pg_sequence ON seqrelid = r.oid
  LEFT JOIN pg_depend d ON (d.classid, d.objid) = ('pg_class'::regclass, r.oid) AND d.deptype IN ('a', 'i')
), columns AS MATERIALIZED (
  SELECT r.oid, string_agg(concat_ws(' ',
      quote_ident(attname), format_type(atttypid, atttypmod),
      CASE WHEN attcollation <> 0 THEN (
        SELECT 'COLLATE ' || attcollation::regcollation FROM pg_type t
        WHERE t.oid = atttypid AND typcollation <> attcollation) END,
      CASE WHEN atthasdef THEN (
        SELECT format(CASE attgenerated WHEN '' THEN 'DEFAULT %s' WHEN 's' THEN 'GENERATED ALWAYS AS (%s) STORED'
          ELSE 'GENERATED ALWAYS AS (%s) VIRTUAL' END, pg_get_expr(adbin, adrelid))
        FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)) END,
      CASE WHEN attnotnull THEN 'NOT NULL' END,
      CASE WHEN attidentity <> '' THEN concat(
        'GENERATED ', CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, ' AS IDENTITY', (
        SELECT ' (' || nullif(trim(concat(
          CASE WHEN s.relname <> concat(r.relname, '_', attname, '_seq') THEN 'SEQUENCE NAME ' || s.name END,
          ' ', options)), '') || ')'
        FROM sequences s WHERE (refobjid, refobjsubid, deptype) = (attrelid, attnum, 'i'))) END
    ), E',\n  ' ORDER BY attnum) AS list
  FROM relations r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
  WHERE relkind IN ('r', 'p', 'c')
  GROUP BY r.oid
), definitions (stage, oid, kind, own, set_off_by, sql) AS (
  SELECT 1, oid, '', NULL, NULL::name, format('CREATE SCHEMA %I', nspname) FROM spaces WHERE nspname <> 'public'
UNION ALL
  SELECT 2, oid, '', NULL, NULL, format('CREATE EXTENSION IF NOT EXISTS %I', extname)
  FROM pg_extension WHERE extname <> 'plpgsql'
UNION ALL
  SELECT 3, t.oid, '', NULL, NULL, format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype,
    (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
  FROM types t WHERE typtype = 'e'
UNION ALL
  SELECT 3, t.oid, '', NULL, NULL, concat_ws(' ',
    'CREATE DOMAIN', t.oid::regtype, 'AS', format_type(typbasetype, typtypmod),
    'COLLATE ' || nullif(nullif(typcollation, 0), 100)::regcollation,
    'DEFAULT ' || pg_get_expr(typdefaultbin, 0), CASE WHEN typnotnull THEN 'NOT NULL' END,
    (SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), ' ' ORDER BY oid)
      FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'))
  FROM types t WHERE typtype = 'd'
UNION ALL
  SELECT 3, oid, '', NULL, NULL, format(E'CREATE TYPE %s AS (\n  %s\n)', name, list)
  FROM relations JOIN columns USING (oid) WHERE relkind = 'c'
UNION ALL
  SELECT 4, oid, 'routine', NULL, proname, rtrim(pg_get_functiondef(oid), E'\n')
  FROM pg_proc
  WHERE oid >= 16384 AND pronamespace IN (SELECT oid FROM spaces) AND prokind IN ('f', 'p')
    AND oid NOT IN (TABLE of_extensions)
UNION ALL
  SELECT 5, s.oid, '', r.own, NULL, rtrim(format('CREATE SEQUENCE %s AS %s %s', s.name, seqtypid::regtype, options))
  FROM sequences s LEFT JOIN relations r ON r.oid = refobjid WHERE deptype IS DISTINCT FROM 'i'
UNION ALL
  SELECT 6, oid, '', own, parent, concat_ws(' ',
    'CREATE', CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END, 'TABLE', name,
    CASE WHEN relispartition THEN format('PARTITION OF %s %s', parents, pg_get_expr(relpartbound, oid))
      ELSE concat(E'(\n  ', list, E'\n)', ' INHERITS (' || parents || ')') END,
    CASE relkind WHEN 'p' THEN 'PARTITION BY ' || pg_get_partkeydef(oid) END)
  FROM relations r LEFT JOIN columns USING (oid), LATERAL (
    SELECT string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno), min(p.relname::text)::name
    FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE inhrelid = r.oid) AS up (parents, parent)
  WHERE relkind IN ('r', 'p')
UNION ALL
  SELECT 7, s.oid, '', r.own, NULL, format('ALTER SEQUENCE %s OWNED BY %s.%I', s.name, r.name, attname)
  FROM sequences s JOIN relations r ON r.oid = refobjid
  JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid) WHERE deptype = 'a'
UNION ALL
  SELECT 8, oid, '', NULL, relname, format('CREATE VIEW %s AS%s%s', name, rtrim(pg_get_viewdef(oid), ';'),
    (SELECT format(' WITH %s CHECK OPTION', upper(option_value)) FROM pg_class c, pg_options_to_table(reloptions)
      WHERE c.oid = r.oid AND option_name = 'check_option'))
  FROM relations r WHERE relkind = 'v'
UNION ALL
  SELECT CASE WHEN late THEN 11 ELSE 9 END, CASE WHEN contype IN ('c', 'f') THEN k.oid ELSE conindid END,
    CASE WHEN late THEN 'late' END, own,
    CASE WHEN confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd')
      THEN (SELECT relname FROM pg_class WHERE oid = confrelid) END,
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(k.oid))
  FROM relations r JOIN pg_constraint k ON conrelid = r.oid, LATERAL (SELECT contype = 'f' OR NOT convalidated) AS it (late)
  WHERE contype IN ('p', 'u', 'x', 'c', 'f') AND conislocal AND conparentid = 0
UNION ALL
  SELECT 9, indexrelid, '', own, NULL, replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON ')
  FROM relations r JOIN pg_index ON indrelid = r.oid
  WHERE relkind <> 'm' AND indisready AND indexrelid NOT IN (SELECT inhrelid FROM pg_inherits)
    AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
UNION ALL
  SELECT 10, oid, 'late', NULL, NULL, format('CREATE MATERIALIZED VIEW %s AS%s', name, rtrim(pg_get_viewdef(oid), ';'))
  FROM relations WHERE relkind = 'm'
UNION ALL
  SELECT 12, t.oid, 'late', own, relname, pg_get_triggerdef(t.oid)
  FROM relations r JOIN pg_trigger t ON tgrelid = r.oid
  WHERE NOT tgisinternal AND tgparentid = 0 AND tgenabled IN ('O', 'A')
UNION ALL
  SELECT 12, w.oid, 'late', own, relname, rtrim(pg_get_ruledef(w.oid), ';')
  FROM relations r JOIN pg_rewrite w ON ev_class = r.oid WHERE rulename <> '_RETURN'
UNION ALL
  -- The models take every client for the tables' owner, so a policy that binds this user must stop them.
  SELECT 12, oid, 'late', own, NULL,
    format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', name)
  FROM relations WHERE relkind IN ('r', 'p') AND row_security_active(oid)
)
SELECT kind, own, set_off_by, sql FROM definitions ORDER BY stage, oid
