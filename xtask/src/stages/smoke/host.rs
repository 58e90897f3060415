//! The system that a smoke test runs on: its Debian root, its libraries, stubs for driver
//! libraries, Wine and the simulated GPU.

use std::collections::BTreeSet;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use super::runner;
use super::simulation::{self, Setup, Simulation};
use crate::context::Context;
use crate::formats::binary::elf::Elf;
use crate::formats::debian_root;
use crate::formats::plan::TestPlan;
use crate::formats::recipe::Stub;
use crate::formats::types::{Os, Sha256};
use crate::gpu;
use crate::gpu::rocm::SdkInfo;
use crate::sys::cache::CacheDir;
use crate::sys::exec::{self, Environment};
use crate::sys::{Cache, Command, Result, cannot_run, files, platform, ui};

#[derive(Default)]
pub struct TestHost {
    /// The root that native programs run in, so that they cannot use this machine's libraries.
    pub(super) root: Option<Utf8PathBuf>,
    /// The libraries that emulated programs find, if there is no root.
    pub(super) sysroot: Option<Utf8PathBuf>,
    pub(super) library_path: Vec<Utf8PathBuf>,
    pub(super) wine: Option<Wine>,
    pub(super) simulation: Simulation,
    /// The source tree, which is available only during a build.
    pub source: Option<Utf8PathBuf>,
}

/// The programs needed to test this job.
pub fn tools(plan: TestPlan) -> impl Iterator<Item = String> {
    let mut tools: Vec<String> =
        plan.smoke.emulated_cpus().map(|_| runner::emulator(plan.toolchain.arch)).collect();
    if plan.smoke.root.is_some() {
        tools.push(exec::root::TOOL.to_owned());
    }
    if !plan.smoke.stubs.is_empty() {
        tools.push(STUB_COMPILER.to_owned());
    }
    if plan.smoke.root.is_some() || plan.toolchain.sysroot.is_some() {
        tools.push(debian_root::TOOL.to_owned());
    }
    if needs_wine(plan) {
        tools.push(WINE.to_owned());
    }
    tools.extend(simulation::tools(plan));
    tools.into_iter()
}

/// Fails if no program of the job could run here, because such a test would prove nothing.
pub fn require_a_runnable_cpu(plan: TestPlan) -> Result<()> {
    if plan.toolchain.arch.is_host() || plan.smoke.emulated_cpus().next().is_some() {
        return Ok(());
    }
    Err(cannot_run!(
        "no program of {} could be tested here: it is for {}, and `smoke.cpus` has only `native`",
        plan.id,
        plan.toolchain.arch
    )
    .help("add a CPU for qemu to emulate, such as `max`, or use a machine of that architecture"))
}

fn needs_wine(plan: TestPlan) -> bool {
    (plan.target.os, platform::OS) == (Os::Windows, Os::Linux)
}

impl TestHost {
    /// A bundle that does not include its SDK's libraries runs with those of `sdk`.
    pub fn prepare(plan: TestPlan, sdk: Option<&SdkInfo>, context: &Context) -> Result<Self> {
        require_a_runnable_cpu(plan)?;
        let simulation = Simulation::prepare(plan, context)?;
        Ok(Self { simulation, ..Self::without_gpu(plan, sdk, &context.cache)? })
    }

    pub fn without_gpu(plan: TestPlan, sdk: Option<&SdkInfo>, cache: &Cache) -> Result<Self> {
        let sdk = if plan.toolchain.bundles_rocm() { None } else { sdk };
        let mut host = Self {
            sysroot: plan.toolchain.extract_sysroot(cache)?,
            root: sdk.and_then(|sdk| sdk.debian_root.clone()),
            wine: if needs_wine(plan) { Some(Wine::prepare(cache)?) } else { None },
            ..Self::default()
        };
        if host.root.is_none() {
            host.library_path = sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default();
            let extract = |root| debian_root::extract(root, plan.toolchain.arch, cache);
            host.root = plan.smoke.root.as_ref().map(extract).transpose()?;
        }
        if let Some(root) = &host.root {
            exec::root::check(root)?;
        }
        Ok(host)
    }

