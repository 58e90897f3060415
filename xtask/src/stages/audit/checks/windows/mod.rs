//! The checks that Windows's rules change.

pub mod linking;
pub mod members;
