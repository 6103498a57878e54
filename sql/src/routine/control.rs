//! IF, CASE and loops, which PL/pgSQL and MySQL's language spell nearly alike.

use simdb_models::id::StatementId;
use simdb_models::routine::{Instruction, Label, WrittenAs};

use super::scope::{Instructions, Lowering};
use super::statements::whole;
use crate::syntax::{Cursor, Kept, Parsed};

const BRANCH_ENDS: [&str; 5] = ["elsif", "elseif", "else", "when", "end"];

/// Takes an expression, up to one of these words. Those of a CASE inside it do not count.
pub fn expression_until<'c>(cursor: &mut Cursor<'c>, ends: &[&str]) -> Cursor<'c> {
    let (start, mut open_cases) = (*cursor, 0);
    while !cursor.is_empty() && (open_cases > 0 || !cursor.sees(ends)) {
        open_cases += i32::from(cursor.sees(&["case"])) - i32::from(cursor.sees(&["end"]));
        cursor.skip();
    }
    start.up_to(cursor)
}

impl Lowering<'_> {
    /// Reads statements, each with its `;`, up to one of these words.
    pub fn sequence(&mut self, cursor: &mut Cursor, ends: &[&str]) -> Parsed<Instructions> {
        let mut body = Vec::new();
        while !cursor.sees(ends) {
            body.extend(self.statement(cursor)?);
            cursor.expect(";")?;
        }
        Ok(body)
    }

    /// Reads one statement, but not its `;`.
    pub fn statement(&mut self, cursor: &mut Cursor) -> Parsed<Instructions> {
        if cursor.eat("if") {
            self.branches(cursor, None, "if")
        } else if cursor.eat("case") {
            self.scoped((None, false), |this, _| this.case(cursor))
        } else if self.server.is_postgres() {
            self.plpgsql_statement(cursor)
        } else {
            self.stored_statement(cursor)
        }
    }

    fn case(&mut self, cursor: &mut Cursor) -> Parsed<Instructions> {
        let subject = expression_until(cursor, &["when"]);
        cursor.expect("when")?;
        if subject.is_empty() {
            return self.branches(cursor, None, "case");
        }
        let value = self.expression(subject, WrittenAs::Expression)?;
        let (variable, name) = self.hidden_variable(self.value_type(value));
        let mut body = vec![self.store(value, whole(variable))];
        body.extend(self.branches(cursor, Some(Cursor { tokens: &name, ..subject }), "case")?);
        Ok(body)
    }

    /// Reads from the first condition to END IF or END CASE. With a `subject`, each is a list of values.
    fn branches(
        &mut self,
        cursor: &mut Cursor,
        subject: Option<Cursor>,
        keyword: &str,
    ) -> Parsed<Instructions> {
        let (mut branches, mut refusal) = (Vec::new(), None);
        loop {
            let written = expression_until(cursor, &["then"]);
            cursor.expect("then")?;
            let condition = match subject {
                Some(subject) => {
                    self.bind("SELECT ? IN (?)", &[subject, written], WrittenAs::Expression)
                }
                None => self.condition(written),
            };
            let body = self.scoped((None, false), |this, _| this.sequence(cursor, &BRANCH_ENDS))?;
            match condition {
                Ok(condition) if refusal.is_none() => branches.push((condition, body)),
                Ok(_) => {}
                Err(error) => _ = refusal.get_or_insert(self.refusal(&error)),
            }
            if cursor.eat_any(&["elsif", "elseif", "when"]).is_none() {
                break;
            }
        }
        let otherwise = if cursor.eat("else") {
            self.scoped((None, false), |this, _| this.sequence(cursor, &["end"]))?
        } else if keyword == "case" {
            vec![self.fixed_error(("20000", "1339"), "case not found")]
        } else {
            Vec::new()
        };
        cursor.expect(&format!("end {keyword}"))?;
        Ok(vec![Instruction::If {
            branches,
            otherwise: refusal.map_or(otherwise, |refusal| vec![refusal]),
        }])
    }

    /// Reads a loop's statements and `END keyword`. With a condition, it is a WHILE.
    pub fn plain_loop(
        &mut self,
        cursor: &mut Cursor,
        name: Option<String>,
        (condition, keyword): (Option<Cursor>, &str),
    ) -> Parsed<Instructions> {
        self.scoped((name, true), |this, label| {
            let test = condition
                .map(|written| this.condition(written).map(|test| leave_on(test, false, label)));
            let mut body = test.map_or(Vec::new(), |test| this.or_refusal(test));
            body.extend(this.loop_body(cursor, keyword)?);
            Ok(vec![Instruction::Loop { label, rows: None, body }])
        })
    }

    pub fn loop_body(&mut self, cursor: &mut Cursor, keyword: &str) -> Parsed<Instructions> {
        let body = self.sequence(cursor, &["end"])?;
        end(cursor, &format!("end {keyword}")).map(|()| body)
    }

    /// Reads the rest of EXIT, LEAVE, CONTINUE or ITERATE.
    pub fn jump(
        &mut self,
        mut written: Cursor,
        jump: fn(Label) -> Instruction,
    ) -> Parsed<Instructions> {
        let start = written;
        let name = (!written.is_empty() && !written.sees(&["when"]))
            .then(|| written.name())
            .transpose()?;
        let label = self
            .label(name.as_deref())
            .ok_or_else(|| start.error("no such loop or block is round this"))?;
        if !written.eat("when") {
            return written.expect_end().map(|()| vec![jump(label)]);
        }
        let branches = vec![(self.condition(written)?, vec![jump(label)])];
        Ok(vec![Instruction::If { branches, otherwise: Vec::new() }])
    }
}

/// Leaves a loop if the condition is true, or else if it is not.
pub fn leave_on(condition: StatementId, truth: bool, label: Label) -> Instructions {
    let leave = vec![Instruction::Leave(label)];
    let (then, otherwise) = if truth { (leave, Vec::new()) } else { (Vec::new(), leave) };
    vec![Instruction::If { branches: vec![(condition, then)], otherwise }]
}

/// Takes the words that end a block or a loop, and the label that may follow them.
pub fn end(cursor: &mut Cursor, phrase: &str) -> Parsed {
    cursor.expect(phrase)?;
    if !cursor.is_empty() && !cursor.sees(&[";"]) {
        cursor.ident()?;
    }
    Ok(())
}

/// The two sides of `low .. high`. The tokenizer takes a dot next to a digit for part of a number.
pub fn split_range(written: Cursor) -> Option<(Kept, Kept)> {
    use sqlparser::tokenizer::Token::{Number, Period};
    let at = written.tokens.windows(2).position(|pair| {
        matches!(&pair[0].token, Period | Number(..) if pair[0].token.to_string().ends_with('.'))
            && matches!(&pair[1].token, Period | Number(..) if pair[1].token.to_string().starts_with('.'))
    })?;
    let side = |tokens: &[_], dotted: usize| {
        let mut side = Kept::of(Cursor { tokens, ..written });
        match &mut side.tokens[dotted].token {
            Number(digits, _) => digits.retain(|digit| digit != '.'),
            _ => _ = side.tokens.remove(dotted),
        }
        side
    };
    Some((side(&written.tokens[..=at], at), side(&written.tokens[at + 1..], 0)))
}
