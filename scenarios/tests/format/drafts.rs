use simdb_models::profile::Server;
use simdb_models::script::Header;
use simdb_models::target::Level;
use simdb_scenarios::catalogue;
use simdb_scenarios::file::{Draft, parse};

fn draft(text: &str) -> Draft {
    Draft::of(&parse("test.sql", text, Server::Postgres).unwrap(), Server::Postgres).unwrap()
}

#[test]
fn every_built_in_comes_out_as_it_went_in() {
    for entry in catalogue::ENTRIES {
        let text = entry.text_for(Server::Postgres);
        assert_eq!(draft(text).text(), text, "{}", entry.name);
    }
}

#[test]
fn an_edited_line_keeps_its_remarks_and_its_other_directives() {
    let mut draft = draft(
        "a: BEGIN; SELECT 1 /* kept */;\n\n# About the read.\na: SELECT -- into n # why\n 2;\n-- assert ok\n",
    );
    draft.places[2].lines[0].sql += " + 1";
    assert_eq!(
        draft.text(),
        "a: BEGIN;\na: SELECT 1 /* kept */;\n\n# About the read.\na: SELECT \n 2 + 1; -- into n; assert ok # why\n"
    );
}

#[test]
fn a_setting_is_rewritten_where_it_stands() {
    let mut draft = draft(
        "-- level: serializable\n# A remark.\nCREATE TABLE t (id int);\n\n---\na: SELECT 1\n",
    );
    draft.set_header(&Header {
        levels: vec![Level::ReadCommitted],
        engines: vec!["mysql".into()],
        ..Header::default()
    });
    draft.add_setup("CREATE INDEX i ON t (id)");
    assert_eq!(
        draft.text(),
        "-- isolation: read-committed\n# A remark.\n-- engine: mysql\nCREATE TABLE t (id int);\n\
         CREATE INDEX i ON t (id);\n\n---\na: SELECT 1\n"
    );
}
