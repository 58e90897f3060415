//! Plans a smoke test, and rejects one that could not fail.

use crate::formats::recipe::{Comparison, Python, Smoke};
use crate::formats::types::Values;
use crate::sys::{Error, Result};
use crate::vendor::Planner;

impl Planner<'_> {
    pub fn smoke(&self, values: &Values) -> Result<Smoke> {
        let (smoke, programs) = (&self.recipe.smoke, &self.recipe.bundle.programs);
        let refuse = |key, cause: String, remedy| Err(self.places.error(key, cause).help(remedy));
        if smoke.cpus.is_empty() || smoke.commands.is_empty() {
            let remedy = "list at least one CPU and one command";
            return refuse("smoke", "it would run nothing".to_owned(), remedy);
        }
        for command in smoke.all_commands() {
            let is_python =
                |program: &str| self.recipe.python.is_some() && program == Python::INTERPRETER;
            if let Some(unknown) =
                command.programs().find(|each| !programs.contains(each) && !is_python(each))
            {
                return Err(self
                    .places
                    .locate("smoke.commands", Error::unknown("program", unknown, programs)));
            }
            if command.expect.is_empty() && command.requests.is_empty() && command.compare.is_none()
            {
                let cause = format!("`{}` expects nothing", command.name);
                let remedy = "give it `expect` or `requests`: exit 0 proves little";
                return refuse("smoke.commands", cause, remedy);
            }
        }
        let compared =
            Vec::from_iter(smoke.all_commands().filter_map(|each| each.compare.as_ref()));
        if compared.len() > smoke.simulated.iter().filter(|each| each.compare.is_some()).count() {
            let remedy = "only a simulated GPU that computes is compared with the CPU";
            return refuse("smoke", "`compare` is outside `smoke.simulated`".to_owned(), remedy);
        }
        for Comparison { numbers, tolerance } in compared {
            let mut groups = numbers.0.capture_names().flatten();
            if !groups.any(|group| ["value", "probability"].contains(&group)) {
                let cause = format!("the pattern `{numbers}` finds no number");
                let remedy = "give it a group such as (?<value>[-0-9.e]+)";
                return refuse("smoke.simulated", cause, remedy);
            }
            if !(0.0..f64::INFINITY).contains(tolerance) {
                let cause = format!("a tolerance cannot be {tolerance}");
                return refuse("smoke.simulated", cause, "give a finite number, 0 or more");
            }
        }
        if let Some(empty) = smoke
            .contents
            .iter()
            .find(|content| content.text.is_none() && content.sources.is_none())
        {
            let cause = format!("`{}` looks for nothing", empty.name);
            return refuse("smoke.contents", cause, "give it `text` or `sources`");
        }
        smoke.filled(values).map_err(|cause| self.places.error("smoke", cause))
    }
}
