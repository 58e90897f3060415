//! With `--offline`, a download is an error at once, and not after the network's timeouts.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::sys::error::{Result, cannot_run};

static IS_OFFLINE: AtomicBool = AtomicBool::new(false);

/// From now on, this process downloads nothing.
pub fn begin() {
    IS_OFFLINE.store(true, Ordering::Relaxed);
}

pub fn is_on() -> bool {
    IS_OFFLINE.load(Ordering::Relaxed)
}

/// To be called before `what` is asked of a server.
pub fn forbid(what: impl Display) -> Result<()> {
    if !is_on() {
        return Ok(());
    }
    Err(cannot_run!("{what} is not in the cache, and --offline forbids downloads")
        .help("run `fetch` first, with the same recipes, options and cache"))
}
