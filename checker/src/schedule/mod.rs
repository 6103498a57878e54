//! One schedule.
