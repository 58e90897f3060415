//! The smoke test of a recipe.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DebianRoot, TestModel, Variable};
use crate::formats::manifest::Evidence;
use crate::formats::types::{Glob, InnerPath, Line, Name, Regex, Template, Values};

/// Placeholders that are filled when the test runs.
pub const RUN_TIME_VALUES: [&str; 9] = [
    "model",
    "llama-model",
    "llama-model-eight-bit",
    "llama-model-half",
    "whisper-model",
    "whisper-model-half",
    "audio",
    "port",
    "peer-port",
];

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
    /// Work for a simulated GPU that computes. With none, it gets the command of `on-device`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub simulated: Vec<SmokeCommand>,
    /// The same for a simulated GPU that only loads kernels, where every result is garbage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loaded: Vec<SmokeCommand>,
    /// ggml's own tests of its operators, for a GPU that computes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operators: Option<OperatorTests>,
    /// Why this recipe cannot run on a simulated GPU. The report then says "not run", and this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_simulator: Option<Line>,
    #[serde(default)]
    pub stubs: Vec<Stub>,
}

/// Each pair of operator and data type that the backend supports runs at least once.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OperatorTests {
    /// ggml's `test-backend-ops`. It is built with the bundle, and packed in an archive of its own.
    pub program: Name,
    #[serde(default)]
    pub env: BTreeMap<Variable, String>,
    /// For an operator, or `*` for all: the parameters by which the backend chooses its kernel. Each combination of
    /// their values gets a case. `n>1` and `n%4` stand for whether `n` is over 1, or a multiple of 4.
    #[serde(default)]
    pub vary: BTreeMap<String, Vec<String>>,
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
    /// A model to write for it, which its arguments name as `{model}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<TestModel>,
    /// Files that are written to the working folder before it runs.
    #[serde(default)]
    pub files: BTreeMap<InnerPath, String>,
    /// Text that its output must hold.
    #[serde(default)]
    pub expect: Vec<Template>,
    /// With any of these, the program is a server on `{port}`, and is stopped after the last.
    #[serde(default)]
    pub requests: Vec<SmokeRequest>,
    /// A second program of the bundle, which listens on `{peer-port}` while the command runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Peer>,
    /// In `simulated` only: the command also runs with no GPU, and the numbers must agree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<Comparison>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Peer {
    pub program: Name,
    #[serde(default)]
    pub args: Vec<Template>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Comparison {
    /// Finds each number in the output or in an answer, as its group `value`. A group `probability`
    /// is compared as log-odds instead. A group `key` pairs numbers that come in any order.
    pub numbers: Regex,
    /// The largest root mean square of the differences that passes.
    pub tolerance: f64,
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
        let on_device = smoke.on_device.iter_mut().map(|test| &mut test.command);
        let commands =
            smoke.commands.iter_mut().chain(&mut smoke.simulated).chain(&mut smoke.loaded);
        let in_commands = commands.chain(on_device).flat_map(|command| {
            let in_requests = command
                .requests
                .iter_mut()
                .flat_map(|request| request.expect.iter_mut().chain(&mut request.upload));
            let of_peer = command.peer.iter_mut().flat_map(|peer| &mut peer.args);
            command.args.iter_mut().chain(&mut command.expect).chain(in_requests).chain(of_peer)
        });
        for template in
            in_commands.chain(smoke.contents.iter_mut().flat_map(|content| &mut content.text))
        {
            *template = template.fill(&values)?;
        }
        Ok(smoke)
    }

    /// The recipe's own commands for a simulator that gives this evidence.
    pub fn work_for(&self, evidence: Evidence) -> &[SmokeCommand] {
        if evidence == Evidence::Loaded { &self.loaded } else { &self.simulated }
    }

    /// Whether it has tests that only a simulated GPU or a real one can run.
    pub fn has_gpu_tests(&self) -> bool {
        !self.simulated.is_empty() || !self.loaded.is_empty() || self.operators.is_some()
    }

    /// The programs that are built for the tests alone.
    pub fn test_programs(&self) -> Vec<Name> {
        self.operators.iter().map(|tests| tests.program.clone()).collect()
    }

    pub fn all_commands(&self) -> impl Iterator<Item = &SmokeCommand> {
        let on_device = self.on_device.iter().map(|test| &test.command);
        self.commands.iter().chain(&self.simulated).chain(&self.loaded).chain(on_device)
    }

    pub fn emulated_cpus(&self) -> impl Iterator<Item = &Name> {
        self.cpus.iter().filter(|cpu| !is_native(cpu))
    }
}

impl SmokeCommand {
    /// One that only has to end well.
    pub fn bare(program: &Name, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let template = |text: &str| text.parse().unwrap_or_else(|never| match never {});
        Self {
            name: program.parse().expect("a name is one line"),
            program: program.clone(),
            args: arguments.into_iter().map(|each| template(each.as_ref())).collect(),
            env: BTreeMap::new(),
            model: None,
            files: BTreeMap::new(),
            expect: Vec::new(),
            requests: Vec::new(),
            peer: None,
            compare: None,
        }
    }

    /// Whether it passes the program this placeholder.
    pub fn mentions(&self, name: &str) -> bool {
        let uploads = self.requests.iter().flat_map(|request| &request.upload);
        let of_peer = self.peer.iter().flat_map(|peer| &peer.args);
        self.args.iter().chain(uploads).chain(of_peer).any(|template| template.mentions(name))
    }

    pub fn programs(&self) -> impl Iterator<Item = &Name> {
        [&self.program].into_iter().chain(self.peer.iter().map(|peer| &peer.program))
    }
}

pub fn is_native(cpu: &str) -> bool {
    cpu == "native"
}
