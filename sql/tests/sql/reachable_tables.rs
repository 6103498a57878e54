//! A program holds only the tables that its scenario can touch.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::program::Program;

const SCHEMA: &str = "
CREATE TABLE logs (id serial PRIMARY KEY);
CREATE TABLE shops (id int PRIMARY KEY);
CREATE TABLE users (id serial PRIMARY KEY, name text);
CREATE TABLE orders (
  id int PRIMARY KEY, shop_id int REFERENCES shops, user_id int REFERENCES users ON DELETE CASCADE
);
CREATE TABLE items (id int PRIMARY KEY, order_id int REFERENCES orders);
CREATE TRIGGER audit AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION audit();
---
";

fn bind(steps: &str) -> Result<Program, Diagnostic> {
    crate::bind(Server::Postgres, &format!("{SCHEMA}{steps}"))
}

fn tables(steps: &str) -> String {
    let names: Vec<_> =
        bind(steps).unwrap().schema.tables.into_iter().map(|table| table.name).collect();
    names.join(" ")
}

#[test]
fn foreign_keys_are_followed_only_where_the_server_checks_them() {
    assert_eq!(tables("t: SELECT * FROM orders"), "orders");
    assert_eq!(tables("t: UPDATE users SET name = 'x'"), "users");
    assert_eq!(tables("t: INSERT INTO orders VALUES (1)"), "shops users orders");
    assert_eq!(tables("t: DELETE FROM users"), "users orders");
    assert_eq!(
        tables("t: INSERT INTO orders VALUES (1)\nt: DELETE FROM users"),
        "shops users orders items"
    );
}

#[test]
fn what_is_kept_is_renumbered() {
    let Program { schema, idle_tables, .. } = bind("t: DELETE FROM users").unwrap();
    assert_eq!(idle_tables, ["logs", "shops", "items"]);
    let (child, position) = schema.tables[0].referenced_by[0];
    let key = &schema.table(child).foreign_keys[position];
    assert_eq!((&*key.name, &*schema.table(key.parent).name), ("orders_user_id_fkey", "users"));
    assert_eq!(schema.sequences[0].name, "users_id_seq");
    assert!(format!("{:?}", schema.tables[0].columns[0].default).contains("SequenceId(0)"));
}

#[test]
fn a_table_that_only_a_rejected_statement_names_is_kept() {
    assert_eq!(tables("t: SELECT count(*) FROM shops FOR UPDATE"), "shops");
}

#[test]
fn a_trigger_is_bound_only_for_a_scenario_that_can_fire_it() {
    let triggers =
        |step| bind(step).unwrap().schema.tables.iter().flat_map(|it| &it.triggers).count();
    assert_eq!(
        (triggers("t: DELETE FROM orders"), triggers("t: UPDATE orders SET shop_id = 1")),
        (0, 1)
    );
}
