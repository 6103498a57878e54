//! Named locks, user variables and `ROW_COUNT()`.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{TWO, check};

#[test]
fn a_named_lock_is_counted_and_outlasts_its_transaction() {
    let transcript = "
        a: BEGIN
        a: SELECT GET_LOCK('x', 0), GET_LOCK('x', 0)                     => (1, 1)
        a: ROLLBACK
        b: SELECT GET_LOCK('x', 0), RELEASE_LOCK('x'), RELEASE_LOCK('y') => (0, 0, NULL)
        b: SELECT GET_LOCK('x', 60)                                      => (1) after step 7
        a: SELECT RELEASE_LOCK('x')                                      => (1)
        a: SELECT RELEASE_ALL_LOCKS()                                    => (1)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn only_mysql_ignores_the_case_of_a_name() {
    let transcript = "
        a: SELECT GET_LOCK('x', 0)  => (1)
        b: SELECT IS_FREE_LOCK('X') => (0) | (1)
        b: SELECT GET_LOCK(NULL, 0) => error 3057 | (NULL)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn a_deadlock_of_named_locks_spares_the_transaction() {
    let transcript = "
        a: SELECT GET_LOCK('x', 0)  => (1)
        b: SELECT GET_LOCK('y', 0)  => (1)
        b: BEGIN
        b: DELETE FROM t            => 2
        a: SELECT GET_LOCK('y', 60) => (1) after step 8
        b: SELECT GET_LOCK('x', 60) => error 3058 | error 1213
        b: COMMIT
        b: DO RELEASE_LOCK('y')
        a: SELECT count(*) FROM t   => (0)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn set_reads_with_a_lock_and_select_into_without() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 1         => 1
        b: SELECT v INTO @x FROM t WHERE id = 1
        b: SET @y = (SELECT v FROM t WHERE id = 1) => ok after step 5
        a: COMMIT
        b: SELECT @x, @Y, @z                       => (0, 1, NULL)";
    check(ReadCommitted, TWO, transcript);
}

#[test]
fn set_computes_all_its_values_first() {
    let transcript = "
        a: SET @a = 1
        a: SET @a = 2, @b = @a
        a: UPDATE t SET v = (@a := @a + 1) => 2
        a: SELECT @a, @b, ROW_COUNT()      => (4, 1, 2)
        a: SELECT ROW_COUNT()              => (-1)";
    check(RepeatableRead, TWO, transcript);
}
