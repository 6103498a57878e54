//! The script whose clients send what Monastery's did.
//!
//! Monastery knows a command only by how it starts. After an error it rolls back, and sends nothing up to
//! a command that starts with BEGIN, COMMIT or ROLLBACK: so ABORT does not end that, and ROLLBACK TO does.
//! Where simdb's client would do otherwise, the script has the ROLLBACK as a step, and `if false` on each
//! command that was not sent. A command of several statements becomes several steps.

use std::sync::Arc;

use itertools::Itertools;
use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::profile::Server;
use simdb_models::script::{Role, Script, Sql, Step};
use simdb_scenarios::builder::{ScriptBuilder, statements};

use super::values::error_code;
use super::{Command, LoggedEnd};

/// MySQL's answer to several statements, unless the driver was told `multiStatements`.
const SYNTAX_ERROR: &str = "1064";

/// What the log says of one step.
#[derive(Clone, Copy)]
pub(super) enum Fate<'e> {
    /// With the position of its command, which has one result for all its statements.
    Succeeded(Option<usize>),
    Failed(&'e str),
    NotSent,
}

struct Entry<'e> {
    step: Step,
    fate: Fate<'e>,
    /// A ROLLBACK follows if it fails.
    is_guarded: bool,
    is_rolled_back: bool,
}

/// The script, and the fate of each step. The log does not say which statement of a command failed, so
/// `culprits` does, by the command's position.
pub(super) fn build<'e>(
    (name, server): (&str, Server),
    setup: &[&str],
    (commands, culprits): (&[Command<'e>], &[usize]),
) -> Result<(Script, Vec<Fate<'e>>), Diagnostic> {
    let own = ["BEGIN", "COMMIT", "ROLLBACK", "false"];
    let lines =
        setup.iter().copied().chain(commands.iter().map(|it| it.text)).chain(own).collect_vec();
    let file = Arc::new(SourceFile { name: name.to_owned(), text: lines.join("\n") });
    let (mut start, mut parsed) = (0, Vec::new());
    for line in lines {
        parsed.push(statements(&Span::whole(&file).slice(start..start + line.len()), server)?);
        start += line.len() + 1;
    }
    let (mut parsed, mut script) = (parsed.into_iter(), ScriptBuilder::new(&file));
    script.add_setup(parsed.by_ref().take(setup.len()).flatten().map(|(sql, _)| sql));
    let of_commands = parsed.by_ref().take(commands.len()).collect_vec();
    let (begin, commit, rollback, (never, _)) =
        parsed.flatten().collect_tuple().expect("each is a statement");

    // Each with whether Monastery takes it to have a transaction, and whether it has one.
    let (mut clients, mut entries) = (Vec::<(&str, _, bool, bool)>::new(), Vec::new());
    for (at, (command, mut parts)) in commands.iter().zip(of_commands).enumerate() {
        let known = clients.iter().position(|(name, ..)| *name == command.client);
        if known.is_none() {
            clients.push((command.client, script.add_client(command.client)?, false, false));
        }
        let known = known.unwrap_or(clients.len() - 1);
        let (_, client, believes_open, is_open) = &mut clients[known];
        let LoggedEnd { suppressed, error, .. } = command.end;
        let starts =
            |words: &[&str]| words.iter().any(|it| command.text.to_lowercase().starts_with(it));
        let mut is_guarded = *believes_open && !starts(&["commit", "rollback"]);
        let is_rejected =
            parts.len() > 1 && error.as_deref().and_then(error_code) == Some(SYNTAX_ERROR);
        let mut culprit = culprits[at].min(parts.len().saturating_sub(1));
        // PostgreSQL runs the statements of one message in one transaction.
        let steers = |(_, role): &(Sql, Role)| *role == Role::Begin || role.ends_transaction();
        if server.is_postgres()
            && parts.len() > 1
            && !suppressed
            && !*is_open
            && !parts.iter().any(steers)
        {
            parts = [vec![begin.clone()], parts, vec![commit.clone()]].concat();
            (culprit, is_guarded) = (culprit + 1, true);
        }
        for (position, (sql, role)) in parts.into_iter().enumerate() {
            let fate = match error {
                _ if *suppressed || is_rejected => Fate::NotSent,
                None => Fate::Succeeded(Some(at)),
                Some(_) if position < culprit => Fate::Succeeded(None),
                Some(message) if position == culprit => Fate::Failed(message),
                Some(_) => Fate::NotSent,
            };
            let is_rolled_back =
                is_guarded && !suppressed && error.is_some() && position == culprit;
            if is_rolled_back || !matches!(fate, Fate::NotSent) {
                *is_open = !is_rolled_back
                    && !role.ends_transaction()
                    && (*is_open || role == Role::Begin);
            }
            entries.push(Entry {
                step: Step::new(*client, sql, role),
                fate,
                is_guarded,
                is_rolled_back,
            });
        }
        *believes_open = match error {
            _ if *suppressed => false,
            None if starts(&["begin", "start transaction"]) => true,
            None => *believes_open && !starts(&["commit", "rollback"]),
            Some(_) => false,
        };
    }

    let (mut fates, mut states) = (Vec::new(), vec![(Boundaries::default(), false); clients.len()]);
    for (at, entry) in entries.iter().enumerate() {
        let (mut step, (boundaries, is_skipping)) =
            (entry.step.clone(), &mut states[entry.step.client.index()]);
        if let Fate::NotSent = entry.fate {
            step.condition = (!*is_skipping).then(|| never.clone());
        } else {
            *is_skipping =
                entry.is_rolled_back && boundaries.begin().is_some() && skips_alike(&entries[at..]);
            boundaries.pass(&step);
        }
        let needs_rollback = entry.is_rolled_back && !*is_skipping;
        step.continue_on_error =
            (needs_rollback || !entry.is_guarded) && !step.role.ends_transaction();
        let client = step.client;
        script.add_step(step)?;
        fates.push(entry.fate);
        if entry.is_rolled_back {
            boundaries.end_early();
        }
        if needs_rollback {
            script.add_statements(client, vec![rollback.clone()])?;
            fates.push(Fate::Succeeded(None));
        }
    }
    Ok((script.finish(), fates))
}

/// Whether simdb's client, after the first of these has failed, skips just the steps that were not sent.
fn skips_alike(entries: &[Entry]) -> bool {
    let own = entries.iter().filter(|entry| entry.step.client == entries[0].step.client).skip(1);
    let unsent = own.clone().take_while(|entry| matches!(entry.fate, Fate::NotSent)).count();
    unsent == own.take_while_inclusive(|entry| !entry.step.role.ends_transaction()).count()
}
