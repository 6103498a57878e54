//! Writes a script as a file.

use std::fmt::Display;

use simdb_models::script::{Header, ResultPart, Retry, Script, Sql, Step};

/// Directives line up after the longest step that has some, up to this column.
const WIDEST_ALIGNED_STEP: usize = 80;

/// Writes a script as a file that stands alone and gives this one script: included files are
/// spliced in, templates expanded, and IF blocks folded into each step's `if`.
///
/// It reads only the header, setup, steps, invariants and names. So to edit a scenario, change
/// those, print it and parse the result.
pub fn print(script: &Script) -> String {
    let mut lines = header(&script.header);
    lines.extend(script.setup.iter().map(|sql| format!("{};", sql.text)));
    lines.push("---".into());
    lines.extend(steps(script));
    if !script.invariants.is_empty() {
        lines.push("---".into());
    }
    lines.extend(
        script.invariants.iter().map(|it| format!("{}; -- invariant {}", it.sql.text, it.name)),
    );
    lines.join("\n") + "\n"
}

fn header(header: &Header) -> Vec<String> {
    let remarks = header.lesson.iter().map(|line| format!("# {line}").trim_end().to_owned());
    let settings = settings(header).into_iter().filter(|(_, value)| !value.is_empty());
    remarks.chain(settings.map(|(key, value)| format!("-- {key}: {value}"))).collect()
}

/// Each key of a header with its value, which is empty if it is not set.
pub(super) type Settings = [(&'static str, String); 7];

pub(super) fn settings(header: &Header) -> Settings {
    let expect =
        header.expect.as_ref().map(|all| if all.is_empty() { "clean".into() } else { list(all) });
    [
        ("about", list(&header.about)),
        ("engine", list(&header.engines)),
        ("isolation", list(&header.levels)),
        ("faults", list(header.faults.iter().map(|fault| fault.name()))),
        ("pin", list(header.pins.written())),
        ("settings", list(header.settings.iter().map(|(name, value)| format!("{name}={value}")))),
        ("expect", expect.unwrap_or_default()),
    ]
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn steps(script: &Script) -> Vec<String> {
    let name = |step: &Step| &script.client(step.client).name;
    let label_width =
        script.steps.iter().map(|step| name(step).chars().count() + 1).max().unwrap_or(0);
    let statement =
        |step: &Step| format!("{:label_width$} {};", format!("{}:", name(step)), step.sql.text);
    let lines: Vec<_> =
        script.steps.iter().map(|step| (statement(step), directives(script, step))).collect();
    let widths = lines
        .iter()
        .filter(|(_, directives)| !directives.is_empty())
        .map(|(sql, _)| sql.chars().count());
    let width = widths.filter(|width| *width <= WIDEST_ALIGNED_STEP).max().unwrap_or(0);
    let line = |(sql, directives): (String, Vec<String>)| {
        if directives.is_empty() {
            sql
        } else {
            format!("{sql:width$} -- {}", directives.join("; "))
        }
    };
    lines.into_iter().map(line).collect()
}

fn directives(script: &Script, step: &Step) -> Vec<String> {
    let captured = |directive: &str, wanted: fn(ResultPart) -> bool| {
        let captures = step.captures.iter().filter(|capture| wanted(capture.part));
        let names = list(
            captures.map(|capture| &script.client(step.client).variables[capture.variable.index()]),
        );
        (!names.is_empty()).then(|| format!("{directive} {names}"))
    };
    let directives = [
        step.condition.as_ref().map(Sql::one_line).map(|condition| format!("if {condition}")),
        captured("into", |part| matches!(part, ResultPart::First(_))),
        captured("into all", |part| matches!(part, ResultPart::All(_))),
        captured("affected", |part| part == ResultPart::Affected),
        step.retry.map(|retry| match retry {
            Retry::Attempts(count) => format!("retry {count}"),
            Retry::Now => "retry".into(),
        }),
        step.fault.map(|fault| format!("fault {}", fault.name())),
        captured("on-error into", |part| part == ResultPart::ErrorCode)
            .or(step.continue_on_error.then(|| "on-error continue".into())),
        step.recorded.as_ref().map(|recorded| format!("diverge-unless {recorded}")),
        step.group.as_ref().map(|name| format!("group {name}")),
        step.assertion.as_ref().map(|assertion| format!("assert {assertion}")),
    ];
    directives.into_iter().flatten().collect()
}
