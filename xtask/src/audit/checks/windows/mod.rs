//! The checks that Windows's rules change.

pub mod linking;
pub mod members;

use super::{Outcome, Subject};

pub fn no_such_rule(_: &Subject) -> Outcome {
    Err("Windows has no such rule")
}
