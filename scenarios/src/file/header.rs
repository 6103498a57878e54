//! The comments above a file's first statement: a lesson in `#` lines, and `-- key: value` settings.

use std::sync::Arc;

use simdb_models::condition::Pins;
use simdb_models::diagnostic::{Diagnostic, SourceFile, Span, did_you_mean};
use simdb_models::profile::Server;
use simdb_models::script::{Fault, Header, Invariant};
use simdb_models::symptom::{Finding, Phenomenon, Symptom};
use simdb_models::target::{Level, Target};

use super::near_miss;

const KEYS: [&str; 6] = ["engine", "isolation", "level", "faults", "expect", "about"];

/// The header's lines, without the space round each.
fn lines(file: &Arc<SourceFile>) -> impl Iterator<Item = Span> {
    let mut next = 0;
    let lines = file.text.split_inclusive('\n').map(move |line| {
        let start = next + line.len() - line.trim_start().len();
        next += line.len();
        Span { file: file.clone(), range: start..start + line.trim().len() }
    });
    let is_comment = |line: &Span| {
        line.text().starts_with('#') || line.text().starts_with("--") && line.text() != "---"
    };
    lines.filter(|line| !line.range.is_empty()).take_while(is_comment)
}

/// The offset at which the header ends.
pub(super) fn end(file: &Arc<SourceFile>) -> usize {
    lines(file).last().map_or(0, |line| line.range.end)
}

pub(super) fn read(file: &Arc<SourceFile>) -> Result<Header, Diagnostic> {
    let mut header = Header::default();
    for line in lines(file) {
        match line.text().strip_prefix('#') {
            Some(remark) => {
                header.lesson.push(remark.strip_prefix(' ').unwrap_or(remark).to_owned())
            }
            None => {
                apply(&mut header, line.text()).map_err(|message| Diagnostic::at(&line, message))?
            }
        }
    }
    lines(file).try_for_each(|line| reject_near_miss(&line, &header))?;
    Ok(header)
}

/// Refuses a comment that reads as a setting which the `header` does not have. In a remark, only a
/// `:` or an `=` tells one from a short sentence.
pub(super) fn reject_near_miss(comment: &Span, header: &Header) -> Result<(), Diagnostic> {
    let is_remark = !comment.text().starts_with("--");
    let lines = comment.text().lines().filter(|line| !is_remark || line.contains([':', '=']));
    // After `--`, a `#` says in so many words that the rest is a remark.
    let texts =
        lines.map(|line| if is_remark { line } else { line.split('#').next().unwrap_or(line) });
    for (key, value) in texts.map(near_miss::inside).flat_map(near_miss::settings) {
        let (mut meant, setting) = (Header::default(), format!("-- {key}: {value}"));
        if apply(&mut meant, &setting).is_ok() && !includes(header, &meant) {
            return Err(Diagnostic::at(comment, "this reads as a setting, but would be ignored")
                .with_help(format!(
                    "write `{setting}` in the header, or start a remark with `-- #`"
                )));
        }
    }
    Ok(())
}

/// Whether the header says all that `part` does, so that nothing is lost if `part` is ignored.
fn includes(header: &Header, part: &Header) -> bool {
    fn has_all<T: PartialEq>(all: &[T], some: &[T]) -> bool {
        some.iter().all(|item| all.contains(item))
    }
    has_all(&header.engines, &part.engines)
        && has_all(&header.levels, &part.levels)
        && has_all(&header.settings, &part.settings)
        && has_all(&header.faults, &part.faults)
        && has_all(&header.pins.written(), &part.pins.written())
        && has_all(header.expect.as_slice(), part.expect.as_slice())
        && has_all(header.about.as_slice(), part.about.as_slice())
}

/// A setting below the header would pass for prose, and the file would be tested for something else.
pub(super) fn reject_stray(comment: &Span) -> Result<(), Diagnostic> {
    let mut header = Header::default();
    if apply(&mut header, comment.text()).is_err() || header == Header::default() {
        return Ok(());
    }
    Err(Diagnostic::at(comment, "this setting is not in the header")
        .with_help("move it above the file's first statement"))
}

pub(super) fn check_invariant_names(
    file: &Arc<SourceFile>,
    header: &Header,
    invariants: &[Invariant],
) -> Result<(), Diagnostic> {
    let names = || invariants.iter().map(|invariant| invariant.name.as_str());
    for symptom in header.expect.iter().flatten().chain(&header.about) {
        if let Symptom::Violation(name) = symptom
            && !names().any(|known| known == &**name)
        {
            let line = lines(file)
                .find(|line| line.text().starts_with("--") && line.text().contains(&**name));
            let error = Diagnostic {
                span: line,
                ..Diagnostic::new(format!("no invariant is named `{name}`"))
            };
            return Err(error
                .with_help("invariants stand after a second `---`")
                .suggest(name, names()));
        }
    }
    Ok(())
}

