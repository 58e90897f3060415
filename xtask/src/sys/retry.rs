//! When to try again. This is the policy of every download and every store.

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
/// For `Retry::After`. GitHub's primary rate limit renews each hour.
const STATED_LIMIT: Duration = Duration::from_secs(3660);
const MAX_STATED_PAUSES: u32 = 10;
/// For a request, and for all its retries together, while a person waits.
const INTERACTIVE_LIMIT: Duration = Duration::from_secs(5);

static IS_INTERACTIVE: AtomicBool = AtomicBool::new(false);

/// From now on, this process gives up within seconds.
pub fn make_interactive() {
    IS_INTERACTIVE.store(true, Ordering::Relaxed);
}

/// How long a whole request may take, if there is a limit.
pub fn request_limit() -> Option<Duration> {
    IS_INTERACTIVE.load(Ordering::Relaxed).then_some(INTERACTIVE_LIMIT)
}

/// Runs `attempt` again while it fails in a way that may pass.
pub fn retrying<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut backoff = Backoff::new()?;
    loop {
        match attempt() {
            Err(error) => backoff.wait(error)?,
            done => return done,
        }
    }
}

/// The pauses of one operation. Each is twice the last.
pub struct Backoff {
    next: Duration,
    waited: Duration,
    stated_pauses: u32,
    /// What the user allows, in place of the limits above.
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

    /// Waits before the next attempt, or gives the error back if there should be none.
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
        // A rate limit says nothing of the host's health, so it leaves the allowance for failures.
        if matches!(retry, Retry::After(_)) && self.limit.is_none() {
            self.stated_pauses += 1;
        } else {
            (self.waited, self.next) = (total, LONGEST_PAUSE.min(2 * self.next));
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
