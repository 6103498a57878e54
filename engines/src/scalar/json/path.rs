//! The SQL/JSON path language, in its default lax mode: `$.items[*] ? (@.count > 1).name`.
//!
//! A path gives a sequence of items. Lax means that a step which does not fit gives nothing, that an
//! array stands for its elements where one item is wanted, and that one item does for an array.
//! Strict mode, arithmetic and all methods but `size` and `type` are refused.

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::{Comparison, JsonFunction};
use simdb_models::value::json::Json;
use simdb_models::value::{Collation, Decimal, Value};

use super::{Computed, array, opened, type_name};
use crate::scalar::array::bounded;

enum Node {
    Root,
    /// `@`, the item that a filter is testing.
    Current,
    Constant(Json),
    Steps(Box<Node>, Vec<Step>),
    Compare(Comparison, Box<[Node; 2]>),
    StartsWith(Box<[Node; 2]>),
    Exists(Box<Node>),
    Not(Box<Node>),
    /// `&&` if false decides it, and `||` if true does.
    Junction(bool, Vec<Node>),
}

enum Step {
    Key(String),
    AllMembers,
    /// Ranges of indexes. A negative one counts from the end, where -1 is `last`.
    Elements(Vec<[i64; 2]>),
    Filter(Node),
    Size,
    Type,
}

/// Takes the document, the path, its variables and whether errors are silent.
pub(super) fn call(function: JsonFunction, root: &Json, arguments: &[Value]) -> Computed {
    let (text, variables) = (arguments[1].as_str().unwrap_or_default(), opened(&arguments[2])?);
    let mut parser = Parser { rest: text, variables: &variables, depth: 0, filters: 0 };
    parser.eat("lax ");
    let path = parser
        .junction(true)
        .filter(|_| parser.rest.trim_ascii().is_empty() && type_name(&variables) == "object");
    let path = path.ok_or_else(|| Failure::unmodelled(format!("the JSON path '{text}'")))?;
    let found = path.items(root, root)?;
    match (function, &found[..]) {
        (JsonFunction::Exists, _) => Ok(Value::Bool(!found.is_empty())),
        (JsonFunction::Match, [Json::Scalar(truth @ (Value::Bool(_) | Value::Null))]) => {
            Ok(truth.clone())
        }
        (JsonFunction::Match, _) if arguments[3] == Value::Bool(true) => Ok(Value::Null),
        (JsonFunction::Match, _) => Err(Failure::sql("22038", "single boolean result is expected")),
        (JsonFunction::QueryFirst, _) => {
            found.first().map_or(Ok(Value::Null), |it| it.clone().stored(Postgres))
        }
        (JsonFunction::QueryArray, _) => Json::Array(found).stored(Postgres),
        _ => array(found.into_iter().map(|item| item.stored(Postgres))),
    }
}

/// The elements of an array, or else the item itself.
fn unwrapped(item: &Json) -> &[Json] {
    if let Json::Array(all) = item { all } else { std::slice::from_ref(item) }
}

impl Node {
    fn is_test(&self) -> bool {
        !matches!(self, Node::Root | Node::Current | Node::Constant(_) | Node::Steps(..))
    }

    fn items(&self, root: &Json, current: &Json) -> Result<Vec<Json>, Failure> {
        Ok(match self {
            Node::Root => vec![root.clone()],
            Node::Current => vec![current.clone()],
            Node::Constant(json) => vec![json.clone()],
            Node::Steps(start, steps) => {
                let mut items = start.items(root, current)?;
                for step in steps {
                    let each = items.iter().map(|item| step.take(item, root));
                    items = each.collect::<Result<Vec<_>, _>>()?.concat();
                    bounded(items.len())?;
                }
                items
            }
            _ => vec![Json::Scalar(self.truth(root, current)?.map_or(Value::Null, Value::Bool))],
        })
    }

