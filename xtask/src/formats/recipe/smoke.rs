//! The keys for a recipe's smoke tests, and for the test models that Crossdock generates.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DebianRoot, Variable};
use crate::formats::manifest::Evidence;
use crate::formats::types::{Glob, InnerPath, Isa, Line, Name, Regex, Template, Values};

/// Placeholders that are filled when the test runs.
pub const RUN_TIME_VALUES: [&str; 10] = [
    "source",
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

/// The tests that run on the unpacked archive.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Smoke {
    /// The CPUs to test on: `native`, or the names of qemu's CPU models. Every one of `commands`
    /// runs on each.
    pub cpus: Vec<Name>,
    /// Commands that must succeed without a GPU.
    #[serde(default)]
    pub commands: Vec<SmokeCommand>,
    /// Checks that files in the bundle contain certain text.
    #[serde(default)]
    pub contents: Vec<SmokeContent>,
    /// A minimal Debian root in which native commands run, so that they cannot use the build
    /// machine's libraries. Default: the `runtime` of the SDK's pin, if there is one.
    pub root: Option<DebianRoot>,
    /// The test that `smoke --on-device` runs on a real GPU.
    pub on_device: Option<DeviceTest>,
    /// Commands for a simulated GPU that computes results, which each must launch a kernel.
    /// Default for Adreno and Vulkan: the command of `on-device`. A ROCm build with neither these
    /// nor `operators` is only loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub simulated: Vec<SmokeCommand>,
    /// For ROCm: commands after which the simulated GPU loads every kernel, without executing any.
    /// Each must launch a kernel, and must succeed although its results are garbage. Default: the
    /// command of `on-device`, or else the first of `simulated`, without its `expect`. A server
    /// cannot serve as the default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loaded: Vec<SmokeCommand>,
    /// The ISAs whose kernels are only loaded, each with a reason that the report shows. This is
    /// for code with an instruction that the simulated GPU does not know.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub accept_loaded: BTreeMap<Isa, Line>,
    /// Runs ggml's operator tests on a GPU that computes results, whether simulated or real.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operators: Option<OperatorTests>,
    /// A reason not to test on a simulated GPU. The report then says "not run", and gives this
    /// reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_simulator: Option<Line>,
    /// Driver libraries to replace with stubs, so that programs that link them can start without
    /// the driver.
    #[serde(default)]
    pub stubs: Vec<Stub>,
}

/// ggml's operator tests. Each pair of operator and data type that the backend supports runs at
/// least once.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OperatorTests {
    /// The name of ggml's `test-backend-ops` program. It is built with the bundle, and published in
    /// a separate archive.
    pub program: Name,
    /// Environment variables for the program.
    #[serde(default)]
    pub env: BTreeMap<Variable, String>,
    /// For each operator, or `*` for all: the parameters by which the backend chooses a kernel.
    /// Every combination of their values gets a test case. `n` tests each value of `n`, `n>1` tests
    /// both sides of that limit, and `n%4` tests a multiple of 4 and a value that is not.
    #[serde(default)]
    pub vary: BTreeMap<String, Vec<String>>,
}

/// A stub for a driver library, which is used only in the tests.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Stub {
    /// The library's soname, such as `libcuda.so.1`.
    pub library: Name,
    /// A regular expression. The stub defines each matching function that the bundle imports.
    pub symbols: Regex,
    /// The integer that every function returns, such as the driver's code for "no device".
    pub returns: i32,
}

/// The test for a real GPU. ggml falls back to the CPU without failing, so the program's output
/// must prove that the GPU was used.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DeviceTest {
    /// The command to run.
    pub command: SmokeCommand,
    /// A regular expression that finds the GPU's name in the output. The name is the first group
    /// that matches.
    pub device: Regex,
    /// The same for the driver's name or version, which `diagnose --run` reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<Regex>,
    /// Regular expressions that must all match the output, and that match only if the work ran on
    /// the GPU.
    pub proof: Vec<Regex>,
}

