use simdb_checker::search::{Options, Verdict, explore};
use simdb_checker::tasks::advise::{Advice, Conclusion, Fix, Remedy, Strength, advise_denying};
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};
use simdb_scenarios::file;

use super::{TABLE, scenario};

/// Also checks that each fix explores clean as it is printed.
fn advice_denying(text: &str, target: &str, deny: &[Symptom]) -> Advice {
    let (scripts, target) = scenario(text, target);
    // A loaded machine must not cut the search short.
    let mut options = Options::default();
    options.limits.time *= 100;
    let advice = advise_denying(&scripts, target, deny, &options).unwrap();
    for fix in advice.fixes.iter().take(2) {
        let fixed = file::parse("fixed.sql", &fix.scenario, target.server()).unwrap();
        let report = explore(&fixed, Target { level: fix.isolation, ..target }, &options).unwrap();
        assert_eq!(report.verdict(deny), Verdict::Clean, "{}", fix.scenario);
    }
    advice
}

fn advice(text: &str, target: &str) -> Advice {
    advice_denying(text, target, &[])
}

fn has(fix: &Fix, remedy: Remedy) -> bool {
    fix.edits.iter().any(|edit| edit.remedy == remedy)
}

/// A test for each well-known bug in `advice/`: on these servers, the fix of this rank has this text.
macro_rules! known_fixes {
    ($($name:ident: $($target:literal $rank:literal $text:literal),+;)*) => {$(
        #[test]
        fn $name() {
            let text = include_str!(concat!("advice/", stringify!($name), ".sql"));
            for (target, rank, wanted) in [$(($target, $rank, $text)),+] {
                let fix = &advice(text, target).fixes[rank - 1];
                assert!(fix.scenario.contains(wanted), "{target}: {}", fix.scenario);
                assert!(!fix.price.deadlock && !fix.price.stall, "{target}: {}", fix.scenario);
            }
        }
    )*};
}

known_fixes! {
    daily_counter:
        "postgres" 1 "ON CONFLICT (path, day) DO UPDATE SET hits = page_views.hits + 1;",
        "mariadb:read-committed" 1 "ON DUPLICATE KEY UPDATE hits = hits + 1;";
    django_get_or_create:
        "postgres" 1 "ON CONFLICT (\"name\") DO NOTHING;\nt: SELECT \"blog_tag\".\"id\"";
    django_get_or_create_in_atomic:
        "mysql:read-committed" 1 "_uniq ON `shop_cart` (`site_id`, `user_id`);";
    django_last_item:
        "postgres" 1 r#"SET "stock" = "stock" - 1 WHERE "id" = 1 AND "stock" >= 1; -- affected updated"#;
    hibernate_version:
        "mysql" 2 "where id=1 AND version = :version; -- affected updated\nt: ROLLBACK; -- if :updated = 0; retry";
    insert_unless_exists:
        "postgres" 1 "(follower, followed) VALUES (1, 2) ON CONFLICT (follower, followed) DO NOTHING;";
    migration_add_foreign_key:
        "postgres" 1 r#"ALTER TABLE "players" VALIDATE CONSTRAINT "fk_team";"#;
    migration_add_index:
        "postgres" 1 "= 1;\ndeploy: CREATE INDEX CONCURRENTLY",
        "postgres" 2 "deploy: SET lock_timeout = '1s';";
    migration_of_two_tables:
        "postgres" 1 "deploy: LOCK TABLE shops IN SHARE ROW EXCLUSIVE MODE;";
    next_invoice_number:
        "postgres" 1 "CREATE UNIQUE INDEX invoices_tenant_seq_uniq ON invoices (tenant, seq);";
    overlapping_shifts:
        "postgres" 1 "SELECT pg_advisory_xact_lock(hashtext(concat('shifts:', 'ida')));",
        "mysql:read-committed" 1 "t: COMMIT;\nt: SELECT RELEASE_LOCK(concat('shifts:', 'ida'));",
        "mariadb:read-committed" 1 "-- into locked\nt: IF :locked = 1 THEN\nt: BEGIN;";
    prisma_version_in_select:
        "postgres" 1 r#"WHERE "id" = 1 AND "version" = 0;"#;
    queue_batch:
        "postgres" 1 "w: WITH claimed AS (SELECT so0.\"id\"";
    queue_sorted_in_memory:
        "mysql" 1 "ON `ready_jobs` (`queue`, `priority`);";
    queue_two_steps:
        "postgres" 1 "WHERE id IN (SELECT id FROM claimed) RETURNING id;",
        "mysql:read-committed" 1 "LIMIT 1 FOR UPDATE SKIP LOCKED;";
    rails_counter_cache:
        "mariadb:read-committed" 1 "BEGIN;\nt: SELECT `id` FROM `posts` WHERE `id` = 1 FOR UPDATE;";
    rails_redeem_coupon:
        "mysql:read-committed" 1 "WHERE `code` = 'WELCOME' AND `used` = 0; -- affected updated\nt: SELECT";
    rails_uniqueness:
        "postgres" 1 r#"ON "users" (LOWER("email")) WHERE "deleted_at" IS NULL;"#;
    rails_with_lock_after_child:
        "postgres" 1 "LIMIT 1 FOR NO KEY UPDATE;";
    recorded_purchase:
        "postgres" 1 r#"SET "stock" = "stock" - 2 WHERE "item"."id" = 1 AND "stock" >= 2;"#;
    recorded_signup:
        "mariadb" 1 "CREATE UNIQUE INDEX member_email_uniq ON member (email);";
    replace_tags:
        "mysql" 1 "DELETE FROM `taggings` WHERE `id` IN (:doomed)";
    seat_limit:
        "postgres" 1 "SELECT id FROM events WHERE id = 1 FOR NO KEY UPDATE;";
    transfer_by_lookup:
        "mysql:read-committed" 1 "WHERE id IN (:source, :target) ORDER BY id FOR UPDATE;";
    unindexed_update:
        "mysql" 1 "CREATE INDEX addresses_customer_idx ON `addresses` (`customer`);";
}

