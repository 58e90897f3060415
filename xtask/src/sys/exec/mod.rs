//! Runs other programs and collects their output. A started command gets its own process group,
//! which is stopped when its handle is dropped.

pub mod git;
mod inherited;
pub mod root;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use camino::{Utf8Path, Utf8PathBuf};

pub use self::inherited::variables_for;
use super::error::{Result, cannot_run};
use super::platform::{self, ProcessTree};
use super::{files, interrupt};

pub type Environment = BTreeMap<String, String>;

/// A command line. Arguments go to the program as they are; no shell sees them.
#[derive(Debug, Clone)]
pub struct Command {
    words: Vec<String>,
    folder: Option<Utf8PathBuf>,
    inherits_environment: bool,
    environment: Environment,
    /// Where standard output goes, if not to the same pipe as standard error.
    stdout_file: Option<Utf8PathBuf>,
}

impl Command {
    pub fn new(program: impl ToString) -> Self {
        Self {
            words: vec![program.to_string()],
            folder: None,
            inherits_environment: true,
            environment: Environment::new(),
            stdout_file: None,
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

    /// Gives the command only `environment`, and none of this process's variables.
    pub fn only_env(self, environment: Environment) -> Self {
        Self { inherits_environment: false, environment, ..self }
    }

    /// A shell script that runs this command. Variables for which `is_secret` is true are omitted.
    pub fn script(&self, is_secret: impl Fn(&str) -> bool) -> String {
        let shown = self.environment.iter().filter(|(name, _)| !is_secret(name));
        let variables = shown.map(|(name, value)| format!("{name}={value}"));
        let mut env = Self::new("env");
        if !self.inherits_environment {
            env = env.arg("-i");
        }
        let env = env.args(variables);
        let enter = Self::new("cd").arg(self.folder.as_deref().unwrap_or(".".into()));
        format!("#!/bin/sh\n{enter} || exit\nexec {env} \\\n  {self}\n")
    }

    pub fn start(&self) -> Result<Running> {
        let (output, output_end) = io::pipe()?;
        let (input_end, stdin_pipe) = io::pipe()?;
        let mut expression = duct::cmd(&self.words[0], &self.words[1..])
            .unchecked()
            .stdin_file(input_end)
            .before_spawn(|command| {
                ProcessTree::detach(command);
                Ok(())
            });
        expression = match &self.stdout_file {
            Some(path) => expression.stdout_path(path).stderr_file(output_end),
            None => expression.stderr_to_stdout().stdout_file(output_end),
        };
        for (name, value) in &self.environment {
            expression = expression.env(name, value);
        }
        if self.inherits_environment {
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

    /// Runs the command until it exits, or stops it after `limit`.
    pub fn output(&self, limit: Duration) -> Result<Output> {
        self.start()?.without_input().finish(limit)
    }

    /// Runs the command and returns its output. If it fails, the error quotes the last lines.
    pub fn run(&self, limit: Duration) -> Result<String> {
        let output = self.output(limit)?;
        match output.failure() {
            None => Ok(output.text),
            Some(failure) => Err(cannot_run!("`{self}` {failure}")),
        }
    }

    /// Like `run`, but returns standard output alone.
    pub fn stdout(self, limit: Duration) -> Result<String> {
        let scratch = files::Scratch::in_temp()?;
        let path = scratch.path().join("stdout");
        Self { stdout_file: Some(path.clone()), ..self }.run(limit)?;
        files::read_text(&path)
    }

    /// Runs an interactive command. It shares this process's standard streams, and gets only the
    /// variables that it was given. It stays in this process group, so that it can read the terminal
    /// and receives Ctrl-C.
    pub fn run_attached(&self) -> Result<ExitStatus> {
        let mut command = std::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_clear();
        for name in platform::ESSENTIAL_VARIABLES {
            if let Some(value) = std::env::var_os(name) {
                command.env(name, value);
            }
        }
        command.envs(&self.environment);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command.status().map_err(|error| cannot_run!("cannot start {}: {error}", self.words[0]))
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.words.iter().map(String::as_str);
        f.write_str(&shlex::try_join(words).unwrap_or_else(|_| format!("{:?}", self.words)))
    }
}

/// Proxy variables with an invalid URL, which stop curl, git, npm, pip and CMake from downloading
/// anything.
pub fn no_network() -> [(String, String); 6] {
    ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
        .map(|name| (name.to_owned(), "crossdock-builds-may-not-download://none".to_owned()))
}

/// Prepares a short command: it gets the filtered environment for `program`, and the caller must
/// check its exit status.
pub fn short_command<'a>(program: &str, command: xshell::Cmd<'a>) -> xshell::Cmd<'a> {
    command.quiet().ignore_status().env_clear().envs(variables_for(program))
}

/// The last lines of a command's output, indented for the end of an error message.
pub fn tail(text: &str) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(12)..];
    last.iter().flat_map(|line| ["\n    ", line]).collect()
}

