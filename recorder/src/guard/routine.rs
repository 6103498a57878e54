//! Functions, procedures, triggers and DO blocks: their bodies obey the same rules as steps.
//!
//! A body is read just far enough to find where each statement starts. Languages other than SQL and
//! PL/pgSQL cannot be checked, and are refused.

use super::lexer::{self, Token, TokenKind, erase, find_outer, is_at, is_before};
use super::settings::{assigns_only, is_mysql_setting, keep_setting_name};
use super::statement::Definition;
use super::{Guard, Place, Refusal};

/// Statements of the procedural languages that hold expressions and queries, but no statement.
const PROCEDURAL: &str = "end until return raise perform null exit continue get assert open \
    leave iterate signal resignal execute";

/// What may stand between the parameters of a MySQL routine and its body.
const CHARACTERISTICS: &str = "not deterministic contains no reads modifies sql data security \
    definer invoker comment language unsigned signed zerofill precision binary";

impl Guard {
    pub(super) fn check_routine(
        &self,
        tokens: &mut [Token],
        routine: &Definition,
    ) -> Result<(), Refusal> {
        if self.server.is_postgres() {
            return self.check_postgres_routine(tokens, "sql");
        }
        let body = mysql_body(tokens, routine);
        let body = body.ok_or_else(|| Refusal::of(tokens, "a routine without a body in SQL"))?;
        if let Some(second) = tokens[..body].iter().position(|token| token.is(";")) {
            return Err(Refusal::of(&tokens[second..], "several statements as one"));
        }
        self.check_code(tokens, body)
    }

    pub(super) fn check_postgres_routine(
        &self,
        tokens: &mut [Token],
        default_language: &str,
    ) -> Result<(), Refusal> {
        let inline = find_outer(tokens, 0, "atomic ;").unwrap_or(tokens.len());
        let (header, inline) = tokens.split_at_mut(inline);
        match inline {
            [] => {}
            [atomic, body @ .., end]
                if atomic.is("atomic")
                    && end.is("end")
                    && header.last().is_some_and(|last| last.is("begin")) =>
            {
                self.check_sql(body)?
            }
            _ => return Err(Refusal::of(inline, "several statements as one")),
        }
        let (mut languages, mut bodies, mut next) = (Vec::new(), Vec::new(), 0);
        while let Some(index) = find_outer(header, next, "language set as do") {
            next = index + 1;
            let Some(operand) = header.get(next) else { break };
            match header[index].value.as_str() {
                "language" => {
                    languages.push(operand.value.to_lowercase());
                    next += 1;
                    bodies.extend(is_before(header, index, 1, "do").then_some(next));
                }
                "set" => self.check_routine_setting(&mut header[index..])?,
                "do" if operand.is("language") => {}
                _ => bodies.push(next),
            }
        }
        let language = if languages.is_empty() { default_language } else { &languages.join(" ") };
        if !lexer::listed("sql plpgsql", language) {
            return Err(Refusal::of(header, format!("code in the language `{language}`")));
        }
        bodies.into_iter().try_for_each(|body| self.check_quoted_body(header, body, language))
    }

    /// `clause` starts at a SET in a function's header, and runs to the header's end.
    fn check_routine_setting(&self, clause: &mut [Token]) -> Result<(), Refusal> {
        let is_schema = |token: &Token| token.kind != TokenKind::Symbol;
        if is_at(clause, 1, "search_path")
            && is_at(clause, 2, "to = from")
            && clause.get(3).is_some_and(is_schema)
        {
            let pairs = clause[4..].chunks_exact(2);
            let more = pairs.take_while(|pair| pair[0].is(",") && is_schema(&pair[1])).count();
            erase(&mut clause[2..4 + 2 * more]);
            clause[1].text = format!("search_path = {}", self.scratch);
        } else if !self.allows_set(clause) {
            return Err(Refusal::of(&clause[..2], "a change of this setting"));
        }
        keep_setting_name(clause);
        Ok(())
    }

    fn check_quoted_body(
        &self,
        header: &mut [Token],
        body: usize,
        language: &str,
    ) -> Result<(), Refusal> {
        let Some(quoted) = header.get(body).filter(|token| token.kind == TokenKind::Text) else {
            return Err(Refusal::of(header, "a body that is not in plain or dollar quotes"));
        };
        let tag = quoted.text.strip_prefix('$').and_then(|rest| rest.find('$'));
        let offset = quoted.range.start + tag.map_or("'".len(), |tag| tag + "$$".len());
        let confined = self.tokenize(&quoted.value).and_then(|mut code| {
            match language {
                "sql" => self.check_sql(&mut code)?,
                _ => self.check_code(&mut code, 0)?,
            }
            self.map_names(&mut code, header)?;
            Ok(lexer::write(&code))
        });
        let code = confined.map_err(|Refusal { range, what }| {
            Refusal::new(offset + range.start..offset + range.end, what)
        })?;
        header[body].text = format!(" '{};'", code.replace('\'', "''"));
        Ok(())
    }

    fn check_sql(&self, body: &mut [Token]) -> Result<(), Refusal> {
        body.split_mut(|token| token.is(";"))
            .filter(|statement| !statement.is_empty() && !statement[0].is("return"))
            .try_for_each(|statement| {
                self.keep_select_into_unlogged(statement);
                self.check_statement(statement, Place::Body)
            })
    }

