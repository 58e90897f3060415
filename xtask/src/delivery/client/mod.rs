//! The consumer's side: detect the GPU, pick a release, install it.

mod choose;
mod delta;
pub mod detect;
mod diagnose;
mod fetch;
mod install;
mod keys;
mod receipt;
mod status;
mod uninstall;
mod update;
mod wanted;

pub use self::diagnose::diagnose;
pub use self::install::{Install, Outcome};
pub use self::receipt::Receipt;
pub use self::status::{State, status};
pub use self::uninstall::uninstall;
pub use self::wanted::Wanted;
