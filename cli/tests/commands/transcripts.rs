//! Whole outputs, as a reader sees them at 80 columns.

use insta::assert_snapshot;

use crate::{simdb, typed};

#[test]
fn write_skew() {
    // The search's own tests pin the number of states.
    let out = simdb("explore g2-item --engine si").exits(1).out;
    let lines: Vec<_> = out.lines().filter(|line| !line.ends_with(" states.")).collect();
    assert_snapshot!(lines.join("\n"));
}

#[test]
fn ssi_explained() {
    assert_snapshot!(simdb("run g2-item --engine ssi --explain").exits(0).out);
}

#[test]
fn gap_lock_deadlock() {
    assert_snapshot!(simdb("run gap-lock-deadlock --engine mysql").exits(0).out);
}

#[test]
fn matrix() {
    assert_snapshot!(simdb("matrix g1a p4 g2-item").exits(0).out);
}

#[test]
fn play_shows_versions_and_locks() {
    let played =
        typed("play gap-lock-deadlock --engine mysql", "ana ben ana ben ana v l\n").exits(0);
    assert_snapshot!(played.out.rsplit("\ngap-lock-deadlock on").next().unwrap());
}
