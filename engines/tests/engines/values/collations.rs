//! Which strings each collation takes for equal, and how it sorts them.

use super::last_result;

fn on_words(engine: &str, setup: &str, ty: &str, words: &str, query: &str) -> String {
    let rows = Vec::from_iter(words.split(' ').map(|word| format!("('{word}')"))).join(", ");
    let scenario =
        format!("{setup}\nCREATE TABLE w (s {ty});\nINSERT INTO w VALUES {rows};\n---\nt: {query}");
    last_result(engine, &scenario)
}

#[test]
fn innodb_takes_for_equal_what_its_collation_does() {
    for (engine, collation, words, distinct) in [
        ("mysql", "", "मीना मोना", "2"),
        ("mysql", "", "たなか タナカ ﾀﾅｶ だなか", "1"),
        ("mysql", "", "Łódź lodz", "1"),
        ("mysql", "", "O’Neil O''Neil", "2"),
        ("mysql", "", "🍣 🍺", "2"),
        ("mysql", "COLLATE utf8mb4_unicode_ci", "🍣 🍺", "1"),
        ("mysql", "COLLATE utf8mb4_0900_as_ci", "e E é É", "2"),
        ("mysql", "COLLATE utf8mb4_0900_as_cs", "e E é É", "4"),
        ("mysql", "CHARACTER SET latin1", "a å ä", "3"),
        ("mariadb-11.8", "", "straße strasse", "1"),
        ("mariadb-10.11", "", "straße strasse", "2"),
        ("mariadb-10.11", "", "たなか タナカ", "2"),
    ] {
        let (ty, query) = (format!("varchar(9) {collation}"), "SELECT count(DISTINCT s) FROM w");
        assert_eq!(on_words(engine, "", &ty, words, query), distinct, "{engine} {ty}: {words}");
    }
}

#[test]
fn a_table_takes_the_collation_of_its_database() {
    for (setup, distinct) in [
        ("CREATE DATABASE d COLLATE utf8mb4_bin; USE d;", "2"),
        ("CREATE DATABASE d COLLATE utf8mb4_bin; USE other;", "1"),
        ("ALTER DATABASE DEFAULT CHARACTER SET = utf8mb4 DEFAULT COLLATE = utf8mb4_bin;", "2"),
        ("-- settings: collation_server=utf8mb4_bin", "2"),
    ] {
        let query = "SELECT count(DISTINCT s) FROM w";
        assert_eq!(on_words("mysql", setup, "varchar(9)", "ann Ann", query), distinct, "{setup}");
    }
}

#[test]
fn postgres_sorts_by_the_nearest_collation() {
    const C: &str = "B a-c a_c ab é";
    const GLIBC: &str = "ab a-c a_c B é";
    const ICU: &str = "a_c a-c ab B é";
    let english = "CREATE DATABASE d CONNECTION LIMIT = -1 LC_COLLATE 'en_US.UTF-8';";
    for (setup, ty, key, order) in [
        ("", "text", "s", C),
        (english, "text", "s", GLIBC),
        (english, "text COLLATE \"C\"", "s || ''", C),
        (english, "text", "s COLLATE \"C\"", C),
        ("CREATE DATABASE d LOCALE_PROVIDER = icu ICU_LOCALE = 'en-US';", "text", "s", ICU),
        ("", "varchar(9) COLLATE \"en_US\"", "coalesce(NULL, s::text)", GLIBC),
        ("", "text", "s COLLATE \"en-US-x-icu\"", ICU),
    ] {
        let query = format!("SELECT s FROM w ORDER BY {key}");
        assert_eq!(
            on_words("postgres", setup, ty, "é ab B a_c a-c", &query),
            order,
            "{setup} {ty} {key}"
        );
    }
}

#[test]
fn a_locale_decides_comparisons_and_case() {
    let query = "SELECT upper(s) FROM w WHERE s < 'Z' AND s ILIKE 'É%'";
    for (pin, found) in [("C", ""), ("en_US", "ÉTÉ")] {
        let setup = format!("-- pin: locale={pin}");
        assert_eq!(on_words("postgres", &setup, "text PRIMARY KEY", "été zoo", query), found);
    }
}
