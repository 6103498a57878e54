//! Rewrites the phrases that a server takes and sqlparser would reject or misread.
//!
//! A phrase that is only another spelling is replaced, as MySQL's `||` is by OR. A clause that
//! sqlparser's tree has no room for is read here and kept in [`ExtraClauses`]. A marker takes its
//! place, and the binder finds the clause again by where the marker stands:
//! ```text
//! FOR NO KEY UPDATE OF a, b NOWAIT    →    FOR UPDATE OF "lifted"
//! ON CONFLICT (lower(email))          →    ON CONFLICT ("lifted")
//! ```

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::sql::{LockStrength, WhenBusy};
use sqlparser::ast;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::placeholders::check_no_placeholder;
use super::subscripts::with_elements_assigned;
use super::tree::Tree;
use super::{Cursor, INNODB, POSTGRES, Parsed};

/// Every way to begin a locking clause, and the servers that have it.
const LOCKING_CLAUSES: [(&str, LockStrength, &[Server]); 5] = [
    ("FOR UPDATE", LockStrength::Update, &Server::ALL),
    ("FOR NO KEY UPDATE", LockStrength::NoKeyUpdate, POSTGRES),
    ("FOR SHARE", LockStrength::Share, &[Server::Postgres, Server::Mysql]),
    ("FOR KEY SHARE", LockStrength::KeyShare, POSTGRES),
    ("LOCK IN SHARE MODE", LockStrength::Share, INNODB),
];

/// The function that stands for `t.*` as an argument, and the field that stands for the `*` of `(record).*`.
/// No unquoted name can be this.
pub const WHOLE_ROW: &str = ".*";

#[rustfmt::skip]
const INTERVAL_RANGES: [&str; 10] = [
    "YEAR_MONTH", "DAY_HOUR", "DAY_MINUTE", "DAY_SECOND", "HOUR_MINUTE", "HOUR_SECOND", "MINUTE_SECOND",
    "DAY_MICROSECOND", "HOUR_MICROSECOND", "MINUTE_MICROSECOND",
];

/// The words that begin a clause after a select list.
const AFTER_SELECT_LIST: [&str; 8] =
    ["FROM", "WHERE", "GROUP BY", "HAVING", "ORDER BY", "LIMIT", "OFFSET", "FETCH"];

/// The clauses of a statement that are not in its tree. Each list is in the order of the text, and
/// holds where each clause's marker begins.
#[derive(Default)]
pub struct ExtraClauses {
    locks: Vec<(Location, LockingClause)>,
    conflict_keys: Vec<(Location, Vec<Tree<ast::Expr>>)>,
    /// `UPDATE IGNORE` or `DELETE IGNORE`.
    pub ignore: bool,
}

impl ExtraClauses {
    /// The locking clause that this marker stands for.
    pub fn lock(&self, marker: Span) -> Option<&LockingClause> {
        marked(&self.locks, marker)
    }

    /// The keys of the `ON CONFLICT (…)` that this marker stands for.
    pub fn conflict_keys(&self, marker: Span) -> &[Tree<ast::Expr>] {
        marked(&self.conflict_keys, marker).map_or(&[], Vec::as_slice)
    }
}

fn marked<T>(clauses: &[(Location, T)], marker: Span) -> Option<&T> {
    let found = clauses.binary_search_by_key(&marker.start, |(start, _)| *start);
    found.ok().map(|at| &clauses[at].1)
}

/// FOR UPDATE, or one of its weaker forms.
pub struct LockingClause {
    pub spelling: &'static str,
    pub strength: LockStrength,
    /// Empty for all tables.
    pub of: Vec<ast::Ident>,
    pub when_busy: WhenBusy,
}

impl Cursor<'_> {
    /// Parses all that is left as a query or a write.
    pub fn parse_statement(self) -> Parsed<(Tree<ast::Statement>, ExtraClauses)> {
        let (tokens, extra) = rewrite(self)?;
        Ok((self.text.parse_statement(tokens)?, extra))
    }

    /// Parses all that is left as an expression.
    pub fn parse_expr(self) -> Parsed<(Tree<ast::Expr>, ExtraClauses)> {
        let (tokens, extra) = rewrite(self)?;
        Ok((self.text.parse_expr(tokens)?, extra))
    }
}

