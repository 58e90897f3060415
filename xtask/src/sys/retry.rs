//! The retry policy that every download, git fetch and store shares. Each wait is announced.
//!
//! - A lost connection, HTTP 408 or 429, or a server error may be a brief outage. The pause starts
//!   at 0.25 s and doubles up to 60 s, for 5 minutes in total.
//! - A host that has never answered is probably misspelt, so it gets only 8 s in total.
//! - `Retry-After` and GitHub's rate limit are obeyed for up to an hour, and up to ten times.
//! - An interactive command such as `status` gives up after 5 s, because a person is waiting.
//!
//! `CROSSDOCK_RETRY_SECONDS` sets the total wait for one operation, and 0 turns retries off.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::sys::error::{Error, Result, Retry, cannot_run};
use crate::sys::ui;

/// Sets how many seconds one operation may spend waiting.
const VARIABLE: &str = "CROSSDOCK_RETRY_SECONDS";

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The total wait for `Retry::ForSeconds`.
const BRIEF_LIMIT: Duration = Duration::from_secs(8);
/// The total wait for `Retry::ForMinutes`.
const LONG_LIMIT: Duration = Duration::from_secs(300);
/// The longest wait for `Retry::After`. GitHub's primary rate limit resets every hour.
const STATED_LIMIT: Duration = Duration::from_secs(3660);
const MAX_STATED_PAUSES: u32 = 10;
/// In interactive mode, the limit for one request, and also for all its retries together.
const INTERACTIVE_LIMIT: Duration = Duration::from_secs(5);

static IS_INTERACTIVE: AtomicBool = AtomicBool::new(false);

/// Makes every later network operation of this process give up within seconds.
pub fn make_interactive() {
    IS_INTERACTIVE.store(true, Ordering::Relaxed);
}

/// How long a whole request may take, if there is a limit.
pub fn request_limit() -> Option<Duration> {
    IS_INTERACTIVE.load(Ordering::Relaxed).then_some(INTERACTIVE_LIMIT)
}

/// Calls `attempt` until it succeeds, fails permanently, or runs out of retries.
pub fn retrying<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut backoff = Backoff::new()?;
    loop {
        match attempt() {
            Err(error) => backoff.wait(error)?,
            done => return done,
        }
    }
}

/// The exponential backoff of one operation.
pub struct Backoff {
    next: Duration,
    waited: Duration,
    stated_pauses: u32,
    /// The total wait from `CROSSDOCK_RETRY_SECONDS`, which overrides the default limits.
    limit: Option<Duration>,
    deadline: Option<Instant>,
}

impl Backoff {
    pub fn new() -> Result<Self> {
        let seconds = |text: String| {
            text.trim().parse().map(Duration::from_secs).map_err(|_| {
                cannot_run!("{VARIABLE} is {text:?}")
                    .help("set it to a number of seconds, or unset it")
            })
        };
        Ok(Self::with_limit(super::variable(VARIABLE).map(seconds).transpose()?))
    }

    fn with_limit(limit: Option<Duration>) -> Self {
        let deadline = request_limit().map(|limit| Instant::now() + limit);
        Self { next: FIRST_PAUSE, waited: Duration::ZERO, stated_pauses: 0, limit, deadline }
    }

    /// Sleeps before the next attempt, or returns the error if it must not be retried.
    pub fn wait(&mut self, error: Error) -> Result<()> {
        let Some(pause) = error.retry().and_then(|retry| self.pause(retry)) else {
            return Err(error.permanent());
        };
        let why = match error.retry() {
            Some(Retry::After(_)) => "for a rate limit",
            _ => "before trying again",
        };
        ui::step("Waiting", format!("{} s {why}: {}", pause.as_secs_f32(), error.cause()));
        std::thread::sleep(pause);
        Ok(())
    }

    fn pause(&mut self, retry: Retry) -> Option<Duration> {
        let pause = match retry {
            Retry::After(stated) => stated.max(FIRST_PAUSE),
            _ => self.next,
        };
        let total = self.waited.saturating_add(pause);
        let is_allowed = match (retry, self.limit) {
            (Retry::ForSeconds, limit) => total <= BRIEF_LIMIT.min(limit.unwrap_or(BRIEF_LIMIT)),
            (_, Some(limit)) => total <= limit,
            (Retry::ForMinutes, None) => total <= LONG_LIMIT,
            (Retry::After(_), None) => {
                pause <= STATED_LIMIT && self.stated_pauses < MAX_STATED_PAUSES
            }
        };
        let time_left = self.deadline.map(|end| end.saturating_duration_since(Instant::now()));
        if !is_allowed || time_left.is_some_and(|left| left < pause) {
            return None;
        }
        // A rate limit is not a failure of the host, so its wait does not count against the total.
        if matches!(retry, Retry::After(_)) && self.limit.is_none() {
            self.stated_pauses += 1;
        } else {
            self.waited = total;
            self.next = LONGEST_PAUSE.min(2 * self.next);
        }
        Some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(retry: Retry, limit: Option<u64>) -> Vec<f32> {
        let mut backoff = Backoff::with_limit(limit.map(Duration::from_secs));
        std::iter::from_fn(|| backoff.pause(retry)).map(|pause| pause.as_secs_f32()).collect()
    }

    #[test]
    fn pauses_double_for_minutes_or_for_seconds_and_a_stated_one_is_kept() {
        let long = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0, 60.0];
        assert_eq!(pauses(Retry::ForMinutes, None), long);
        assert_eq!(pauses(Retry::ForSeconds, None), long[..5]);
        assert_eq!(pauses(Retry::ForMinutes, Some(1)), long[..2]);
        assert_eq!(pauses(Retry::After(Duration::from_secs(900)), None), [900.0; 10]);
        assert!(pauses(Retry::After(Duration::MAX), None).is_empty());
        assert!(pauses(Retry::After(Duration::from_secs(9)), Some(8)).is_empty());
    }
}
