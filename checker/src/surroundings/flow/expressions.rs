//! Follows those values through an expression, and notes where two of them meet.

use simdb_models::sql::{Comparison, Effect, Expr, ExprKind, Function, SubqueryTest, TimeFunction};

use super::{Reader, Source, Taint, Walk};

impl Walk<'_> {
    pub(super) fn order(&mut self, key: &Expr) {
        let taint = self.value(key);
        self.flow.ordered.add(&taint.meeting(&taint));
    }

    pub(super) fn equate(&mut self, key: &Expr) {
        let taint = self.value(key);
        self.flow.equated.add(&taint);
    }

    pub(super) fn any_of<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Taint {
        let mut all = Taint::default();
        exprs.into_iter().for_each(|expr| all.add(&self.value(expr)));
        all
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Taint {
        let taint = match &expr.kind {
            kind if self.source.gives(kind) => {
                let moment = if let ExprKind::Clock(moment) = kind { Some(*moment) } else { None };
                Taint::of(Reader { step: self.step, moment })
            }
            ExprKind::Variable(_) => self.held(expr).whole(),
            ExprKind::Call(Function::Field(position), record) => {
                let (width, position) = (record[0].ty.fields().len(), usize::from(*position));
                let taint = self.held(&record[0]).field(position);
                if self.may_be_in_field(width, position) { taint } else { Taint::default() }
            }
            ExprKind::Call(Function::Record, fields) if self.source == Source::Number => {
                let fields = Vec::from_iter(fields.iter().map(|field| self.value(field)));
                self.record(fields).whole()
            }
            ExprKind::Effect(Effect::Call { routine, .. }, arguments) => {
                self.call_routine(*routine, arguments).whole()
            }
            ExprKind::Column(source, id) => self
                .sources
                .get(source)
                .and_then(|row| row.get(id.index()))
                .cloned()
                .unwrap_or_default(),
            ExprKind::Compare { op, left, right, .. } => self.compare(*op, left, right),
            ExprKind::In { value, list, .. } => {
                list.iter().for_each(|item| _ = self.compare(Comparison::Equal, value, item));
                Taint::default()
            }
            ExprKind::Subquery(test, select) => {
                let columns = self.query(select);
                match test {
                    SubqueryTest::Scalar => columns.into_iter().next().unwrap_or_default(),
                    SubqueryTest::Exists => Taint::default(),
                    SubqueryTest::Any { row, condition } => {
                        self.sources.insert(*row, columns);
                        self.value(condition)
                    }
                }
            }
            ExprKind::Call(function, arguments) => self.call(*function, arguments),
            ExprKind::IsNull(operand) => {
                self.value(operand);
                Taint::default()
            }
            ExprKind::Effect(Effect::SetUserVariable | Effect::SetCustomSetting, arguments) => {
                let taint = self.any_of(arguments);
                self.flow.user_variables.add(&taint);
                taint
            }
            ExprKind::Effect(Effect::UserVariable(_) | Effect::CustomSetting, _) => {
                self.flow.user_variables.clone()
            }
            ExprKind::Effect(Effect::TimeOrderedUuid, time) => self.any_of(time),
            // No step receives the message.
            ExprKind::Effect(Effect::Notify, arguments) if self.source == Source::Number => {
                self.any_of(arguments);
                Taint::default()
            }
            // An advisory lock's key meets those of other clients.
            ExprKind::Effect(_, arguments) => {
                arguments.iter().for_each(|argument| self.equate(argument));
                Taint::default()
            }
            _ => self.any_of(expr.operands()),
        };
        self.note_use(expr, &taint);
        taint.held_in(&expr.ty)
    }

    fn compare(&mut self, op: Comparison, left: &Expr, right: &Expr) -> Taint {
        let (own, other) = (self.value(left), self.value(right));
        let is_equality = matches!(op, Comparison::Equal | Comparison::NotEqual | Comparison::Same);
        let constant = match (own.is_tainted(), other.is_tainted()) {
            (false, false) => return own,
            (true, true) => None,
            (true, false) => Some(right),
            (false, true) => Some(left),
        };
        let both = own.meeting(&other);
        match constant {
            None if is_equality => self.flow.equated.add(&both),
            None => self.flow.ordered.add(&both),
            Some(limit) if both.is_elapsed => {
                self.flow.ordered.add(&both.limited_by(limit, self.program.server()))
            }
            Some(_) if self.source == Source::Uuid && !is_equality => self.flow.ordered.add(&both),
            Some(_) => self.flow.meets_constants = true,
        }
        Taint::default()
    }

    fn call(&mut self, function: Function, arguments: &[Expr]) -> Taint {
        let (mut tainted, mut plain) = (Vec::new(), Vec::new());
        for argument in arguments {
            let taint = self.value(argument);
            if taint.is_tainted() { tainted.push(taint) } else { plain.push(argument) }
        }
        if matches!(function, Function::Divide | Function::Modulo) && self.source == Source::Number
        {
            self.equate(&arguments[1]);
        }
        let picks = matches!(function, Function::Greatest | Function::Least | Function::NullIf);
        let all = match (function, &tainted[..]) {
            (_, []) => return Taint::default(),
            (Function::Subtract, [to, from])
            | (Function::Time(TimeFunction::Difference(_)), [from, to]) => to.minus(from),
            (_, [first, rest @ ..]) => {
                rest.iter().fold(first.clone(), |all, next| all.meeting(next))
            }
        };
        self.flow.meets_constants |= picks && !plain.is_empty();
        if picks && tainted.len() > 1 {
            self.flow.ordered.add(&all);
        }
        all.through(function, &plain, self.program.server())
    }
}
