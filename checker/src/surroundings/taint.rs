//! What is known of a value that comes from the clock or from chance: who got it, what has been added
//! to it, and how finely it tells the time.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_engines::exec::evaluate_row;
use simdb_models::id::StepId;
use simdb_models::profile::Server;
use simdb_models::sql::{Expr, ExprKind, Function, Moment, TimeFunction};
use simdb_models::value::{Interval, Type, Unit, Value};

/// In microseconds, as every length of time here is.
pub(super) const SECOND: i64 = 1_000_000;

/// A column that is extended again and again has ever more offsets. Past this many, any is possible.
const MOST_OFFSETS: usize = 4;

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
    /// How far it can lie from its reading, after all that was added to it and taken from it. `None` is
    /// a distance that only a run tells.
    offsets: BTreeSet<Option<i64>>,
    /// How much time must pass between two readings for a comparison of such values to turn.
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
        Taint { readers: [reader].into(), offsets: [Some(0)].into(), ..Taint::default() }
    }

    pub fn is_tainted(&self) -> bool {
        !self.readers.is_empty()
    }

    pub fn add(&mut self, other: &Taint) {
        self.readers.extend(&other.readers);
        self.offsets.extend(&other.offsets);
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

    /// Both values, once they have been compared with each other.
    pub fn meeting(&self, other: &Taint) -> Taint {
        let mut both = self.clone();
        both.add(other);
        both.leases.extend(self.minus(other).lengths());
        both
    }

    /// The time from `other` to this.
    pub fn minus(&self, other: &Taint) -> Taint {
        let pairs = self.offsets.iter().cartesian_product(&other.offsets);
        let offsets = pairs.map(|(own, other)| Some((*own)?.saturating_sub((*other)?)));
        let mut both = self.clone();
        both.add(other);
        Taint { is_elapsed: true, ..both }.with_offsets(offsets.collect())
    }

    /// An elapsed time, once it has been compared with this limit.
    pub fn limited_by(&self, limit: &Expr, server: Server) -> Taint {
        let mut compared = self.clone();
        compared.leases.extend(self.shifted(-1, limit, server).lengths());
        compared
    }

    /// The result of a function of it. `plain` are the other arguments, which are not tainted.
    pub fn through(self, function: Function, plain: &[&Expr], server: Server) -> Taint {
        let factor = || plain.first().and_then(|expr| constant(expr, server)?.as_float());
        let scaled = |scale: fn(f64, f64) -> f64| {
            let unit = self
                .unit
                .zip(factor())
                .map(|(unit, by)| scale(unit as f64, by.abs()).max(1.0) as i64);
            Taint { unit, ..self.clone() }
        };
        match (function, plain) {
            (Function::Add, [lease]) if !lease.ty.has_date() => self.shifted(1, lease, server),
            (Function::Subtract, [lease]) if !lease.ty.has_date() => {
                self.shifted(-1, lease, server)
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
                Taint { unit: Some(length(unit)), ..self }
            }
            _ => self,
        }
    }

    /// The value once a length of time has been added to it with this sign.
    fn shifted(&self, sign: i64, by: &Expr, server: Server) -> Taint {
        let micros = constant(by, server).and_then(|value| match value {
            Value::Interval(interval) => i64::try_from(interval.length()).ok(),
            // A number that is added to a date counts days.
            number => {
                Some((number.as_float()? * self.unit.unwrap_or(Interval::DAY_MICROS) as f64) as i64)
            }
        });
        let shift =
            |offset: &Option<i64>| Some((*offset)?.saturating_add(micros?.saturating_mul(sign)));
        self.clone().with_offsets(self.offsets.iter().map(shift).collect())
    }

    fn with_offsets(self, offsets: BTreeSet<Option<i64>>) -> Taint {
        Taint {
            offsets: if offsets.len() > MOST_OFFSETS { [None].into() } else { offsets },
            ..self
        }
    }

    fn lengths(self) -> impl Iterator<Item = Option<i64>> {
        self.offsets
            .into_iter()
            .map(|offset| offset.map(i64::saturating_abs))
            .filter(|length| *length != Some(0))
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
