//! The spellings of transaction control, and how far each reaches.

use simdb_models::profile::Server::{self, Mariadb, Mysql, Postgres};
use simdb_models::sql::{Control, Modes, Statement};
use simdb_models::target::Level;

use crate::step;

const SERIALIZABLE: Modes =
    Modes { level: Some(Level::Serializable), read_only: None, deferrable: None };

fn assert_all_mean(control: Control, spellings: &[(Server, &str)]) {
    for (server, sql) in spellings {
        assert_eq!(step(*server, sql).unwrap(), Statement::Control(control.clone()), "{sql}");
    }
}

#[test]
fn a_level_for_one_transaction() {
    assert_all_mean(
        Control::SetTransaction(SERIALIZABLE),
        &[
            (Postgres, "set transaction isolation level serializable"),
            (Postgres, "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE"),
            (Postgres, "SET LOCAL transaction_isolation TO 'serializable'"),
            (Mysql, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"),
            (Mysql, "SET @@transaction_isolation = 'SERIALIZABLE'"),
        ],
    );
}

#[test]
fn a_level_for_the_session() {
    assert_all_mean(
        Control::SetSession(SERIALIZABLE),
        &[
            (Postgres, "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE"),
            (Postgres, "SET default_transaction_isolation = serializable"),
            (Mysql, "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE"),
            (Mysql, "SET NAMES utf8mb4, @@SESSION.transaction_isolation = 'SERIALIZABLE'"),
            (Mariadb, "SET tx_isolation = 'serializable'"),
        ],
    );
}

#[test]
fn modes_on_begin() {
    let modes = Modes { read_only: Some(true), deferrable: Some(true), ..SERIALIZABLE };
    assert_all_mean(
        Control::Begin { modes, consistent_snapshot: false },
        &[
            (Postgres, "BEGIN TRANSACTION ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE"),
            (Postgres, "START TRANSACTION DEFERRABLE, READ ONLY, ISOLATION LEVEL SERIALIZABLE"),
        ],
    );
    assert_all_mean(
        Control::Begin { modes: Modes::default(), consistent_snapshot: true },
        &[(Mysql, "START TRANSACTION /*!40100 WITH CONSISTENT SNAPSHOT */")],
    );
}

#[test]
fn ends_and_savepoints() {
    assert_all_mean(
        Control::Commit { chain: false },
        &[(Postgres, "END TRANSACTION"), (Mysql, "COMMIT WORK AND NO CHAIN NO RELEASE")],
    );
    assert_all_mean(Control::Rollback { chain: true }, &[(Postgres, "ABORT AND CHAIN")]);
    assert_all_mean(
        Control::RollbackTo("sp_1".into()),
        &[
            (Postgres, "ROLLBACK TO SP_1"),
            (Postgres, "ROLLBACK WORK TO SAVEPOINT \"sp_1\""),
            (Mariadb, "ROLLBACK TO SAVEPOINT `SP_1`"),
        ],
    );
}
