//! A file that is open for editing, and that keeps its comments, layout and templates.
//!
//! [`print()`] writes a script, which has lost all of those. A draft is the file's own text, cut at each
//! label. What is not edited comes out as it went in, but for two things that an edit needs: included
//! files are spliced in, so that the result stands alone, and each statement gets a line of its own.

use std::ops::Range;
use std::sync::Arc;

use simdb_models::diagnostic::{Diagnostic, SourceFile};
use simdb_models::profile::Server;
use simdb_models::script::{Header, Role, Script};

use super::{directive, header, outline, parse, parse_header, print};
use crate::text::{Source, TextKind, Token, TokenKind, lex, role, split, trim};

/// The text of a scenario file, in pieces that can be changed.
#[derive(Clone, Debug)]
pub struct Draft {
    header: String,
    setup: String,
    /// One for each line of the second section that has a label.
    pub places: Vec<Place>,
    /// The invariants, and the remarks after the last step.
    rest: String,
}

/// Where one line stood. An edit may leave it with none, or with several.
#[derive(Clone, Debug)]
pub struct Place {
    /// The blank lines and remarks that lead up to it.
    above: String,
    /// What stands there now.
    pub lines: Vec<Line>,
}

/// What follows one label: a step, or a line such as `IF … THEN` or `CLIENTS 2`.
#[derive(Clone, Debug)]
pub struct Line {
    /// The label, without its colon.
    pub client: String,
    /// Without its `;`.
    pub sql: String,
    /// What the SQL that it was read or made with means for a transaction.
    pub role: Role,
    /// Each as it is written, such as `into n`.
    pub directives: Vec<String>,
    /// The place that it was read from, unless it is new.
    pub origin: Option<usize>,
    layout: Layout,
}

#[derive(Clone, Debug, Default)]
struct Layout {
    /// The label, with the space round it.
    lead: String,
    /// The `;`, with any `/* */` before it.
    closing: String,
    /// Where its first comment starts, if that is lined up with others, counted from the start of the SQL.
    comment_column: usize,
    /// Its comments that are no directives.
    remarks: Vec<String>,
    /// The SQL and the directives as they were read, and the text that holds them.
    read: Option<(String, Vec<String>, String)>,
}

impl Draft {
    /// The file that these scripts were read from. `None` if they are not just what it gives, as those
    /// of a spec are not.
    pub fn of(scripts: &[Script], server: Server) -> Option<Draft> {
        let first = scripts.first()?;
        let draft = Draft::read(&first.file, Some(first), server).ok()?;
        let again = parse(&first.file.name, &draft.text(), server).ok()?;
        (again.len() == scripts.len() && print(&again[0]) == print(first)).then_some(draft)
    }

    /// The script as [`print()`] writes it.
    pub fn printed(script: &Script, server: Server) -> Result<Draft, Diagnostic> {
        let file = SourceFile { name: script.file.name.clone(), text: print(script) };
        Draft::read(&Arc::new(file), None, server)
    }

    /// `script` supplies the statements of included files.
    fn read(
        file: &Arc<SourceFile>,
        script: Option<&Script>,
        server: Server,
    ) -> Result<Draft, Diagnostic> {
        let (source, text, header_end) = (Source { file, server }, &file.text, header::end(file));
        let tokens = lex(source, header_end..text.len(), TextKind::Scenario)?;
        let [setup, steps, _] = super::sections(source, &tokens)?;
        let separator = tokens.iter().find(|token| token.kind == TokenKind::Separator);
        let mut copied = separator.map_or(header_end, |token| line_start(text, token.start));
        let setup = with_includes(file, header_end..copied, setup, script);
        let (labels, mut places) = (outline::labels(source, steps), Vec::new());
        for (at, (own, label)) in labels.iter().enumerate() {
            let body = &steps[own.end..labels.get(at + 1).map_or(steps.len(), |it| it.0.start)];
            let statements: Vec<_> = split(body).filter_map(trim).collect();
            for (nth, code) in statements.iter().enumerate() {
                let until = statements.get(nth + 1).map_or(usize::MAX, |next| next[0].start);
                let from = if nth == 0 { 0 } else { code[0].start };
                let own: Vec<_> =
                    body.iter().copied().filter(|it| (from..until).contains(&it.start)).collect();
                let start = line_start(text, label.start);
                let above = if nth == 0 { text[copied..start].to_owned() } else { String::new() };
                let gap = &text[label.range().end..statements[0][0].start];
                let gap = if gap.trim().is_empty() { gap } else { " " };
                let lead = format!("{}{gap}", &text[start..label.range().end]);
                let (line, end) = Line::read(source, (label, lead), code, &own)?;
                let lines = vec![Line { origin: Some(places.len()), ..line }];
                places.push(Place { above, lines });
                copied = text[end..].find('\n').map_or(text.len(), |newline| end + newline + 1);
            }
        }
        let (header, rest) = (text[..header_end].to_owned(), text[copied..].to_owned());
        Ok(Draft { header, setup, places, rest })
    }

