//! Aggregates that list rows inside a value. Without ORDER BY their order is that of the heap or the plan,
//! which a serial run need not share.

use simdb_models::id::StepId;
use simdb_models::script::Script;

use super::pieces::skeleton;
use crate::guard::{listed, words};

const BRACKETED: &str = "array array_agg json_agg jsonb_agg json_agg_strict jsonb_agg_strict \
    json_arrayagg json_object_agg jsonb_object_agg json_objectagg xmlagg";
const SEPARATED: &str = "string_agg group_concat";

/// How the items of a list are set apart.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    /// As in JSON or an array.
    Brackets,
    Separator(String),
}

pub struct Lists {
    /// By `StepId`, those of the step and of the views and routines that it names.
    of_steps: Vec<Vec<Form>>,
    /// Whether the scenario has any. One may then also reach a table, or be cut or hashed.
    pub has_any: bool,
}

impl Lists {
    pub fn of(script: &Script) -> Lists {
        let definition = |text: &str| {
            let head = text.split('(').next().unwrap_or(text);
            let name = words(head).take_while(|word| word != "as").last();
            Some((name?, forms(text))).filter(|(_, forms)| !forms.is_empty())
        };
        let defined: Vec<_> = script.setup.iter().filter_map(|sql| definition(&sql.text)).collect();
        let of_step = |text: &str| {
            let named = defined.iter().filter(|(name, _)| words(text).any(|it| it == *name));
            named.flat_map(|(_, forms)| forms.clone()).chain(forms(text)).collect::<Vec<_>>()
        };
        let of_steps: Vec<_> = script.steps.iter().map(|step| of_step(&step.sql.text)).collect();
        let has_any = !defined.is_empty() || of_steps.iter().any(|forms| !forms.is_empty());
        Lists { of_steps, has_any }
    }

    /// A value of this step's result, with the items of its lists sorted.
    pub fn sorted(&self, step: StepId, value: &str) -> String {
        let forms = &self.of_steps[step.index()];
        if forms.contains(&Form::Brackets) && value.starts_with(['[', '{']) {
            return sort_brackets(value, 0);
        }
        match forms.iter().find(|form| **form != Form::Brackets) {
            Some(Form::Separator(separator)) => {
                join_sorted(value.split(separator).map(str::to_owned).collect(), separator)
            }
            _ => value.to_owned(),
        }
    }
}

/// Those of the aggregates in this SQL that have no ORDER BY.
fn forms(sql: &str) -> Vec<Form> {
    let form = |(at, _)| {
        let before: &str = sql[..at].trim_end();
        let name = before.rsplit(|it: char| !it.is_alphanumeric() && it != '_').next()?;
        let is_separated = listed(SEPARATED, &name.to_lowercase());
        if !is_separated && !listed(BRACKETED, &name.to_lowercase()) {
            return None;
        }
        let arguments = items(&sql[at + 1..], '\'').join(",");
        let has = |wanted| words(&arguments).any(|word| word == wanted);
        let is_default = name.eq_ignore_ascii_case("group_concat") && !has("separator");
        let separator = arguments.rsplit('\'').nth(1).filter(|_| !is_default).unwrap_or(",");
        let form =
            if is_separated { Form::Separator(separator.to_owned()) } else { Form::Brackets };
        (!has("order")).then_some(form)
    };
    sql.match_indices('(').filter_map(form).collect()
}

/// Sorts the outermost arrays. One inside those is a row's own, and its order counts.
fn sort_brackets(text: &str, depth: usize) -> String {
    /// An aggregate lies no deeper in a document than its query has nested calls.
    const DEEPEST: usize = 16;
    let Some(at) = text.find(['[', '{']).filter(|_| depth < DEEPEST) else {
        return text.to_owned();
    };
    let (head, rest) = text.split_at(at + 1);
    let items = items(rest, '"');
    let tail = &rest[items.join(",").len()..];
    let inner = |item: &&str| match head.ends_with('{') && item.contains(':') {
        true => sort_brackets(item.trim(), depth + 1),
        false => item.trim().to_owned(),
    };
    format!("{head}{}{tail}", join_sorted(items.iter().map(inner).collect(), ","))
}

/// Drawn values differ from run to run, so they decide last.
fn join_sorted(mut items: Vec<String>, separator: &str) -> String {
    items.sort_by_cached_key(|item| (skeleton(item), item.clone()));
    items.join(separator)
}

/// What stands between commas, up to the bracket that closes the list.
fn items(text: &str, quote: char) -> Vec<&str> {
    let (mut all, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0, false);
    let mut letters = text.char_indices();
    let end = loop {
        match letters.next() {
            None => break text.len(),
            Some((_, '\\')) if quote == '"' => drop(letters.next()),
            Some((_, letter)) if letter == quote => is_quoted = !is_quoted,
            Some(_) if is_quoted => {}
            Some((_, '(' | '[' | '{')) => depth += 1,
            Some((at, ')' | ']' | '}')) if depth == 0 => break at,
            Some((_, ')' | ']' | '}')) => depth -= 1,
            Some((at, ',')) if depth == 0 => {
                all.push(&text[start..at]);
                start = at + 1;
            }
            Some(_) => {}
        }
    };
    all.push(&text[start..end]);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn is_alike(sql: &str, [one, other]: [&str; 2]) -> bool {
        let lists = Lists { of_steps: vec![forms(sql)], has_any: true };
        lists.sorted(StepId(0), one) == lists.sorted(StepId(0), other)
    }

    #[test]
    fn whole_items_may_change_places_where_no_order_is_asked_for() {
        assert!(is_alike("SELECT array_agg(id)", ["{1,3,2}", "{2,1,3}"]));
        assert!(!is_alike("SELECT array_agg(id ORDER BY n)", ["{1,3,2}", "{2,1,3}"]));
        assert!(is_alike("SELECT string_agg(f(a, ')'), '; ')", ["b; a,c", "a,c; b"]));
        assert!(is_alike("SELECT GROUP_CONCAT(a, ':', b)", ["1:0,2:1", "2:1,1:0"]));
        assert!(!is_alike("SELECT GROUP_CONCAT(a, ':', b)", ["1:0,2:1", "1:1,2:0"]));
        let nested = [r#"{"all": [[1, "]"], [2, 1]]}"#, r#"{"all": [[2, 1], [1, "]"]]}"#];
        assert!(is_alike("SELECT json_agg(x)", nested));
        assert!(!is_alike("SELECT json_agg(x)", ["[[1, 2]]", "[[2, 1]]"]));
    }
}
