//! What people see: results on stdout; progress on stderr, as a bar or as plain lines.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

/// Prints a result. A closed pipe, as after `| head`, is the reader's choice and no error.
pub fn out(text: impl Display) {
    let _ = writeln!(io::stdout(), "{}", printable(&text.to_string()));
}

pub fn json(value: &impl Serialize) {
    let _ = io::stdout().write_all(crate::json::text(value).as_bytes());
}

pub fn step(verb: &str, text: impl Display) {
    log(format!("{verb:>12} {text}"));
}

pub fn warn(text: impl Display) {
    log(format!("warning: {text}"));
}

pub fn log(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Escapes a name from outside, so that it stays on one line and cannot drive the terminal.
pub fn escape(name: &str) -> String {
    escape_unless(name, |_| false)
}

/// With one space between words, and none around them.
pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn printable(text: &str) -> String {
    escape_unless(text, |c| matches!(c, '\n' | '\t'))
}

fn escape_unless(text: &str, keep: impl Fn(char) -> bool) -> String {
    let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if (c.is_control() || reorders(c)) && !keep(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// A bar on a terminal; elsewhere a line for each tenth of the work.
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
    fn names_cannot_drive_the_terminal() {
        assert_eq!(escape("a\n\x1b[2J\u{202e}é"), r"a\n\u{1b}[2J\u{202e}é");
        assert_eq!(printable("a\n\tb\r"), "a\n\tb\\r");
    }
}
