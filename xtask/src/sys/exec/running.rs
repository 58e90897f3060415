//! A command that has started, and what it leaves when it ends.

use std::io::{self, BufRead, BufReader};
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::tail;
use crate::sys::error::Result;
use crate::sys::interrupt;
use crate::sys::platform::ProcessTree;

pub struct Running {
    handle: duct::Handle,
    tree: ProcessTree,
    lines: Receiver<String>,
    /// The child's standard input. It closes even when we are killed, so a child can watch it.
    stdin_pipe: Option<io::PipeWriter>,
    _cleanup: interrupt::Cleanup,
}

impl Running {
    pub(super) fn start(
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

    pub(super) fn without_input(mut self) -> Self {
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

pub struct Output {
    /// `None` when it was stopped for taking too long.
    status: Option<ExitStatus>,
    pub text: String,
}

impl Output {
    pub fn exit_code(&self) -> Option<i32> {
        self.status?.code()
    }

    /// How it failed, with the last of its output.
    pub fn failure(&self) -> Option<String> {
        let how = match self.status {
            Some(status) if status.success() => return None,
            Some(status) => format!("failed ({status})"),
            None => "did not finish in time".to_owned(),
        };
        Some(format!("{how}{}", tail(&self.text)))
    }
}
