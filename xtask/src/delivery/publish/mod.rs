//! Puts sealed folders into their stores, each whole or not at all. It changes no file.

mod batch;
mod candidate;
pub mod preflight;
mod refusals;
mod upload;

pub use self::batch::{Options, publish};
pub use self::candidate::Outcome;