/// A comment is a setting if it has a key and a colon, or would be a valid one but for the colon.
fn apply(header: &mut Header, comment: &str) -> Result<(), String> {
    let text = comment.split('#').next().unwrap_or_default().trim_start_matches('-').trim();
    let (key, rest) = text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
    let key = key.to_lowercase();
    // These two words also begin prose, which has no `=`.
    if let (Some(list), true) = (rest.trim_start().strip_prefix(':'), rest.contains('=')) {
        match key.as_str() {
            "pin" | "pins" => return pin(header, list),
            "setting" | "settings" => return server_settings(header, list),
            _ => {}
        }
    }
    let denied = rest.trim_start().strip_prefix(':').map(str::trim).filter(|_| key == "deny");
    if let Some(denied) =
        denied.filter(|list| list.split(',').all(|one| Symptom::parse(one.trim()).is_some()))
    {
        return Err(format!("`deny` is an option and no setting; give `--deny {denied}`"));
    }
    let nearest = KEYS.into_iter().find(|known| strsim::osa_distance(known, &key) <= 1);
    match (nearest, rest.trim_start().strip_prefix(':')) {
        (Some(known), Some(value)) if known == key => set(header, known, value),
        (Some(known), Some(_)) => Err(format!("unknown setting `{key}`; did you mean `{known}`?")),
        (Some(known), None) if set(&mut Header::default(), known, rest).is_ok() => {
            Err(format!("write this setting as `-- {known}: {}`", rest.trim()))
        }
        _ => Ok(()),
    }
}

fn pin(header: &mut Header, list: &str) -> Result<(), String> {
    let all = header.pins.written().into_iter().chain([list.trim_end_matches(';').to_owned()]);
    header.pins = Pins::parse(&all.collect::<Vec<_>>().join(","))?;
    Ok(())
}

/// A value may itself be a list, as that of `sql_mode` is, so only an item with `=` begins a setting.
fn server_settings(header: &mut Header, list: &str) -> Result<(), String> {
    let bare = |text: &str| text.trim().trim_matches(['\'', '"']).to_lowercase();
    for item in list.trim_end_matches(';').split(',') {
        match (item.split_once('='), header.settings.last_mut()) {
            (Some((name, value)), _) => header.settings.push((bare(name), bare(value))),
            (None, Some((_, value))) => *value += &format!(",{}", bare(item)),
            (None, None) => return Err(format!("write `{}` as name=value", item.trim())),
        }
    }
    Ok(())
}

fn set(header: &mut Header, key: &str, value: &str) -> Result<(), String> {
    let value = value.trim().trim_end_matches(';');
    let (is_all, items) = (value.eq_ignore_ascii_case("all"), value.split(',').map(str::trim));
    let was_set = match key {
        "engine" if is_all => {
            replace(&mut header.engines, Server::ALL.map(|server| server.name().into()).into())
        }
        "engine" => replace(&mut header.engines, items.map(str::to_lowercase).collect()),
        "faults" => replace(&mut header.faults, items.map(Fault::parse).collect::<Result<_, _>>()?),
        "about" => header.about.replace(symptom(value)?).is_some(),
        "expect" if value.eq_ignore_ascii_case("clean") => {
            header.expect.replace(Vec::new()).is_some()
        }
        "expect" => header.expect.replace(items.map(symptom).collect::<Result<_, _>>()?).is_some(),
        _ if is_all => replace(&mut header.levels, Level::ALL.into()),
        _ => replace(&mut header.levels, items.map(Level::parse).collect::<Result<_, _>>()?),
    };
    if was_set {
        return Err(format!("`{key}` is set twice; list its values on one line, with commas"));
    }
    for engine in &header.engines {
        Target::resolve(engine, None)?;
        header
            .levels
            .iter()
            .try_for_each(|level| Target::resolve(engine, Some(*level)).map(drop))?;
    }
    Ok(())
}

/// Whether the list already had values.
fn replace<T>(list: &mut Vec<T>, values: Vec<T>) -> bool {
    !std::mem::replace(list, values).is_empty()
}

/// Reads one of the symptoms that a header may name.
fn symptom(text: &str) -> Result<Symptom, String> {
    let plain = Phenomenon::ALL.map(Symptom::from).into_iter();
    let plain: Vec<_> =
        plain.chain(Finding::ALL.map(Symptom::Finding)).chain(Symptom::GENERAL).collect();
    let is_allowed = |symptom: &Symptom| {
        plain.contains(symptom) || matches!(symptom, Symptom::Violation(_) | Symptom::Error(_))
    };
    Symptom::parse(text).filter(is_allowed).ok_or_else(|| {
        let names: Vec<String> = plain.iter().map(Symptom::to_string).collect();
        let hint = did_you_mean(text, names.iter().map(String::as_str).chain(["clean"]));
        let all = format!(
            "write `clean`, or choose from {}, violation NAME, error CODE",
            names.join(", ")
        );
        format!("unknown result `{text}`; {}", hint.unwrap_or(all))
    })
}