fn rewrite(input: Cursor) -> Parsed<(Vec<TokenWithSpan>, ExtraClauses)> {
    check_no_placeholder(input)?;
    let mended = with_elements_assigned(input)?;
    let input = Cursor { tokens: mended.as_deref().unwrap_or(input.tokens), ..input };
    let (extra, levels) = (ExtraClauses::default(), vec![Level::default()]);
    let mut bridge = Bridge { input, output: Vec::new(), extra, levels, table_list: None };
    while let Some(next) = bridge.input.tokens.first() {
        let span = next.span;
        bridge.reject_other_dialects(next)?;
        bridge.end_select_list(span);
        let was_rewritten = bridge.locking_clause(span)?
            || bridge.table_query(span)
            || if input.server().is_postgres() {
                bridge.postgres(span)?
            } else {
                bridge.innodb(span)
            };
        if !was_rewritten {
            bridge.pass_on(next);
        }
    }
    bridge.put_locks();
    Ok((bridge.output, bridge.extra))
}

/// One pass over a statement's tokens. Each rule says whether it took tokens from the input, and
/// gives the tokens that it puts out the `span` of the first that it took.
struct Bridge<'a> {
    input: Cursor<'a>,
    output: Vec<TokenWithSpan>,
    extra: ExtraClauses,
    /// One for the statement, and one for each parenthesis that is open.
    levels: Vec<Level>,
    /// Set while the input is at the tables of a MySQL write, between its verb and SET or WHERE.
    table_list: Option<WriteVerb>,
}

/// What the pass knows of the tokens between one pair of parentheses.
#[derive(Default)]
struct Level {
    in_select_list: bool,
    /// A `t.*` after SELECT or RETURNING is a list of columns.
    has_outputs: bool,
    /// The pass has put a bracket of its own round them.
    closes_two: bool,
    /// They are the arguments of a function other than ROW.
    is_call: bool,
    /// The locking clauses whose markers wait for the end of LIMIT, OFFSET and FETCH.
    locks: Vec<Span>,
}

#[derive(Clone, Copy, PartialEq)]
enum WriteVerb {
    Update,
    Delete,
}

