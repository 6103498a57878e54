//! Where a client's transactions begin and end, going by the steps as they are written.

use crate::script::{Role, Step};

/// Follows one client's steps in order, and says which transaction the next one stands in.
///
/// A transaction opens at a BEGIN or, after `SET autocommit = 0`, at the first read or write. It
/// lasts up to the step that [closes](Step::closes) it. One that no BEGIN opened also ends when
/// autocommit is switched on again.
#[derive(Clone, Debug)]
pub struct Boundaries {
    /// The session's setting, after the steps so far.
    autocommit: bool,
    /// The first step of the open transaction.
    first: Option<Step>,
    /// The BEGIN of the open transaction, if it has had one.
    begin: Option<Step>,
}

impl Default for Boundaries {
    fn default() -> Boundaries {
        Boundaries { autocommit: true, first: None, begin: None }
    }
}

impl Boundaries {
    /// Whether the next step stands in a transaction that an earlier step opened.
    pub fn is_open(&self) -> bool {
        self.first.is_some()
    }

    /// The BEGIN that the next step stands under, if it stands under one.
    pub fn begin(&self) -> Option<&Step> {
        self.begin.as_ref()
    }

    /// Whether this step, coming next, is a transaction of its own.
    pub fn runs_alone(&self, step: &Step) -> bool {
        !self.is_open() && self.autocommit && step.role != Role::Begin
    }

    /// Moves past the step.
    pub fn pass(&mut self, step: &Step) {
        if let Role::SetAutocommit(on) = step.role {
            self.autocommit = on;
            self.first.take_if(|_| on && self.begin.is_none());
        }
        let is_begin = step.role == Role::Begin;
        let opens_implicitly = !self.autocommit && matches!(step.role, Role::Read | Role::Write);
        for (opener, opens) in
            [(&mut self.first, is_begin || opens_implicitly), (&mut self.begin, is_begin)]
        {
            match opener {
                None if opens => *opener = Some(step.clone()),
                Some(first) if step.closes(first) => *opener = None,
                _ => {}
            }
        }
    }

    /// Ends the open transaction before its closing step, as an error does in a run.
    pub fn end_early(&mut self) {
        (self.first, self.begin) = (None, None);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::diagnostic::{SourceFile, Span};
    use crate::id::ClientId;
    use crate::script::Sql;

    const COMMIT: Role = Role::Commit { chain: false };
    const ROLLBACK: Role = Role::Rollback { chain: false };

    fn sql(text: &str) -> Sql {
        let file = Arc::new(SourceFile { name: "test.sql".into(), text: text.into() });
        Sql { text: text.into(), span: Span::whole(&file), variables: Vec::new() }
    }

    fn step(role: Role) -> Step {
        Step::new(ClientId(0), sql("…"), role)
    }

    fn step_if(role: Role, condition: &str) -> Step {
        Step { condition: Some(sql(condition)), ..step(role) }
    }

    fn after(steps: &[Step]) -> Boundaries {
        let mut boundaries = Boundaries::default();
        steps.iter().for_each(|step| boundaries.pass(step));
        boundaries
    }

    #[test]
    fn with_autocommit_a_statement_outside_begin_is_its_own_transaction() {
        let boundaries = after(&[step(Role::Write)]);
        assert!(!boundaries.is_open());
        assert!(boundaries.runs_alone(&step(Role::Read)));
        assert!(!boundaries.runs_alone(&step(Role::Begin)));
    }

    #[test]
    fn a_transaction_lasts_from_begin_to_commit_or_rollback() {
        for end in [COMMIT, ROLLBACK] {
            let mut boundaries = after(&[Role::Begin, Role::Write, Role::Other].map(step));
            assert!(boundaries.is_open() && !boundaries.runs_alone(&step(Role::Read)));
            assert_eq!(boundaries.begin().map(|begin| begin.role), Some(Role::Begin));
            boundaries.pass(&step(end));
            assert!(!boundaries.is_open() && boundaries.begin().is_none());
        }
    }

    #[test]
    fn without_autocommit_the_first_read_or_write_opens_a_transaction() {
        let mut boundaries = after(&[Role::SetAutocommit(false), Role::Other].map(step));
        for first in [Role::Read, Role::Write] {
            assert!(!boundaries.is_open() && !boundaries.runs_alone(&step(first)));
            boundaries.pass(&step(first));
            assert!(boundaries.is_open() && boundaries.begin().is_none());
            boundaries.pass(&step(COMMIT));
        }
        boundaries.pass(&step(Role::Write));
        boundaries.pass(&step(Role::SetAutocommit(true)));
        assert!(boundaries.runs_alone(&step(Role::Write)));
    }

    #[test]
    fn a_conditional_end_closes_only_a_transaction_with_the_same_condition() {
        assert!(after(&[step(Role::Begin), step_if(ROLLBACK, ":n = 0")]).is_open());
        assert!(after(&[step_if(Role::Begin, ":n = 1"), step_if(COMMIT, ":n = 0")]).is_open());
        assert!(!after(&[step_if(Role::Begin, ":n = 0"), step_if(COMMIT, ":n = 0")]).is_open());
    }

    #[test]
    fn an_early_end_closes_the_transaction_and_keeps_the_autocommit_setting() {
        let mut boundaries = after(&[Role::SetAutocommit(false), Role::Begin].map(step));
        boundaries.end_early();
        assert!(!boundaries.is_open() && boundaries.begin().is_none());
        assert!(!boundaries.runs_alone(&step(Role::Read)));
    }
}