    /// Adds one simulated GPU if the job has GPU code: the board or ISA `gpu`, or else the first.
    pub fn simulate(&mut self, plan: TestPlan, gpu: Option<&str>, context: &Context) -> Result<()> {
        let Some(builder) = gpu::simulator_for(plan.target.gpu_kind) else {
            return Ok(());
        };
        if let Some(reason) = builder.unavailable(plan) {
            return Err(cannot_run!("{reason}").help("with --no-gpu, it runs on the CPU"));
        }
        let mut setup = Setup::build(builder, plan, context)?;
        setup
            .devices
            .sort_by_key(|device| gpu.is_none_or(|gpu| !device.target.eq_ignore_ascii_case(gpu)));
        setup.devices.truncate(1);
        self.simulation = Simulation::Ready(setup);
        Ok(())
    }

    /// This machine itself, with its own GPU driver.
    pub fn device(sdk: Option<&SdkInfo>) -> Self {
        Self {
            library_path: sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default(),
            ..Self::default()
        }
    }
}

const STUB_COMPILER: &str = "gcc";

/// Writes a stub for a driver library that only a machine with the GPU has. The stub defines each
/// of the driver's functions that `bundle` calls.
pub fn write_stub(stub: &Stub, bundle: &Utf8Path, folder: &Utf8Path) -> Result<()> {
    let mut names = BTreeSet::new();
    for entry in walkdir::WalkDir::new(bundle) {
        let path = files::utf8(entry?.into_path())?;
        let is_library = path.file_name().is_some_and(|name| name.contains(".so"));
        if !is_library {
            continue;
        }
        let Ok(elf) = Elf::open(&path) else { continue };
        if elf.dynamic.needed.iter().any(|name| name == stub.library.as_str()) {
            let imports = elf
                .dynamic
                .imports()
                .map(|import| String::from_utf8_lossy(import.name).into_owned());
            let is_identifier =
                |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            names.extend(
                imports.filter(|name| stub.symbols.0.is_match(name) && is_identifier(name)),
            );
        }
    }
    let source = folder.join("stub.c");
    let function = |name| format!("int {name}(void) {{ return {}; }}\n", stub.returns);
    files::write(&source, names.iter().map(function).collect::<String>())?;
    let compile = Command::new(STUB_COMPILER)
        .args(["-shared", "-fPIC", "-nostdlib", source.as_str(), "-o"])
        .arg(folder.join(stub.library.as_str()));
    compile.arg(format!("-Wl,-soname,{}", stub.library)).run(Duration::from_secs(300)).map(drop)
}

const WINE: &str = "wine";

const LIMIT: Duration = Duration::from_secs(600);

/// Runs Windows programs on a Linux machine.
pub struct Wine {
    pub program: Utf8PathBuf,
    /// A Wine prefix with nothing installed in it.
    prefix: Utf8PathBuf,
}

impl Wine {
    pub fn prepare(cache: &Cache) -> Result<Self> {
        let program = exec::require(WINE)?;
        let version =
            Command::new(&program).arg("--version").env("WINEDEBUG", "-all").run(LIMIT)?;
        let entry = cache.lock(CacheDir::Roots, &format!("wine-{}", Sha256::key(&version)))?;
        let prefix = entry.once("prefix", |prefix| {
            ui::step("Preparing", version.trim());
            let environment = environment(prefix, files::parent(prefix));
            Command::new(&program)
                .args(["wineboot", "--init"])
                .only_env(environment.clone())
                .run(LIMIT)?;
            // The server writes the registry as it ends.
            let server = Command::new(program.with_file_name("wineserver"));
            server.arg("--wait").only_env(environment).run(LIMIT).map(drop)
        })?;
        Ok(Self { program, prefix })
    }

    pub fn environment(&self, home: &Utf8Path) -> Environment {
        environment(&self.prefix, home)
    }
}

fn environment(prefix: &Utf8Path, home: &Utf8Path) -> Environment {
    let variables = [
        ("WINEPREFIX", prefix.as_str()),
        ("HOME", home.as_str()),
        ("PATH", "/usr/bin:/bin"),
        ("LC_ALL", "C.UTF-8"),
        // Only the loader's errors, which name any missing DLL.
        ("WINEDEBUG", "-all,err+module"),
        // Otherwise Wine offers to download .NET and a browser, writes menu entries, and starts a
        // debugger after a crash.
        ("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe,winedbg.exe="),
    ];
    variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}
