//! Window functions, their windows and their frames.
//!
//! While a block is bound, each call is a column of one more source, as an aggregate is. Then the block is
//! split into [stages](super::stage), with the windows between the two.

use std::cmp::Ordering;

use simdb_models::id::{ColumnId, SourceId};
use simdb_models::profile::Server;
use simdb_models::sort;
use simdb_models::sql::{
    AggregateFunction, CastKind, Expr, ExprKind, FrameEdge, Relation, Select, SortKey, Window,
    WindowCall, WindowFunction,
};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present, reject};
use super::call::Call;
use super::query::MAX_OUTPUTS;
use super::stage::item;
use crate::syntax::POSTGRES;
use crate::typing;

/// The window functions of one query block.
#[derive(Default)]
pub struct Windows {
    named: Vec<(String, Definition)>,
    /// The row of the calls' values, once there is one.
    pub results: Option<SourceId>,
    calls: Vec<(Definition, WindowCall)>,
}

/// What stands in the brackets after OVER.
#[derive(Clone, Default)]
struct Definition {
    partition_by: Vec<SortKey>,
    order_by: Vec<SortKey>,
    frame: Option<[FrameEdge; 2]>,
}

impl Binder<'_> {
    /// Reads a WINDOW clause, and lets the clauses that follow hold window functions.
    pub fn allow_windows(&mut self, clause: &[ast::NamedWindowDefinition]) -> Bound<()> {
        let mut windows = Windows::default();
        for ast::NamedWindowDefinition(ident, written) in clause {
            let (name, ast::NamedWindowExpr::WindowSpec(spec)) = (self.text.name(ident), written)
            else {
                return refuse("a window that is defined without brackets");
            };
            if windows.named.iter().any(|(known, _)| self.text.same(known, &name)) {
                let message = format!("window \"{name}\" is already defined");
                return self.reject_by_server(["42P20", "3591", "4010"], &message);
            }
            let definition = self.definition(spec, &windows)?;
            windows.named.push((name, definition));
        }
        self.scope().windows = Some(windows);
        Ok(())
    }

    pub fn window_call(&mut self, name: &str, call: Call, over: &ast::WindowType) -> Bound<Expr> {
        // The list is taken out of the scope meanwhile, so that a call inside this one is rejected.
        let Some(mut windows) = self.scopes.last_mut().and_then(|scope| scope.windows.take())
        else {
            let in_aggregate = self.scopes.last().is_some_and(|scope| scope.in_aggregate);
            let codes =
                if in_aggregate { ["42803", "3593", "4074"] } else { ["42P20", "3593", "4015"] };
            return self.reject_by_server(codes, "window functions are not allowed here");
        };
        let definition = match over {
            ast::WindowType::NamedWindow(name) => self.named_window(name, &windows)?,
            ast::WindowType::WindowSpec(spec) => self.definition(spec, &windows)?,
        };
        let (function, arguments, ty) = self.window_function(name, call)?;
        self.check_on_mariadb(name, &function, &definition)?;
        let [start, end] =
            definition.frame.clone().unwrap_or([FrameEdge::Partition, FrameEdge::Groups(0)]);
        let bound = WindowCall { function, arguments, start, end };
        let is_it = |(known, call): &(Definition, WindowCall)| {
            *call == bound && known.has_keys_of(&definition)
        };
        let position = windows.calls.iter().position(is_it).unwrap_or_else(|| {
            windows.calls.push((definition, bound));
            windows.calls.len() - 1
        });
        self.check_limit(windows.calls.len(), MAX_OUTPUTS, "window functions in one query")?;
        let results = windows.results.map_or_else(|| self.new_source(0), Ok)?;
        windows.results = Some(results);
        self.scope().windows = Some(windows);
        let value = Expr::column(results, ColumnId(position as u16), ty);
        if self.server == Server::Mariadb && matches!(name, "percent_rank" | "cume_dist") {
            let shown = Type::Decimal { precision: Some(17), scale: Some(10) };
            return Ok(typing::cast(value, shown, CastKind::Explicit, self.server)?);
        }
        Ok(value)
    }

    fn window_function(
        &mut self,
        name: &str,
        call: Call,
    ) -> Bound<(WindowFunction, Vec<Expr>, Type)> {
        use WindowFunction::*;
        if typing::aggregate(name, Vec::new(), self.server).is_some() {
            if call.distinct || !call.order_by.is_empty() {
                let message = "DISTINCT and ORDER BY are not implemented for window functions";
                return self.reject_either(("0A000", message), ("1235", message));
            }
            let aggregate = self.aggregate_call(name, call)?;
            if aggregate.function == AggregateFunction::Join && !self.server.is_postgres() {
                return reject("1235", "GROUP_CONCAT is not supported as a window function");
            }
            let ty = aggregate.ty.clone();
            return Ok((Aggregate(Box::new(aggregate)), Vec::new(), ty));
        }
        let written = call.plain()?;
        let mut arguments = self.exprs(written.iter().copied())?;
        let place = Type::Int { bits: 64, unsigned: self.server == Server::Mysql };
        let one = typing::number("1", self.server)?;
        let (function, ty) = match (name, arguments.len()) {
            ("row_number", 0) => (RowNumber, Some(place)),
            ("rank", 0) => (Rank, Some(place)),
            ("dense_rank", 0) => (DenseRank, Some(place)),
            ("percent_rank", 0) => (PercentRank, Some(Type::DOUBLE)),
            ("cume_dist", 0) => (CumulativeDistribution, Some(Type::DOUBLE)),
            ("ntile", 1) => {
                (Bucket, Some(if self.server.is_postgres() { Type::INT } else { place }))
            }
            ("lag", 1..=3) => (Lag, None),
            ("lead", 1..=3) => (Lead, None),
            ("first_value", 1) | ("nth_value", 2) => (NthValue, None),
            ("last_value", 1) => (LastValue, None),
            _ => return refuse(format!("this call of `{name}` as a window function")),
        };
        let count_at = usize::from(ty.is_none());
        if let Some(count) = arguments.get_mut(count_at) {
            let least = u64::from(!matches!(function, Lag | Lead));
            if !self.server.is_postgres() && whole_number(written[count_at]) < Some(least) {
                return refuse(format!("`{name}` with this count"));
            }
            *count = self.argument(name, count.clone(), &Type::INT)?;
        } else if matches!(function, Lag | Lead | NthValue) {
            arguments.push(one);
        }
        if let [value, _, otherwise] = &mut arguments[..] {
            self.only_on(
                &[Server::Postgres, Server::Mysql],
                &format!("default value in `{name}`"),
            )?;
            typing::unify(&mut [value, otherwise], self.server)?;
        } else if matches!(function, Lag | Lead) {
            arguments.push(typing::null());
        }
        let ty = ty.unwrap_or_else(|| typing::resolved(arguments[0].clone()).ty);
        Ok((function, arguments, ty))
    }

    /// Source: MariaDB, `Item_window_func::fix_fields`.
    fn check_on_mariadb(
        &self,
        name: &str,
        function: &WindowFunction,
        window: &Definition,
    ) -> Bound<()> {
        use WindowFunction::*;
        let ranks = matches!(function, Rank | DenseRank | PercentRank | CumulativeDistribution);
        if self.server != Server::Mariadb {
            Ok(())
        } else if window.frame.is_some() && (ranks || matches!(function, RowNumber | Bucket)) {
            reject("4017", format!("Window frame is not allowed with '{name}'"))
        } else if window.order_by.is_empty() && (ranks || matches!(function, Lag | Lead)) {
            reject("4018", format!("No order list in window specification for '{name}'"))
        } else {
            // It looks for the other row only inside the frame.
            refuse_present(&[(
                window.frame.is_some() && matches!(function, Lag | Lead),
                "a frame for `lag` or `lead`",
            )])
        }
    }

    fn named_window(&self, ident: &ast::Ident, windows: &Windows) -> Bound<Definition> {
        let name = self.text.name(ident);
        match windows.named.iter().find(|(known, _)| self.text.same(known, &name)) {
            Some((_, definition)) => Ok(definition.clone()),
            None if self.server.is_postgres() => {
                reject("42704", format!("window \"{name}\" does not exist"))
            }
            // These two also let a window name one that is defined after it.
            None => refuse(format!("the window `{name}`, which is not defined before its use")),
        }
    }

    fn definition(&mut self, spec: &ast::WindowSpec, windows: &Windows) -> Bound<Definition> {
        let ast::WindowSpec { window_name, partition_by, order_by, window_frame } = spec;
        let mut window = Definition::default();
        if let Some(name) = window_name {
            window = self.named_window(name, windows)?;
            let clashes = [
                (!partition_by.is_empty(), ["42P20", "3581", "4011"]),
                (!order_by.is_empty() && !window.order_by.is_empty(), ["42P20", "3583", "4012"]),
                (window.frame.is_some(), ["42P20", "3582", "4013"]),
            ];
            if let Some((_, codes)) = clashes.into_iter().find(|(clashes, _)| *clashes) {
                return self.reject_by_server(
                    codes,
                    &format!("cannot build on window \"{name}\" in this way"),
                );
            }
        }
        for key in partition_by {
            let (expr, nulls_first) = (self.window_key(key)?, !self.server.is_postgres());
            window.partition_by.push(SortKey { expr, descending: false, nulls_first });
        }
        for key in order_by {
            let expr = self.window_key(&key.expr)?;
            window.order_by.push(self.sort_key(key, expr)?);
        }
        if let Some(frame) = window_frame {
            window.frame = Some(self.frame(frame, &mut window.order_by)?);
        }
        Ok(window)
    }

    fn window_key(&mut self, written: &ast::Expr) -> Bound<Expr> {
        let is_number = whole_number(written).is_some() && !self.server.is_postgres();
        refuse_present(&[(is_number, "a number as a window's key")])?;
        let key = typing::resolved(self.expr(written)?);
        self.check_sortable(&key)?;
        Ok(key)
    }

    fn frame(&mut self, frame: &ast::WindowFrame, order: &mut [SortKey]) -> Bound<[FrameEdge; 2]> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        use ast::WindowFrameUnits::{Groups, Range, Rows};
        let ast::WindowFrame { units, start_bound, end_bound } = frame;
        let end_bound = end_bound.as_ref().unwrap_or(const { &CurrentRow });
        let side = |bound: &ast::WindowFrameBound| match bound {
            Preceding(_) => -1,
            CurrentRow => 0,
            Following(_) => 1,
        };
        if matches!((start_bound, end_bound), (Following(None), _) | (_, Preceding(None)))
            || side(start_bound) > side(end_bound)
        {
            return match self.server {
                Server::Postgres => reject("42P20", "a frame cannot end before it starts"),
                _ => refuse("a frame that ends before it starts"),
            };
        }
        if *units == Groups {
            self.only_on(POSTGRES, "GROUPS")?;
            if order.is_empty() {
                return reject("42P20", "GROUPS mode requires an ORDER BY clause");
            }
        }
        let mut edge = |bound: &ast::WindowFrameBound| {
            let distance = match bound {
                Preceding(None) | Following(None) => return Ok(FrameEdge::Partition),
                CurrentRow => 0,
                Preceding(Some(offset)) | Following(Some(offset)) if *units == Range => {
                    return self.range_limit(order, offset, side(bound) > 0).map(FrameEdge::Value);
                }
                Preceding(Some(offset)) | Following(Some(offset)) => {
                    match whole_number(offset).and_then(|count| i64::try_from(count).ok()) {
                        Some(count) => count * side(bound),
                        None => return refuse("a frame whose size is not a plain number"),
                    }
                }
            };
            Ok(if *units == Rows { FrameEdge::Rows(distance) } else { FrameEdge::Groups(distance) })
        };
        Ok([edge(start_bound)?, edge(end_bound)?])
    }

    /// The value of the sort key that lies `offset` after or before the current row's.
    fn range_limit(
        &mut self,
        order: &mut [SortKey],
        offset: &ast::Expr,
        after: bool,
    ) -> Bound<Expr> {
        let [key] = order else {
            let message = "RANGE with an offset requires exactly one ORDER BY column";
            return self.reject_by_server(["42P20", "3587", "4019"], message);
        };
        let is_plain = |text: &str| !text.contains('-') && !text.to_lowercase().contains("ago");
        let (is_plain, mut distance) = (is_plain(&offset.to_string()), self.expr(offset)?);
        let wide = match (&key.expr.ty, &distance.ty) {
            _ if !is_plain || distance.contains(is_computed) => None,
            (Type::Int { .. }, Type::Int { .. }) => Some(Type::BIGINT),
            (
                Type::Decimal { .. } | Type::Float { .. },
                Type::Int { .. } | Type::Decimal { .. },
            ) => Some(key.expr.ty.clone()),
            (Type::Date | Type::Timestamp { .. }, Type::Interval | Type::Unknown)
                if self.server != Server::Mariadb =>
            {
                if distance.ty == Type::Unknown {
                    distance =
                        typing::cast(distance, Type::Interval, CastKind::Implicit, self.server)?;
                }
                Some(Type::Timestamp { digits: 6, zoned: false })
            }
            _ => None,
        };
        let Some(wide) = wide else { return refuse("a RANGE frame with this key and this offset") };
        key.expr = typing::cast(key.expr.clone(), wide, CastKind::Implicit, self.server)?;
        let current = self.copy(&key.expr)?;
        self.apply(if after == key.descending { "-" } else { "+" }, vec![current, distance])
    }

    /// Takes the block's calls out of its scope. They come grouped by window, in the order of the sorts.
    pub fn take_windows(&mut self, select: &Select) -> Option<BlockWindows> {
        let Windows { results, calls, named: _ } = self.scope().windows.take()?;
        let mut windows: Vec<(Definition, Vec<(usize, WindowCall)>)> = Vec::new();
        for (number, (definition, call)) in calls.into_iter().enumerate() {
            match windows.iter_mut().find(|(known, _)| known.has_keys_of(&definition)) {
                Some((_, calls)) => calls.push((number, call)),
                None => windows.push((definition, vec![(number, call)])),
            }
        }
        if self.server.is_postgres() {
            sort_as_postgres(&mut windows, select);
        }
        let numbers =
            windows.iter().flat_map(|(_, calls)| calls).map(|(number, _)| *number).collect();
        let windows =
            windows.into_iter().map(|(Definition { partition_by, order_by, .. }, calls)| Window {
                partition_by,
                order_by,
                calls: calls.into_iter().map(|(_, call)| call).collect(),
            });
        Some(BlockWindows { results: results?, windows: windows.collect(), numbers })
    }

    /// Puts the windows between the block's two stages. `others` are the rest of the second stage.
    pub fn apply_windows(
        &mut self,
        select: &mut Select,
        BlockWindows { results, mut windows, numbers }: BlockWindows,
        others: Vec<&mut Expr>,
    ) -> Bound<()> {
        let streams = windows.iter().all(|window| window.sort_keys().next().is_none())
            && select.order_by.is_empty()
            && select.limit.is_some();
        refuse_present(&[(
            streams && !select.locks.is_empty(),
            "a locking read with LIMIT and a window that sorts nothing",
        )])?;
        let mut stage = self.first_stage(select)?;
        // An index may give the first window its order, which changes the plan.
        if self.server.is_postgres() {
            stage.block.order_by = windows[0].sort_keys().cloned().collect();
            let repeats_work = |key: &SortKey| key.expr.as_column().is_none();
            if stage.block.order_by.iter().any(repeats_work) {
                stage.block.order_by.clear();
            }
        }
        let mut later = others;
        stage.redirect(windows.iter_mut().flat_map(Window::expressions_mut));
        stage.redirect(later.iter_mut().map(|expr| &mut **expr));
        let (source, width) = (stage.source, stage.block.outputs.len());
        later.extend(select.expressions_mut());
        for expr in later {
            expr.rewrite(&mut |expr| match expr.kind {
                ExprKind::Column(named, number) if named == results => {
                    let position = numbers.iter().position(|known| *known == number.index())?;
                    Some(Expr::column(source, ColumnId((width + position) as u16), expr.ty.clone()))
                }
                _ => None,
            });
        }
        self.source_widths[source.index()] = width + numbers.len();
        select.from =
            vec![item(source, Relation::Windows { input: Box::new(stage.block), windows })];
        Ok(())
    }
}

