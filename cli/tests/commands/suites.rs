//! `test`, shards and `merge`.

use crate::{Desk, simdb};

/// A folder with a test that passes on two engines, one that fails, and the schema that they include.
fn folder() -> Desk {
    let desk = Desk::with("tests/schema.sql", "CREATE TABLE t (id int PRIMARY KEY, v int);\n");
    let body = "\\i schema.sql\nINSERT INTO t VALUES (1, 0);\n---\nc: CLIENTS 2\nc: BEGIN;\n\
        c: SELECT v FROM t; -- into v\nc: UPDATE t SET v = :v + 1;\nc: COMMIT;\n";
    desk.write("tests/a.sql", &format!("-- engine: postgres, mysql\n-- expect: G-single\n{body}"));
    desk.write("tests/b&c.sql", &format!("-- expect: clean\n{body}"));
    desk
}

#[test]
fn test_holds_each_file_to_its_header() {
    let desk = folder();
    desk.simdb("test tests").exits(1).says("2 of 3 tests passed").says("Lost update");
    desk.simdb("test tests/a.sql").exits(0);
    desk.simdb("test tests/a.sql -e ssi").exits(1);
    desk.simdb("test 'tests/b&c.sql' -e ssi --max-states 1").exits(3);
}

#[test]
fn a_broken_file_is_an_error_and_the_others_still_run() {
    let desk = folder();
    desk.write("tests/d.sql", "t1: SELECT nothing;\n");
    let junit = desk.simdb("test tests -f junit").exits(1);
    junit
        .says(r#"tests="4" failures="1" errors="1" skipped="0""#)
        .says("b&#38;c.sql")
        .says("<error message=");
    desk.simdb("test tests/a.sql tests/d.sql").exits(2);
}

#[test]
fn shards_of_tests_merge_and_a_missing_one_shows() {
    let desk = folder();
    desk.write("1.json", &desk.simdb("test tests --shard 1/2 -f json").exits(0).out);
    desk.write("2.json", &desk.simdb("test tests --shard 2/2 -f json").exits(1).out);
    desk.simdb("merge 2.json 1.json -f text").exits(1).says("2 of 3 tests passed");
    desk.simdb("merge 1.json").exits(3);
    desk.simdb("merge 1.json 1.json").refuses("overlaps");
}

#[test]
fn shards_of_a_sample_merge_into_the_whole_sample() {
    let sample = "explore p4 --strategy pct --runs 30 -f json";
    let shards = ["1/2", "2/2"].map(|shard| simdb(&format!("{sample} --shard {shard}")).out);
    let merged = Desk::with("both.json", &shards.concat()).simdb("merge both.json").exits(1).json();
    assert_eq!(merged["sampled"]["runs"], 30);
    assert_eq!(merged["anomalies"][0]["kind"], simdb(sample).json()["anomalies"][0]["kind"]);
}

#[test]
fn merge_refuses_what_is_no_report() {
    for text in ["", "{}", "[1", "{\"tests\": 1}"] {
        Desk::with("a.json", text).simdb("merge a.json").refuses("a.json is no report");
    }
}

#[test]
fn merge_adds_up_the_shards_of_a_campaign() {
    let shard = |number: u32| {
        serde_json::json!({
            "engine": "mysql", "server": "MySQL 9.6.0", "seed": 1, "runs": 6, "features": ["rows"],
            "levels": ["serializable"], "regime": "idle", "races": 0, "shards": [{"index": number, "of": 2}],
            "complete": true, "schedules": 3, "agreeing": 3, "other_path": 0, "skipped": 0, "refused": 0,
            "disagreeing": 0, "findings": [],
        })
    };
    let desk = Desk::with("both.json", &format!("{}{}", shard(1), shard(2)));
    assert_eq!(desk.simdb("merge both.json").exits(0).json()["agreeing"], 6);
}
