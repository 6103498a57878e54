//! PostgreSQL's assignment to one element, which sqlparser cannot read.
//!
//! ```text
//! SET votes[1] = 5    →    SET votes = "[]="(votes, 1, 5)
//! ```

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Cursor, Parsed};

/// The function that gives a value with one element changed. No unquoted name can be this.
pub const SET_ELEMENT: &str = "[]=";

/// `None` if there is no such assignment.
pub(super) fn with_elements_assigned(mut input: Cursor) -> Parsed<Option<Vec<TokenWithSpan>>> {
    if !input.server().is_postgres()
        || !input.tokens.iter().any(|next| matches!(next.token, Token::LBracket))
    {
        return Ok(None);
    }
    let mut output = Vec::new();
    while let Some(next) = input.tokens.first() {
        output.push(next.clone());
        if !input.eat("SET") {
            input.advance();
            continue;
        }
        let mut changed = Vec::new();
        while assignment(&mut input, &mut output, &mut changed)? && input.sees(&[","]) {
            output.extend(input.tokens.split_off_first().cloned());
        }
    }
    Ok(Some(output))
}

/// Takes one item of a SET list, and says whether there was one. `changed` lists the columns so far of which
/// an element is set.
fn assignment(
    input: &mut Cursor,
    output: &mut Vec<TokenWithSpan>,
    changed: &mut Vec<String>,
) -> Parsed<bool> {
    let (start, mut ahead, mut indexes) = (*input, *input, Vec::new());
    ahead.skip();
    while ahead.eat("[") {
        indexes.push(ahead.until(&["]"]));
        ahead.expect("]")?;
    }
    if !ahead.eat("=") {
        return Ok(false);
    }
    let value = until_next_item(&mut ahead);
    *input = ahead;
    if indexes.is_empty() {
        output.extend_from_slice(start.up_to(input).tokens);
        return Ok(true);
    }
    let (column, name) = (&start.tokens[0], start.clone().name()?);
    if changed.contains(&name) || indexes.iter().any(|index| index.contains(&[":"])) {
        return Err(start
            .up_to(input)
            .unmodelled("an assignment to a slice, or to two elements of one column"));
    }
    changed.push(name);
    let sign = |token| TokenWithSpan::new(token, column.span);
    let function = Token::make_word(SET_ELEMENT, Some('"'));
    output.extend([
        column.clone(),
        sign(Token::Eq),
        sign(function),
        sign(Token::LParen),
        column.clone(),
    ]);
    for argument in indexes.iter().chain([&value]) {
        output.push(sign(Token::Comma));
        output.extend_from_slice(argument.tokens);
    }
    output.push(sign(Token::RParen));
    Ok(true)
}

/// Takes the value of an assignment. A WHEN outside any CASE begins MERGE's next clause.
fn until_next_item<'a>(input: &mut Cursor<'a>) -> Cursor<'a> {
    let (start, mut cases) = (*input, 0);
    while !input.is_empty()
        && (cases > 0 || !input.sees(&[",", ")", "FROM", "WHERE", "RETURNING", "WHEN"]))
    {
        match input.choose(&[("CASE", 1), ("END", -1), ("DISTINCT FROM", 0)]) {
            Some(change) => cases += change,
            None => input.skip(),
        }
    }
    start.up_to(input)
}
