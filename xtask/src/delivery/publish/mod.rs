//! Uploads sealed release folders to their stores. Each release appears atomically, and its files
//! are uploaded unchanged.

mod batch;
mod candidate;
pub mod preflight;
mod refusals;
mod upload;

pub use self::batch::{Options, publish};
pub use self::candidate::Outcome;