impl Bridge<'_> {
    fn put(&mut self, phrase: &str, span: Span) {
        let tokens = phrase.split(' ').map(|part| match part {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "%" => Token::Mod,
            "=" => Token::Eq,
            "*" => Token::Mul,
            "lifted" => Token::make_word(part, Some('"')),
            _ => Token::make_keyword(part),
        });
        self.output.extend(tokens.map(|token| TokenWithSpan::new(token, span)));
    }

    fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("the statement's own level is never closed")
    }

    fn follows(&self, word: &str) -> bool {
        Cursor { tokens: &self.output[self.output.len().saturating_sub(1)..], ..self.input }
            .sees(&[word])
    }

    /// Whether even a reserved word would be a name here.
    fn is_name(&self) -> bool {
        self.follows(".") || self.follows("AS")
    }

    /// The functions that need no brackets, and that sqlparser would take for columns.
    fn bare_function(&mut self, names: &[&str], span: Span) -> bool {
        let mut ahead = self.input;
        let Some(name) = ahead.eat_any(names).filter(|_| !ahead.sees(&["("]) && !self.is_name())
        else {
            return false;
        };
        self.respell(name, &format!("{name} ( )"), span)
    }

    fn pass_on(&mut self, next: &TokenWithSpan) {
        if self.input.sees(&[")", "ON", "RETURNING", "UNION", "INTERSECT", "EXCEPT"]) {
            self.put_locks();
        }
        match next.token {
            Token::LParen => {
                let follows_word =
                    matches!(self.output.last(), Some(TokenWithSpan { token: Token::Word(_), .. }));
                self.levels.push(Level {
                    is_call: follows_word && !self.follows("ROW"),
                    ..Level::default()
                });
            }
            Token::RParen if self.levels.len() > 1 => {
                let is_double = self.levels.pop().is_some_and(|level| level.closes_two);
                self.output.extend(is_double.then(|| next.clone()));
            }
            _ if self.next_is("RETURNING") => self.level().has_outputs = true,
            _ if self.next_is("SELECT") => {
                (self.level().in_select_list, self.level().has_outputs) = (true, true)
            }
            _ if self.input.sees(&AFTER_SELECT_LIST)
                && !self.follows("DISTINCT")
                && !self.follows("AS") =>
            {
                self.level().in_select_list = false;
            }
            _ => {}
        }
        self.output.push(next.clone());
        self.input.advance();
    }

    fn put_locks(&mut self) {
        for span in std::mem::take(&mut self.level().locks) {
            self.put("FOR UPDATE OF lifted", span);
        }
    }

    /// In `SELECT 1 ON CONFLICT` and `SELECT 1 FOR UPDATE`, sqlparser takes the third word for an alias.
    fn end_select_list(&mut self, span: Span) {
        let ends = self.input.sees(&["ON CONFLICT", "ON DUPLICATE KEY"])
            || LOCKING_CLAUSES.iter().any(|(spelling, ..)| self.next_is(spelling))
            || self.next_is("WINDOW")
                && Cursor { tokens: self.input.tokens.get(2..).unwrap_or_default(), ..self.input }
                    .sees(&["AS ("]);
        if ends && std::mem::take(&mut self.level().in_select_list) {
            self.put("WHERE TRUE", span);
        }
    }

    /// `(record).*`, and `t.*` as an argument, for which sqlparser's tree has no expression.
    fn whole_row(&mut self, span: Span) -> bool {
        if self.follows(")") && self.input.eat(". *") {
            let all = [Token::Period, Token::make_word(WHOLE_ROW, Some('"'))];
            self.output.extend(all.map(|token| TokenWithSpan::new(token, span)));
            return true;
        }
        let mut ahead = self.input;
        let is_argument = self.level().is_call && !self.level().has_outputs && !self.follows(".");
        if !(is_argument && ahead.ident().is_ok() && ahead.eat(". *") && ahead.sees(&[",", ")"])) {
            return false;
        }
        self.output.push(TokenWithSpan::new(Token::make_word(WHOLE_ROW, Some('"')), span));
        self.put("(", span);
        self.output.push(self.input.tokens[0].clone());
        self.put(")", span);
        self.input = ahead;
        true
    }

    fn respell(&mut self, from: &str, to: &str, span: Span) -> bool {
        let found = self.input.eat(from);
        if found {
            self.put(to, span);
        }
        found
    }

    fn next_is(&self, phrase: &str) -> bool {
        self.input.sees(&[phrase])
    }

    /// The server would reject these. sqlparser takes them, and its tree keeps no trace of them.
    fn reject_other_dialects(&self, next: &TokenWithSpan) -> Result<(), Diagnostic> {
        let text = &self.input.text;
        if matches!(next.token, Token::DoubleEq) {
            return Err(text.server_lacks("`==`").with_help("write `=`"));
        }
        if text.server.is_postgres()
            && self.next_is("U &")
            && let Some(TokenWithSpan { token: Token::Word(name), span }) = self.input.tokens.get(2)
            && name.quote_style.is_some()
            && span.start.column == next.span.start.column + 2
        {
            return Err(Diagnostic::unmodelled(&text.span(*span), "Unicode escapes in a name"));
        }
        if !text.server.is_postgres() && self.next_is("LIMIT ALL") {
            return Err(text.server_lacks("LIMIT ALL").with_help("leave it out"));
        }
        Ok(())
    }

    /// `TABLE t` as a query.
    fn table_query(&mut self, span: Span) -> bool {
        self.input.text.server != Server::Mariadb
            && self.next_is("TABLE")
            && !self.is_name()
            && self.respell("TABLE", "SELECT * FROM", span)
    }

    fn locking_clause(&mut self, span: Span) -> Result<bool, Diagnostic> {
        let found = LOCKING_CLAUSES.iter().find(|(spelling, ..)| self.input.eat(spelling));
        let Some(&(spelling, strength, servers)) = found else { return Ok(false) };
        let text = self.input.text;
        let of = if self.input.eat("OF") {
            self.input.separated(",", Cursor::ident)?
        } else {
            Vec::new()
        };
        let options = [("NOWAIT", WhenBusy::NoWait), ("SKIP LOCKED", WhenBusy::SkipLocked)];
        let when_busy = self.input.choose(&options).unwrap_or_default();
        if !servers.contains(&text.server) {
            let share = if text.server.is_postgres() { "FOR SHARE" } else { "LOCK IN SHARE MODE" };
            let nearest = if strength > LockStrength::Share { "FOR UPDATE" } else { share };
            return Err(text.server_lacks(spelling).with_help(format!("its nearest is {nearest}")));
        }
        if text.server == Server::Mariadb && !of.is_empty() {
            return Err(text.server_lacks(&format!("{spelling} OF")));
        }
        let takes_options = text.server != Server::Mysql || spelling.starts_with("FOR");
        if !takes_options && (!of.is_empty() || when_busy != WhenBusy::Wait) {
            return Err(text
                .server_lacks("options after LOCK IN SHARE MODE")
                .with_help("write FOR SHARE"));
        }
        if self.next_is("WAIT") && text.server == Server::Mariadb {
            return Err(Diagnostic::unmodelled(&text.span(span), "lock timeouts (WAIT)"));
        }
        if self.next_is("LIMIT") && !text.server.is_postgres() {
            return Err(text
                .server_lacks(&format!("LIMIT after {spelling}"))
                .with_help("put LIMIT first"));
        }
        self.extra.locks.push((span.start, LockingClause { spelling, strength, of, when_busy }));
        self.level().locks.push(span);
        if !text.server.is_postgres() {
            self.put_locks();
        }
        Ok(true)
    }

    fn postgres(&mut self, span: Span) -> Result<bool, Diagnostic> {
        if self.input.eat("ON CONFLICT (") {
            self.put_locks();
            let inside = self.rest_of_parentheses()?;
            let is_class = |next: &TokenWithSpan| matches!(&next.token, Token::Word(word) if word.value.ends_with("_ops"));
            let class = inside
                .iter()
                .find(|next| is_class(next))
                .map(|next| self.input.text.span(next.span));
            let refusal =
                class.map(|span| Diagnostic::unmodelled(&span, "an operator class in ON CONFLICT"));
            let keys =
                self.input.text.parse_exprs(inside).map_err(|error| refusal.unwrap_or(error))?;
            self.extra.conflict_keys.push((span.start, keys));
            self.put("ON CONFLICT ( lifted )", span);
            return Ok(true);
        }
        Ok(self.whole_row(span)
            || self.input.eat("FOR READ ONLY")
            || self.respell("BETWEEN ASYMMETRIC", "BETWEEN", span)
            || self.respell("GROUP BY DISTINCT", "GROUP BY", span)
            || self.bare_function(&["CURRENT_SCHEMA", "CURRENT_ROLE"], span)
            || !self.next_is("ISNULL (") && self.respell("ISNULL", "IS NULL", span))
    }

    /// Takes all up to and including the `)` that closes a `(` just taken, and gives what is inside.
    fn rest_of_parentheses(&mut self) -> Parsed<Vec<TokenWithSpan>> {
        let (inside, mut depth) = (self.input.tokens, 1);
        while depth > 0 {
            depth += depth_change(self.input.advance().ok_or_else(|| self.input.expected("`)`"))?);
        }
        Ok(inside[..inside.len() - self.input.tokens.len() - 1].to_vec())
    }

    fn innodb(&mut self, span: Span) -> bool {
        let follows_value = self.output.last().is_some_and(|last| match &last.token {
            Token::Word(word) => word.quote_style.is_some() || !is_operator_word(&word.value),
            other => matches!(other, Token::Number(..) | Token::RParen | Token::Placeholder(_)),
        });
        self.name_trimmed_letter(span);
        let follows_number = self
            .output
            .last()
            .is_some_and(|last| matches!(last.token, Token::Number(..) | Token::RParen));
        self.respell("||", "OR", span)
            || self.interval_range(span)
            || self.bare_function(&["CURRENT_USER", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP"], span)
            || self.next_is(":=") && !self.follows_user_variable() && self.respell(":=", "=", span)
            || self.negated_bracket(span)
            || self.respell("&&", "AND", span)
            || self.prefix_operator("!", ["( NOT", ")"], span)
            || self.prefix_operator("BINARY", ["CAST (", "AS BINARY )"], span)
            || self.input.eat("FROM DUAL")
            || follows_value && (!self.next_is("MOD (") || follows_number) && self.respell("MOD", "%", span)
            // Passed on whole, so that its UPDATE is not taken for the start of a write.
            || self.respell("ON DUPLICATE KEY UPDATE", "ON DUPLICATE KEY UPDATE", span)
            || self.levels.len() == 1 && self.write_tables(span)
    }

    fn follows_user_variable(&self) -> bool {
        let last_two = &self.output[self.output.len().saturating_sub(2)..];
        last_two.iter().any(|last| last.token.to_string().starts_with('@'))
    }

    /// `TRIM(LEADING FROM x)`, where sqlparser wants to be told what to trim.
    fn name_trimmed_letter(&mut self, span: Span) {
        if self.next_is("FROM")
            && ["LEADING", "TRAILING", "BOTH"].iter().any(|side| self.follows(side))
        {
            self.output.push(TokenWithSpan::new(Token::SingleQuotedString(" ".to_owned()), span));
        }
    }

    /// `!(…)`, which binds more tightly than NOT.
    fn negated_bracket(&mut self, span: Span) -> bool {
        let found = self.respell("! (", "( NOT (", span);
        self.levels.extend(found.then(|| Level { closes_two: true, ..Level::default() }));
        found
    }

    /// MySQL's `INTERVAL '1:30' HOUR_MINUTE`, as the standard's `HOUR TO MINUTE`.
    fn interval_range(&mut self, span: Span) -> bool {
        let follows_string = self
            .output
            .last()
            .is_some_and(|last| matches!(last.token, Token::SingleQuotedString(_)));
        let range = if follows_string { self.input.eat_any(&INTERVAL_RANGES) } else { None };
        range.inspect(|range| self.put(&range.replace('_', " TO "), span)).is_some()
    }

    /// Brackets an operator that binds more tightly than sqlparser knows, if its operand is a
    /// column, a literal or a variable.
    fn prefix_operator(&mut self, operator: &str, [before, after]: [&str; 2], span: Span) -> bool {
        let mut ahead = self.input;
        if !ahead.eat(operator) {
            return false;
        }
        let operand = ahead.tokens;
        let is_literal = |next: &Token| {
            matches!(next, Token::SingleQuotedString(_) | Token::Number(..) | Token::Placeholder(_))
        };
        let found = ahead.dotted_idents().is_ok() || ahead.advance().is_some_and(is_literal);
        if !found || ahead.eat("(") {
            return false;
        }
        self.put(before, span);
        self.output.extend_from_slice(&operand[..operand.len() - ahead.tokens.len()]);
        self.put(after, span);
        self.input = ahead;
        true
    }

    /// sqlparser takes IGNORE here for a table's name, and knows no list of tables after UPDATE.
    fn write_tables(&mut self, span: Span) -> bool {
        match self.table_list {
            None => {
                let verbs = [("UPDATE", WriteVerb::Update), ("DELETE", WriteVerb::Delete)];
                self.table_list = self.input.choose(&verbs);
                let Some(verb) = self.table_list else { return false };
                self.put(if verb == WriteVerb::Update { "UPDATE" } else { "DELETE" }, span);
                // These two matter only to engines that lock whole tables.
                while self.input.eat("LOW_PRIORITY")
                    || verb == WriteVerb::Delete && self.input.eat("QUICK")
                {}
                self.extra.ignore = self.input.eat("IGNORE");
                true
            }
            Some(_) if self.next_is("SET") || self.next_is("WHERE") => {
                self.table_list = None;
                false
            }
            Some(WriteVerb::Update) => self.respell(",", "CROSS JOIN", span),
            Some(WriteVerb::Delete) => self.input.eat(". *"),
        }
    }
}

fn depth_change(token: &Token) -> i32 {
    match token {
        Token::LParen => 1,
        Token::RParen => -1,
        _ => 0,
    }
}

/// Whether an operand, and so no infix operator, comes after this word.
fn is_operator_word(word: &str) -> bool {
    ["SELECT", "WHERE", "AND", "OR", "NOT", "ON", "BY", "SET", "AS", "WHEN", "THEN", "ELSE"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(word))
}
