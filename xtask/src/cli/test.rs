//! `test`: runs the test suite of this repository.

use xshell::{Cmd, Shell, cmd};

use crate::formats::recipe::Folder;
use crate::stages::toolchain::host;
use crate::sys::{Error, Result, cannot_run, exec, ui};

/// The programs that the `#[ignore]` tests need.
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
    "ld.lld-14",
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
    "systemd-analyze",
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

/// The launcher builds the tool with the same settings, so that the library is compiled only once.
const PROFILE: &[&str] = &["--release", "--config=.cargo/test-profile.toml"];

/// Tests with this in their path are long real builds.
const HEAVY: &str = "heavy::";
/// Tests with this in their path need programs from conda-forge.
const CONDA: &str = "conda::";

/// Run Crossdock's own tests, in a checkout of its source
///
/// The tools that the tests need are installed first.
#[derive(clap::Args)]
#[command(after_help = "Example: cargo xtask test heavy::vllm_rocm")]
pub struct TestArgs {
    /// Also build the real engines, which takes a long time
    #[arg(long)]
    heavy: bool,
    /// Run only the tests whose names contain one of these. A filter with `heavy::` implies --heavy
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Arguments for the test programs, such as --exact or --nocapture
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

impl TestArgs {
    pub fn run(self) -> Result<()> {
        let shell = Shell::new()?;
        let here = shell.current_dir();
        let checkout = here.ancestors().find(|folder| folder.join("xtask/Cargo.toml").exists());
        shell.change_dir(checkout.ok_or_else(|| {
            Error::cannot_run("this is not a checkout of Crossdock")
                .help("run `cargo xtask test` in one")
        })?);
        let heavy = self.heavy || self.filters.iter().any(|filter| filter.contains(HEAVY));
        let mut tools = TOOLS.to_vec();
        if heavy {
            tools.extend(HEAVY_TOOLS);
        }
        let known = Folder::BuiltIn.policy()?.packages;
        host::require(&tools.iter().map(ToString::to_string).collect(), &known, true)?;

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
        // cargo reports success if no test matches.
        if !filters.is_empty() && !tests().arg("--list").read()?.contains(": test") {
            return Err(cannot_run!("no test's name contains {}", filters.join(" or "))
                .help("check the spelling; the long real builds need --heavy"));
        }
        tests().run().map_err(|_| Error::fault("tests failed"))
    }
}

/// The variables that `cargo run` sets for this package. ring's build script watches them, so a
/// cargo that inherited them would recompile ring, and so would the next `cargo xtask`.
fn set_by_cargo_run() -> impl Iterator<Item = String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| {
        name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR"
    })
}