    /// `None` is unknown. A comparison is true if it is for any pair. Source: `executePredicate`.
    fn truth(&self, root: &Json, current: &Json) -> Result<Option<bool>, Failure> {
        let decided = |decisive: bool, all: Vec<Option<bool>>| match all.contains(&Some(decisive)) {
            true => Some(decisive),
            false => (!all.contains(&None)).then_some(!decisive),
        };
        let pairwise = |[left, right]: &[Node; 2], test: &dyn Fn(&Json, &Json) -> Option<bool>| {
            let (left, right) = (left.items(root, current)?, right.items(root, current)?);
            let [left, right] =
                [&left, &right].map(|all| Vec::from_iter(all.iter().flat_map(unwrapped)));
            bounded(left.len() * right.len())?;
            Ok(decided(true, left.iter().flat_map(|l| right.iter().map(|r| test(l, r))).collect()))
        };
        match self {
            Node::Compare(op, operands) => pairwise(operands, &|left, right| match (left, right) {
                _ if (*left == Json::NULL) != (*right == Json::NULL) => {
                    Some(*op == Comparison::NotEqual)
                }
                (Json::Scalar(l), Json::Scalar(r)) if type_name(left) == type_name(right) => {
                    Some(op.accepts(l.compare(r, Collation::default())))
                }
                _ => None,
            }),
            Node::StartsWith(operands) => {
                pairwise(operands, &|l, r| Some(l.as_str()?.starts_with(r.as_str()?)))
            }
            Node::Exists(path) => Ok(Some(!path.items(root, current)?.is_empty())),
            Node::Not(test) => Ok(test.truth(root, current)?.map(|truth| !truth)),
            Node::Junction(decisive, tests) => {
                let each = tests.iter().map(|test| test.truth(root, current));
                Ok(decided(*decisive, each.collect::<Result<_, _>>()?))
            }
            _ => Ok(None),
        }
    }
}

impl Step {
    fn take(&self, item: &Json, root: &Json) -> Result<Vec<Json>, Failure> {
        let each = unwrapped(item);
        Ok(match self {
            Step::Key(key) => each.iter().filter_map(|it| it.member(key)).cloned().collect(),
            Step::AllMembers => {
                let objects = each.iter().filter(|it| matches!(it, Json::Object(_)));
                objects.flat_map(Json::children).cloned().collect()
            }
            Step::Elements(ranges) => {
                let inside = |ends: &[i64; 2]| {
                    let [from, to] =
                        ends.map(|at| if at < 0 { at + each.len() as i64 } else { at });
                    (0..)
                        .zip(each)
                        .filter(move |(at, _)| (from..=to).contains(at))
                        .map(|(_, it)| it.clone())
                };
                ranges.iter().flat_map(inside).collect()
            }
            Step::Filter(test) => {
                let mut kept = Vec::new();
                for candidate in each {
                    if test.truth(root, candidate)? == Some(true) {
                        kept.push(candidate.clone());
                    }
                }
                kept
            }
            Step::Size => vec![Json::read(&each.len().to_string(), Postgres)?],
            Step::Type => vec![Json::string(type_name(item))],
        })
    }
}

