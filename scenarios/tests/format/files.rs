//! Scenarios on disk: dumps, included files, files for one server, and specs.

use std::fs;
use std::path::Path;

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_scenarios::file::{load, print};

use crate::{script_on, setup, steps};

/// Writes the files into a folder of this name, and loads the first.
fn load_from(
    folder: &str,
    files: &[(&str, &str)],
    server: Server,
) -> Result<Vec<Script>, Diagnostic> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    fs::create_dir_all(&folder).unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    load(folder.join(files[0].0).to_str().unwrap(), server)
}

#[test]
fn a_postgres_dump_is_cut_into_statements() {
    let function = "CREATE FUNCTION f() RETURNS int\n AS $_$ SELECT 1;\n---\n$_$";
    let atomic =
        "CREATE FUNCTION g() RETURNS int\nBEGIN ATOMIC\n SELECT CASE WHEN true THEN 1 END;\nEND";
    let rule = "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)";
    let dump = format!(
        "--\n\\restrict abc\n-- Name: f(); Type: FUNCTION\n{function};\n{atomic};\n{rule};\n\\unrestrict abc\n"
    );
    let files = [("main.sql", "\\i dump.sql\nSELECT 1;\n---\nt: BEGIN"), ("dump.sql", &dump)];
    let included = load_from("postgres-dump", &files, Server::Postgres).unwrap().remove(0);
    assert_eq!(setup(&included), [function, atomic, rule, "SELECT 1"]);
    assert!(included.setup[0].span.file.name.ends_with("dump.sql"));
    assert_eq!(setup(&script_on(Server::Postgres, &print(&included))), setup(&included));
}

#[test]
fn a_mysql_dump_is_cut_into_statements() {
    let setting = "/*!40101 SET NAMES utf8mb4 */";
    let table = "CREATE TABLE `a;b` (\n  delimiter int,\n  source int COMMENT 'it\\'s; here'\n)";
    let routine = "CREATE DEFINER=`root`@`localhost` PROCEDURE p()\nbody: BEGIN\n IF 1 THEN SELECT 1; END IF;\nEND";
    let text = format!(
        "/*M!999999\\- enable the sandbox mode */\n-- ------\n{setting};\n{table};\n\
         DELIMITER $$\n{routine}$$\nDELIMITER ;\nSELECT 1;\n---\nt: BEGIN"
    );
    let script = script_on(Server::Mariadb, &text);
    assert_eq!(setup(&script), [setting, table, routine, "SELECT 1"]);
    assert_eq!(setup(&script_on(Server::Mariadb, &print(&script))), setup(&script));
}

#[test]
fn a_file_for_the_driver_takes_the_place_of_the_plain_one() {
    let files = [("main.sql", "t: SELECT 'plain'"), ("main.sql.mysql", "t: SELECT 'innodb'")];
    let found =
        Server::ALL.map(|server| steps(&load_from("driver", &files, server).unwrap()[0]).concat());
    assert_eq!(found, ["t: SELECT 'plain'", "t: SELECT 'innodb'", "t: SELECT 'innodb'"]);
}