    /// The whole file.
    pub fn text(&self) -> String {
        self.text_and_starts().0
    }

    /// The whole file, and the offset in it at which each of its [lines](Draft::lines) starts.
    pub fn text_and_starts(&self) -> (String, Vec<usize>) {
        let (mut text, mut starts) = (format!("{}{}", self.header, self.setup), Vec::new());
        for place in &self.places {
            text += &place.above;
            for line in &place.lines {
                starts.push(text.len());
                text += &line.text();
                text.push('\n');
            }
        }
        (text + &self.rest, starts)
    }

    /// In file order.
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.places.iter().flat_map(|place| &place.lines)
    }

    /// Takes the line at `at` out of its place, and leaves its remarks there.
    pub fn remove(&mut self, place: usize, at: usize) {
        let place = &mut self.places[place];
        for remark in place.lines.remove(at).layout.remarks {
            place.above += &format!("-- # {remark}\n");
        }
    }

    /// Adds a statement to the end of the setup.
    pub fn add_setup(&mut self, sql: &str) {
        let end = self.setup.trim_end().len();
        self.setup.insert_str(end, &format!("\n{sql};"));
    }

    /// Rewrites the settings in which the header differs from `wanted`.
    pub fn set_header(&mut self, wanted: &Header) {
        let settings = |text| print::settings(&parse_header("", text).unwrap_or_default());
        let mut lines: Vec<_> = self.header.lines().map(|it| (it.into(), settings(it))).collect();
        let had_lines = !lines.is_empty();
        for (at, (old, new)) in
            settings(&self.header).iter().zip(print::settings(wanted)).enumerate()
        {
            if *old != new {
                let sets_it = |(_, own): &(String, print::Settings)| !own[at].1.is_empty();
                let place = lines.iter().position(sets_it).unwrap_or(lines.len());
                lines.retain(|line| !sets_it(line));
                lines.insert(place, (format!("-- {}: {}", new.0, new.1), Default::default()));
            }
        }
        self.header = lines.into_iter().map(|(line, _)| line).collect::<Vec<_>>().join("\n");
        if !had_lines && !self.header.is_empty() {
            self.setup.insert(0, '\n');
        }
    }
}

impl Line {
    /// A new line of the same client, indented as this one is.
    pub fn beside(&self, sql: &str, directives: &[String], server: Server) -> Line {
        let file = &Arc::new(SourceFile { name: String::new(), text: sql.to_owned() });
        let tokens = lex(Source { file, server }, 0..sql.len(), TextKind::Sql).unwrap_or_default();
        let closing = if tokens.last().is_some_and(|last| last.is("then")) { "" } else { ";" };
        let Layout { lead, comment_column, .. } = self.layout.clone();
        Line {
            client: self.client.clone(),
            sql: sql.to_owned(),
            role: trim(&tokens).map_or(Role::Other, role),
            directives: directives.to_vec(),
            origin: None,
            layout: Layout { lead, closing: closing.into(), comment_column, ..Layout::default() },
        }
    }

    /// Indents it as the other line is.
    pub fn indent_as(&mut self, other: &Line) {
        (self.layout.lead, self.layout.read) = (other.layout.lead.clone(), None);
    }

