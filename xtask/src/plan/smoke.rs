//! Plans a smoke test, and rejects one that could not fail.

use super::planner::Planner;
use crate::error::{Error, Result};
use crate::recipe::{Python, Smoke};
use crate::types::Values;

impl Planner<'_> {
    pub fn smoke(&self, values: &Values) -> Result<Smoke> {
        let (smoke, programs) = (&self.recipe.smoke, &self.recipe.bundle.programs);
        let refuse = |key, cause: String, remedy| Err(self.places.error(key, cause).help(remedy));
        if smoke.cpus.is_empty() || smoke.commands.is_empty() {
            return refuse(
                "smoke",
                "it would run nothing".to_owned(),
                "list at least one CPU and one command",
            );
        }
        for command in smoke.commands.iter().chain(smoke.on_device.iter().map(|test| &test.command))
        {
            let is_python =
                self.recipe.python.is_some() && *command.program == *Python::INTERPRETER;
            if !programs.contains(&command.program) && !is_python {
                return Err(self.places.locate(
                    "smoke.commands",
                    Error::unknown("program", &command.program, programs),
                ));
            }
            if command.expect.is_empty() && command.requests.is_empty() {
                return refuse(
                    "smoke.commands",
                    format!("`{}` expects nothing", command.name),
                    "give it `expect` or `requests`: exit 0 proves little",
                );
            }
        }
        if let Some(empty) = smoke
            .contents
            .iter()
            .find(|content| content.text.is_none() && content.sources.is_none())
        {
            return refuse(
                "smoke.contents",
                format!("`{}` looks for nothing", empty.name),
                "give it `text` or `sources`",
            );
        }
        smoke.filled(values).map_err(|cause| self.places.error("smoke", cause))
    }
}
