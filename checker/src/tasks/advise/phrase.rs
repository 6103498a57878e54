//! Runs of words from a statement as the user wrote it.
//!
//! A fix is text, and has to keep the user's spelling, quotes and `:name`s, which a bound statement has
//! lost. So advice reads SQL a second time, and only roughly: what it misreads costs a candidate, and
//! never a wrong answer, because every candidate is bound and searched.

use std::ops::Range;

use simdb_models::profile::Server;
use simdb_scenarios::file::{Word, WordKind, words};

/// The bare words that are values, and so name no column.
const CONSTANTS: [&str; 4] = ["true", "false", "null", "default"];

/// Each comparison, with the one that is true when it is false.
const OPPOSITES: [(&str, &str); 7] =
    [("<", ">="), ("<=", ">"), (">", "<="), (">=", "<"), ("=", "<>"), ("<>", "="), ("!=", "=")];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Phrase(Vec<Word>);

impl Phrase {
    pub fn of(sql: &str, server: Server) -> Phrase {
        Phrase(words(sql, server))
    }

    pub fn words(&self) -> &[Word] {
        &self.0
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its bytes in the statement.
    pub fn range(&self) -> Range<usize> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(from, to)| from.range.start..to.range.end)
    }

    pub fn part(&self, words: Range<usize>) -> Phrase {
        Phrase(self.0.get(words).unwrap_or_default().to_vec())
    }

    pub fn from(&self, start: usize) -> Phrase {
        self.part(start..self.len())
    }

    /// Whether the words at `at` are these, which spaces separate.
    pub fn has_at(&self, at: usize, words: &str) -> bool {
        let is = |(wanted, at): (&str, usize)| {
            self.0.get(at).is_some_and(|own| own.text.eq_ignore_ascii_case(wanted))
        };
        words.split(' ').zip(at..).all(is)
    }

    pub fn starts(&self, words: &str) -> bool {
        self.has_at(0, words)
    }

    /// Whether it has any of these, at any depth.
    pub fn has(&self, any: &[&str]) -> bool {
        (0..self.len()).any(|at| any.iter().any(|words| self.has_at(at, words)))
    }

    /// The position of the first of these that stands outside all brackets.
    pub fn find(&self, any: &[&str]) -> Option<usize> {
        self.outer().find(|at| any.iter().any(|words| self.has_at(*at, words)))
    }

    /// The positions outside brackets and CASEs. An opening bracket is outside itself.
    fn outer(&self) -> impl Iterator<Item = usize> {
        let mut depth = 0_usize;
        (0..self.len()).filter(move |&at| {
            let is_outer = depth == 0;
            let is_any = |any: [&str; 3]| any.iter().any(|word| self.has_at(at, word));
            let is_field = at > 0 && self.has_at(at - 1, ".");
            depth += usize::from(is_any(["(", "[", "case"]) && !is_field);
            depth = depth.saturating_sub(usize::from(is_any([")", "]", "end"]) && !is_field));
            is_outer && !is_field
        })
    }

    /// The position after the word at `at`, or after the bracket that closes it.
    pub fn after(&self, at: usize) -> usize {
        self.outer().find(|next| *next > at).unwrap_or(self.len())
    }

    pub fn split(&self, separator: &str) -> Vec<Phrase> {
        let (mut parts, mut start, mut in_between) = (Vec::new(), 0, false);
        for at in self.outer() {
            in_between |= self.has_at(at, "between");
            let is_betweens = self.has_at(at, "and") && std::mem::take(&mut in_between);
            if self.has_at(at, separator) && !is_betweens {
                parts.push(self.part(start..at));
                start = at + 1;
            }
        }
        parts.extend((!self.is_empty()).then(|| self.from(start)));
        parts
    }

    /// Without the parentheses that enclose all of it.
    pub fn unwrapped(&self) -> Phrase {
        match self.starts("(") && self.after(0) == self.len() {
            true => self.part(1..self.len() - 1).unwrapped(),
            false => self.clone(),
        }
    }

    /// The conditions that must all hold for this one to.
    pub fn conjuncts(&self) -> Vec<Phrase> {
        let inner = self.unwrapped();
        match inner.split("and") {
            parts if parts.len() > 1 && inner.find(&["or"]).is_none() => {
                parts.iter().flat_map(Phrase::conjuncts).collect()
            }
            _ => Vec::from_iter((!inner.is_empty()).then_some(inner)),
        }
    }

    /// Its two sides, if it is `a = b` or `a IN (b)`.
    pub fn sides(&self) -> Option<(Phrase, Phrase)> {
        let at = self.find(&["=", "in"]).filter(|_| self.find(&["or", "not"]).is_none())?;
        let (left, right) = (self.part(0..at), self.from(at + 1));
        if self.has_at(at, "=") {
            return Some((left, right));
        }
        let only = right.unwrapped();
        (only.split(",").len() == 1 && !only.starts("select")).then_some((left, only))
    }

    /// The last part of a name such as `"shop"."item"."id"`, if that is all that it is.
    pub fn name(&self) -> Option<String> {
        let mut parts = self.0.iter().step_by(2);
        let is_name = self.len() % 2 == 1
            && parts.all(|word| name(word).is_some())
            && (1..self.len()).step_by(2).all(|at| self.has_at(at, "."));
        name(self.0.last().filter(|_| is_name)?)
    }

    /// The part of a name before its last, as the `t` of `t.id`.
    pub fn qualifier(&self) -> Option<String> {
        name(self.0.get(self.len().checked_sub(3)?)?)
    }

    /// Every word that could name a column.
    pub fn names(&self) -> impl Iterator<Item = String> {
        (0..self.len()).filter(|at| self.could_be_column(*at)).filter_map(|at| name(&self.0[at]))
    }

    fn could_be_column(&self, at: usize) -> bool {
        let is_type = at > 0 && self.has_at(at - 1, ":");
        !is_type && !self.has_at(at + 1, ".") && !self.has_at(at + 1, "(")
    }

    /// The name of each `:name`, in lower case.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(variable)
    }

    /// Its value as a server would show it, if it is a number or a string, perhaps with a cast.
    pub fn constant(&self) -> Option<String> {
        let inner = self.unwrapped();
        let value = inner.part(0..inner.find(&[": :"]).unwrap_or(inner.len())).unwrapped();
        let is_literal = |word: &Word| word.kind == WordKind::Literal;
        match &value.0[..] {
            [word] if word.text.starts_with('\'') => {
                Some(word.text[1..word.text.len() - 1].replace("''", "'"))
            }
            [_] if value.has(&CONSTANTS) => Some(value.normal()),
            all if all.iter().all(|word| is_literal(word) || matches!(&*word.text, "-" | ".")) => {
                Some(all.iter().map(|word| word.text.as_str()).collect())
            }
            _ => None,
        }
    }

    /// On one line, and without comments.
    pub fn text(&self) -> String {
        self.reworded(|_, word| word.text.clone())
    }

    /// The same in parentheses, if it could not otherwise stand beside an AND.
    pub fn conjunct_text(&self) -> String {
        if self.find(&["or"]).is_some() { format!("({})", self.text()) } else { self.text() }
    }

    /// With what `new` gives for each variable that it knows, and likewise for each bare column.
    pub fn replacing(&self, new: impl Fn(Replaced) -> Option<String>) -> String {
        self.reworded(|at, word| {
            let is_bare = self.could_be_column(at) && (at == 0 || !self.has_at(at - 1, "."));
            let column = name(word).filter(|_| is_bare).map(Replaced::Column);
            let replaced = variable(word).map(Replaced::Variable).or(column);
            replaced.and_then(&new).unwrap_or_else(|| word.text.clone())
        })
    }

    /// With `id` for `t.id`, so that it suits any statement on that table.
    pub fn unqualified(&self) -> Phrase {
        let qualifies = |at: usize| name(&self.0[at]).is_some() && self.has_at(at + 1, ".");
        let (mut kept, mut start) = (Vec::new(), None);
        for (at, word) in self.0.iter().enumerate() {
            let start_of_name = *start.get_or_insert(word.range.start);
            if !qualifies(at) && (at == 0 || !qualifies(at - 1)) {
                kept.push(Word { range: start_of_name..word.range.end, ..word.clone() });
                start = None;
            }
        }
        Phrase(kept)
    }

    /// A spelling in which two ways of writing the same thing are equal.
    pub fn normal(&self) -> String {
        let word = |word: &Word| match word.kind {
            WordKind::Literal => word.text.clone(),
            _ => name(word).unwrap_or_else(|| word.text.clone()).to_lowercase(),
        };
        self.unwrapped().unqualified().0.iter().map(word).collect::<Vec<_>>().join(" ")
    }

    /// The same with every value left out, so that two calls of one piece of code are equal.
    pub fn shape(&self) -> String {
        let is_value = |word: &&Word| word.kind == WordKind::Literal || word.text == ".";
        Phrase(self.0.iter().filter(|word| !is_value(word)).cloned().collect()).normal()
    }

    /// The condition that is true when this one is false.
    pub fn negated(&self, server: Server) -> Phrase {
        let own = self.unwrapped();
        let joined = |parts: Vec<Phrase>, by| {
            let negated = parts.iter().map(|part| part.negated(server).conjunct_text());
            negated.collect::<Vec<_>>().join(by)
        };
        let comparison =
            OPPOSITES.iter().find_map(|(sign, other)| Some((own.find(&[sign])?, other)));
        let text = if own.find(&["or"]).is_some() {
            joined(own.split("or"), " AND ")
        } else if own.split("and").len() > 1 {
            joined(own.split("and"), " OR ")
        } else if own.starts("not") {
            own.from(1).text()
        } else if let Some(at) = own.find(&["is"]) {
            let (not, rest) = if own.has_at(at + 1, "not") { ("", 2) } else { (" NOT", 1) };
            format!("{}{not} {}", own.part(0..at + 1).text(), own.from(at + rest).text())
        } else if let Some((at, other)) = comparison.filter(|_| !own.has(&["any", "all", "- >"])) {
            format!("{} {other} {}", own.part(0..at).text(), own.from(at + 1).text())
        } else if own.len() == 1 {
            format!("NOT {}", own.text())
        } else {
            format!("NOT ({})", own.text())
        };
        Phrase::of(&text, server)
    }

    fn reworded(&self, new: impl Fn(usize, &Word) -> String) -> String {
        let mut text = String::new();
        for (at, word) in self.0.iter().enumerate() {
            if at > 0 && self.0[at - 1].range.end < word.range.start {
                text.push(' ');
            }
            text += &new(at, word);
        }
        text
    }
}

