//! One transaction, written once, for several clients and several values.
//!
//! ```text
//! t: CLIENTS 2;                     the clients t1 and t2, in which `:client` is 1 and 2
//! t: CHOOSE amount IN (10, 20);     each client takes each value
//! ```
//! Values are written into the SQL, so every combination is a plain script. Clients that nothing
//! tells apart can trade values, so (10, 20) stands for (20, 10) too, and this gives three scripts.

use simdb_models::diagnostic::Diagnostic;

use crate::limits::{MAX_CLIENTS, MAX_SCRIPTS, past_limit};
use crate::text::{Source, Substitution, Token, TokenKind, is_name, trim};

/// The parameter that holds a copy's number.
const NUMBER: &str = "client";

/// All that one label stands for. Without CLIENTS and CHOOSE, that is one plain client.
pub(super) struct Template<'t> {
    pub label: Token<'t>,
    copies: Option<usize>,
    choices: Vec<Choice<'t>>,
}

struct Choice<'t> {
    names: Vec<&'t str>,
    /// A value for each name.
    options: Vec<Vec<&'t [Token<'t>]>>,
}

/// One client of one script: a copy of a template, with a value for each parameter.
pub(super) struct Instance {
    pub template: usize,
    pub name: String,
    pub parameters: Vec<Parameter>,
}

pub(super) struct Parameter {
    pub name: String,
    pub value: String,
    /// Another script has another value.
    varies: bool,
}

impl<'t> Template<'t> {
    pub fn new(label: Token<'t>) -> Template<'t> {
        Template { label, copies: None, choices: Vec::new() }
    }

    pub fn name(&self) -> &'t str {
        self.label.text.trim_end_matches(':')
    }

    pub fn set_copies(&mut self, source: Source, code: &[Token]) -> Result<(), Diagnostic> {
        let count = if let [_, count] = code { count.text.parse().ok() } else { None };
        let count = count.filter(|count| (1..=MAX_CLIENTS).contains(count)).ok_or_else(|| {
            source
                .error(code, format!("CLIENTS takes a number from 1 to the limit of {MAX_CLIENTS}"))
        })?;
        match self.copies.replace(count) {
            Some(_) => {
                Err(source.error(code, format!("`{}` has a CLIENTS line already", self.name())))
            }
            None => Ok(()),
        }
    }

    pub fn add_choice(&mut self, source: Source, code: &'t [Token<'t>]) -> Result<(), Diagnostic> {
        let choice = parse_choice(&code[1..]).ok_or_else(|| {
            source.error(code, "cannot read this CHOOSE").with_help(
                "write `CHOOSE amount IN (10, 20)`, or `CHOOSE (payer, payee) IN ((1, 2), (2, 1))`",
            )
        })?;
        self.choices.push(choice);
        Ok(())
    }

    /// Whether the file, in lower case, may use a copy's number or name a copy in an invariant.
    fn is_told_apart(&self, text: &str) -> bool {
        let label = self.name().to_lowercase();
        let names_copy = |copy| text.contains(&format!(":{label}{copy}."));
        text.contains(&format!(":{NUMBER}")) || (1..=self.copies.unwrap_or(0)).any(names_copy)
    }

    fn option_count(&self) -> usize {
        self.choices.iter().fold(1, |count, choice| count.saturating_mul(choice.options.len()))
    }

    /// `option` numbers a combination of all its choices.
    fn instance(
        &self,
        source: Source,
        template: usize,
        copy: usize,
        mut option: usize,
    ) -> Result<Instance, Diagnostic> {
        let mut instance =
            Instance { template, name: self.name().to_owned(), parameters: Vec::new() };
        if self.copies.is_some() {
            let value = (copy + 1).to_string();
            instance.name += &value;
            instance.parameters.push(Parameter { name: NUMBER.into(), value, varies: false });
        }
        for Choice { names, options } in &self.choices {
            for (name, tokens) in names.iter().zip(&options[option % options.len()]) {
                if instance.parameter(name).is_some() {
                    return Err(source.error(tokens, format!("`{name}` has a value already")));
                }
                let value = instance.value(source, tokens)?;
                instance.parameters.push(Parameter {
                    name: (*name).into(),
                    value,
                    varies: options.len() > 1,
                });
            }
            option /= options.len();
        }
        Ok(instance)
    }
}

