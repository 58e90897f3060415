//! General infrastructure: errors, output, files, processes, the cache, HTTP and gpg. Nothing here
//! knows what a release is.

pub mod cache;
pub mod download;
pub mod error;
pub mod exec;
pub mod files;
pub mod http;
pub mod interrupt;
pub mod json;
pub mod net;
pub mod offline;
pub mod openpgp;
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

/// Declares a static regular expression, which is compiled on first use.
macro_rules! pattern {
    ($name:ident = $text:expr) => {
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"));
    };
}
pub(crate) use pattern;

/// Reads an environment variable. An empty value counts as unset, because CI systems pass an
/// undefined variable as an empty one.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
