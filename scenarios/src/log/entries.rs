//! PostgreSQL's log as a list of entries, from `stderr`, `csvlog` or `jsonlog`.
//!
//! Sources: `send_message_to_server_log`, `write_csvlog` and `write_jsonlog`.

use simdb_models::diagnostic::Diagnostic;

/// One message, with the fields that matter here. A field that it lacks is empty.
#[derive(Default)]
pub(super) struct Entry {
    pub line: usize,
    pub time: String,
    pub process: Option<u64>,
    /// Tells two sessions apart that have had the same process.
    pub session: String,
    pub database: String,
    pub severity: String,
    pub code: String,
    pub message: String,
    pub detail: String,
    pub statement: String,
    /// A line that was taken to go on with it, though it is not indented as the server would have.
    pub stray_line: Option<usize>,
}

const SEVERITIES: [&str; 8] =
    ["LOG", "ERROR", "FATAL", "PANIC", "WARNING", "NOTICE", "INFO", "DEBUG"];
const FIELDS: [&str; 6] = ["DETAIL", "STATEMENT", "HINT", "CONTEXT", "QUERY", "LOCATION"];

/// The places of the fields in `csvlog`.
const CSV_SEVERITY: usize = 11;
const CSV_STATEMENT: usize = 19;

pub(super) fn read(name: &str, text: &str) -> Result<Vec<Entry>, Diagnostic> {
    let damaged = |(line, why): (usize, String)| Diagnostic::new(format!("{name}:{line}: {why}"));
    let has_severity = |record: csv::StringRecord| {
        record.get(CSV_SEVERITY).is_some_and(|it| SEVERITIES.contains(&it))
    };
    if is_json(text) {
        json(text).map_err(damaged)
    } else if csv_records(text).take(3).flatten().any(has_severity) {
        csv(text).map_err(damaged)
    } else {
        Ok(stderr(text))
    }
}

/// Also where other text stands round the entries, so that the refusal can name that.
fn is_json(text: &str) -> bool {
    let start = text.trim_start();
    start.strip_prefix('[').unwrap_or(start).trim_start().starts_with('{')
        || text.lines().any(|line| line.starts_with('{') && line.contains("\"error_severity\""))
}

fn json(text: &str) -> Result<Vec<Entry>, (usize, String)> {
    let entry = |(text, line): (&str, usize)| {
        let fields: serde_json::Map<_, _> = serde_json::from_str(text).map_err(|why| {
            let what = match text.trim_start().as_bytes() {
                [b'{', ..] => format!("one whole entry of a jsonlog (column {})", why.column()),
                [b'[', ..] => "a jsonlog but an array; `jq -c '.[]'` gives one entry a line".into(),
                [b'`', ..] => "an entry of a jsonlog but a Markdown fence; remove it".into(),
                _ => "an entry of a jsonlog but a comment or other text; remove it".into(),
            };
            (line, format!("this is not {what}"))
        })?;
        let field =
            |name| fields.get(name).and_then(|it| it.as_str()).unwrap_or_default().to_owned();
        Ok(Entry {
            line,
            time: field("timestamp"),
            process: fields.get("pid").and_then(|it| it.as_u64()),
            session: field("session_id"),
            database: field("dbname"),
            severity: field("error_severity"),
            code: field("state_code"),
            message: field("message"),
            detail: field("detail"),
            statement: field("statement"),
            stray_line: None,
        })
    };
    text.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty()).map(entry).collect()
}

fn csv_records(text: &str) -> impl Iterator<Item = csv::Result<csv::StringRecord>> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
        .into_records()
}

fn csv(text: &str) -> Result<Vec<Entry>, (usize, String)> {
    let mut entries = Vec::new();
    for record in
        csv_records(text).flatten().filter(|it| it.iter().any(|field| !field.trim().is_empty()))
    {
        let line = record.position().map_or(0, |position| position.line() as usize);
        if record.len() <= CSV_STATEMENT {
            return Err((line, "this is not one whole entry of a csvlog".to_owned()));
        }
        let field = |at: usize| record[at].to_owned();
        entries.push(Entry {
            line,
            time: field(0),
            database: field(2),
            process: record[3].trim().parse().ok(),
            session: field(5),
            severity: field(CSV_SEVERITY),
            code: field(12),
            message: field(13),
            detail: field(14),
            statement: field(CSV_STATEMENT),
            stray_line: None,
        });
    }
    Ok(entries)
}

