//! Cuts SQL into tokens exactly where the server would.
//!
//! If the guard read as a string what the server reads as code, that code would run unchecked. So
//! this follows each server's own lexer (PostgreSQL's `scan.l`, MySQL's `lex_one_token`), and refuses
//! any spelling that it does not follow. The server gets the tokens written out again, without comments.
//! Sessions are set up so that no setting changes how quotes are read.

use std::ops::Range;

use simdb_models::profile::Server;

use super::Refusal;

/// The kinds of token that the guard has to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword, or a name without quotes.
    Word,
    QuotedName,
    /// A string without escapes, so that `value` is exactly what the server reads.
    Text,
    /// A token that the guard need not look into: a number, an optimizer hint, or a string that may
    /// have escapes.
    Opaque,
    /// MySQL's `@user` and `@@system` variables.
    Variable,
    Symbol,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: TokenKind,
    /// What the guard compares: the token without its quotes, in lower case unless it is `Text`.
    pub value: String,
    /// What the server will be sent. The guard maps a name by changing it.
    pub text: String,
    pub range: Range<usize>,
    /// Whether a space or a comment came before it. MySQL tells `count(` from `count (`.
    spaced: bool,
}

impl Token {
    /// Whether this is one of the keywords or symbols that `choices` lists between spaces.
    pub fn is(&self, choices: &str) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Symbol) && listed(choices, &self.value)
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::QuotedName)
    }
}

/// Whether `word` is one of the words that `list` has between spaces.
pub fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

/// Whether the token at `index` exists and is one of `choices`.
pub fn is_at(tokens: &[Token], index: usize, choices: &str) -> bool {
    tokens.get(index).is_some_and(|token| token.is(choices))
}

/// Whether the token `distance` places before `index` is one of `choices`.
pub fn is_before(tokens: &[Token], index: usize, distance: usize, choices: &str) -> bool {
    index.checked_sub(distance).is_some_and(|earlier| is_at(tokens, earlier, choices))
}

/// The first of `choices` from `start` on that is not inside parentheses which open from there on.
pub fn find_outer(tokens: &[Token], start: usize, choices: &str) -> Option<usize> {
    let mut depth = 0_usize;
    (start..tokens.len()).find(|&index| {
        let token = &tokens[index];
        let found = depth == 0 && token.is(choices);
        depth = (depth + usize::from(token.is("("))).saturating_sub(usize::from(token.is(")")));
        found
    })
}

/// Leaves these tokens out of what is sent. They keep their places, so indexes stay valid.
pub fn erase(tokens: &mut [Token]) {
    tokens.iter_mut().for_each(|token| token.text.clear());
}

/// The SQL that is sent for these tokens.
pub fn write(tokens: &[Token]) -> String {
    let mut sql = String::new();
    for token in tokens {
        // Two minus signs must not meet: with a space after them they would start a comment.
        if !sql.is_empty() && (token.spaced || sql.ends_with('-') && token.is("-")) {
            sql.push(' ');
        }
        sql += &token.text;
    }
    sql
}

/// Cuts `sql` into tokens. `version` is the server's, as an executable comment writes it.
pub fn tokenize(sql: &str, server: Server, version: u32) -> Result<Vec<Token>, Refusal> {
    let mut lexer = Lexer { sql, at: 0, server, version, in_executable_comment: false };
    let mut tokens = Vec::new();
    loop {
        let end_of_last = lexer.at;
        while lexer.skip_blank()? {}
        let start = lexer.at;
        let Some(first) = lexer.rest().chars().next() else { return Ok(tokens) };
        let (kind, value) = lexer.token(first)?;
        let text = sql[start..lexer.at].to_owned();
        let value = value.unwrap_or_else(|| text.clone());
        let value = if kind == TokenKind::Text { value } else { value.to_lowercase() };
        tokens.push(Token {
            kind,
            value,
            text,
            range: start..lexer.at,
            spaced: start > end_of_last,
        });
    }
}

