//! Collations in expressions. On PostgreSQL one that a column or a COLLATE names beats the
//! database's, and passes from an operand to the result. Source: `merge_collation_state`.

use simdb_models::error::Failure;
use simdb_models::sql::{CastKind, Expr, ExprKind};
use simdb_models::value::{Alphabet, Collation, Type};

use super::convert::{resolved, wrap};

/// `expr COLLATE name`.
pub fn collate(expr: Expr, alphabet: Alphabet) -> Result<Expr, Failure> {
    let mut expr = resolved(expr);
    if !expr.ty.is_text() {
        return Err(Failure::unmodelled(format!("COLLATE on a value of type {}", expr.ty)));
    }
    let ty = in_alphabet(expr.ty.clone(), alphabet);
    if ty != expr.ty {
        wrap(&mut expr, &ty, CastKind::Implicit);
    }
    Ok(expr)
}

/// MySQL's `expr COLLATE name`. It is written as two casts to one type, which nothing else is, so that
/// [`is_collated`] can tell it from `CAST(… AS CHAR)`.
pub fn mysql_collate(mut expr: Expr, collation: Collation) -> Result<Expr, Failure> {
    if !matches!(expr.ty, Type::Text { .. } | Type::Enum(_) | Type::Json { .. }) {
        return Err(Failure::unmodelled(format!("COLLATE on a value of type {}", expr.ty)));
    }
    wrap(&mut expr, &Type::collated(collation), CastKind::Implicit);
    wrap(&mut expr, &Type::collated(collation), CastKind::Explicit);
    Ok(expr)
}

/// Whether a COLLATE of MySQL's gives this text its collation.
pub(super) fn is_collated(expr: &Expr) -> bool {
    match &expr.kind {
        _ if !expr.ty.is_text() => false,
        ExprKind::Cast(inner, CastKind::Explicit) => {
            inner.ty == expr.ty && matches!(inner.kind, ExprKind::Cast(_, CastKind::Implicit))
        }
        _ => expr.operands().into_iter().any(is_collated),
    }
}

/// The type, with the collation that its operands name, if it is text and they name one.
pub(super) fn derived<'a>(
    ty: Type,
    operands: impl IntoIterator<Item = &'a Type>,
) -> Result<Type, Failure> {
    let alphabets = operands.into_iter().map(|operand| operand.collation().alphabet);
    let mut named = alphabets.filter(|alphabet| matches!(alphabet, Alphabet::Locale(_)));
    match named.next() {
        Some(first) if named.all(|other| other == first) => Ok(in_alphabet(ty, first)),
        Some(_) => Err(Failure::unmodelled("mixing text of different collations")),
        None => Ok(ty),
    }
}

fn in_alphabet(mut ty: Type, alphabet: Alphabet) -> Type {
    match &mut ty {
        Type::Text { collation, .. } => collation.alphabet = alphabet,
        Type::Array(element) => *element = in_alphabet((**element).clone(), alphabet).into(),
        _ => {}
    }
    ty
}