/// A run of one of the bundle's programs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SmokeCommand {
    /// The test's name in the output and in the report.
    pub name: Line,
    /// The program of the bundle to run.
    pub program: Name,
    /// The program's arguments. Placeholders such as `{llama-model}`, `{whisper-model}` and
    /// `{audio}` name generated test files. `{source}/PATH` is a sample from the source tree, which
    /// is published in the archive of tests.
    #[serde(default)]
    pub args: Vec<Template>,
    /// Environment variables for the program. It does not inherit those of the caller.
    #[serde(default)]
    pub env: BTreeMap<Variable, String>,
    /// A test model to generate for this command. `{model}` in the arguments is its path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<TestModel>,
    /// Files to create in the working folder first, each as a path and its text.
    #[serde(default)]
    pub files: BTreeMap<InnerPath, String>,
    /// Strings that the program's output must contain.
    #[serde(default)]
    pub expect: Vec<Template>,
    /// HTTP requests to send. If there are any, the program must be a server that listens on
    /// `{port}`, and it is stopped after the last request.
    #[serde(default)]
    pub requests: Vec<SmokeRequest>,
    /// A second program of the bundle, which listens on `{peer-port}` while the command runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Peer>,
    /// Also runs the command without a GPU, and requires the numbers of the two runs to agree.
    /// `expect` must hold for both. Only for `smoke.simulated`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<Comparison>,
    /// Added to the usual time limit, for a command that runs many cases.
    #[serde(skip)]
    pub extra_time: Duration,
}

/// A server that runs in the background during a command.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Peer {
    /// The program of the bundle to run.
    pub program: Name,
    /// The program's arguments, which must make it listen on `{peer-port}`.
    #[serde(default)]
    pub args: Vec<Template>,
}

/// How the results on the GPU are compared with those on the CPU.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Comparison {
    /// A regular expression that finds each number, in a group named `value`. A group named
    /// `probability` is compared as log-odds instead. An optional group named `key` pairs numbers
    /// that may come in any order. Each response of a server is compared separately.
    pub numbers: Regex,
    /// The largest allowed root mean square of the differences.
    pub tolerance: f64,
}

/// An HTTP request to the program. It is a GET, unless it has `json`, `upload` or `form`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SmokeRequest {
    /// The path of the URL, such as `/health`.
    pub path: Line,
    /// A JSON body to POST.
    pub json: Option<String>,
    /// A file to POST as the form field `file`, such as `{audio}`.
    pub upload: Option<Template>,
    /// The text of other form fields to POST, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub form: BTreeMap<Name, Line>,
    /// Strings that the response must contain.
    #[serde(default)]
    pub expect: Vec<Template>,
}

/// Checks that a feature was compiled in, because CMake disables some with only a warning.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SmokeContent {
    /// The check's name in the output and in the report.
    pub name: Line,
    /// A glob for the names of the bundle's files to search.
    pub files: Glob,
    /// A string that one of those files must contain.
    pub text: Option<Template>,
    /// Source files that must each be embedded in one of those files, byte for byte. If no source
    /// file matches, the job stops before it compiles.
    pub sources: Option<SourceFiles>,
}

/// A set of files in the source tree.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SourceFiles {
    /// The folder that holds the files, relative to the source tree.
    pub folder: InnerPath,
    /// A glob for the files' names, such as `*.cl`.
    pub names: Glob,
    /// Globs for the names to leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Glob>,
}

impl Smoke {
    /// The folder of the tests' archive that holds the samples.
    pub const SAMPLES: &str = "test-samples";

    /// Fills every placeholder whose value is known before the test runs.
    pub fn filled(&self, values: &Values) -> Result<Self, String> {
        let values = values.clone().deferring(RUN_TIME_VALUES);
        let mut smoke = self.clone();
        let on_device = smoke.on_device.iter_mut().map(|test| &mut test.command);
        let commands =
            smoke.commands.iter_mut().chain(&mut smoke.simulated).chain(&mut smoke.loaded);
        let mut templates: Vec<&mut Template> = Vec::new();
        for command in commands.chain(on_device) {
            templates.extend(&mut command.args);
            templates.extend(&mut command.expect);
            for request in &mut command.requests {
                templates.extend(&mut request.expect);
                templates.extend(&mut request.upload);
            }
            if let Some(peer) = &mut command.peer {
                templates.extend(&mut peer.args);
            }
        }
        for content in &mut smoke.contents {
            templates.extend(&mut content.text);
        }
        for template in templates {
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
        self.has_results_to_check() || !self.loaded.is_empty()
    }

    /// Whether it has tests for a GPU that computes.
    pub fn has_results_to_check(&self) -> bool {
        !self.simulated.is_empty() || self.operators.is_some()
    }

    /// The programs that are built only for the tests.
    pub fn test_programs(&self) -> Vec<Name> {
        self.operators.iter().map(|tests| tests.program.clone()).collect()
    }

    /// The files and folders of the source tree that the tests read.
    pub fn samples(&self) -> Result<BTreeSet<InnerPath>, String> {
        self.all_commands().flat_map(SmokeCommand::samples).collect()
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
    /// A command that only has to exit successfully.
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
            extra_time: Duration::ZERO,
        }
    }