/// The windows of a block whose clauses are all bound.
pub struct BlockWindows {
    results: SourceId,
    pub windows: Vec<Window>,
    /// For each call of each window in turn, its column in `results`.
    numbers: Vec<usize>,
}

impl Definition {
    fn has_keys_of(&self, other: &Definition) -> bool {
        self.partition_by == other.partition_by && self.order_by == other.order_by
    }
}

/// PostgreSQL numbers the keys as it meets them, and sorts last by those with the lowest numbers, so that
/// ORDER BY may need no sort of its own. Source: `select_active_windows`, `common_prefix_cmp`.
fn sort_as_postgres<T>(windows: &mut [(Definition, T)], select: &Select) {
    let mut met = Vec::from_iter(select.order_by.iter().map(|key| key.expr.clone()));
    met.extend(
        select.grouping.iter().flat_map(|grouping| &grouping.keys).chain(&select.distinct).cloned(),
    );
    for (window, _) in &*windows {
        met.extend(window.order_by.iter().chain(&window.partition_by).map(|key| key.expr.clone()));
    }
    let numbered = |window: &Definition| -> Vec<_> {
        let number = |key: &SortKey| met.iter().position(|known| *known == key.expr);
        let keys = window.partition_by.iter().chain(&window.order_by);
        keys.map(|key| (number(key), key.descending, key.nulls_first)).collect()
    };
    let later_first = |left: &Definition, right: &Definition| -> Ordering {
        numbered(right).cmp(&numbered(left))
    };
    sort::by(windows, |(left, _), (right, _)| later_first(left, right));
}

fn is_computed(kind: &ExprKind) -> bool {
    use ExprKind::{Column, Effect, Subquery, Variable};
    matches!(kind, Column(..) | Effect(..) | Subquery(..) | Variable(_))
}

fn whole_number(written: &ast::Expr) -> Option<u64> {
    match written {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
            digits.parse().ok()
        }
        _ => None,
    }
}
