//! Turns an outline into the steps of one script: resolves each `:name`, folds IF blocks into
//! conditions, and checks that each directive suits its step.

use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::{ClientId, StepId, VariableId};
use simdb_models::script::{Capture, Client, ResultPart, Retry, Role, Sql, Step, VariableUse};

use super::directive::{Directive, Order};
use super::lexer::Token;
use super::limits::{MAX_BYTES, MAX_STEPS, MAX_VARIABLES, past_limit};
use super::outline::{Draft, Guard};
use super::statement::{Meaning, Source};
use super::template::Actor;

/// A template's clients take each of its steps in turn, so that in file order they race.
pub(super) fn build(
    source: Source,
    drafts: &[Draft],
    actors: &[Actor],
) -> Result<(Vec<Client>, Vec<Step>), Diagnostic> {
    let mut builders: Vec<_> = actors
        .iter()
        .zip(0..)
        .map(|(actor, id)| Builder::new(source, actor, ClientId(id)))
        .collect();
    let (mut steps, mut bytes) = (Vec::new(), 0);
    for draft in drafts {
        for builder in
            builders.iter_mut().filter(|builder| builder.actor.template == draft.template)
        {
            if steps.len() == MAX_STEPS {
                return Err(past_limit(&source.span(draft.code), MAX_STEPS, "steps"));
            }
            builder.client.steps.push(StepId(steps.len() as u16));
            let step = builder.step(draft)?;
            bytes += sql_bytes(&step);
            if bytes > MAX_BYTES {
                return Err(past_limit(&step.sql.span, MAX_BYTES >> 20, "MiB of expanded steps"));
            }
            steps.push(step);
        }
    }
    Ok((builders.into_iter().map(|builder| builder.client).collect(), steps))
}

pub(super) fn sql_bytes(step: &Step) -> usize {
    step.sql.text.len() + step.condition.as_ref().map_or(0, |condition| condition.text.len())
}

pub(super) fn find_variable(client: &Client, name: &str) -> Option<VariableId> {
    client
        .variables
        .iter()
        .position(|known| known.eq_ignore_ascii_case(name))
        .map(|at| VariableId(at as u16))
}

struct Builder<'a> {
    source: Source<'a>,
    actor: &'a Actor,
    id: ClientId,
    client: Client,
    boundaries: Boundaries,
    /// By `VariableId`: the directive that last set it.
    set_at: Vec<Span>,
}

