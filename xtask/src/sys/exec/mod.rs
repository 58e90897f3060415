//! Runs long commands. Each gets a process tree of its own, which never outlives its handle.

mod attached;
pub mod git;
mod inherited;
pub mod root;
mod running;

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, io};

use camino::{Utf8Path, Utf8PathBuf};

pub use self::inherited::variables_for;
pub use self::running::{Output, Running};
use crate::sys::error::{Result, cannot_run};
use crate::sys::files;
use crate::sys::platform::{self, ProcessTree};

pub type Environment = BTreeMap<String, String>;

/// A command line. Arguments go to the program as they are; no shell sees them.
#[derive(Debug, Clone)]
pub struct Command {
    words: Vec<String>,
    folder: Option<Utf8PathBuf>,
    inherits: bool,
    environment: Environment,
}

impl Command {
    pub fn new(program: impl ToString) -> Self {
        Self {
            words: vec![program.to_string()],
            folder: None,
            inherits: true,
            environment: Environment::new(),
        }
    }

    pub fn arg(self, argument: impl ToString) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        self.words.extend(arguments.into_iter().map(|each| each.to_string()));
        self
    }

    pub fn folder(self, folder: &Utf8Path) -> Self {
        Self { folder: Some(folder.to_owned()), ..self }
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.insert(name.to_owned(), value.to_string());
        self
    }

    /// The command sees `environment` and nothing of the caller's.
    pub fn only_env(self, environment: Environment) -> Self {
        Self { inherits: false, environment, ..self }
    }

    /// A script for `sh` that runs it, less the variables that `is_secret` picks.
    pub fn script(&self, is_secret: impl Fn(&str) -> bool) -> String {
        let shown = self.environment.iter().filter(|(name, _)| !is_secret(name));
        let variables = shown.map(|(name, value)| format!("{name}={value}"));
        let env = Self::new("env").args((!self.inherits).then_some("-i")).args(variables);
        let enter = Self::new("cd").arg(self.folder.as_deref().unwrap_or(".".into()));
        format!("#!/bin/sh\n{enter} || exit\nexec {env} \\\n  {self}\n")
    }

    pub fn start(&self) -> Result<Running> {
        let (output, output_end) = io::pipe()?;
        let (input_end, stdin_pipe) = io::pipe()?;
        let mut expression = duct::cmd(&self.words[0], &self.words[1..])
            .unchecked()
            .stdin_file(input_end)
            .stderr_to_stdout()
            .stdout_file(output_end)
            .before_spawn(|command| {
                ProcessTree::detach(command);
                Ok(())
            });
        for (name, value) in &self.environment {
            expression = expression.env(name, value);
        }
        if self.inherits {
            expression = expression.full_env(variables_for(&self.words[0]));
        } else {
            let essential = platform::ESSENTIAL_VARIABLES
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?)));
            expression = expression.full_env(essential);
        }
        if let Some(folder) = &self.folder {
            expression = expression.dir(folder);
        }
        Running::start(&expression, output, stdin_pipe)
            .map_err(|error| cannot_run!("cannot start {}: {error}", self.words[0]))
    }

    /// Runs to the end, or for `limit` at most.
    pub fn output(&self, limit: Duration) -> Result<Output> {
        self.start()?.without_input().finish(limit)
    }

    /// Runs to the end; a failure is an error that quotes the last of the output.
    pub fn run(&self, limit: Duration) -> Result<String> {
        let output = self.output(limit)?;
        match output.failure() {
            None => Ok(output.text),
            Some(failure) => Err(cannot_run!("`{self}` {failure}")),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.words.iter().map(String::as_str);
        f.write_str(&shlex::try_join(words).unwrap_or_else(|_| format!("{:?}", self.words)))
    }
}

/// Variables that name a proxy which curl, git, npm, pip and CMake all refuse, so that they download
/// nothing.
pub fn no_network() -> [(String, String); 6] {
    ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
        .map(|name| (name.to_owned(), "crossdock-builds-may-not-download://none".to_owned()))
}

/// A short command of `program`, whose status is for the caller to judge.
pub fn short_command<'a>(program: &str, command: xshell::Cmd<'a>) -> xshell::Cmd<'a> {
    command.quiet().ignore_status().env_clear().envs(variables_for(program))
}

/// The last lines of some output, indented, to end a message with.
pub fn tail(text: &str) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(12)..];
    last.iter().flat_map(|line| ["\n    ", line]).collect()
}

/// Where the caller's PATH finds `program`.
pub fn find(program: &str) -> Option<Utf8PathBuf> {
    files::absolute(which::which(program).ok()?).ok()
}

/// The same, for a program that must be there.
pub fn require(program: &str) -> Result<Utf8PathBuf> {
    find(program).ok_or_else(|| cannot_run!("{program} is not on PATH").help("run `doctor`"))
}

pub fn own_executable() -> Result<Utf8PathBuf> {
    files::utf8(std::env::current_exe()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const AMPLE: Duration = Duration::from_secs(60);

    #[test]
    fn a_clean_environment_holds_only_what_was_given() {
        let given = Environment::from([("ONLY".to_owned(), "this".to_owned())]);
        let seen = Command::new("/usr/bin/env").only_env(given).run(AMPLE).unwrap();
        assert_eq!(seen, "ONLY=this\n");
    }

    #[test]
    fn a_failure_quotes_the_output() {
        let error = Command::new("sh").args(["-c", "echo why >&2; exit 3"]).run(AMPLE).unwrap_err();
        assert!(error.to_string().ends_with("failed (exit status: 3)\n    why"), "{error}");
    }

    #[test]
    fn a_command_that_overruns_is_stopped() {
        let output = Command::new("sleep").arg(600).output(Duration::from_millis(20)).unwrap();
        assert_eq!(output.failure().as_deref(), Some("did not finish in time"));
    }
}
