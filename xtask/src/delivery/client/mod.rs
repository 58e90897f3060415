//! The consumer's side: detect the GPU, pick a release, install it.

mod choose;
mod delta;
mod fetch;
mod install;
mod keys;
mod receipt;
mod status;
mod update;
pub mod wanted;

pub use self::install::{Install, Outcome, uninstall};
pub use self::receipt::Receipt;
pub use self::status::{State, diagnose, status};
pub use self::wanted::Wanted;
