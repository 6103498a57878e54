//! Turns an outline into the steps of one script: resolves each `:name`, folds IF blocks into
//! conditions, and checks that each directive suits its step.

use std::collections::HashMap;

use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::ClientId;
use simdb_models::script::{
    Capture, Client, Recorded, ResultPart, Retry, Role, Script, Sql, Step, VariableUse,
};

use super::directive::{Directive, DirectiveKind};
use super::outline::{IfBlock, ONE_A_LINE, WrittenStep};
use super::template::Instance;
use crate::builder::{ScriptBuilder, find_variable};
use crate::limits::{MAX_BYTES, past_limit};
use crate::text::{Source, Substitution, Token};
use crate::text::{executed, prepared};

/// Adds the clients and their steps. A template's clients take each of its steps in turn, so that
/// in file order they race.
pub(super) fn add(
    source: Source,
    outline: &[WrittenStep],
    instances: &[Instance],
    script: &mut ScriptBuilder,
) -> Result<(), Diagnostic> {
    let mut readers = Vec::new();
    for instance in instances {
        let (id, boundaries) = (script.add_client(&instance.name)?, Boundaries::default());
        let (set_at, prepared) = Default::default();
        readers.push(ClientReader { source, instance, id, boundaries, set_at, prepared });
    }
    let mut bytes = 0;
    for written in outline {
        for reader in
            readers.iter_mut().filter(|reader| reader.instance.template == written.template)
        {
            script.check_room_for_step(&source.span(written.code), "steps")?;
            let step = reader.step(written, script)?;
            bytes += sql_bytes(&step);
            if bytes > MAX_BYTES {
                return Err(past_limit(&step.sql.span, MAX_BYTES >> 20, "MiB of expanded steps"));
            }
            script.add_step(step)?;
        }
    }
    Ok(())
}

/// Any word before a colon makes a client, so a misspelt one takes a BEGIN or a COMMIT away from
/// another. What gives it away is a pair of like names, of which one ends a transaction and never
/// begins any, and the other begins one that it never ends.
pub(super) fn reject_misspelt_client(script: &Script) -> Result<(), Diagnostic> {
    let steps =
        |client: &'_ Client| client.steps.iter().map(|id| script.step(*id)).collect::<Vec<_>>();
    let may_begin = |step: &&Step| matches!(step.role, Role::Begin | Role::SetAutocommit(false));
    let lacks_an_end = |client: &Client| {
        let (mut boundaries, mut begins_twice) = (Boundaries::default(), false);
        for step in steps(client) {
            begins_twice |= step.role == Role::Begin && boundaries.begin().is_some();
            boundaries.pass(step);
        }
        begins_twice || boundaries.is_open()
    };
    for stray in script.clients.iter().filter(|client| !steps(client).iter().any(may_begin)) {
        let Some(end) = steps(stray).into_iter().find(|step| step.role.ends_transaction()) else {
            reject_slip(script, stray)?;
            continue;
        };
        let is_alike = |other: &&Client| {
            let shorter = other.name.len().min(stray.name.len());
            strsim::osa_distance(&other.name, &stray.name) <= (shorter / 2).min(2)
        };
        if let Some(open) = script.clients.iter().filter(is_alike).find(|other| lacks_an_end(other))
        {
            let (stray, open) = (&stray.name, &open.name);
            let message = format!("{stray} has begun no transaction, and {open} leaves one open");
            return Err(Diagnostic::at(&end.sql.span, message)
                .with_help(format!("are `{stray}` and `{open}` meant to be one client?")));
        }
    }
    Ok(())
}

/// A client of one step is a slip of the fingers if its name is another's with two letters swapped, or
/// with one left out or added inside. `writer` and `waiter`, or `job` and `job2`, are meant.
fn reject_slip(script: &Script, stray: &Client) -> Result<(), Diagnostic> {
    let ([only], own) = (&stray.steps[..], &stray.name) else { return Ok(()) };
    let is_slip_of = |other: &&Client| {
        let name = &other.name;
        let is_swap = strsim::levenshtein(own, name) == 2;
        let is_inside = own.len() != name.len()
            && own.chars().next() == name.chars().next()
            && own.chars().last() == name.chars().last();
        other.steps.len() > 1
            && name.len() >= 4
            && !own.contains(|letter: char| letter.is_ascii_digit())
            && strsim::osa_distance(own, name) == 1
            && (is_swap || is_inside)
    };
    match script.clients.iter().find(is_slip_of) {
        Some(Client { name, .. }) => Err(Diagnostic::at(
            &script.step(*only).sql.span,
            format!("this is the only step of {own}"),
        )
        .with_help(format!("are `{own}` and `{name}` meant to be one client?"))),
        None => Ok(()),
    }
}

pub(super) fn sql_bytes(step: &Step) -> usize {
    step.sql.text.len() + step.condition.as_ref().map_or(0, |condition| condition.text.len())
}

