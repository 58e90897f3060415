//! Plans a job's smoke tests, and rejects tests that could never run or never fail.

use super::planner::Planner;
use crate::formats::plan::Job;
use crate::formats::recipe::{Comparison, Python, Service, Smoke, SmokeCommand, SmokeRequest};
use crate::formats::types::{GpuKind, Values};
use crate::gpu::ggml;
use crate::sys::{Error, Result};

/// The loaders through which a program reaches a GPU.
const GPU_LIBRARIES: [&str; 2] = ["libOpenCL.so.1", "libvulkan.so.1"];

impl Planner<'_> {
    pub fn smoke(&self, values: &Values) -> Result<Smoke> {
        let smoke = &self.recipe.smoke;
        let programs = &self.recipe.bundle.programs;
        let refuse =
            |key, cause: String, remedy| Err(self.locations.error(key, cause).help(remedy));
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
                    .locations
                    .locate("smoke.commands", Error::unknown("program", unknown, programs)));
            }
            if command.expect.is_empty() && command.requests.is_empty() && command.compare.is_none()
            {
                let cause = format!("`{}` expects nothing", command.name);
                let remedy =
                    "give it `expect` or `requests`, because an exit code of 0 proves little";
                return refuse("smoke.commands", cause, remedy);
            }
        }
        for command in smoke.all_commands() {
            let name = &command.name;
            if let Some(Err(cause)) = command.model.as_ref().map(ggml::check_model) {
                return refuse(
                    "smoke",
                    format!("the model of `{name}`: {cause}"),
                    "change the model's dimensions",
                );
            }
            if command.model.is_some() != command.mentions("model") {
                let cause =
                    format!("`{name}` has only one of `model` and the placeholder {{model}}");
                return refuse("smoke", cause, "describe the model, and pass it as an argument");
            }
            self.require_one_body("smoke", name, &command.requests)?;
        }
        if let Some(isa) =
            smoke.accept_loaded.keys().find(|isa| self.policy.gpus.family_of(isa).is_none())
        {
            let remedy = "name an ISA of policy/gpus.toml, such as gfx950";
            return refuse("smoke.accept-loaded", format!("{isa} is not a known ISA"), remedy);
        }
        let mut rules = smoke.operators.iter().flat_map(|tests| tests.vary.values().flatten());
        if let Some(rule) = rules.find(|rule| !ggml::operators::is_rule(rule)) {
            let remedy = "write a parameter's name, as in `n`, `n>1` or `n%4`";
            return refuse("smoke.operators.vary", format!("{rule:?} is not a valid rule"), remedy);
        }
        if let Some(shipped) = smoke.test_programs().iter().find(|each| programs.contains(each)) {
            let cause = format!("{shipped} is in `bundle.programs` too");
            return refuse(
                "smoke.operators",
                cause,
                "remove it there, because test programs get a separate archive",
            );
        }
        let compared: Vec<&Comparison> =
            smoke.all_commands().filter_map(|each| each.compare.as_ref()).collect();
        if compared.len() > smoke.simulated.iter().filter(|each| each.compare.is_some()).count() {
            let remedy = "move the command there; only a simulated GPU's results are compared \
                          with the CPU's";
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
        let smoke = smoke.filled(values).map_err(|cause| self.locations.error("smoke", cause))?;
        match smoke.samples() {
            Err(cause) => refuse("smoke", cause, "write a sample as {source}/samples/speech.wav"),
            Ok(samples) if !samples.is_empty() && self.recipe.python.is_some() => refuse(
                "smoke",
                "a Python bundle has no samples".to_owned(),
                "use a command's `files`",
            ),
            Ok(_) => Ok(smoke),
        }
    }

    /// Rejects a request whose JSON would be dropped for its form.
    pub fn require_one_body(&self, key: &str, test: &str, requests: &[SmokeRequest]) -> Result<()> {
        if requests.iter().any(|request| request.json.is_some() && !request.form.is_empty()) {
            return Err(self
                .locations
                .error(key, format!("a request of `{test}` has both `json` and `form`"))
                .help("keep one, since a request has only one body"));
        }
        Ok(())
    }

    /// Rejects a recipe whose GPU tests could never run. A CPU build that only inherits GPU tests
    /// from a shared file is accepted, and those tests are reported as not run.
    pub fn require_a_gpu_for_its_tests(&self, job: &Job) -> Result<()> {
        let has_gpu = job.target.gpu_kind != GpuKind::None;
        if has_gpu || !job.smoke.has_gpu_tests() || job.smoke.skip_simulator.is_some() {
            return Ok(());
        }
        let keys = ["smoke.simulated", "smoke.loaded", "smoke.operators"];
        let own = keys.into_iter().find(|key| self.locations.is_in_own_file(key));
        let uses_gpu =
            job.bundle.host_libraries.iter().any(|name| GPU_LIBRARIES.contains(&name.as_str()));
        let key = match own {
            Some(key) => key,
            None if uses_gpu => "smoke",
            None => return Ok(()),
        };
        Err(self
            .locations
            .error(key, "these tests need a simulated GPU, and the recipe names no kind of GPU")
            .help(
                "set `boards` and `audit.opencl` for Adreno, or `audit.apis.vulkan` for Vulkan; \
                 to release without the tests, give `smoke.skip-simulator` a reason",
            ))
    }
}

/// The command that systemd would run with the default settings, followed by the test's arguments.
pub fn service_test(service: &Service) -> Option<SmokeCommand> {
    let test = service.test.clone()?;
    let mut words = Vec::new();
    for argument in service.args.iter().map(ToString::to_string) {
        let Some((name, is_split)) = service.variable_of(&argument) else {
            words.push(argument);
            continue;
        };
        let mut defaults = service.environment.iter();
        let value =
            defaults.find(|(known, _)| known.as_str() == name).map_or("", |(_, value)| value);
        if is_split {
            words.extend(value.split_whitespace().map(str::to_owned));
        } else {
            words.push(value.to_owned());
        }
    }
    words.extend(test.args.iter().map(ToString::to_string));
    let variables = service.environment.iter();
    Some(SmokeCommand {
        name: "the service's command line".parse().expect("one line"),
        env: variables.map(|(name, value)| (name.clone(), value.to_string())).collect(),
        requests: test.requests,
        expect: test.expect,
        ..SmokeCommand::bare(&service.program, words)
    })
}
