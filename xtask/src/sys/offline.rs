//! `--offline`: a download fails immediately, without waiting for network timeouts.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::sys::error::{Result, cannot_run};

static IS_OFFLINE: AtomicBool = AtomicBool::new(false);

/// Forbids downloads for the rest of this process.
pub fn begin() {
    IS_OFFLINE.store(true, Ordering::Relaxed);
}

pub fn is_on() -> bool {
    IS_OFFLINE.load(Ordering::Relaxed)
}

/// Fails in offline mode. Call it before requesting `what` from a server.
pub fn forbid(what: impl Display) -> Result<()> {
    if !is_on() {
        return Ok(());
    }
    Err(cannot_run!("{what} is not in the cache, and --offline forbids downloads")
        .help("run `fetch` first, with the same recipes, options and cache"))
}
