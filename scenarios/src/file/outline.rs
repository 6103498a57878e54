//! The second section as it is written, before templates are expanded and variables resolved.
//!
//! Beside its steps, a client has lines that read as SQL and are not sent: `IF … THEN`, `ELSE`,
//! `END IF`, `CLIENTS n` and `CHOOSE name IN (…)`.

use std::ops::Range;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Role;

use super::directive::{self, Directive, DirectiveKind};
use super::template::Template;
use crate::limits::{MAX_CLIENTS, MAX_IF_DEPTH, MAX_STEPS, past_limit};
use crate::text::{Source, Token, TokenKind, role, split, trim};

pub(super) const ONE_A_LINE: &str =
    "give each statement a line of its own, which starts with its client";

pub(super) struct Outline<'t> {
    /// One for each label.
    pub templates: Vec<Template<'t>>,
    pub steps: Vec<WrittenStep<'t>>,
}

/// A step of a template, and so one step of each of its clients.
pub(super) struct WrittenStep<'t> {
    pub template: usize,
    pub code: &'t [Token<'t>],
    pub role: Role,
    pub directives: Vec<Directive<'t>>,
    /// Its line has other statements too.
    pub shares_line: bool,
    /// The blocks round it, outermost first.
    pub blocks: Vec<IfBlock<'t>>,
}

/// An IF block, as one of the steps in it sees it.
#[derive(Clone, Copy)]
pub(super) struct IfBlock<'t> {
    pub condition: &'t [Token<'t>],
    /// The step stands after ELSE.
    pub negated: bool,
    /// The THEN branch has a COMMIT or ROLLBACK with no condition of its own.
    pub then_ends: bool,
}

pub(super) fn read<'t>(
    source: Source<'t>,
    tokens: &'t [Token<'t>],
) -> Result<Outline<'t>, Diagnostic> {
    let outline = Outline { templates: Vec::new(), steps: Vec::new() };
    let mut reader = Reader { source, outline, blocks: Vec::new() };
    reject_spaced_label(source, tokens)?;
    let labels = labels(source, tokens);
    let start_of = |at: usize| labels.get(at).map_or(tokens.len(), |(place, _)| place.start);
    check_preamble(source, &tokens[..start_of(0)])?;
    for (at, (place, label)) in labels.iter().enumerate() {
        reader.add(label, &tokens[place.end..start_of(at + 1)])?;
    }
    if let Some(open) = reader.blocks.iter().flatten().next() {
        return Err(source
            .error(open.condition, "this IF has no END IF")
            .with_help("close the block with a line such as `t1: END IF;`"));
    }
    let Outline { templates, steps } = &reader.outline;
    match templates.iter().enumerate().find(|(at, _)| steps.iter().all(|step| step.template != *at))
    {
        Some((_, idle)) => Err(source
            .error(&[idle.label], format!("`{}` has no steps", idle.name()))
            .suggest(idle.name(), steps.iter().map(|step| templates[step.template].name()))),
        None => Ok(reader.outline),
    }
}

/// Each label, and the tokens that it is made of. As in Monastery, a name may have several words, such as
/// `client 1`. Outside brackets no line of SQL starts like that.
pub(super) fn labels<'t>(
    source: Source<'t>,
    tokens: &[Token<'t>],
) -> Vec<(Range<usize>, Token<'t>)> {
    let (mut labels, mut depth) = (Vec::new(), 0);
    for (at, first) in tokens.iter().enumerate() {
        let opens_block = || first.is_any(&["begin", "then", "else", "do"]);
        if first.kind == TokenKind::Label {
            labels.push((at..at + 1, *first));
            depth = 0;
        } else if first.starts_line && first.kind == TokenKind::Word && depth == 0 && !opens_block()
        {
            let in_name = |it: &&Token| {
                !it.starts_line && (it.kind == TokenKind::Word || it.is_any(&["-", "."]))
            };
            let colon = at + 1 + tokens[at + 1..].iter().take_while(in_name).count();
            let end = tokens[colon - 1].range().end;
            let after = source.file.text[end..].strip_prefix(':');
            if colon > at + 1 && after.is_some_and(|after| !after.starts_with([':', '='])) {
                let text = &source.file.text[first.start..=end];
                labels.push((at..colon + 1, Token { kind: TokenKind::Label, text, ..*first }));
            }
        }
        depth += i32::from(first.is_any(&["(", "["])) - i32::from(first.is_any(&[")", "]"]));
    }
    labels
}

