//! Where a client's transactions begin and end, going by the steps as they are written.

use crate::script::{Role, Step};

/// Follows one client's steps in order, and says which transaction the next one stands in.
///
/// A transaction opens at a BEGIN or, after `SET autocommit = 0`, at the first read or write. It
/// lasts up to the step that [closes](Step::closes) it.
#[derive(Clone, Debug)]
pub struct Boundaries {
    autocommit: bool,
    /// The first step of the open transaction.
    first: Option<Step>,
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
