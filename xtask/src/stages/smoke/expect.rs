//! What every command and request of a smoke test is held to.

use std::time::Duration;

use super::Outcome;
use crate::formats::types::Template;
use crate::sys::exec;

/// The work takes seconds, even emulated on a busy machine.
pub const LIMIT: Duration = Duration::from_secs(300);

pub fn expect(output: &str, expected: &[Template]) -> Outcome {
    let expected: Vec<String> = expected.iter().map(Template::to_string).collect();
    match expected.iter().find(|text| !output.contains(*text)) {
        Some(absent) => Err(format!("did not give {absent:?}{}", exec::tail(output))),
        None if expected.is_empty() => Ok("ran".to_owned()),
        None => Ok(format!("gave {expected:?}")),
    }
}