/// A line such as `t2 : BEGIN` would be read as more of the step before it.
fn reject_spaced_label(source: Source, tokens: &[Token]) -> Result<(), Diagnostic> {
    #[rustfmt::skip]
    const OTHER_VERBS: [&str; 16] = [
        "set", "show", "savepoint", "release", "rollback", "lock", "unlock", "do", "prepare", "execute", "create",
        "alter", "drop", "truncate", "refresh", "notify",
    ];
    let mut is_in_statement = false;
    for (at, name) in tokens.iter().enumerate() {
        if let [colon, rest @ ..] = &tokens[at + 1..]
            && name.starts_line
            && name.kind == TokenKind::Word
            && !colon.starts_line
            && colon.start > name.range().end
        {
            // Inside a statement, `OFFSET :start` has a variable, and `again : LOOP` a routine's label.
            let opens_step = role(&rest[..rest.len().min(2)]) != Role::Other
                || rest.first().is_some_and(|verb| verb.is_any(&OTHER_VERBS));
            if colon.is(":") && opens_step
                || colon.text.starts_with(':')
                    && !is_in_statement
                    && !name.is_any(&["if", "set", "select", "return"])
            {
                let span = source.span(&[*name, *colon]).slice(0..colon.start + 1 - name.start);
                return Err(Diagnostic::at(
                    &span,
                    "a space stands between the client's name and its colon",
                )
                .with_help(format!("write `{}:`", name.text)));
            }
        }
        if !matches!(name.kind, TokenKind::Comment | TokenKind::Remark) {
            is_in_statement = name.kind != TokenKind::Delimiter;
        }
    }
    Ok(())
}

/// Only remarks may stand before the first step.
fn check_preamble(source: Source, tokens: &[Token]) -> Result<(), Diagnostic> {
    if let Some(code) = trim(tokens) {
        let line = code.chunk_by(|_, next| !next.starts_line).next().unwrap_or(code);
        return Err(source.error(line, "this SQL belongs to no client").with_help(
            "a step starts with its client, as in `t1: BEGIN;`, and a line of just `---` ends the setup",
        ));
    }
    match directive::read(source, tokens)?.first() {
        Some(stray) => {
            Err(Diagnostic::at(&stray.span, format!("`{}` follows no step", stray.name))
                .with_help("put it after its step, or start it with `#` if it is a remark"))
        }
        None => Ok(()),
    }
}

struct Reader<'t> {
    source: Source<'t>,
    outline: Outline<'t>,
    /// The open IF blocks of each template.
    blocks: Vec<Vec<IfBlock<'t>>>,
}