/// Makes one client's steps, in order.
struct ClientReader<'a> {
    source: Source<'a>,
    instance: &'a Instance,
    id: ClientId,
    boundaries: Boundaries,
    /// By `VariableId`: the directive that last set it.
    set_at: Vec<Span>,
    /// The role of each statement that the client has prepared, by its name.
    prepared: HashMap<String, Role>,
}

/// MySQL's `DO pay(1)` is a SELECT without a result, and opens a transaction as that would. PostgreSQL's DO has
/// its brackets inside a string.
fn is_discarded_query(code: &[Token]) -> bool {
    code.first().is_some_and(|verb| verb.is("do")) && code.iter().any(|token| token.is("("))
}

impl ClientReader<'_> {
    fn step(
        &mut self,
        written: &WrittenStep,
        script: &mut ScriptBuilder,
    ) -> Result<Step, Diagnostic> {
        let client = script.script().client(self.id);
        self.prepared.extend(prepared(written.code));
        let role = executed(written.code).and_then(|name| self.prepared.get(&name).copied());
        let role = role.or(is_discarded_query(written.code).then_some(Role::Read));
        let mut step =
            Step::new(self.id, self.sql(written.code, client)?, role.unwrap_or(written.role));
        step.condition = self.condition(written, client)?;
        // Sent as one message they would be one transaction on PostgreSQL, and sent apart they would not.
        if written.shares_line
            && matches!(step.role, Role::Read | Role::Write)
            && self.boundaries.runs_alone(&step)
        {
            let message =
                "a step is one statement, and outside a transaction this line has a second";
            return Err(Diagnostic::at(&step.sql.span, message).with_help(ONE_A_LINE));
        }
        for (at, directive) in written.directives.iter().enumerate() {
            if written.directives[..at].iter().any(|earlier| earlier.name == directive.name) {
                return Err(Diagnostic::at(
                    &directive.span,
                    format!("this step has a second `{}`", directive.name),
                )
                .with_help(
                    "a comment belongs to the step above it; start it with `#` if it is a remark",
                ));
            }
            self.check_place(&step, directive)?;
            self.apply(&mut step, directive, script)?;
        }
        self.boundaries.pass(&step);
        Ok(step)
    }

    /// A `:name` is one of the client's parameters, or a variable that an earlier step sets.
    fn sql(&self, tokens: &[Token], client: &Client) -> Result<Sql, Diagnostic> {
        self.source.sql(tokens, &mut |token| {
            let name = &token.text[1..];
            if let Some(value) = self.instance.parameter(name) {
                return Ok(Substitution::Text(value.into()));
            } else if let Some(variable) = find_variable(client, name) {
                return Ok(Substitution::Variable(variable));
            }
            let message =
                format!("`:{name}` is unbound: no earlier step of {} sets it", client.name);
            let help = format!("set it with `-- into {name}` on an earlier SELECT of this client");
            let parameters = self.instance.parameters.iter().map(|parameter| &parameter.name);
            let known = client.variables.iter().chain(parameters).map(String::as_str);
            Err(self.source.error(&[*token], message).with_help(help).suggest(name, known))
        })
    }

    /// The conditions of the blocks round the step and its own `if`, as one.
    fn condition(&self, written: &WrittenStep, client: &Client) -> Result<Option<Sql>, Diagnostic> {
        let mut parts = Vec::new();
        for block in written.blocks.iter().filter(|block| !self.is_implied(block)) {
            let sql = self.sql(block.condition, client)?;
            self.check_unchanged(&sql, client)?;
            parts.push((sql, block.negated));
        }
        for directive in &written.directives {
            if let DirectiveKind::If(tokens) = &directive.kind {
                parts.push((self.sql(tokens, client)?, false));
            }
        }
        Ok(conjunction(parts))
    }

    /// Whether an ELSE needs no condition. If the THEN branch ends the transaction, a client that
    /// took it skips the rest of that transaction, ELSE and all. With no condition, a COMMIT after
    /// ELSE counts as the step that closes the transaction for both branches.
    fn is_implied(&self, block: &IfBlock) -> bool {
        let began_outside = |begin: &Step| begin.sql.span.range.start < block.condition[0].start;
        block.negated && block.then_ends && self.boundaries.begin().is_some_and(began_outside)
    }

    /// A block's condition is tested again for each of its steps. That is the same as testing it
    /// once only if no step in the block changes its variables.
    fn check_unchanged(&self, condition: &Sql, client: &Client) -> Result<(), Diagnostic> {
        let is_changed = |at: &usize| self.set_at[*at].range.start > condition.span.range.start;
        let Some(at) =
            condition.variables.iter().map(|used| used.variable.index()).find(is_changed)
        else {
            return Ok(());
        };
        let name = &client.variables[at];
        Err(Diagnostic::at(
            &self.set_at[at],
            format!("this changes `:{name}` inside an IF block that tests it"),
        )
        .with_help("use another variable inside the block"))
    }

    fn check_place(&self, step: &Step, directive: &Directive) -> Result<(), Diagnostic> {
        let begin = self.boundaries.begin();
        let (suits, place) = match (&directive.kind, step.role) {
            (
                DirectiveKind::Affected(_) | DirectiveKind::DivergeUnless(Recorded::Affected(_)),
                role,
            ) => {
                let is_block =
                    step.sql.text.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("begin"));
                (role == Role::Write && !is_block, "on an INSERT, UPDATE, DELETE, REPLACE or MERGE")
            }
            (DirectiveKind::Into(_) | DirectiveKind::DivergeUnless(Recorded::Rows(_)), role) => (
                matches!(role, Role::Read | Role::Write | Role::Other),
                "on a statement that returns rows",
            ),
            (DirectiveKind::Retry(Retry::Attempts(_)), role) => {
                (role == Role::Begin && begin.is_none(), "on a transaction's BEGIN")
            }
            (DirectiveKind::Retry(Retry::Now), role) => (
                matches!(role, Role::Rollback { .. })
                    && begin.is_some_and(|begin| begin.retry.is_some()),
                "on a ROLLBACK, in a transaction whose BEGIN has a limit such as `retry 3`",
            ),
            (DirectiveKind::Fault(_), role) => (matches!(role, Role::Commit { .. }), "on a COMMIT"),
            (DirectiveKind::Invariant(_), _) => {
                (false, "in the third section, after a second `---`")
            }
            _ => return Ok(()),
        };
        let message = format!("`{}` belongs {place}", directive.span.text());
        if suits { Ok(()) } else { Err(Diagnostic::at(&directive.span, message)) }
    }

    fn apply(
        &mut self,
        step: &mut Step,
        directive: &Directive,
        script: &mut ScriptBuilder,
    ) -> Result<(), Diagnostic> {
        let mut capture = |step: &mut Step, name: &str, part| {
            let variable = script.variable(self.id, name, &directive.span)?;
            self.capture(step, &directive.span, name, Capture { variable, part })
        };
        match &directive.kind {
            DirectiveKind::Into(parts) => {
                parts.iter().try_for_each(|(name, part)| capture(step, name, *part))?
            }
            DirectiveKind::Affected(name) => capture(step, name, ResultPart::Affected)?,
            DirectiveKind::OnError(name) => {
                step.continue_on_error = true;
                name.iter().try_for_each(|name| capture(step, name, ResultPart::ErrorCode))?;
            }
            DirectiveKind::Retry(retry) => step.retry = Some(*retry),
            DirectiveKind::Fault(fault) => step.fault = Some(*fault),
            DirectiveKind::Assert(assertion) => step.assertion = Some(assertion.clone()),
            DirectiveKind::DivergeUnless(recorded) => step.recorded = Some(recorded.clone()),
            DirectiveKind::Group(name) => step.group = Some((*name).into()),
            DirectiveKind::If(_) | DirectiveKind::Invariant(_) => {}
        }
        Ok(())
    }

    fn capture(
        &mut self,
        step: &mut Step,
        span: &Span,
        name: &str,
        capture: Capture,
    ) -> Result<(), Diagnostic> {
        if self.instance.parameter(name).is_some() {
            return Err(Diagnostic::at(
                span,
                format!("`{name}` is a parameter, which no step can set"),
            )
            .with_help("use another name"));
        } else if step.captures.iter().any(|earlier| earlier.variable == capture.variable) {
            return Err(Diagnostic::at(span, format!("this step sets `{name}` twice"))
                .with_help("use two names"));
        }
        match self.set_at.get_mut(capture.variable.index()) {
            Some(earlier) => *earlier = span.clone(),
            None => self.set_at.push(span.clone()),
        }
        step.captures.push(capture);
        Ok(())
    }
}

/// Each part comes with whether it is negated. NULL takes the ELSE branch, as in SQL.
fn conjunction(mut parts: Vec<(Sql, bool)>) -> Option<Sql> {
    if let [(_, false)] = parts[..] {
        return parts.pop().map(|(sql, _)| sql);
    }
    let mut all =
        Sql { text: String::new(), span: parts.last()?.0.span.clone(), variables: Vec::new() };
    for (part, negated) in parts {
        all.text += if all.text.is_empty() { "(" } else { " AND (" };
        let shift = all.text.len();
        let shifted = part.variables.into_iter().map(|VariableUse { range, variable }| {
            VariableUse { range: range.start + shift..range.end + shift, variable }
        });
        all.variables.extend(shifted);
        all.text += &part.text;
        all.text += if negated { ") IS NOT TRUE" } else { ")" };
    }
    Some(all)
}
