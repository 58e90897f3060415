//! What any program needs: errors, output, files, processes, the cache, HTTP and gpg. Nothing here
//! knows what a release is.

pub mod cache;
pub mod download;
pub mod error;
pub mod exec;
pub mod files;
pub mod interrupt;
pub mod json;
pub mod net;
pub mod offline;
pub mod openpgp;
mod pattern;
pub mod platform;
pub mod pypi;
pub mod redact;
pub mod retry;
pub mod types;
pub mod ui;

pub use self::cache::Cache;
pub use self::error::{Error, Result};
pub(crate) use self::error::{cannot_run, fault};
pub use self::exec::Command;
pub use self::files::Scratch;
pub(crate) use self::pattern::pattern;

/// An environment variable, unless it is empty, which is how CI systems leave one unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