/// Each method gives `None` for what it does not know.
struct Parser<'a> {
    rest: &'a str,
    variables: &'a Json,
    depth: usize,
    filters: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.trim_ascii_start().strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|it| !test(it)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// A word, or a string without escapes.
    fn name(&mut self) -> Option<&'a str> {
        if !self.rest.starts_with('"') {
            let word = self.take_while(|it| it.is_alphanumeric() || it == '_');
            return word.starts_with(|it: char| !it.is_ascii_digit()).then_some(word);
        }
        let (text, rest) =
            self.rest[1..].split_once('"').filter(|(text, _)| !text.contains('\\'))?;
        self.rest = rest;
        Some(text)
    }

    /// `||` between runs of `&&`.
    fn junction(&mut self, is_or: bool) -> Option<Node> {
        let mut all = Vec::new();
        while all.is_empty() || self.eat(if is_or { "||" } else { "&&" }) {
            all.push(if is_or { self.junction(false)? } else { self.comparison()? });
        }
        if all.len() == 1 {
            all.pop()
        } else {
            all.iter().all(Node::is_test).then_some(Node::Junction(is_or, all))
        }
    }

    /// What follows a `(`.
    fn bracketed(&mut self) -> Option<Node> {
        self.depth += 1;
        let inner = (self.depth < 8).then(|| self.junction(true))??;
        self.depth -= 1;
        self.eat(")").then_some(inner)
    }

    fn comparison(&mut self) -> Option<Node> {
        use Comparison::*;
        if self.eat("!") {
            let test = if self.eat("(") {
                self.bracketed()?
            } else {
                self.operand().filter(|it| matches!(it, Node::Exists(_)))?
            };
            return test.is_test().then(|| Node::Not(test.into()));
        }
        let left = self.operand()?;
        let signs = [
            ("==", Equal),
            ("!=", NotEqual),
            ("<>", NotEqual),
            ("<=", LessOrEqual),
            (">=", GreaterOrEqual),
            ("<", Less),
            (">", Greater),
        ];
        let op = signs.into_iter().find(|(sign, _)| self.eat(sign)).map(|(_, op)| op);
        if op.is_none() && !self.eat("starts with") {
            return Some(left);
        }
        let operands =
            Some(Box::new([left, self.operand()?])).filter(|it| !it.iter().any(Node::is_test))?;
        match op {
            Some(op) => Some(Node::Compare(op, operands)),
            None => matches!(&operands[1], Node::Constant(it) if it.as_str().is_some())
                .then_some(Node::StartsWith(operands)),
        }
    }

    fn operand(&mut self) -> Option<Node> {
        let start = if self.eat("$") {
            match self.rest.starts_with(|it: char| it.is_alphabetic() || it == '"') {
                true => Node::Constant(self.variables.member(self.name()?)?.clone()),
                false => Node::Root,
            }
        } else if self.eat("@") {
            (self.filters > 0).then_some(Node::Current)?
        } else if self.eat("exists") {
            let path = self.eat("(").then(|| self.bracketed())??;
            return (!path.is_test()).then(|| Node::Exists(path.into()));
        } else if self.eat("(") {
            self.bracketed()?
        } else {
            return self.literal().map(|value| Node::Constant(Json::Scalar(value)));
        };
        let mut steps = Vec::new();
        while self.rest.trim_ascii_start().starts_with(['.', '[', '?']) {
            steps.push(self.step()?);
        }
        Some(if steps.is_empty() { start } else { Node::Steps(start.into(), steps) })
    }

    fn literal(&mut self) -> Option<Value> {
        self.eat("");
        if self.rest.starts_with('"') {
            return self.name().map(Value::text);
        }
        match self.take_while(|it| it.is_ascii_alphanumeric() || "-.".contains(it)) {
            "null" => Some(Value::Null),
            word @ ("true" | "false") => Some(Value::Bool(word == "true")),
            digits if simdb_models::value::json::is_valid(digits) => {
                Decimal::parse(digits).map(Value::Decimal)
            }
            _ => None,
        }
    }

    fn step(&mut self) -> Option<Step> {
        Some(if self.eat(".size()") {
            Step::Size
        } else if self.eat(".type()") {
            Step::Type
        } else if self.eat(".*") {
            Step::AllMembers
        } else if self.eat(".") {
            Step::Key(self.name()?.to_owned())
        } else if self.eat("[*]") {
            Step::Elements(vec![[0, -1]])
        } else if self.eat("[") {
            let mut ranges = Vec::new();
            while ranges.is_empty() || self.eat(",") {
                let from = self.index()?;
                ranges.push([from, if self.eat("to ") { self.index()? } else { from }]);
            }
            self.eat("]").then_some(Step::Elements(ranges))?
        } else {
            self.filters += 1;
            let test = (self.eat("?") && self.eat("(")).then(|| self.bracketed())??;
            self.filters -= 1;
            test.is_test().then_some(Step::Filter(test))?
        })
    }

    fn index(&mut self) -> Option<i64> {
        let from_end = self.eat("last");
        if from_end && !self.eat("-") {
            return Some(-1);
        }
        self.eat("");
        let number = i64::from(self.take_while(|it| it.is_ascii_digit()).parse::<u16>().ok()?);
        Some(if from_end { -1 - number } else { number })
    }
}
