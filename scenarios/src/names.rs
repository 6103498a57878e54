//! What a name says of a table or a column. Every name is given in lower case.

use crate::secrets::SECRETS;

/// The schemas in which a server describes itself.
pub const CATALOGS: [&str; 5] =
    ["pg_catalog", "information_schema", "performance_schema", "mysql", "sys"];

/// PostgreSQL's catalogs and system views, without their `pg_`. An application's table may start so too.
const POSTGRES_CATALOGS: &str = "aggregate aios am amop amproc attrdef attribute auth_members authid \
    available_extension_versions available_extensions backend_memory_contexts cast class collation config \
    constraint conversion cursors database db_role_setting default_acl depend description enum event_trigger \
    extension file_settings foreign_data_wrapper foreign_server foreign_table group hba_file_rules \
    ident_file_mappings index indexes inherits init_privs language largeobject largeobject_metadata locks \
    matviews namespace opclass operator opfamily parameter_acl partitioned_table policies policy \
    prepared_statements prepared_xacts proc publication publication_namespace publication_rel \
    publication_tables range replication_origin replication_origin_status replication_slots rewrite roles \
    rules seclabel seclabels sequence sequences settings shadow shdepend shdescription shmem_allocations \
    shseclabel statistic statistic_ext statistic_ext_data stats stats_ext stats_ext_exprs subscription \
    subscription_rel tables tablespace timezone_abbrevs timezone_names transform trigger ts_config \
    ts_config_map ts_dict ts_parser ts_template type user user_mapping user_mappings views wait_events";

/// Where the migration tools note what they have run.
const LEDGERS: &str = "__diesel_schema_migrations __drizzle_migrations __efmigrationshistory \
    _prisma_migrations _sqlx_migrations alembic_version ar_internal_metadata databasechangelog \
    databasechangeloglock django_migrations doctrine_migration_versions flyway_schema_history \
    goose_db_version gorp_migrations knex_migrations knex_migrations_lock kysely_migration \
    kysely_migration_lock migrations mikro_orm_migrations pgmigrations schema_migrations seaql_migrations \
    sequelizemeta";

/// Whether the table is one of PostgreSQL's own.
pub fn is_postgres_catalog(table: &str) -> bool {
    table.strip_prefix("pg_").is_some_and(|rest| {
        rest.starts_with("stat_")
            || rest.starts_with("statio_")
            || POSTGRES_CATALOGS.split_whitespace().any(|name| name == rest)
    })
}

/// Whether a migration tool notes in the table what it has run.
pub fn is_ledger(table: &str) -> bool {
    LEDGERS.split_whitespace().any(|name| name == table)
}

/// Whether the name ends as that of a password, a key or a token does, or of the hash of one.
pub fn is_secret(name: &str) -> bool {
    let stem = ["hash", "digest"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    SECRETS.iter().any(|end| stem.trim_end_matches('_').ends_with(end))
}
