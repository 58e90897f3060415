//! The smoke test of a recipe.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DebianRoot, Variable};
use crate::types::{Glob, InnerPath, Line, Name, Regex, Template, Values};

/// Placeholders that are filled when the test runs.
pub const RUN_TIME_VALUES: [&str; 4] = ["llama-model", "whisper-model", "audio", "port"];

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Smoke {
    /// `native`, or CPU models of qemu. Every command runs on each.
    pub cpus: Vec<Name>,
    #[serde(default)]
    pub commands: Vec<SmokeCommand>,
    #[serde(default)]
    pub contents: Vec<SmokeContent>,
    /// Native commands run in a root with only these packages.
    pub root: Option<DebianRoot>,
    pub on_device: Option<DeviceTest>,
    #[serde(default)]
    pub stubs: Vec<Stub>,
}

/// A driver library to stand in for.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Stub {
    pub library: Name,
    pub symbols: Regex,
    /// What each function returns.
    pub returns: i32,
}

/// Work for `smoke --on-device`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DeviceTest {
    pub command: SmokeCommand,
    /// Finds the GPU's name in the output, as its first group that matches.
    pub device: Regex,
    /// What else the output holds only if the work ran there.
    pub proof: Vec<Regex>,
}

/// A program of the bundle, run on real work.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SmokeCommand {
    pub name: Line,
    pub program: Name,
    #[serde(default)]
    pub args: Vec<Template>,
    #[serde(default)]
    pub env: BTreeMap<Variable, String>,
    /// Written to the working folder first.
    #[serde(default)]
    pub files: BTreeMap<InnerPath, String>,
    /// Text that its output must hold.
    #[serde(default)]
    pub expect: Vec<Template>,
    /// With any of these, the program is a server on `{port}`, and is stopped after the last.
    #[serde(default)]
    pub requests: Vec<SmokeRequest>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SmokeRequest {
    pub path: Line,
    /// POST this JSON.
    pub json: Option<String>,
    /// POST this file, as the form field `file`.
    pub upload: Option<Template>,
    /// Text that the answer must hold.
    #[serde(default)]
    pub expect: Vec<Template>,
}

/// Proof that a feature was compiled in, since CMake leaves some out with only a warning.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SmokeContent {
    pub name: Line,
    /// The names of the files to look in.
    pub files: Glob,
    /// Text that one of them must hold.
    pub text: Option<Template>,
    /// Source files that must each be in one of them, byte for byte.
    pub sources: Option<SourceFiles>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SourceFiles {
    pub folder: InnerPath,
    pub names: Glob,
}

impl Smoke {
    /// Fills all that is known before the test runs.
    pub fn filled(&self, values: &Values) -> Result<Self, String> {
        let values = values.clone().deferring(RUN_TIME_VALUES);
        let mut smoke = self.clone();
        let in_commands = smoke
            .commands
            .iter_mut()
            .chain(smoke.on_device.iter_mut().map(|test| &mut test.command))
            .flat_map(|command| {
                let in_requests = command
                    .requests
                    .iter_mut()
                    .flat_map(|request| request.expect.iter_mut().chain(&mut request.upload));
                command.args.iter_mut().chain(&mut command.expect).chain(in_requests)
            });
        for template in
            in_commands.chain(smoke.contents.iter_mut().flat_map(|content| &mut content.text))
        {
            *template = template.fill(&values)?;
        }
        Ok(smoke)
    }

    pub fn emulated_cpus(&self) -> impl Iterator<Item = &Name> {
        self.cpus.iter().filter(|cpu| !is_native(cpu))
    }
}

pub fn is_native(cpu: &str) -> bool {
    cpu == "native"
}
