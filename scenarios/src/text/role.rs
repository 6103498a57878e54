//! What a statement is to its client, also where it is prepared and then run by name.

use simdb_models::script::Role;

use super::lexer::Token;
use crate::command::Command;

pub(crate) fn role(tokens: &[Token]) -> Role {
    Command::of(tokens.iter().filter(|token| token.is_code()).map(|token| token.text)).role()
}

/// The name that a PREPARE gives, and the role of each EXECUTE of that.
pub(crate) fn prepared(tokens: &[Token]) -> Option<(String, Role)> {
    let words = tokens.first()?.is("prepare").then(|| words(tokens))?;
    let command = match &words[..] {
        [_, _, from, text] if from == "from" => Command::in_string(text),
        _ => {
            let body = &words[words.iter().position(|word| word == "as")? + 1..];
            Command::of(body.iter().map(String::as_str))
        }
    };
    Some((words.get(1)?.clone(), command.prepared_role()))
}

/// The name after EXECUTE.
pub(crate) fn executed(tokens: &[Token]) -> Option<String> {
    tokens.first()?.is("execute").then(|| words(tokens))?.into_iter().nth(1)
}

fn words(tokens: &[Token]) -> Vec<String> {
    let code = tokens.iter().filter(|token| token.is_code() && !token.is("("));
    code.map(|token| token.text.to_lowercase()).collect()
}
