//! The third section: named queries, which may read `:client.variable` and `:client.committed`.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ClientId, VariableId};
use simdb_models::script::{Client, Invariant, InvariantInput, Role};

use super::directive::{self, DirectiveKind};
use super::template::Instance;
use crate::builder::find_variable;
use crate::limits::{MAX_INVARIANTS, past_limit};
use crate::text::{Source, Substitution, Token, TokenKind, role, trim};

const COMMITTED: &str = "committed";

pub(super) struct Query<'t> {
    name: &'t str,
    code: &'t [Token<'t>],
}

/// The first name goes with the first query, and so on, so a name may stand above or after its
/// query. Where a `;` is missing, the name ends the query.
pub(super) fn read<'t>(
    source: Source<'t>,
    tokens: &'t [Token<'t>],
) -> Result<Vec<Query<'t>>, Diagnostic> {
    if let Some(label) =
        tokens.iter().find(|token| matches!(token.kind, TokenKind::Label | TokenKind::Command))
    {
        return Err(source
            .error(&[*label], "only invariants stand after the second `---`")
            .with_help("move this line up, or remove a `---`"));
    }
    let directives = directive::read(source, tokens)?;
    let mut codes: Vec<_> =
        tokens.split(|token| token.kind == TokenKind::Delimiter).filter_map(trim).collect();
    if codes.len() < directives.len() {
        let is_name = |token: &Token| {
            let next =
                directives.partition_point(|directive| directive.span.range.start < token.start);
            directives
                .get(next)
                .is_some_and(|directive| token.range().contains(&directive.span.range.start))
        };
        codes = tokens
            .split(|token| token.kind == TokenKind::Delimiter || is_name(token))
            .filter_map(trim)
            .collect();
    }
    if let Some(code) = codes.get(MAX_INVARIANTS) {
        return Err(past_limit(&source.span(code), MAX_INVARIANTS, "invariants"));
    }
    let mut queries: Vec<Query> = Vec::new();
    for (at, directive) in directives.iter().enumerate() {
        let error = |message: String| Err(Diagnostic::at(&directive.span, message));
        let DirectiveKind::Invariant(name) = directive.kind else {
            return error(format!(
                "`{}` belongs on a step; an invariant takes only its name",
                directive.name
            ));
        };
        let Some(code) = codes.get(at) else {
            return error(format!("the invariant `{name}` has no query"));
        };
        if codes.get(at + 1).is_some_and(|next| next[0].start < directive.span.range.start) {
            break;
        } else if queries.iter().any(|query| query.name == name) {
            return error(format!("two invariants are named `{name}`"));
        } else if role(code) != Role::Read || code[0].is_any(&["call", "begin", "execute"]) {
            return Err(source
                .error(code, "an invariant is a query")
                .with_help("write a SELECT that gives true or false"));
        }
        queries.push(Query { name, code });
    }
    match codes.get(queries.len()) {
        Some(code) => Err(source
            .error(code, "this invariant has no name")
            .with_help("end it with `-- invariant NAME`")),
        None => Ok(queries),
    }
}

impl Query<'_> {
    pub fn build(
        &self,
        source: Source,
        instances: &[Instance],
        clients: &[Client],
    ) -> Result<Invariant, Diagnostic> {
        let mut inputs = Vec::new();
        let sql = source.sql(self.code, &mut |token| {
            let (at, name) = find_client(source, token, clients)?;
            if let Some(value) = instances[at].parameter(name) {
                return Ok(Substitution::Text(value.into()));
            }
            let input = find_input(source, token, ClientId(at as u8), &clients[at], name)?;
            let known = inputs.iter().position(|known| *known == input);
            let position = known.unwrap_or_else(|| {
                inputs.push(input);
                inputs.len() - 1
            });
            Ok(Substitution::Variable(VariableId(position as u16)))
        })?;
        Ok(Invariant { name: self.name.into(), sql, inputs })
    }
}

/// The client that `:client.name` names, and the name.
fn find_client<'t>(
    source: Source,
    token: &Token<'t>,
    clients: &[Client],
) -> Result<(usize, &'t str), Diagnostic> {
    let error = |message: String| source.error(&[*token], message);
    let (client, name) = token.text[1..].split_once('.').ok_or_else(|| {
        error(format!("whose `{}` is meant?", token.text)).with_help(format!(
            "an invariant names the client too: `:{}.{}`",
            clients[0].name,
            &token.text[1..]
        ))
    })?;
    let names = || clients.iter().map(|client| client.name.as_str());
    let at = names().position(|known| known.eq_ignore_ascii_case(client));
    Ok((
        at.ok_or_else(|| error(format!("no client is named `{client}`")).suggest(client, names()))?,
        name,
    ))
}

fn find_input(
    source: Source,
    token: &Token,
    id: ClientId,
    client: &Client,
    name: &str,
) -> Result<InvariantInput, Diagnostic> {
    match find_variable(client, name) {
        Some(variable) => Ok(InvariantInput::Variable(id, variable)),
        None if name.eq_ignore_ascii_case(COMMITTED) => Ok(InvariantInput::Committed(id)),
        None => Err(source
            .error(
                &[*token],
                format!("`{}` is unbound: no step of {} sets it", token.text, client.name),
            )
            .suggest(name, client.variables.iter().map(String::as_str).chain([COMMITTED]))),
    }
}
