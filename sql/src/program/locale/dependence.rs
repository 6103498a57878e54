//! Whether a scenario could tell an English database from one whose locale is `C`.
//!
//! It can if it puts strings in order that the two sort otherwise, such as `alice` and `Bob`, or if
//! it changes the case of a letter outside ASCII. A yes doubles the search, so `alice` and `bob` in
//! an index must give no, and so must any strings that are only tested for equality.

use simdb_models::profile::Locale;
use simdb_models::program::Program;
use simdb_models::sql::{
    AggregateFunction, Comparison, Expr, ExprKind, Function, Select, TextFunction,
};
use simdb_models::value::{Alphabet, Collation, Type};

use super::holds_text;
use super::texts::{Place, StoredTexts, Texts, strings_in};

pub fn matters(program: &Program) -> bool {
    let mut uses = Uses::default();
    for id in program.schema.table_ids() {
        let (table, place) = (program.schema.table(id), Place::Row(id));
        let keys = || table.indexes.iter().flat_map(|index| &index.keys).map(|key| &key.expr);
        keys().for_each(|key| uses.sort(place, vec![key]));
        let bounds = table.partition.iter().map(|partition| &partition.condition);
        for expr in table.expressions().chain(bounds) {
            expr.walk(&mut |expr| uses.expr(place, expr));
        }
    }
    for data in program.statements.iter().filter_map(|bound| bound.statement.as_data()) {
        let place = Place::Statement(data);
        data.blocks().for_each(|block| uses.block(place, block));
        data.operations().for_each(|operation| operation.walk(&mut |expr| uses.expr(place, expr)));
    }
    if uses.changes_case && uses.has_other_letters {
        return true;
    }
    if uses.sorted.is_empty() {
        return false;
    }
    let flow = StoredTexts::of(program);
    uses.sorted
        .iter()
        .any(|(place, exprs)| sorts_otherwise(&flow.union(*place, exprs.iter().copied())))
}

/// What a program does with text in the database's collation.
#[derive(Default)]
struct Uses<'a> {
    /// Each group of expressions whose values are put in order.
    sorted: Vec<(Place<'a>, Vec<&'a Expr>)>,
    changes_case: bool,
    /// Some string has a letter outside ASCII that has a capital or is one.
    has_other_letters: bool,
}

fn is_in_database_collation(ty: &Type) -> bool {
    holds_text(ty) && ty.collation().alphabet == Alphabet::CodePoints
}

impl<'a> Uses<'a> {
    fn sort(&mut self, place: Place<'a>, exprs: Vec<&'a Expr>) {
        if exprs.iter().all(|expr| is_in_database_collation(&expr.ty)) {
            self.sorted.push((place, exprs));
        }
    }

    fn expr(&mut self, place: Place<'a>, expr: &'a Expr) {
        use Comparison::{Equal, NotEqual, Same};
        use TextFunction::{Capitalize, LikeAnyCase, Lower, Upper};
        self.changes_case |= expr.ty.collation().ignores_case;
        match &expr.kind {
            ExprKind::Compare { op: Equal | NotEqual | Same, .. } => {}
            ExprKind::Compare { .. } | ExprKind::Call(Function::Greatest | Function::Least, _) => {
                self.sort(place, expr.operands())
            }
            ExprKind::Call(
                Function::Text(Lower | Upper | LikeAnyCase | Capitalize) | Function::Regex(_),
                _,
            ) => self.changes_case = true,
            ExprKind::Literal(value) => {
                let has_case =
                    |it: char| !it.is_ascii() && (it.is_lowercase() || it.is_uppercase());
                self.has_other_letters |=
                    strings_in(value).iter().any(|text| text.contains(has_case));
            }
            _ => {}
        }
    }

    fn block(&mut self, place: Place<'a>, block: &'a Select) {
        let mut keys = Vec::from_iter(block.order_by.iter().map(|key| &key.expr));
        for item in &block.from {
            if let simdb_models::sql::Relation::Windows { .. } = item.relation {
                keys.extend(item.arguments());
            }
        }
        for aggregate in block.grouping.iter().flat_map(|grouping| &grouping.aggregates) {
            use AggregateFunction::{Max, Min};
            keys.extend(aggregate.order_by.iter().map(|key| &key.expr));
            // DISTINCT in an aggregate sorts its input.
            let function = aggregate.function;
            if matches!(function, Min | Max) || aggregate.distinct && function.depends_on_order() {
                keys.extend(aggregate.arguments.first());
            }
        }
        keys.into_iter().for_each(|key| self.sort(place, vec![key]));
    }
}

fn sorts_otherwise(texts: &Texts) -> bool {
    let Texts::Among(in_byte_order) = texts else { return true };
    let english = Collation { alphabet: Alphabet::Locale(Locale::English), ..Collation::default() };
    !in_byte_order.iter().is_sorted_by(|left, right| english.compare(left, right).is_le())
}