/// Each field starts a line with `log_line_prefix`, and each further line of it starts with a tab. The
/// fields of one entry are written at once, so no other entry comes between them.
fn stderr(text: &str) -> Vec<Entry> {
    let (mut entries, mut field, mut ignored) = (Vec::<Entry>::new(), "", String::new());
    for (text, line) in text.split('\n').zip(1..) {
        // `docker compose logs` puts the service's name before every line.
        let is_service = |name: &str| !name.starts_with('\t') && !name.trim_end().contains(' ');
        let text =
            text.split_once(" | ").filter(|(name, _)| is_service(name)).map_or(text, |it| it.1);
        let (separator, rest) = match (text.strip_prefix('\t'), labelled(text)) {
            (Some(rest), _) => ("\n", rest),
            (None, Some((prefix, label, rest))) if SEVERITIES.contains(&label) => {
                field = "";
                entries.push(start_of_entry(line, prefix, label, rest));
                continue;
            }
            (None, Some((_, label, rest))) => {
                field = label;
                ("", rest)
            }
            (None, None) if text.trim().is_empty() => continue,
            (None, None) => {
                if let Some(entry) = entries.last_mut().filter(|_| !text.starts_with(' ')) {
                    entry.stray_line.get_or_insert(line);
                }
                ("\n", text)
            }
        };
        let Some(entry) = entries.last_mut() else { continue };
        let target = match field {
            "" => &mut entry.message,
            "DETAIL" => &mut entry.detail,
            "STATEMENT" => &mut entry.statement,
            _ => &mut ignored,
        };
        target.extend([separator, rest]);
    }
    entries
}

pub(super) fn starts_field(line: &str) -> bool {
    labelled(line).is_some()
}

/// What comes before the first label such as `LOG:`, the label, and what comes after.
fn labelled(text: &str) -> Option<(&str, &'static str, &str)> {
    text.match_indices(": ").find_map(|(at, _)| {
        let label = SEVERITIES.iter().chain(&FIELDS).find(|label| text[..at].ends_with(**label))?;
        Some((&text[..at - label.len()], *label, text[at + 1..].trim_start()))
    })
}

fn start_of_entry(line: usize, prefix: &str, severity: &str, message: &str) -> Entry {
    // `log_error_verbosity = verbose` adds the SQLSTATE.
    let is_code = |code: &str| {
        code.len() == 5 && code.bytes().all(|it| it.is_ascii_digit() || it.is_ascii_uppercase())
    };
    let (code, message) =
        message.split_once(": ").filter(|(code, _)| is_code(code)).unwrap_or(("", message));
    let name_after = |mark| prefix.split_once(mark)?.1.split([' ', ',', ':']).next();
    let time = prefix.find(|c: char| c.is_ascii_digit()).map_or("", |at| &prefix[at..]);
    Entry {
        line,
        time: time.to_owned(),
        process: process_in(prefix),
        database: ["db=", "database=", "@"]
            .into_iter()
            .find_map(name_after)
            .unwrap_or_default()
            .to_owned(),
        severity: severity.to_owned(),
        code: code.to_owned(),
        message: message.to_owned(),
        ..Entry::default()
    }
}

/// `[%p]`, `pid=%p`, or the second half of `%c`.
fn process_in(prefix: &str) -> Option<u64> {
    let bracketed = prefix.split('[').skip(1).find_map(|rest| rest.split(']').next()?.parse().ok());
    let named =
        || prefix.split_once("pid=")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let of_session = |word: &str| {
        let (start, process) = word.split_once('.')?;
        u64::from_str_radix(process, 16).ok().filter(|_| start.len() == 8)
    };
    let mut words = prefix.split(|c: char| !c.is_ascii_hexdigit() && c != '.');
    bracketed.or_else(named).or_else(|| words.find_map(of_session))
}
