//! Kills a command at each of its steps in turn.

use super::{PACKAGE, Ran, Sandbox};

impl Sandbox {
    /// Runs the script `reset`, kills the command one step later than the last time, and calls
    /// `examine`. Returns how many kills there were before the command ran to its end.
    pub fn kill_at_each_step(&self, reset: &str, line: &str, mut examine: impl FnMut()) -> usize {
        self.sh(&format!(
            "cc -Wall -Wextra -Werror -shared -fPIC -o kill_at.so '{PACKAGE}/tests/fixtures/kill_at.c'"
        ));
        let is_killed = |step: &usize| {
            self.sh(reset);
            let mut command = self.command(line);
            // The loader would split the sandbox's full path at its space.
            command.env("LD_PRELOAD", "./kill_at.so").env("KILL_AT", step.to_string());
            let ran = Ran::of(command.env("TMPDIR", self.path("tmp")));
            ran.code.is_none() || ran.exits(0).code.is_none()
        };
        self.sh("mkdir -p tmp");
        (1..).take_while(is_killed).inspect(|_| examine()).count()
    }
}
