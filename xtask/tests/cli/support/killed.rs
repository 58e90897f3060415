//! Kills a command at each of its steps in turn.

use std::process::Command;

use super::{PACKAGE, Ran, Sandbox};

#[derive(Clone, Copy)]
pub enum Step {
    ChangeOnDisk,
    Request,
}

impl Sandbox {
    /// Runs the script `reset`, kills the command one step later than the last time, and calls
    /// `examine`. Returns how many kills there were before the command ran to its end.
    pub fn kill_at_each_step(&self, reset: &str, line: &str, mut examine: impl FnMut()) -> usize {
        let is_killed = |number: &usize| {
            self.sh(reset);
            self.is_killed_at(Step::ChangeOnDisk, *number, self.command(line))
        };
        (1..).take_while(is_killed).inspect(|_| examine()).count()
    }

    /// A command that has fewer steps must succeed.
    #[track_caller]
    pub fn is_killed_at(&self, step: Step, number: usize, mut command: Command) -> bool {
        let kind = match step {
            Step::ChangeOnDisk => "CHANGES",
            Step::Request => "REQUESTS",
        };
        self.sh(&format!(
"mkdir -p tmp; [ -f {kind}.so ] || cc -Wall -Wextra -Werror -shared -fPIC -D{kind} -o {kind}.so '{PACKAGE}/tests/fixtures/kill_at.c'"
));
        // The loader would split the sandbox's full path at its space.
        command.env("LD_PRELOAD", format!("./{kind}.so")).env("KILL_AT", number.to_string());
        let ran = Ran::of(command.env("TMPDIR", self.path("tmp")));
        ran.code.is_none() || ran.exits(0).code.is_none()
    }
}