impl<'t> Reader<'t> {
    fn add(&mut self, label: &Token<'t>, body: &'t [Token<'t>]) -> Result<(), Diagnostic> {
        let source = self.source;
        let directives = directive::read(source, body)?;
        let mut statements = statements(source, body)?;
        let shares_line = statements.len() > 1;
        let code = match statements.pop() {
            Some(code) => code,
            // Monastery passes over a label with nothing after it.
            None if directives.is_empty() => return Ok(()),
            None => return Err(source.error(&[*label], "this step has directives and no SQL")),
        };
        let template = self.template(label)?;
        let step = |code, directives| WrittenStep {
            template,
            code,
            role: role(code),
            directives,
            shares_line,
            blocks: Vec::new(),
        };
        for earlier in statements {
            // After BEGIN, a directive can only be meant for the statement that follows.
            let is_plain = |it: &Directive| {
                role(earlier) == Role::Begin && !matches!(it.kind, DirectiveKind::If(_))
            };
            if let Some(unclear) = directives.iter().find(|it| !is_plain(it)) {
                let message =
                    format!("`{}` could be meant for either statement of this line", unclear.name);
                return Err(Diagnostic::at(&unclear.span, message).with_help(ONE_A_LINE));
            }
            self.add_step(step(earlier, Vec::new()))?;
        }
        if shares_line || !self.add_structure(template, code)? {
            return self.add_step(step(code, directives));
        }
        match directives.first() {
            Some(stray) => Err(Diagnostic::at(
                &stray.span,
                format!("`{}` belongs on a step, and this line is none", stray.name),
            )),
            None => Ok(()),
        }
    }

    fn template(&mut self, label: &Token<'t>) -> Result<usize, Diagnostic> {
        let templates = &mut self.outline.templates;
        match templates.iter().position(|known| known.label.is(label.text)) {
            Some(at) if templates[at].label.text == label.text => Ok(at),
            Some(at) => Err(self
                .source
                .error(
                    &[*label],
                    format!("this differs from `{}` only in letter case", templates[at].name()),
                )
                .with_help("spell one client in one way, and give two clients two names")),
            None if templates.len() == MAX_CLIENTS => {
                Err(past_limit(&self.source.span(&[*label]), MAX_CLIENTS, "clients"))
            }
            None => {
                templates.push(Template::new(*label));
                self.blocks.push(Vec::new());
                Ok(templates.len() - 1)
            }
        }
    }

    /// Takes in a line that is no step, and says whether this was one.
    fn add_structure(
        &mut self,
        template: usize,
        code: &'t [Token<'t>],
    ) -> Result<bool, Diagnostic> {
        let (source, blocks) = (self.source, &mut self.blocks[template]);
        let unopened = || source.error(code, "no IF of this client is open here");
        match code {
            [first, ..] if first.is("clients") => {
                self.outline.templates[template].set_copies(source, code)?
            }
            [first, ..] if first.is("choose") => {
                self.outline.templates[template].add_choice(source, code)?
            }
            [first, ..] if first.is("if") && blocks.len() == MAX_IF_DEPTH => {
                return Err(past_limit(&source.span(code), MAX_IF_DEPTH, "nested IF blocks"));
            }
            [first, middle @ .., last]
                if first.is("if")
                    && last.is("then")
                    && let Some(condition) = trim(middle) =>
            {
                blocks.push(IfBlock { condition, negated: false, then_ends: false });
            }
            [only] if only.is("else") => {
                blocks.last_mut().filter(|block| !block.negated).ok_or_else(unopened)?.negated =
                    true
            }
            [first, second] if first.is("end") && second.is("if") => {
                _ = blocks.pop().ok_or_else(unopened)?
            }
            [first, ..] if first.is_any(&["if", "else", "elsif", "elseif", "endif"]) => {
                return Err(source.error(code, "cannot read this part of an IF block").with_help(
                    "write `t1: IF :n > 0 THEN`, the steps, perhaps `t1: ELSE` and more, and `t1: END IF;`, each on its own line",
                ));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn add_step(&mut self, mut step: WrittenStep<'t>) -> Result<(), Diagnostic> {
        if self.outline.steps.len() == MAX_STEPS {
            return Err(past_limit(&self.source.span(step.code), MAX_STEPS, "steps"));
        }
        let blocks = &mut self.blocks[step.template];
        step.blocks = blocks.clone();
        if let Some(block) = blocks.last_mut().filter(|block| !block.negated) {
            let is_unconditional = !step
                .directives
                .iter()
                .any(|directive| matches!(directive.kind, DirectiveKind::If(_)));
            block.then_ends |= step.role.ends_transaction() && is_unconditional;
        }
        self.outline.steps.push(step);
        Ok(())
    }
}

/// The statements after a label. Monastery sends a whole line, so a line may have several.
fn statements<'t>(
    source: Source,
    body: &'t [Token<'t>],
) -> Result<Vec<&'t [Token<'t>]>, Diagnostic> {
    if let Some(command) = body.iter().find(|token| token.kind == TokenKind::Command) {
        return Err(source
            .error(&[*command], "this command stands among the steps")
            .with_help("only the setup can include a file"));
    }
    let statements: Vec<_> = split(body).filter_map(trim).collect();
    let has_lines = trim(body).is_some_and(|code| code[1..].iter().any(|token| token.starts_line));
    let is_sql = |code: &&[Token]| {
        role(code) != Role::Other
            || code[0].is_any(&["set", "savepoint", "release", "rollback", "lock"])
    };
    match statements.iter().skip(1).find(|code| has_lines || !is_sql(code)) {
        Some(second) => Err(source.error(second, "a step is one statement, and this is a second").with_help(
            "start it on a new line with its client, as in `t1: COMMIT;`; a remark after a step starts with `-- #`",
        )),
        None => Ok(statements),
    }
}
