//! The output that the README, the guide and the course show is what the commands print.

use crate::Desk;

/// Runs each `$ simdb` line of the page's `console` blocks. A block marked `sql NAME` is saved as NAME.
fn check_page(page: &str) {
    let (desk, mut commands) = (Desk::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some(name) = info.strip_prefix("sql ") {
            desk.write(name, body);
        }
        for call in body.split("$ simdb ").skip(1).filter(|_| info == "console") {
            let (line, shown) = call.split_once('\n').unwrap();
            let printed = desk.command(line).env("COLUMNS", "120").output().unwrap().stdout;
            let printed = String::from_utf8(printed).unwrap();
            assert!(
                is_excerpt(shown, &printed),
                "`simdb {line}` prints\n{printed}\nand not\n{shown}"
            );
            commands += 1;
        }
    }
    assert!(commands > 0);
}

/// A line with only `…` stands for any text.
fn is_excerpt(shown: &str, printed: &str) -> bool {
    let mut parts = shown.split("…\n");
    let rest = printed.strip_prefix(parts.next().unwrap());
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

#[test]
fn the_course_is_current() {
    check_page(include_str!("../../../docs/course.md"));
}

#[test]
fn the_guide_is_current() {
    check_page(include_str!("../../../docs/guide.md"));
}

#[test]
fn the_readme_is_current() {
    let readme = include_str!("../../../README.md");
    check_page(readme);
    let (line, below) = readme.split_once("<!-- simdb ").unwrap().1.split_once(" -->\n").unwrap();
    let table = |text: &str| text.split("\n\n").next().unwrap().to_owned();
    assert_eq!(table(below), table(&crate::simdb(line).out));
}