#[test]
fn a_lost_update_gets_the_local_fixes_first_and_a_level_for_all_last() {
    let fixes = advice("p4", "postgres").fixes;
    assert!(fixes[0].scenario.contains("t2: UPDATE accounts SET balance = balance + 20 WHERE"));
    let locks: Vec<_> = fixes[1].edits.iter().map(|edit| (&edit.steps[..], edit.lock)).collect();
    let weakest = Some(Strength::NoKeyUpdate);
    assert_eq!(locks, [(&[2][..], weakest), (&[3][..], weakest)]);
    assert!(has(&fixes[2], Remedy::VersionCheck(vec!["balance".into()])));
    assert!(fixes.is_sorted_by_key(|fix| fix.isolation != Level::ReadCommitted));
    let last = fixes.last().unwrap();
    assert_eq!(
        (last.isolation, &last.price.retry_on[..]),
        (Level::Serializable, &["40001".into()][..])
    );
    assert!(last.scenario.contains("t1: BEGIN; -- retry 3"));
}

#[test]
fn a_row_that_is_only_read_gets_a_shared_lock() {
    let text = format!(
        "{TABLE}a: BEGIN\na: SELECT v FROM t WHERE id = 1\na: SELECT v FROM t WHERE id = 1\na: COMMIT\n\
         b: UPDATE t SET v = 0 WHERE id = 1"
    );
    assert_eq!(advice(&text, "postgres").fixes[0].edits[0].lock, Some(Strength::Share));
}

#[test]
fn a_fixed_file_differs_only_in_the_fix() {
    let text = |expected, update| {
        format!(
            "# A lesson.\n-- expect: {expected}\n{TABLE}t: CLIENTS 2;\nt: CHOOSE n IN (1, 2);\n\n# Add it.\n\
             t: SELECT v FROM t WHERE id = 1; -- into v\n{update} -- the write\n"
        )
    };
    let racy = text("anomaly", "t: UPDATE t\n   SET v = :v + :n WHERE id = 1;");
    let fixed = text("clean", "t: UPDATE t\n   SET v = v + :n WHERE id = 1;")
        .replace("t: SELECT v FROM t WHERE id = 1; -- into v\n", "")
        .replace("-- the write", "-- # the write");
    assert_eq!(advice(&racy, "postgres").fixes[0].scenario, fixed);
}