impl Instance {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let found =
            self.parameters.iter().find(|parameter| parameter.name.eq_ignore_ascii_case(name));
        found.map(|parameter| parameter.value.as_str())
    }

    /// The values that are its own in this script.
    pub fn choices(&self) -> impl Iterator<Item = String> {
        let chosen = self.parameters.iter().filter(|parameter| parameter.varies);
        chosen.map(|Parameter { name, value, .. }| format!("{}.{name} = {value}", self.name))
    }

    /// A value may use earlier parameters. Parentheses keep `5-:n` from becoming a comment.
    fn value(&self, source: Source, tokens: &[Token]) -> Result<String, Diagnostic> {
        let sql = source.sql(tokens, &mut |token| {
            let value =
                self.parameter(&token.text[1..]).map(|value| Substitution::Text(value.into()));
            value.ok_or_else(|| {
                source.error(&[*token], format!("`{}` is not an earlier parameter", token.text))
            })
        })?;
        Ok(if tokens.len() == 1 { sql.text } else { format!("({})", sql.one_line()) })
    }
}

/// Gives `build` the clients of each script in turn.
pub(super) fn expand(
    source: Source,
    templates: &[Template],
    mut build: impl FnMut(&[Instance]) -> Result<(), Diagnostic>,
) -> Result<(), Diagnostic> {
    let text = source.file.text.to_lowercase();
    let mut slots = Vec::new();
    let mut combinations = vec![Vec::new()];
    for (at, template) in templates.iter().enumerate() {
        let too_many = |limit, of| past_limit(&source.span(&[template.label]), limit, of);
        let are_alike = !template.is_told_apart(&text);
        for copy in 0..template.copies.unwrap_or(1) {
            slots.push((at, copy));
            let longer = combinations.iter().flat_map(|earlier: &Vec<usize>| {
                let lowest = if are_alike && copy > 0 { earlier[earlier.len() - 1] } else { 0 };
                (lowest..template.option_count())
                    .map(move |option| [&earlier[..], &[option]].concat())
            });
            combinations = longer.take(MAX_SCRIPTS + 1).collect();
            if slots.len() > MAX_CLIENTS {
                return Err(too_many(MAX_CLIENTS, "clients"));
            } else if combinations.len() > MAX_SCRIPTS {
                return Err(too_many(MAX_SCRIPTS, "combinations of parameter values"));
            }
        }
    }
    combinations.iter().try_for_each(|options| {
        let instances = slots
            .iter()
            .zip(options)
            .map(|(&(at, copy), option)| templates[at].instance(source, at, copy, *option));
        let instances = instances.collect::<Result<Vec<_>, _>>()?;
        check_names(source, templates, &instances)?;
        build(&instances)
    })
}

fn check_names(
    source: Source,
    templates: &[Template],
    instances: &[Instance],
) -> Result<(), Diagnostic> {
    let is_taken = |at: &usize| {
        instances[..*at].iter().any(|other| other.name.eq_ignore_ascii_case(&instances[*at].name))
    };
    let Some(twin) = (0..instances.len()).find(is_taken).map(|at| &instances[at]) else {
        return Ok(());
    };
    Err(source
        .error(&[templates[twin.template].label], format!("two clients are named `{}`", twin.name))
        .with_help("CLIENTS names its clients by adding a number to the label"))
}

fn parse_choice<'t>(tokens: &'t [Token<'t>]) -> Option<Choice<'t>> {
    let (names, values) = tokens.split_at(tokens.iter().position(|token| token.is("in"))?);
    let name = |tokens: &[Token<'t>]| match tokens {
        [token] if token.kind == TokenKind::Word && is_name(token.text) => Some(token.text),
        _ => None,
    };
    let options = list(&values[1..])?.into_iter();
    if let Some(name) = name(names) {
        return Some(Choice {
            names: vec![name],
            options: options.map(|value| vec![value]).collect(),
        });
    }
    let names: Vec<_> = list(names)?.into_iter().map(name).collect::<Option<_>>()?;
    let options = options.map(|option| list(option).filter(|values| values.len() == names.len()));
    Some(Choice { options: options.collect::<Option<_>>()?, names })
}

/// The items of `(a, b, …)`, of which there is at least one.
fn list<'t>(tokens: &'t [Token<'t>]) -> Option<Vec<&'t [Token<'t>]>> {
    let [open, inside @ .., close] = trim(tokens)? else { return None };
    let mut depth = 0_isize;
    let items = inside.split(|token| {
        depth += isize::from(token.is_any(&["(", "["])) - isize::from(token.is_any(&[")", "]"]));
        depth == 0 && token.is(",")
    });
    let items = items.map(trim).collect::<Option<_>>()?;
    (open.is("(") && close.is(")") && depth == 0).then_some(items)
}
