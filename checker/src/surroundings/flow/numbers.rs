//! The numbers that `random()` draws may be stored and shown, but may decide nothing.
//!
//! A search cannot try them all, so the model gives one. That is right for a column such as
//! `shuffle_key DEFAULT random()`, which the scenario never looks at, and would hide schedules for
//! `WHERE random() < 0.1`. The same taint analysis as for the clock tells the two apart.
//!
//! Triggers pass whole rows about, and test their other fields. So that those stay clean, a field counts
//! as tainted only if such a number has been put at its position in a record of its width.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::SourceId;
use simdb_models::program::Program;
use simdb_models::sql::{Effect, Expr, ExprKind, Function};
use simdb_models::value::Type;

use super::routines::Held;
use super::{Flow, Source, Taint, Walk};
use crate::statements::has_effect;

impl Flow {
    /// Where the numbers that statements draw can get to.
    pub fn of_random_numbers(program: &Program) -> Flow {
        Flow::of(program, Source::Number)
    }

    /// If so, a run that draws a number is refused. Invariants get no surroundings, so there it is refused now.
    pub(in crate::surroundings) fn chance_decides(program: &Program) -> Result<bool, Diagnostic> {
        for (invariant, id) in program.script.invariants.iter().zip(&program.invariants) {
            if has_effect(program, *id, |effect| effect == Effect::RandomNumber) {
                return Err(Diagnostic::unmodelled(
                    &invariant.sql.span,
                    "random() in an invariant",
                ));
            }
        }
        let Flow { ordered, equated, meets_constants, decides, .. } =
            Flow::of_random_numbers(program);
        Ok(decides || meets_constants || ordered.is_tainted() || equated.is_tainted())
    }
}

impl Walk<'_> {
    pub(super) fn decide(&mut self, taint: &Taint) {
        self.flow.decides |= self.source == Source::Number && taint.is_tainted();
    }

    /// A condition decides. So does a record that is parsed out of a number, whose fields are not known.
    pub(super) fn note_use(&mut self, expr: &Expr, taint: &Taint) {
        let holds_record = |ty: &Type| match ty {
            Type::Array(item) => !item.fields().is_empty(),
            other => !other.fields().is_empty(),
        };
        let is_parsed = || match &expr.kind {
            ExprKind::Cast(from, _) => !holds_record(&from.ty),
            kind => matches!(kind, ExprKind::Call(Function::Json(_), _)),
        };
        if expr.ty == Type::Bool || holds_record(&expr.ty) && is_parsed() {
            self.decide(taint);
        }
    }

    pub(super) fn record(&mut self, fields: Vec<Taint>) -> Held {
        let width = fields.len();
        let tainted =
            (0..width).filter(|at| self.source == Source::Number && fields[*at].is_tainted());
        self.flow.fields.extend(tainted.map(|at| (width, at)));
        Held::of_row(fields)
    }

    pub(super) fn may_be_in_field(&self, width: usize, position: usize) -> bool {
        self.source != Source::Number || self.flow.fields.contains(&(width, position))
    }

    /// Whether a scan may follow a partial index. Its conditions must name a column that the predicate does.
    pub(super) fn may_imply(
        &self,
        conditions: &[&Expr],
        predicate: &Expr,
        source: SourceId,
    ) -> bool {
        let is_named = |kind: &ExprKind| match *kind {
            ExprKind::Column(_, column) => conditions
                .iter()
                .any(|condition| condition.contains(|it| *it == ExprKind::Column(source, column))),
            _ => false,
        };
        self.source != Source::Number || predicate.contains(is_named)
    }
}
