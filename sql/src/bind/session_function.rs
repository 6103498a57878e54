//! The functions of MySQL and MariaDB on a session's named locks and on its previous statement.

use simdb_models::sql::{CastKind, Effect, Expr, ExprKind, NamedLockCall};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound};
use crate::typing;

impl Binder<'_> {
    /// `None` if the name is not that of such a function.
    pub fn session_function(
        &mut self,
        name: &str,
        arguments: &[&ast::Expr],
    ) -> Bound<Option<Expr>> {
        let effect = match (name, arguments) {
            ("row_count", []) => Effect::RowCount,
            ("get_lock", [_, _]) => Effect::NamedLock(NamedLockCall::Get),
            ("release_lock", [_]) => Effect::NamedLock(NamedLockCall::Release),
            ("release_all_locks", []) => Effect::NamedLock(NamedLockCall::ReleaseAll),
            ("is_free_lock", [_]) => Effect::NamedLock(NamedLockCall::IsFree),
            _ => return Ok(None),
        };
        let mut bound = Vec::new();
        for (argument, ty) in arguments.iter().zip([Type::text(self.server), Type::DOUBLE]) {
            let argument = self.expr(argument)?;
            bound.push(typing::cast(argument, ty, CastKind::Implicit, self.server)?);
        }
        Ok(Some(Expr { kind: ExprKind::Effect(effect, bound), ty: Type::BIGINT }))
    }
}