/// Looks for `program` on PATH.
pub fn find(program: &str) -> Option<Utf8PathBuf> {
    files::absolute(which::which(program).ok()?).ok()
}

/// Like `find`, but a missing program is an error.
pub fn require(program: &str) -> Result<Utf8PathBuf> {
    find(program).ok_or_else(|| cannot_run!("{program} is not on PATH").help("run `doctor`"))
}

pub fn own_executable() -> Result<Utf8PathBuf> {
    files::utf8(std::env::current_exe()?)
}

/// A started command. Dropping it stops the command and all its children.
pub struct Running {
    handle: duct::Handle,
    tree: ProcessTree,
    lines: Receiver<String>,
    /// The child's standard input. The pipe closes even if this process is killed, so a child can
    /// watch it to know when to exit.
    stdin_pipe: Option<io::PipeWriter>,
    _cleanup: interrupt::Cleanup,
}

impl Running {
    fn start(
        expression: &duct::Expression,
        output: io::PipeReader,
        stdin_pipe: io::PipeWriter,
    ) -> io::Result<Self> {
        let (handle, tree, cleanup) = interrupt::stop_on_interrupt(|| {
            let handle = expression.start()?;
            let tree = handle.pids().first().copied().and_then(ProcessTree::of);
            io::Result::Ok((handle, tree.ok_or_else(|| io::Error::other("it has no process ID"))?))
        })?;

        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(io::Result::ok) {
                let _ = sender.send(
                    String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line)).into_owned(),
                );
            }
        });
        Ok(Self { handle, tree, lines, stdin_pipe: Some(stdin_pipe), _cleanup: cleanup })
    }

    fn without_input(mut self) -> Self {
        self.stdin_pipe = None;
        self
    }

    /// Standard output and error, line by line, until the command closes them.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.lines.iter()
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.handle.try_wait(), Ok(None))
    }

    /// Stops the command, and collects the output that is left.
    pub fn stop(self) -> Result<Output> {
        self.tree.terminate();
        self.finish(Duration::from_secs(5))
    }

    /// Collects the output that is left, and stops the command if it takes longer than `limit`.
    pub fn finish(self, limit: Duration) -> Result<Output> {
        let started = Instant::now();
        // A deadline of `Duration::MAX` would overflow the clock.
        let limit = limit.min(Duration::from_secs(u32::MAX.into()));
        let left = || limit.saturating_sub(started.elapsed());
        let mut text = String::new();
        let status = loop {
            match self.lines.recv_timeout(left()) {
                Ok(line) => text.extend([&line, "\n"]),
                Err(RecvTimeoutError::Disconnected) => {
                    break self.handle.wait_timeout(left())?.map(|output| output.status);
                }
                Err(RecvTimeoutError::Timeout) => break None,
            }
            if left().is_zero() {
                break None;
            }
        };
        Ok(Output { status, text })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        interrupt::stop(self.tree, || drop(self.handle.try_wait()));
    }
}

/// The exit status of a finished command, and its standard output and error combined.
pub struct Output {
    /// `None` when it was stopped for taking too long.
    status: Option<ExitStatus>,
    pub text: String,
}

impl Output {
    pub fn exit_code(&self) -> Option<i32> {
        self.status?.code()
    }

    /// Describes the failure, with the last lines of output. `None` if the command succeeded.
    pub fn failure(&self) -> Option<String> {
        let how = match self.status {
            Some(status) if status.success() => return None,
            Some(status) => format!("failed ({status})"),
            None => "did not finish in time".to_owned(),
        };
        Some(format!("{how}{}", tail(&self.text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    #[test]
    fn a_clean_environment_holds_only_what_was_given() {
        let given = Environment::from([("ONLY".to_owned(), "this".to_owned())]);
        let seen = Command::new("/usr/bin/env").only_env(given).run(TIMEOUT).unwrap();
        assert_eq!(seen, "ONLY=this\n");
    }

    #[test]
    fn a_failure_quotes_the_output() {
        let error =
            Command::new("sh").args(["-c", "echo why >&2; exit 3"]).run(TIMEOUT).unwrap_err();
        assert!(error.to_string().ends_with("failed (exit status: 3)\n    why"), "{error}");
    }

    #[test]
    fn a_command_that_overruns_is_stopped() {
        let output = Command::new("sleep").arg(600).output(Duration::from_millis(20)).unwrap();
        assert_eq!(output.failure().as_deref(), Some("did not finish in time"));
    }
}
