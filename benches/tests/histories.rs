//! The benchmark's histories have the anomalies that they are said to have.

use simdb_benches::histories::{Reads, Simulation};
use simdb_checker::history::{self, Model, Outcome};

fn strongest_model(has_lists: bool, reads: Reads) -> &'static str {
    let mut file = Vec::new();
    Simulation { transactions: 5000, has_lists, reads }.write(&mut file).unwrap();
    let history = history::read("simulated.json", &mut &file[..]).unwrap();
    assert_eq!(history.count(Outcome::Ok), 5000);
    history::judge(&history).strongest_valid().pop().map_or("none", Model::name)
}

#[test]
fn one_changed_read_is_found_and_nothing_without_it() {
    for has_lists in [true, false] {
        assert_eq!(strongest_model(has_lists, Reads::Fresh), "strict-serializable");
        assert_eq!(strongest_model(has_lists, Reads::OneStale), "strong-read-committed");
        assert_eq!(strongest_model(has_lists, Reads::FromSnapshot), "strong-read-committed");
    }
}
