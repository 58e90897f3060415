//! The consumer's side: detect the GPU, pick a release, install it.

mod choose;
pub mod detect;
mod diagnose;
mod install;
mod receipt;
mod status;
mod uninstall;
mod update;
mod wanted;

pub use self::diagnose::diagnose;
pub use self::install::Install;
pub use self::receipt::Receipt;
pub use self::status::{State, status};
pub use self::uninstall::uninstall;
pub use self::wanted::Wanted;
