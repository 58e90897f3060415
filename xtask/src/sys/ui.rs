//! Terminal output. Results go to stdout, and progress goes to stderr as a bar or as plain lines.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::sys::error::{Error, Result, cannot_run};
use crate::sys::{pattern, redact};

struct Stdout {
    /// The `--json` result. It is printed only when the command ends, because an error is added to
    /// it.
    document: Option<String>,
    failure: Option<io::Error>,
}

static STDOUT: Mutex<Stdout> = Mutex::new(Stdout { document: None, failure: None });

fn stdout() -> MutexGuard<'static, Stdout> {
    STDOUT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Switches stdout from text to a single JSON document.
pub fn use_json() {
    stdout().document = Some("{}\n".to_owned());
}

/// Prints a result, unless JSON was asked for. `finish` reports a failure to write it.
pub fn out(text: impl Display) {
    if stdout().document.is_none() {
        write(&(printable(&text.to_string()) + "\n"));
    }
}

/// Sets the document that `finish` prints, if JSON was asked for.
pub fn json(value: &impl Serialize) {
    if let Some(document) = &mut stdout().document {
        *document = crate::sys::json::text(value);
    }
}

/// Prints the JSON document, if there is one, with the command's error in it. Fails if any result
/// could not be written.
pub fn finish(error: Option<&Error>) -> Result<()> {
    let document = stdout().document.take();
    match (document, error) {
        (Some(text), Some(error)) => {
            let mut fields: Map<String, Value> = serde_json::from_str(&text).unwrap_or_default();
            let described = json!({ "message": error.cause(), "help": error.remedy() });
            fields.insert("error".to_owned(), described);
            write(&crate::sys::json::text(&fields));
        }
        (Some(text), None) => write(&text),
        (None, _) => {}
    }
    stdout().failure.take().map_or(Ok(()), |failure| {
        Err(cannot_run!("cannot write the result to stdout: {failure}")
            .help("redirect it to a disk with free space; the command itself may have succeeded"))
    })
}

/// Writes to stdout. A closed pipe, as after `| head`, is not an error.
fn write(text: &str) {
    let text = redact::credentials(text);
    let written = io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush());
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        stdout().failure = Some(error);
    }
}

static IS_VERBOSE: AtomicBool = AtomicBool::new(false);

pub fn be_verbose() {
    IS_VERBOSE.store(true, Ordering::Relaxed);
}

/// Whether to show a build's full output instead of a progress bar.
pub fn is_verbose() -> bool {
    IS_VERBOSE.load(Ordering::Relaxed)
}

pub fn step(verb: &str, text: impl Display) {
    log(format!("{verb:>12} {text}"));
}

pub fn warn(text: impl Display) {
    log(format!("warning: {text}"));
}

pub fn warn_once(text: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) {
        warn(text);
    }
}

pub fn log(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Prints a GitHub Actions workflow command. The runner reads these on stderr too.
pub fn workflow_command(command: &str) {
    let _ = writeln!(io::stderr(), "::{}", redact::credentials(&escape(command)));
}

/// Escapes untrusted text, so that it stays on one line and cannot send terminal control sequences.
pub fn escape(name: &str) -> String {
    escape_unless(name, |_| false)
}

/// Joins the words of a text with single spaces.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().join(" ")
}

/// Makes text safe to print: removes credentials, and escapes terminal control sequences and the
/// workflow commands of CI runners.
fn printable(text: &str) -> String {
    pattern!(WORKFLOW_COMMAND = r"(?m)^(\s*)::");
    let text = escape_unless(&redact::credentials(text), |c| matches!(c, '\n' | '\t'));
    WORKFLOW_COMMAND.replace_all(&text, r"$1\::").replace("##[", r"##\[")
}

fn escape_unless(text: &str, keep: impl Fn(char) -> bool) -> String {
    let changes_layout = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if (c.is_control() || changes_layout(c)) && !keep(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Shows a progress bar on a terminal, and otherwise prints a line for every 10%.
pub struct Progress {
    verb: &'static str,
    bar: Option<ProgressBar>,
    tenths_shown: u64,
}

impl Progress {
    pub fn new(verb: &'static str) -> Self {
        let bar = io::stderr().is_terminal().then(|| {
            let template = "{prefix:>12} [{bar:25}] {percent:>3}% {elapsed} {wide_msg}";
            let style = ProgressStyle::with_template(template).expect("a valid template");
            ProgressBar::no_length().with_style(style.progress_chars("=> ")).with_prefix(verb)
        });
        Self { verb, bar, tenths_shown: 0 }
    }

    pub fn set(&mut self, done: u64, total: u64, message: impl Display) {
        if let Some(bar) = &self.bar {
            bar.set_length(total);
            bar.set_position(done);
            bar.set_message(escape(&message.to_string()));
            return;
        }
        let tenths = done.saturating_mul(10).checked_div(total).unwrap_or(0);
        if tenths > self.tenths_shown {
            self.tenths_shown = tenths;
            step(self.verb, format!("{:>3}% {message}", tenths * 10));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_and_workflow_commands_are_escaped() {
        assert_eq!(escape("a\n\x1b[2J\u{202e}é"), r"a\n\u{1b}[2J\u{202e}é");
        assert_eq!(printable("a\n\tb\r"), "a\n\tb\\r");
        assert_eq!(printable("a::b\n ::error::c ##[error]"), "a::b\n \\::error::c ##\\[error]");
    }
}
