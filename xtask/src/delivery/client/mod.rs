//! The user's side: detects the GPU, picks a release and installs it.

mod choose;
mod delta;
mod diagnose;
mod fetch;
mod install;
mod keys;
mod receipt;
mod status;
mod update;
pub mod wanted;

pub use self::diagnose::{Installed, diagnose};
pub use self::install::{Install, Outcome, uninstall};
pub use self::receipt::Receipt;
pub use self::status::{State, status};
pub use self::wanted::Wanted;