#[test]
fn a_bad_include_is_an_error_at_its_line() {
    for (include, kind, cause) in [
        ("\\i loop.sql", DiagnosticKind::BadInput, "does a file include itself?"),
        ("SOURCE gone.sql;", DiagnosticKind::Environment, "cannot read"),
    ] {
        let main = format!("{include}\n---\nt: BEGIN");
        let files = [("main.sql", main.as_str()), ("loop.sql", "\\i loop.sql")];
        let error = load_from("bad-include", &files, Server::Mysql).unwrap_err();
        assert_eq!(error.kind, kind, "{error}");
        let error = error.to_string();
        assert!(error.contains(".sql:1:1: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_spec_gives_a_script_for_each_choice_of_steps() {
    let spec = r#"session "s-1" setup { BEGIN; } step commit { COMMIT; } step abort { ABORT; }
                  session s2 step both { SELECT 1; SELECT 2; }
                  permutation both commit  permutation commit both  permutation abort"#;
    let scripts = load_from("spec", &[("main.spec", spec)], Server::Postgres).unwrap();
    assert_eq!(scripts[1].choices, ["permutation = 3"]);
    assert_eq!(
        scripts.iter().map(|script| steps(script).join("; ")).collect::<Vec<_>>(),
        [
            "s_1: BEGIN; s2: BEGIN; s2: SELECT 1; s2: SELECT 2; s2: COMMIT; s_1: COMMIT",
            "s_1: BEGIN; s_1: ABORT"
        ]
    );
}

/// Loads a scenario that is saved as these bytes.
fn load_bytes(name: &str, bytes: &[u8], server: Server) -> Result<Script, Diagnostic> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, bytes).unwrap();
    load(path.to_str().unwrap(), server).map(|mut scripts| scripts.remove(0))
}

#[test]
fn utf_16_with_a_byte_order_mark_reads_as_utf_8_does() {
    let units = || "\u{feff}SELECT 'é😀';\r\n---\r\nt: BEGIN\r\n".encode_utf16();
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = Vec::from_iter(units().flat_map(order));
        let script = load_bytes("utf16.sql", &bytes, Server::Postgres).unwrap();
        assert_eq!(
            (setup(&script), steps(&script)),
            (vec!["SELECT 'é😀'"], vec!["t: BEGIN".to_owned()])
        );
    }
}

#[test]
fn the_rows_of_a_copy_become_an_insert() {
    let text = "COPY public.t (a, b) FROM stdin;\nit's\t\\N\n---\t\\\\N\\101\\t\\\\\n\t:x;\n\\.\nCOPY u FROM stdin;\n\\.\n---\nt: BEGIN";
    let script = script_on(Server::Postgres, text);
    let rows = r"('it''s', NULL), ('---', E'\\NA\x09\\'), ('', ':x;')";
    assert_eq!(
        setup(&script),
        [format!("INSERT INTO public.t (a, b) OVERRIDING SYSTEM VALUE VALUES {rows}")]
    );
    assert_eq!(setup(&script_on(Server::Postgres, &print(&script))), setup(&script));
}

#[test]
fn raw_bytes_are_read_only_where_a_dump_has_them() {
    let insert = |head: &[u8], value: &[u8]| {
        let bytes =
            [head, b"INSERT INTO `it's` VALUES ('a\\'',", value, b");\n---\nt: BEGIN"].concat();
        load_bytes("bytes.sql", &bytes, Server::Mariadb).map(|script| setup(&script).concat())
    };
    let expected = Ok(r"INSERT INTO `it's` VALUES ('a\'',X'FF00275C0A')".to_owned());
    assert_eq!(insert(b"", b"_binary '\xff\\0\\'\\\\\\n'"), expected);
    assert_eq!(insert(b"-- MariaDB dump 10.19\n", b"'\xff\\0\\'\\\\\\n'"), expected);
    assert!(
        insert(b"\n", b"'caf\xe9'").unwrap_err().message.ends_with(":2: this is not UTF-8 text")
    );
}

#[test]
fn a_carriage_return_in_a_dumped_value_is_kept() {
    let dump = |value: &str| {
        let rows = format!("INSERT INTO t VALUES ('{value}');");
        format!(
            "-- PostgreSQL database dump\n{rows}\n-- PostgreSQL database dump complete\n---\nt: BEGIN"
        )
    };
    let loaded = |text: &str| setup(&script_on(Server::Postgres, text)).concat();
    assert_eq!(loaded(&dump("a\r\nb")), "INSERT INTO t VALUES ('a\r\nb')");
    assert_eq!(loaded(&dump("a\nb").replace('\n', "\r\n")), "INSERT INTO t VALUES ('a\nb')");
}

#[test]
fn a_table_with_no_columns_is_copied_as_empty_lines() {
    let script = script_on(Server::Postgres, "COPY bare  FROM stdin;\n\n\n\\.\n---\nt: BEGIN");
    assert_eq!(setup(&script), ["INSERT INTO bare DEFAULT VALUES"; 2]);
}
