//! What is known of a value that comes from the clock or from chance: who got it, what has been added
//! to it, and how finely it tells the time.

use std::collections::BTreeSet;

use simdb_engines::exec::evaluate_row;
use simdb_models::id::StepId;
use simdb_models::profile::Server;
use simdb_models::sql::{Expr, ExprKind, Function, Moment, TimeFunction};
use simdb_models::value::{Interval, Type, Unit, Value};

/// In microseconds, as every length of time here is.
pub(super) const SECOND: i64 = 1_000_000;

/// Who got a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reader {
    /// `None` for the setup and the invariants.
    pub step: Option<StepId>,
    /// `None` for a uuid.
    pub moment: Option<Moment>,
}

/// All that may be true of a value. With no readers, it has nothing to do with the clock or chance.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Taint {
    pub readers: BTreeSet<Reader>,
    /// The lengths of time that were added to it or taken from it. `None` is one that only a run tells.
    pub leases: BTreeSet<Option<i64>>,
    /// The units, above a microsecond, to which it was cut or rounded.
    pub resolutions: BTreeSet<i64>,
    /// Whether it is the distance between two readings.
    pub is_elapsed: bool,
    /// If it has been made a number, the time that 1 stands for.
    unit: Option<i64>,
}

impl Taint {
    pub fn of(reader: Reader) -> Taint {
        Taint { readers: [reader].into(), ..Taint::default() }
    }

    pub fn is_tainted(&self) -> bool {
        !self.readers.is_empty()
    }

    pub fn add(&mut self, other: &Taint) {
        self.readers.extend(&other.readers);
        self.leases.extend(&other.leases);
        self.resolutions.extend(&other.resolutions);
        self.is_elapsed |= other.is_elapsed;
        self.unit = self.unit.max(other.unit);
    }

    /// The same value in a column or an expression of this type.
    pub fn held_in(self, ty: &Type) -> Taint {
        let resolution = match *ty {
            Type::Timestamp { digits, .. } | Type::Time { digits } => {
                SECOND / 10_i64.pow(digits.into())
            }
            Type::Date => Interval::DAY_MICROS,
            Type::Int { .. } => self.unit.unwrap_or(1),
            _ => 1,
        };
        self.cut_to(resolution)
    }

    /// The result of a function of it. `plain` are the arguments that are not tainted.
    pub fn through(
        self,
        function: Function,
        (is_pair, plain): (bool, &[&Expr]),
        server: Server,
    ) -> Taint {
        let factor = || plain.first().and_then(|expr| constant(expr, server)?.as_float());
        let scaled = |scale: fn(f64, f64) -> f64| {
            let unit = self
                .unit
                .zip(factor())
                .map(|(unit, by)| scale(unit as f64, by.abs()).max(1.0) as i64);
            Taint { unit, ..self.clone() }
        };
        match (function, plain) {
            (Function::Subtract, _) if is_pair => Taint { is_elapsed: true, ..self },
            (Function::Add | Function::Subtract, [lease]) if !lease.ty.has_date() => {
                self.shifted_by(lease, server)
            }
            (Function::Multiply, _) => scaled(|unit, factor| unit / factor),
            (Function::Divide | Function::IntegerDivide, _) => {
                scaled(|unit, divisor| unit * divisor)
            }
            (Function::Floor | Function::Ceiling | Function::Round | Function::Truncate, _) => {
                self.held_in(&Type::BIGINT)
            }
            (Function::Time(TimeFunction::Epoch), _) => Taint { unit: Some(SECOND), ..self },
            (Function::Time(TimeFunction::Truncate(unit)), _) => self.cut_to(length(unit)),
            (Function::Time(TimeFunction::Extract(unit)), _) => {
                Taint { unit: Some(length(unit)), ..self.cut_to(length(unit)) }
            }
            (Function::Time(TimeFunction::Difference(unit)), _) => {
                Taint { unit: Some(length(unit)), is_elapsed: self.is_elapsed || is_pair, ..self }
            }
            _ => self,
        }
    }

    /// The value once this length of time has been added to it, or has been compared with it.
    pub fn shifted_by(mut self, lease: &Expr, server: Server) -> Taint {
        let micros = constant(lease, server).and_then(|value| match value {
            Value::Interval(interval) => i64::try_from(interval.length().abs()).ok(),
            // A number that is added to a date counts days.
            number => Some(
                (number.as_float()?.abs() * self.unit.unwrap_or(Interval::DAY_MICROS) as f64)
                    as i64,
            ),
        });
        if micros != Some(0) {
            self.leases.insert(micros);
        }
        self
    }

    fn cut_to(mut self, resolution: i64) -> Taint {
        if self.is_tainted() && resolution > 1 {
            self.resolutions.insert(resolution);
        }
        self
    }
}

fn length(unit: Unit) -> i64 {
    unit.interval().length() as i64
}

/// The expression's value, if it is the same in every run.
fn constant(expr: &Expr, server: Server) -> Option<Value> {
    let varies = |kind: &ExprKind| {
        use ExprKind::{Clock, Column, Effect, Subquery, Variable};
        matches!(kind, Variable(_) | Clock(_) | Column(..) | Effect(..) | Subquery(..))
    };
    (!expr.contains(varies)).then(|| evaluate_row(server, expr, &[], &[]).ok()).flatten()
}
