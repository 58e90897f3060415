//! Reads the output of a running build, to write its log, show its progress and explain a failure.

use std::collections::{BTreeSet, VecDeque};
use std::io::Write;
use std::time::Duration;

use camino::Utf8Path;

use crate::formats::types::Isa;
use crate::gpu::rocm::{DEVICE_CODE_COMPILED, DEVICE_CODE_REUSED};
use crate::sys::ui::{self, Progress};
use crate::sys::{Command, Result, fault, files};

/// Runs `command`, and returns the ISAs whose device code was written to the cache or read from it.
///
/// `configured` is called with CMake's messages when it has configured. After a failure, `repeat`
/// is called with the file that ninja could not build, if any, and returns a command that
/// reproduces it.
pub fn follow(
    command: &Command,
    job: &str,
    tree: &Utf8Path,
    repeat: impl FnOnce(Option<&str>) -> Result<Command>,
    mut configured: impl FnMut(Configuration) -> Result<()>,
) -> Result<BTreeSet<Isa>> {
    let path = tree.join("build.log");
    let mut log = fs_err::File::create(&path)?;
    let mut parser = OutputParser::default();
    let mut progress = Progress::new("Compiling");
    let mut compiled = 0;
    let mut reused = 0;
    let mut isas = BTreeSet::new();
    let mut most_steps = 0;
    let running = command.start()?;
    for line in running.lines() {
        writeln!(log, "{line}")?;
        if ui::is_verbose() {
            ui::log(&line);
        }
        match parser.read(&line) {
            Some(Event::Step { .. }) if ui::is_verbose() => {}
            // Ignore the steps of a nested ninja, with which a project may build a small tool.
            Some(Event::Step { total, .. }) if total < most_steps / 10 => {}
            Some(Event::Step { done, total, what }) => {
                most_steps = most_steps.max(total);
                progress.set(done, total, what);
            }
            Some(Event::Configured(configuration)) => configured(configuration)?,
            Some(Event::DeviceCode { isa, was_reused }) => {
                if was_reused {
                    reused += 1;
                } else {
                    compiled += 1;
                }
                isas.insert(isa);
            }
            None => {}
        }
    }
    drop(progress);
    if compiled + reused > 0 {
        ui::step("Device code", format!("{compiled} compiled, {reused} reused"));
    }
    if running.finish(Duration::MAX)?.failure().is_none() {
        return Ok(isas);
    }
    // The URL of ccache's remote storage may contain a password.
    let script =
        repeat(parser.failed_target.as_deref())?.script(|name| name.starts_with("CCACHE_REMOTE"));
    let file = tree.join("repeat.sh");
    files::write(&file, script)?;
    let again = Command::new("sh").arg(file);
    Err(fault!("the build of {job} failed{}", parser.first_error())
        .help(format!("the whole log is {path}; to repeat the step that failed, run\n    {again}")))
}

/// How many lines of a failed build are shown: from the first error on, or otherwise the last ones.
const EXCERPT: usize = 10;
/// Longer lines are cut, because a compiler's command line can fill a screen.
const WIDTH: usize = 400;

/// How compilers, linkers, CMake and ninja begin an error.
const ERROR_MARKS: [&str; 5] =
    ["error: ", "Error: ", "undefined reference to", "CMake Error", ": cannot find "];

#[derive(Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Step { done: u64, total: u64, what: &'a str },
    Configured(Configuration),
    DeviceCode { isa: Isa, was_reused: bool },
}

/// CMake's output while it configured.
#[derive(Debug, PartialEq, Eq)]
pub struct Configuration {
    /// The options that it did not use.
    pub unused: Vec<String>,
    pub messages: Vec<String>,
}

/// Parses the output of CMake and ninja, line by line.
#[derive(Default)]
pub struct OutputParser {
    /// The lines before ninja's first step.
    messages: Vec<String>,
    has_stepped: bool,
    unused: Option<Vec<String>>,
    error: Vec<String>,
    error_is_complete: bool,
    /// The first file that ninja could not build.
    pub failed_target: Option<String>,
    recent: VecDeque<String>,
}

impl OutputParser {
    pub fn read<'a>(&mut self, line: &'a str) -> Option<Event<'a>> {
        for (start, was_reused) in [(DEVICE_CODE_COMPILED, false), (DEVICE_CODE_REUSED, true)] {
            if let Some(isa) = line.strip_prefix(start).and_then(|isa| isa.parse().ok()) {
                return Some(Event::DeviceCode { isa, was_reused });
            }
        }
        if self.failed_target.is_none()
            && let Some(outputs) = line.strip_prefix("FAILED: ")
        {
            // Since version 1.13, ninja puts `[code=1]` before the names.
            let mut names =
                outputs.split_whitespace().skip_while(|word| word.starts_with("[code="));
            self.failed_target = names.next().map(str::to_owned);
        }
        let step = step(line);
        self.remember(line, step.is_some());
        self.has_stepped |= step.is_some();
        if !self.has_stepped {
            self.messages.push(line.to_owned());
        }
        if line.contains("Manually-specified variables were not used by the project") {
            self.unused = Some(Vec::new());
        } else if line.starts_with("-- Build files have been written to") {
            let unused = self.unused.take().unwrap_or_default();
            return Some(Event::Configured(Configuration {
                unused,
                messages: std::mem::take(&mut self.messages),
            }));
        } else if let (Some(unused), Some(name)) = (&mut self.unused, line.strip_prefix("    ")) {
            unused.push(name.trim().to_owned());
        }
        step
    }

    /// Keeps the lines that `first_error` shows.
    fn remember(&mut self, line: &str, is_step: bool) {
        let line = &line[..line.floor_char_boundary(WIDTH)];
        if line.starts_with("error: CMake failed") {
            return;
        }
        if !self.error.is_empty() {
            self.error_is_complete |=
                is_step || line.starts_with("ninja: ") || self.error.len() == EXCERPT;
        }
        if !self.error_is_complete
            && (!self.error.is_empty() || ERROR_MARKS.iter().any(|mark| line.contains(mark)))
        {
            self.error.push(line.to_owned());
        }
        if self.recent.len() == EXCERPT {
            self.recent.pop_front();
        }
        self.recent.push_back(line.to_owned());
    }

    fn first_error(&self) -> String {
        let lines = if self.error.is_empty() {
            self.recent.iter().cloned().collect()
        } else {
            self.error.clone()
        };
        crate::sys::exec::tail(&lines.join("\n"))
    }
}

/// Ninja's status line: `[12/340] Building ...`.
fn step(line: &str) -> Option<Event<'_>> {
    let (counts, what) = line.strip_prefix('[')?.split_once("] ")?;
    let (done, total) = counts.split_once('/')?;
    Some(Event::Step { done: done.parse().ok()?, total: total.parse().ok()?, what })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_the_first_error_and_not_what_follows_from_it() {
        let log = "[1/3] Building a.o\na.c:1:1: warning: odd\nFAILED: b.o\ng++ -Werror=x -c b.cpp\n\
                   b.cpp:2:5: error: no such thing\n    2 | thing();\n[3/3] Building c.o\nc.c:9:1: error: later\n\
                   ninja: build stopped: subcommand failed.";
        let mut parser = OutputParser::default();
        let events: Vec<_> = log.lines().filter_map(|line| parser.read(line)).collect();
        assert_eq!(parser.failed_target.as_deref(), Some("b.o"));
        assert_eq!(events[1], Event::Step { done: 3, total: 3, what: "Building c.o" });
        assert_eq!(
            parser.first_error(),
            "\n    b.cpp:2:5: error: no such thing\n        2 | thing();"
        );
    }
}