/// A word for which [`Phrase::replacing`] can put another.
pub(super) enum Replaced {
    Variable(String),
    Column(String),
}

/// The name that a word could be, without its quotes.
pub(super) fn name(word: &Word) -> Option<String> {
    match word.kind {
        WordKind::Bare if CONSTANTS.iter().any(|it| word.text.eq_ignore_ascii_case(it)) => None,
        WordKind::Bare => Some(word.text.clone()),
        WordKind::QuotedName => {
            let quote = &word.text[..1];
            Some(word.text[1..word.text.len() - 1].replace(&quote.repeat(2), quote))
        }
        _ => None,
    }
}

/// With the space before it, or nothing if there is no condition.
pub(super) fn where_clause(conjuncts: &[String]) -> String {
    if conjuncts.is_empty() { String::new() } else { format!(" WHERE {}", conjuncts.join(" AND ")) }
}

fn variable(word: &Word) -> Option<String> {
    (word.kind == WordKind::Variable).then(|| word.text[1..].to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phrase(sql: &str) -> Phrase {
        Phrase::of(sql, Server::Postgres)
    }

    #[test]
    fn conjuncts_end_at_an_and_of_their_own_level() {
        let conjuncts = |sql| phrase(sql).conjuncts().iter().map(Phrase::text).collect::<Vec<_>>();
        assert_eq!(
            conjuncts("((a = 1 AND t.end BETWEEN 1 AND 2) AND CASE WHEN b AND c THEN d END)"),
            ["a = 1", "t.end BETWEEN 1 AND 2", "CASE WHEN b AND c THEN d END"]
        );
        assert_eq!(conjuncts("a AND b OR c"), ["a AND b OR c"]);
    }

    #[test]
    fn a_negation_reads_as_a_person_would_write_it() {
        let negated = |sql| phrase(sql).negated(Server::Postgres).text();
        assert_eq!(negated(":n IS NULL OR :n < 1"), ":n IS NOT NULL AND :n >= 1");
        assert_eq!(negated("NOT :used"), ":used");
        assert_eq!(negated(":n IN (1, 2)"), "NOT (:n IN (1, 2))");
    }

    #[test]
    fn quotes_and_qualifiers_do_not_tell_two_phrases_apart() {
        let quoted = phrase(r#"("shop"."Item"."id" = 1.5)"#);
        assert_eq!(quoted.normal(), phrase("ID=1.5").normal());
        assert_eq!(quoted.unqualified().text(), r#"("id" = 1.5)"#);
        assert_eq!(phrase("'it''s'::text").constant().unwrap(), "it's");
    }
}