impl<'a> Builder<'a> {
    fn new(source: Source<'a>, actor: &'a Actor, id: ClientId) -> Builder<'a> {
        let client = Client { name: actor.name.clone(), steps: Vec::new(), variables: Vec::new() };
        Builder { source, actor, id, client, boundaries: Boundaries::default(), set_at: Vec::new() }
    }

    fn step(&mut self, draft: &Draft) -> Result<Step, Diagnostic> {
        let mut step = Step::new(self.id, self.sql(draft.code)?, draft.role);
        step.condition = self.condition(draft)?;
        for (at, directive) in draft.directives.iter().enumerate() {
            if draft.directives[..at].iter().any(|earlier| earlier.name == directive.name) {
                return Err(Diagnostic::at(
                    &directive.span,
                    format!("this step has a second `{}`", directive.name),
                )
                .with_help(
                    "a comment belongs to the step above it; start it with `#` if it is a remark",
                ));
            }
            self.check_place(&step, directive)?;
            self.apply(&mut step, directive)?;
        }
        self.boundaries.pass(&step);
        Ok(step)
    }

    fn sql(&self, tokens: &[Token]) -> Result<Sql, Diagnostic> {
        self.source.sql(tokens, &mut |token| {
            let name = &token.text[1..];
            let parameter = self.actor.parameter(name).map(|value| Meaning::Text(value.into()));
            parameter.or(find_variable(&self.client, name).map(Meaning::Variable)).ok_or_else(
                || {
                    let parameters = self.actor.parameters.iter().map(|parameter| &parameter.name);
                    self.source
                        .error(
                            &[*token],
                            format!(
                                "`:{name}` is unbound: no earlier step of {} sets it",
                                self.client.name
                            ),
                        )
                        .with_help(format!(
                            "set it with `-- into {name}` on an earlier SELECT of this client"
                        ))
                        .suggest(
                            name,
                            self.client.variables.iter().chain(parameters).map(String::as_str),
                        )
                },
            )
        })
    }

    /// The conditions of the blocks round the step and its own `if`, as one.
    fn condition(&self, draft: &Draft) -> Result<Option<Sql>, Diagnostic> {
        let mut parts = Vec::new();
        for guard in draft.guards.iter().filter(|guard| !self.goes_without_saying(guard)) {
            let sql = self.sql(guard.condition)?;
            self.check_unchanged(&sql)?;
            parts.push((sql, guard.negated));
        }
        for directive in &draft.directives {
            if let Order::If(tokens) = &directive.order {
                parts.push((self.sql(tokens)?, false));
            }
        }
        Ok(conjunction(parts))
    }

    /// Whoever reaches this ELSE did not take a THEN that ends the transaction. Left unsaid, its
    /// own COMMIT has no condition, and closes the transaction for both branches.
    fn goes_without_saying(&self, guard: &Guard) -> bool {
        let began_outside = |begin: &Step| begin.sql.span.range.start < guard.condition[0].start;
        guard.negated && guard.then_ends && self.boundaries.begin().is_some_and(began_outside)
    }

    /// A block's condition is tested anew for each step, which is testing it once only as long as
    /// its variables keep their values.
    fn check_unchanged(&self, condition: &Sql) -> Result<(), Diagnostic> {
        let is_changed = |at: &usize| self.set_at[*at].range.start > condition.span.range.start;
        let Some(at) =
            condition.variables.iter().map(|used| used.variable.index()).find(is_changed)
        else {
            return Ok(());
        };
        let name = &self.client.variables[at];
        Err(Diagnostic::at(
            &self.set_at[at],
            format!("this changes `:{name}` inside an IF block that tests it"),
        )
        .with_help("use another variable inside the block"))
    }

    fn check_place(&self, step: &Step, directive: &Directive) -> Result<(), Diagnostic> {
        let begin = self.boundaries.begin();
        let (suits, place) = match (&directive.order, step.role) {
            (Order::Capture(_), role) if directive.name == "affected" => {
                (role == Role::Write, "on an INSERT, UPDATE, DELETE, REPLACE or MERGE")
            }
            (Order::Capture(_), role) => (
                matches!(role, Role::Read | Role::Write | Role::Other),
                "on a statement that returns rows",
            ),
            (Order::Retry(Retry::Attempts(_)), role) => {
                (role == Role::Begin && begin.is_none(), "on a transaction's BEGIN")
            }
            (Order::Retry(Retry::Now), role) => (
                matches!(role, Role::Rollback { .. })
                    && begin.is_some_and(|begin| begin.retry.is_some()),
                "on a ROLLBACK, in a transaction whose BEGIN has a limit such as `retry 3`",
            ),
            (Order::Fault(_), role) => (matches!(role, Role::Commit { .. }), "on a COMMIT"),
            (Order::Invariant(_), _) => (false, "in the third section, after a second `---`"),
            _ => return Ok(()),
        };
        let message = format!("`{}` belongs {place}", directive.span.text());
        if suits { Ok(()) } else { Err(Diagnostic::at(&directive.span, message)) }
    }

    fn apply(&mut self, step: &mut Step, directive: &Directive) -> Result<(), Diagnostic> {
        let span = &directive.span;
        match &directive.order {
            Order::Capture(parts) => {
                parts.iter().try_for_each(|(name, part)| self.capture(step, span, name, *part))?
            }
            Order::OnError(variable) => {
                step.continue_on_error = true;
                variable
                    .iter()
                    .try_for_each(|name| self.capture(step, span, name, ResultPart::ErrorCode))?;
            }
            Order::Retry(retry) => step.retry = Some(*retry),
            Order::Fault(fault) => step.fault = Some(*fault),
            Order::Assert(assertion) => step.assertion = Some(assertion.clone()),
            Order::Group(name) => step.group = Some((*name).into()),
            Order::If(_) | Order::Invariant(_) => {}
        }
        Ok(())
    }

    fn capture(
        &mut self,
        step: &mut Step,
        span: &Span,
        name: &str,
        part: ResultPart,
    ) -> Result<(), Diagnostic> {
        let variable = find_variable(&self.client, name).unwrap_or_else(|| {
            self.client.variables.push(name.into());
            self.set_at.push(span.clone());
            VariableId(self.set_at.len() as u16 - 1)
        });
        if self.set_at.len() > MAX_VARIABLES {
            return Err(past_limit(span, MAX_VARIABLES, "variables in a client"));
        } else if self.actor.parameter(name).is_some() {
            return Err(Diagnostic::at(
                span,
                format!("`{name}` is a parameter, which no step can set"),
            )
            .with_help("use another name"));
        } else if step.captures.iter().any(|capture| capture.variable == variable) {
            return Err(Diagnostic::at(span, format!("this step sets `{name}` twice"))
                .with_help("use two names"));
        }
        self.set_at[variable.index()] = span.clone();
        step.captures.push(Capture { variable, part });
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