    /// The arguments and the uploads, which may name files.
    fn inputs(&self) -> impl Iterator<Item = &Template> {
        let uploads = self.requests.iter().flat_map(|request| &request.upload);
        let of_peer = self.peer.iter().flat_map(|peer| &peer.args);
        self.args.iter().chain(uploads).chain(of_peer)
    }

    /// Whether the command's arguments or uploads use this placeholder.
    pub fn mentions(&self, name: &str) -> bool {
        self.inputs().any(|template| template.mentions(name))
    }

    /// The path that follows each `{source}`. It is an error if there is no valid one.
    pub fn samples(&self) -> impl Iterator<Item = Result<InnerPath, String>> {
        self.inputs().filter(|template| template.mentions("source")).map(|template| {
            let text = template.to_string();
            text.split_once("{source}/").map_or("", |(_, path)| path).parse()
        })
    }

    pub fn programs(&self) -> impl Iterator<Item = &Name> {
        [&self.program].into_iter().chain(self.peer.iter().map(|peer| &peer.program))
    }
}

pub fn is_native(cpu: &str) -> bool {
    cpu == "native"
}

/// A small model that Crossdock generates for a test. `architecture` is `llama` or `whisper`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "architecture", rename_all = "kebab-case")]
pub enum TestModel {
    /// A GGUF model for llama.cpp.
    Llama(LlamaModel),
    /// A model for whisper.cpp, with one encoder layer and one decoder layer.
    Whisper(WhisperModel),
}

/// A GGUF model for llama.cpp.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LlamaModel {
    /// The size of the vocabulary. Default: 512.
    pub tokens: usize,
    /// The length of the embedding vectors. Default: 512.
    pub width: usize,
    /// The number of attention heads. Default: 8.
    pub heads: usize,
    /// The number of key and value heads. Fewer than `heads` gives grouped-query attention.
    /// Default: the same as `heads`.
    pub kv_heads: Option<usize>,
    /// The width of the feed-forward layers. Default: 512.
    pub feed_forward: usize,
    /// The number of layers. Default: 2.
    pub layers: usize,
    /// The number of experts. With two or more, each token is routed to two of them. Default: 0.
    pub experts: usize,
    /// The data type of the weights. Default: `F16`.
    pub weights: Encoding,
    /// Different data types for single matrices, by their names in GGUF, such as `output = "Q6_K"`.
    pub except: BTreeMap<String, Encoding>,
}

/// A model for whisper.cpp, with one encoder layer and one decoder layer.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WhisperModel {
    /// The size of the vocabulary. From 51865 on, the model is multilingual. Default: 51864.
    pub tokens: usize,
    /// The length of the embedding vectors. Default: 512.
    pub width: usize,
    /// The number of attention heads. Default: 8.
    pub heads: usize,
    /// The number of mel frequency bands. Default: 80.
    pub mels: usize,
    /// The length of the encoder's context. Real models have 1500 positions, for 30 seconds of
    /// audio. Default: 64.
    pub audio_positions: usize,
    /// The number of tokens that the decoder is given before its first word: 1 for an English model
    /// or 3 for a multilingual one, plus 1 with `-nt`. Default: 2.
    pub prompt_tokens: usize,
    /// The data type of the weights. Default: `F16`.
    pub weights: Encoding,
}

/// One of ggml's data types for weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum Encoding {
    F32,
    F16,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    #[serde(rename = "Q4_K")]
    #[display("Q4_K")]
    Q4K,
    #[serde(rename = "Q5_K")]
    #[display("Q5_K")]
    Q5K,
    #[serde(rename = "Q6_K")]
    #[display("Q6_K")]
    Q6K,
    #[serde(rename = "MXFP4")]
    #[display("MXFP4")]
    Mxfp4,
}

// ggml uses its Adreno kernels only for matrices of at least 512 by 512.
impl Default for LlamaModel {
    fn default() -> Self {
        Self {
            tokens: 512,
            width: 512,
            heads: 8,
            kv_heads: None,
            feed_forward: 512,
            // In the last layer, llama.cpp feeds only the last token of a prompt forward.
            layers: 2,
            experts: 0,
            weights: Encoding::F16,
            except: BTreeMap::new(),
        }
    }
}

impl Default for WhisperModel {
    fn default() -> Self {
        Self {
            tokens: 51_864,
            width: 512,
            heads: 8,
            mels: 80,
            audio_positions: 64,
            prompt_tokens: 2,
            weights: Encoding::F16,
        }
    }
}