    /// `tokens` has the statement's `code`, and all up to the next statement. It also gives the offset at
    /// which the line ends: a remark further down is about what follows.
    fn read(
        source: Source,
        (label, lead): (&Token, String),
        code: &[Token],
        tokens: &[Token],
    ) -> Result<(Line, usize), Diagnostic> {
        let (text, sql) = (&source.file.text, source.span(code).range);
        let directives = directive::read(source, tokens)?;
        let last_directive_in = |token: &Token| {
            let mut spans = directives.iter().map(|directive| &directive.span.range);
            spans.rfind(|span| token.range().contains(&span.start))
        };
        let mut end = sql.end;
        for token in tokens.iter().filter(|token| token.start >= sql.end) {
            let is_own = token.kind == TokenKind::Delimiter || last_directive_in(token).is_some();
            if is_own || !text[end..token.start].contains('\n') {
                end = token.range().end;
            }
        }
        // Directives are written after the SQL, wherever they stood. Other comments inside it stay there.
        let is_cut = |token: &&Token| {
            let ends_line = matches!(token.kind, TokenKind::Comment | TokenKind::Remark)
                && !token.text.starts_with("/*");
            last_directive_in(token).is_some() || ends_line && (sql.end..end).contains(&token.start)
        };
        let cut: Vec<_> = tokens.iter().filter(is_cut).collect();
        let without_cut = |range: Range<usize>| {
            let mut kept = text[range.clone()].to_owned();
            for token in cut.iter().rev().filter(|token| range.contains(&token.start)) {
                kept.replace_range(token.start - range.start..token.range().end - range.start, "");
            }
            kept
        };
        let remark = |token: &&Token| {
            let rest = last_directive_in(token).map_or(token.start, |span| span.end);
            let remark = text[rest..token.range().end].trim_start_matches(['-', '#', ';', ' ']);
            (!remark.is_empty()).then(|| remark.trim_end().to_owned())
        };
        let first_comment = cut.iter().find(|token| token.start >= sql.end);
        let first_line = first_comment.and_then(|token| text.get(sql.start..token.start));
        let (own, written) = (without_cut(sql.clone()), format!("{lead}{}", &text[sql.start..end]));
        let directives: Vec<_> = directives.iter().map(|it| it.span.text().to_owned()).collect();
        let layout = Layout {
            lead,
            closing: without_cut(sql.end..end).trim_end().to_owned(),
            comment_column: first_line
                .filter(|it| !it.contains('\n') && it.ends_with("  "))
                .map_or(0, width),
            remarks: cut.iter().filter_map(remark).collect(),
            read: Some((own.clone(), directives.clone(), written)),
        };
        let client = label.text.trim_end_matches(':').to_owned();
        Ok((Line { client, sql: own, role: role(code), directives, origin: None, layout }, end))
    }

    fn text(&self) -> String {
        let Layout { lead, closing, comment_column, remarks, read } = &self.layout;
        if let Some((sql, directives, written)) = read
            && (sql, directives) == (&self.sql, &self.directives)
        {
            return written.clone();
        }
        let mut comment = self.directives.join("; ");
        if !remarks.is_empty() {
            comment = format!("{comment} # {}", remarks.join(" "));
        }
        let (code, width) = (format!("{}{closing}", self.sql), comment_column.saturating_sub(1));
        match comment.trim_start() {
            "" => format!("{lead}{code}"),
            comment => format!("{lead}{code:width$} -- {comment}"),
        }
    }
}

fn width(text: &str) -> usize {
    text.chars().count().min(u16::MAX.into())
}

fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |newline| newline + 1)
}

/// The text of the setup, with the statements of each included file in place of the line that names it.
fn with_includes(
    file: &Arc<SourceFile>,
    range: Range<usize>,
    tokens: &[Token],
    script: Option<&Script>,
) -> String {
    let is_include = |token: &&Token| {
        let command = token.text.to_lowercase();
        token.kind == TokenKind::Command
            && ["\\i", "source"].iter().any(|it| command.starts_with(it))
    };
    let mut setup = script.iter().flat_map(|script| &script.setup).peekable();
    let (mut text, mut copied) = (String::new(), range.start);
    for include in tokens.iter().filter(is_include) {
        text += &file.text[copied..include.start];
        copied = include.range().end;
        let mut included = Vec::new();
        while let Some(sql) =
            setup.next_if(|sql| sql.span.file != *file || sql.span.range.start < include.start)
        {
            included.extend((sql.span.file != *file).then(|| format!("{};", sql.text)));
        }
        text += &included.join("\n");
    }
    text + &file.text[copied..range.end]
}