    /// Checks the procedural code that starts at `at`.
    pub(super) fn check_code(&self, tokens: &mut [Token], mut at: usize) -> Result<(), Refusal> {
        self.confine_executes(tokens)?;
        let mut open_blocks = 0;
        while at < tokens.len() {
            if let Some(length) = self.heading_length(&tokens[at..])? {
                open_blocks +=
                    i32::from(tokens[at].is("begin if case loop repeat while for foreach"));
                at += length;
                continue;
            }
            let end = at + tokens[at..].iter().take_while(|token| !token.is(";")).count();
            open_blocks -= i32::from(tokens[at].is("end until"));
            if open_blocks <= 0 && end < tokens.len() {
                return Err(Refusal::of(&tokens[end..], "several statements as one"));
            }
            let adds_surroundings = is_at(tokens, at, "create grant revoke comment");
            if adds_surroundings
                && self.server.is_postgres()
                && self.is_dump_chatter(&tokens[at..end])
            {
                erase(&mut tokens[at..end]);
                tokens[at].text = "NULL".to_owned();
            } else if !self.is_procedural(&tokens[at..end], &tokens[..at]) {
                self.check_statement(&mut tokens[at..end], Place::Body)?;
            }
            at = end + 1;
        }
        Ok(())
    }

    /// How many tokens come before a statement may start, if `code` starts with a label or with
    /// the heading of a block, a branch or a loop.
    fn heading_length(&self, code: &[Token]) -> Result<Option<usize>, Refusal> {
        let postgres = self.server.is_postgres();
        let through = |last: &str| {
            // A CASE in the condition has a THEN of its own.
            let (mut open_cases, mut from) = (0, 1);
            while let Some(at) = find_outer(code, from, &format!("{last} case end ;")) {
                open_cases += i32::from(code[at].is("case")) - i32::from(code[at].is("end"));
                if code[at].is(last) && open_cases == 0 {
                    return Ok(Some(at + 1));
                } else if code[at].is(";") {
                    break;
                }
                from = at + 1;
            }
            Err(Refusal::of(&code[..1], format!("a condition with no {}", last.to_uppercase())))
        };
        if code[0].is("<") && is_at(code, 1, "<") && is_at(code, 3, ">") && is_at(code, 4, ">") {
            return Ok(Some(5));
        }
        if !postgres && code[0].is_name() && is_at(code, 1, ":") {
            return Ok(Some(2));
        }
        match code[0].value.as_str() {
            _ if code[0].kind != TokenKind::Word => Ok(None),
            "begin" if is_at(code, 1, "not") && is_at(code, 2, "atomic") => Ok(Some(3)),
            "begin" | "loop" | "repeat" | "else" | "exception" => Ok(Some(1)),
            "if" | "elsif" | "elseif" | "case" | "when" => through("then"),
            "while" | "for" | "foreach" => through(if postgres { "loop" } else { "do" }),
            "declare" if postgres => Ok(code.iter().position(|token| token.is("begin"))),
            "declare" if is_at(code, 2, "handler") => {
                let mut at = 4;
                while is_at(code, at, "sqlstate value not")
                    || is_at(code, at + 1, ",")
                    || is_at(code, at, ",")
                {
                    at += 1;
                }
                Ok(Some(at + 1))
            }
            _ => Ok(None),
        }
    }

    /// Whether `statement` belongs to the procedural language. `earlier` holds its declarations.
    fn is_procedural(&self, statement: &[Token], earlier: &[Token]) -> bool {
        if is_at(statement, 0, PROCEDURAL) {
            return true;
        }
        if self.server.is_postgres() {
            return is_at(statement, 1, ": = . [");
        }
        let declared = |name: &Token| {
            earlier.iter().enumerate().any(|(index, token)| {
                let in_a_list = is_before(earlier, index, 1, "( ,")
                    && (earlier.get(index + 1).is_some_and(Token::is_name)
                        || is_at(earlier, index + 1, ","));
                token.value == name.value
                    && (in_a_list || is_before(earlier, index, 1, "declare in out inout"))
            })
        };
        let local = |target: &[Token]| match target {
            [row, dot, _] => row.is("new") && dot.is("."),
            [name] if name.is_name() && !name.is("password") && declared(name) => true,
            _ => is_mysql_setting(target),
        };
        is_at(statement, 0, "declare")
            || is_at(statement, 0, "set") && assigns_only(statement, local)
    }
}

/// Where the body of a MySQL trigger, function or procedure starts.
fn mysql_body(tokens: &[Token], routine: &Definition) -> Option<usize> {
    if tokens[routine.kind].is("trigger") {
        let body = find_outer(tokens, routine.name, "each")? + 2;
        return Some(body + if is_at(tokens, body, "follows precedes") { 2 } else { 0 })
            .filter(|&body| body < tokens.len());
    }
    let parameters = find_outer(tokens, routine.name, "(")?;
    let mut at = find_outer(tokens, parameters + 1, ")")? + 1;
    loop {
        let token = tokens.get(at)?;
        at = match token.value.as_str() {
            "returns" | "charset" | "collate" => at + 2,
            "character" => at + 3,
            "(" => find_outer(tokens, at + 1, ")")? + 1,
            _ if token.is(CHARACTERISTICS) || token.kind == TokenKind::Opaque => at + 1,
            _ => return Some(at),
        };
    }
}