struct Lexer<'a> {
    sql: &'a str,
    at: usize,
    server: Server,
    version: u32,
    in_executable_comment: bool,
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii()
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.sql[self.at..]
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest().starts_with(prefix);
        self.at += if found { prefix.len() } else { 0 };
        found
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !wanted(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn take_through(&mut self, end: &str, what: &str) -> Result<&'a str, Refusal> {
        let (inside, _) = self.rest().split_once(end).ok_or_else(|| self.refuse(what))?;
        self.at += inside.len() + end.len();
        Ok(inside)
    }

    fn refuse(&self, what: &str) -> Refusal {
        Refusal::new(self.at..self.at + 1, what)
    }

    /// Skips white space or one comment, and says whether there was any.
    fn skip_blank(&mut self) -> Result<bool, Refusal> {
        let (start, rest, postgres) = (self.at, self.rest(), self.server.is_postgres());
        let dashes = rest.strip_prefix("--");
        if dashes.is_some_and(|after| postgres || !after.starts_with(|c| c > ' '))
            || !postgres && rest.starts_with('#')
        {
            self.take_while(|c| c != '\n');
        } else if self.in_executable_comment && self.eat("*/") {
            self.in_executable_comment = false;
        } else if postgres && self.eat("/*") {
            self.nested_comment()?;
        } else if !rest.starts_with("/*+") && self.eat("/*") {
            self.mysql_comment()?;
        } else {
            self.take_while(|c| c.is_ascii_whitespace() || c == '\x0b');
        }
        Ok(self.at > start)
    }

    fn nested_comment(&mut self) -> Result<(), Refusal> {
        let mut depth = 1;
        while depth > 0 {
            if self.eat("/*") {
                depth += 1;
            } else if self.eat("*/") {
                depth -= 1;
            } else {
                let next = self.rest().chars().next();
                self.at += next.ok_or_else(|| self.refuse("a comment with no end"))?.len_utf8();
            }
        }
        Ok(())
    }

    /// `/*!80016 … */` is code on a server of that version or later, and a comment on others.
    fn mysql_comment(&mut self) -> Result<(), Refusal> {
        let mariadb = self.server == Server::Mariadb;
        let mariadb_only = mariadb && self.eat("M!");
        if mariadb_only || self.eat("!") {
            let digits = self.rest().bytes().take(6).take_while(u8::is_ascii_digit).count();
            let digits = if digits < 5 { 0 } else { digits };
            let since: u32 = self.rest()[..digits].parse().unwrap_or(0);
            let mysql_only = mariadb && !mariadb_only && (50700..100_000).contains(&since);
            if since <= self.version && !mysql_only {
                self.at += digits;
                self.in_executable_comment = true;
                return Ok(());
            }
        }
        self.take_through("*/", "a comment with no end").map(drop)
    }

    /// Reads one token, with its value where that is not its text.
    fn token(&mut self, first: char) -> Result<(TokenKind, Option<String>), Refusal> {
        let postgres = self.server.is_postgres();
        let starts = |prefix: &str| {
            self.rest().get(..prefix.len()).is_some_and(|head| head.eq_ignore_ascii_case(prefix))
        };
        Ok(match first {
            '\'' if postgres => (TokenKind::Text, Some(self.quoted(first, false)?)),
            '"' if postgres => (TokenKind::QuotedName, Some(self.quoted(first, false)?)),
            '`' if !postgres => (TokenKind::QuotedName, Some(self.quoted(first, false)?)),
            '\'' | '"' => (TokenKind::Opaque, Some(self.quoted(first, true)?)),
            _ if postgres && starts("e'") => {
                self.at += 1;
                (TokenKind::Opaque, Some(self.quoted('\'', true)?))
            }
            _ if postgres && starts("u&\"") => {
                return Err(self.refuse("a name with Unicode escapes"));
            }
            '$' if postgres => self.dollar()?,
            '@' if !postgres => {
                self.take_while(|c| c == '@');
                self.take_while(|c| in_word(c) || c == '.');
                (TokenKind::Variable, None)
            }
            '/' if starts("/*+") => (self.hint()?, None),
            '0'..='9' => (self.number()?, None),
            '.' if self.starts_fraction() => (self.number()?, None),
            '\\' | '\0' => return Err(self.refuse("a command of a console program")),
            _ if in_word(first) => {
                let word = self.take_while(in_word);
                if word.starts_with('$') {
                    return Err(self.refuse("a dollar quote on this server"));
                }
                (TokenKind::Word, None)
            }
            _ => {
                self.at += 1;
                (TokenKind::Symbol, None)
            }
        })
    }

    fn quoted(&mut self, quote: char, backslashes: bool) -> Result<String, Refusal> {
        let mut inside = String::new();
        let mut chars = self.rest().char_indices().skip(1).peekable();
        while let Some((offset, c)) = chars.next() {
            if c == '\\' && backslashes {
                chars.next();
            } else if c == quote && chars.next_if(|&(_, next)| next == quote).is_none() {
                self.at += offset + 1;
                return Ok(inside);
            }
            inside.push(c);
        }
        Err(self.refuse("a quote with no end"))
    }

    /// `$1`, or `$tag$ … $tag$`.
    fn dollar(&mut self) -> Result<(TokenKind, Option<String>), Refusal> {
        let start = self.at;
        self.at += 1;
        if !self.take_while(|c| c.is_ascii_digit()).is_empty() {
            return Ok((TokenKind::Opaque, None));
        }
        self.take_while(|c| in_word(c) && c != '$');
        if !self.eat("$") {
            return Err(self.refuse("a stray `$`"));
        }
        let inside = self.take_through(&self.sql[start..self.at], "a dollar quote with no end")?;
        Ok((TokenKind::Text, Some(inside.to_owned())))
    }

    /// Hints have a lexer of their own, so they pass only where it cannot read them differently.
    fn hint(&mut self) -> Result<TokenKind, Refusal> {
        self.at += "/*+".len();
        self.take_while(|c| in_word(c) || c.is_ascii_whitespace() || "(),@".contains(c));
        if self.eat("*/") { Ok(TokenKind::Opaque) } else { Err(self.refuse("this optimizer hint")) }
    }

    /// `.5` is a number, but in `shop.5` the digits are a name.
    fn starts_fraction(&self) -> bool {
        self.rest()[1..].starts_with(|c: char| c.is_ascii_digit())
            && !self.sql[..self.at].ends_with(|c| in_word(c) || matches!(c, '`' | '.'))
    }

    /// A number, or on MySQL a name such as `2fa`. Servers cut a number that runs into a word in
    /// surprising places (`1e1shop` is `1e1` and `shop`), so that is refused.
    fn number(&mut self) -> Result<TokenKind, Refusal> {
        let start = self.at;
        let digits = |c: char| c.is_ascii_digit();
        self.take_while(digits);
        let mut fractional = false;
        if !self.rest().starts_with("..") && self.eat(".") {
            fractional = true;
            self.take_while(digits);
        }
        if let Some(exponent) = self.rest().strip_prefix(['e', 'E']) {
            let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            if unsigned.starts_with(digits) {
                fractional = true;
                self.at = self.sql.len() - unsigned.len();
                self.take_while(digits);
            }
        }
        let tail = self.take_while(in_word);
        let radix = |c: char| c.is_ascii_hexdigit() || "_xXoO".contains(c);
        match (tail.is_empty(), self.server.is_postgres()) {
            (true, _) => Ok(TokenKind::Opaque),
            (false, true) if tail.chars().all(radix) => Ok(TokenKind::Opaque),
            (false, false) if !fractional => Ok(TokenKind::Word),
            _ => Err(Refusal::new(start..self.at, "a number that runs into a word")),
        }
    }
}
