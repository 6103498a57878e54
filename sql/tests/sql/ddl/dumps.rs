//! The files in `dumps/` are the unedited output of pg_dump, mysqldump and mariadb-dump.

use simdb_models::diagnostic::DiagnosticKind::Unmodelled;
use simdb_models::profile::Server::{self, Mariadb, Mysql, Postgres};
use simdb_models::schema::{Deferral, ReferentialAction};
use simdb_models::value::Type;

use super::{assert_refused, bind, index_names, table};

fn dump(server: Server) -> &'static str {
    match server {
        Postgres => include_str!("dumps/postgres.sql"),
        Mysql => include_str!("dumps/mysql.sql"),
        Mariadb => include_str!("dumps/mariadb.sql"),
    }
}

#[test]
fn a_scenario_gets_only_the_tables_that_it_can_touch() {
    for server in Server::ALL {
        let program =
            bind(server, dump(server), "INSERT INTO orders (customer_id) VALUES (1)").unwrap();
        let names: Vec<&str> = program.schema.tables.iter().map(|table| &*table.name).collect();
        assert_eq!(names, ["customers", "orders"]);
        assert!(program.idle_tables.contains(&"counters".to_owned()));
    }
}

#[test]
fn postgres_keeps_the_order_of_the_dump() {
    let orders = table(Postgres, dump(Postgres), "orders");
    assert_eq!(
        index_names(&orders),
        "orders_customer_id_invoice_total_key orders_pkey orders_state_total_idx"
    );
    let key = &orders.foreign_keys[0];
    assert_eq!(
        (key.on_delete, key.deferral),
        (ReferentialAction::Cascade, Deferral::InitiallyDeferred)
    );
    assert!(orders.columns[0].always_generated);
    assert!(matches!(orders.columns[5].ty, Type::Text { limit: Some(20), .. }));
}

#[test]
fn an_index_that_is_not_modelled_is_kept_without_keys() {
    let customers = table(Postgres, dump(Postgres), "customers");
    let keyless = customers.indexes.iter().filter(|index| index.keys.is_empty());
    let keyless: Vec<_> = keyless.map(|index| (&*index.name, index.include.len())).collect();
    assert_eq!(keyless, [("customers_profile_idx", 1)]);
}

#[test]
fn mysql_and_mariadb_read_alike() {
    for server in [Mysql, Mariadb] {
        let customers = table(server, dump(server), "customers");
        assert_eq!(index_names(&customers), "PRIMARY email by_bio");
        assert_eq!(
            (customers.auto_increment_start, customers.indexes[2].keys[0].prefix),
            (50, Some(20))
        );
        assert!(matches!(customers.columns[6].ty, Type::Json { .. }));
        assert!(customers.columns[1].ty.collation().ignores_case);
        assert!(!customers.columns[2].ty.collation().ignores_case);
    }
}

#[test]
fn what_is_not_modelled_stops_only_the_scenario_that_meets_it() {
    for server in Server::ALL {
        for step in [
            "INSERT INTO counters VALUES (1, 1)",
            "UPDATE counters SET n = 1",
            "SELECT * FROM paid",
            "INSERT INTO customers (email) VALUES ('a')",
        ] {
            bind(server, dump(server), step).unwrap();
        }
    }
    for (server, step, cause) in [
        (Mysql, "SELECT * FROM events", "partitions"),
        (Mariadb, "SELECT * FROM log", "the MyISAM table `log`"),
    ] {
        assert_refused(server, dump(server), step, Unmodelled, cause);
    }
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    for server in Server::ALL {
        let saved = format!("\u{feff}{}", dump(server).replace('\n', "\r\n"));
        let [clean, saved] =
            [dump(server), &saved].map(|setup| format!("{:?}", table(server, setup, "customers")));
        assert_eq!(clean, saved);
    }
}
