use xshell::{Cmd, Shell, cmd};

use crate::formats::recipe::Folder;
use crate::stages::toolchain::host;
use crate::sys::{Error, Result, cannot_run, exec, ui};

/// Programs that the tests marked `#[ignore]` run.
const TOOLS: &[&str] = &[
    "aarch64-linux-gnu-g++",
    "aarch64-linux-gnu-gcc",
    "aarch64-linux-gnu-strip",
    "bsdtar",
    "bwrap",
    "ccache",
    "chromium",
    "clang++-14",
    "clang-19",
    "clang-offload-bundler-14",
    "lld-link-14",
    "llvm-lib-14",
    "cmake",
    "curl",
    "dpkg-shlibdeps",
    "gdb",
    "git",
    "gpg",
    "gpgv",
    "jq",
    "lintian",
    "man",
    "shellcheck",
    "mmdebstrap",
    "ninja",
    "npm",
    "patch",
    "pip3",
    "python3",
    "qemu-aarch64",
    "qemu-x86_64",
    "unzip",
    "x86_64-linux-gnu-g++",
    "wine",
    "x86_64-w64-mingw32-g++-posix",
    "xz",
    "zip",
    "zstd",
];

const HEAVY_TOOLS: &[&str] =
    &["arch-test", "buildah", "chromedriver", "make", "openssl", "patchelf", "qemu-aarch64-static"];

/// The launcher compiles this command with the same settings, so the library is compiled once.
const PROFILE: &[&str] = &["--release", "--config=.cargo/test-profile.toml"];

/// Tests with this in their path are long real builds.
const HEAVY: &str = "heavy::";
/// Tests with this in their path take programs from conda-forge.
const CONDA: &str = "conda::";

/// In a checkout: install the tools that the tests need, then run them all
#[derive(clap::Args)]
#[command(after_help = "Example: cargo xtask test heavy::vllm_rocm")]
pub struct Args {
    /// Also build the real engines, which takes long
    #[arg(long)]
    heavy: bool,
    /// Only the tests whose names hold one of these; one that names `heavy::` implies --heavy
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// For the test programs, such as --exact or --nocapture
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let shell = Shell::new()?;
        let here = shell.current_dir();
        let checkout = here.ancestors().find(|folder| folder.join("xtask/Cargo.toml").exists());
        shell.change_dir(checkout.ok_or_else(|| {
            Error::cannot_run("this is not a checkout of Crossdock")
                .help("run `cargo xtask test` in one")
        })?);
        let heavy = self.heavy || self.filters.iter().any(|filter| filter.contains(HEAVY));
        let tools = TOOLS.iter().chain(HEAVY_TOOLS.iter().filter(|_| heavy));
        let known = Folder::BuiltIn.policy()?.packages;
        host::require(&tools.map(ToString::to_string).collect(), &known, true)?;

        let cargo = shell.var("CARGO").unwrap_or_else(|_| "cargo".to_owned());
        let mut skip = if heavy { Vec::new() } else { vec!["--skip", HEAVY] };
        if exec::find("micromamba").is_none() {
            ui::warn(format!(
                "the tests in `{CONDA}` are left out: they need micromamba, which apt lacks"
            ));
            skip.extend(["--skip", CONDA]);
        }
        let Self { filters, arguments, .. } = &self;
        let tests = || {
            let skip = &skip;
            let command = cmd!(
                shell,
                "{cargo} test {PROFILE...} --locked --no-fail-fast -- --include-ignored {skip...} {filters...} {arguments...}"
            );
            set_by_cargo_run().fold(command, Cmd::env_remove)
        };
        // cargo would call a run of no tests a success.
        if !filters.is_empty() && !tests().arg("--list").read()?.contains(": test") {
            return Err(cannot_run!("no test's name holds {}", filters.join(" or "))
                .help("check the spelling; the long real builds need --heavy"));
        }
        tests().run().map_err(|_| Error::fault("tests failed"))
    }
}

/// The variables in which `cargo run` describes our package. ring's build script watches them, so
/// a cargo that inherited them would compile ring again, and so would the next `cargo xtask`.
fn set_by_cargo_run() -> impl Iterator<Item = String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| {
        name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR"
    })
}