#[test]
fn clients_that_run_the_same_code_get_the_same_change() {
    // The client c meets nobody, and so needs no change for its own sake.
    let client = |name, read, written| {
        format!(
            "{name}: BEGIN\n{name}: SELECT v FROM t WHERE id = {read} -- into v\n\
             {name}: UPDATE t SET v = :v WHERE id = {written}\n{name}: COMMIT\n"
        )
    };
    let text = format!("{TABLE}{}{}{}", client("a", 1, 2), client("b", 2, 1), client("c", 3, 4));
    for fix in advice(&text, "postgres").fixes {
        let lines = |name| fix.scenario.lines().filter(|line| line.starts_with(name)).count();
        assert_eq!(lines("a:"), lines("c:"), "{}", fix.scenario);
    }
}

#[test]
fn a_change_that_alters_serial_results_is_no_fix() {
    // In key order the doubling would follow the sum that reads it.
    let steps = "a: BEGIN | a: UPDATE t SET v = v * 2 WHERE id = 2 \
                 | a: UPDATE t SET v = (SELECT v FROM t WHERE id = 2) WHERE id = 1 | a: COMMIT \
                 | b: BEGIN | b: DELETE FROM t WHERE id = 1 | b: DELETE FROM t WHERE id = 2 | b: COMMIT";
    let fixes = advice(steps, "postgres").fixes;
    assert!(has(&fixes[0], Remedy::LockRows("t".into())));
    assert!(!fixes.iter().any(|fix| has(fix, Remedy::SortWrites)));
}

#[test]
fn lone_statements_get_a_transaction_with_their_lock() {
    let steps = "a: SELECT v FROM t WHERE id = 1 -- into v | b: SELECT v FROM t WHERE id = 1 -- into v \
                 | a: UPDATE t SET v = :v + 1 WHERE id = 1 | b: UPDATE t SET v = :v + 1 WHERE id = 1";
    let fixes = advice(steps, "mysql").fixes;
    assert!(!has(&fixes[0], Remedy::Wrap));
    assert!(has(&fixes[1], Remedy::Wrap) && has(&fixes[1], Remedy::Lock));
}

#[test]
fn a_deadlock_goes_when_writes_are_in_one_order() {
    let add = |id| format!("UPDATE t SET v = v + 1 WHERE id = {id}");
    let (one, two) = (add(1), add(2));
    let steps = format!(
        "a: BEGIN | a: {one} | a: {two} | a: COMMIT | b: BEGIN | b: {two} | b: {one} | b: COMMIT"
    );
    let fix = &advice(&steps, "mysql").fixes[0];
    assert!(has(fix, Remedy::SortWrites) && !fix.price.deadlock);
    assert_eq!(fix.edits[0].steps, [5, 6]);
    assert!(has(&advice("upsert-order", "postgres").fixes[0], Remedy::SortRows));
    let upsert = |rows| {
        format!("INSERT INTO t VALUES {rows} AS new ON DUPLICATE KEY UPDATE v = t.v + new.v")
    };
    let steps = format!("a: {} | b: {}", upsert("(1, 1), (2, 1)"), upsert("(2, 1), (1, 1)"));
    assert!(has(&advice(&steps, "mysql").fixes[0], Remedy::SortRows));
}

#[test]
fn a_denied_error_needs_a_fix_and_a_lower_level_can_be_one() {
    let steps = "a: UPDATE t SET v = 1 WHERE id = 1 | b: UPDATE t SET v = 2 WHERE id = 1";
    assert_eq!(advice(steps, "si").conclusion, Conclusion::NothingToFix);
    let fixes = advice_denying(steps, "si", &[Symptom::AnyError]).fixes;
    assert_eq!(fixes.last().unwrap().isolation, Level::ReadCommitted);
    assert!(fixes.iter().all(|fix| fix.price.retry_on.is_empty()));
}

#[test]
fn it_says_when_there_is_nothing_to_do_or_nothing_to_be_done() {
    assert_eq!(advice("g0", "postgres").conclusion, Conclusion::NothingToFix);
    let text =
        format!("{TABLE}a: DELETE FROM t\n---\nSELECT count(*) = 2 FROM t; -- invariant kept");
    assert_eq!(advice(&text, "postgres").conclusion, Conclusion::BreaksSerially);
    assert_eq!(advice("lost-commit", "postgres").conclusion, Conclusion::NothingWorks);
}
