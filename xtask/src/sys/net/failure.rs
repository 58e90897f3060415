//! Which failures of HTTP may pass, and how soon.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use ureq::Body;
use ureq::http::Response;
use url::Url;

use crate::sys::error::Retry;

/// The hosts that have answered this process.
static REACHED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

/// Gives a failed request its retry. A host that has never answered is likely misspelt, or outside
/// this network, and that must not take minutes to find out.
pub fn classify(
    url: &Url,
    outcome: Result<Response<Body>, ureq::Error>,
) -> Result<Response<Body>, (ureq::Error, Retry)> {
    let host = url.origin().ascii_serialization();
    let mut reached = REACHED.lock().unwrap_or_else(PoisonError::into_inner);
    let was_dropped = |error: &ureq::Error| {
        use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        matches!(error, ureq::Error::Io(error) if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof))
    };
    match outcome {
        Ok(response) => {
            reached.insert(host);
            Ok(response)
        }
        Err(error) if reached.contains(&host) || was_dropped(&error) => {
            Err((error, Retry::ForMinutes))
        }
        Err(error) => Err((error, Retry::ForSeconds)),
    }
}

/// `None` if the same request would get the same refusal. `said` is the body.
pub fn retry_for(response: &Response<Body>, said: &str) -> Option<Retry> {
    let number = |name| header(response, name)?.trim().parse::<u64>().ok();
    let until = |second: i64| {
        u64::try_from(second.saturating_sub(Timestamp::now().as_second())).unwrap_or(0) + 1
    };
    let date = || {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        Some(until(parser.parse_timestamp(header(response, "retry-after")?).ok()?.as_second()))
    };
    let reset = || {
        let reset =
            number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
        Some(until(reset.try_into().ok()?))
    };
    // With neither header, GitHub asks for a minute.
    let unstated = || said.contains("rate limit").then_some(60);
    let stated = number("retry-after").or_else(date).or_else(reset).or_else(unstated);
    match (response.status().as_u16(), stated) {
        (403 | 408 | 429 | 500.., Some(seconds)) => {
            Some(Retry::After(Duration::from_secs(seconds)))
        }
        (501 | 505, _) => None,
        (408 | 429 | 500.., _) => Some(Retry::ForMinutes),
        _ => None,
    }
}
