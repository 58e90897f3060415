use xshell::{Shell, cmd};

use crate::error::{Error, Result};
use crate::recipe::Folder;
use crate::toolchain::host;
use crate::{exec, ui};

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
    "clang-offload-bundler-14",
    "lld-link-14",
    "llvm-lib-14",
    "cmake",
    "curl",
    "dpkg-shlibdeps",
    "git",
    "gpg",
    "gpgv",
    "jq",
    "lintian",
    "man",
    "shellcheck",
    "mmdebstrap",
    "ninja",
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
];

const HEAVY_TOOLS: &[&str] = &["arch-test", "buildah", "make", "openssl", "qemu-aarch64-static"];

/// Tests with this in their path are long real builds.
const HEAVY: &str = "heavy::";
/// And these take programs from conda-forge.
const CONDA: &str = "conda::";

/// In a checkout: install the tools that the tests need, then run them all
#[derive(clap::Args)]
#[command(after_help = "Example: cargo xtask test --heavy")]
pub struct Args {
    /// Also build the real engines, which takes long
    #[arg(long)]
    heavy: bool,
    /// Only the tests whose names hold this
    filter: Option<String>,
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
        host::require(
            &TOOLS
                .iter()
                .chain(HEAVY_TOOLS.iter().filter(|_| self.heavy))
                .map(ToString::to_string)
                .collect(),
            &Folder::BuiltIn.policy()?.packages,
            true,
        )?;

        let cargo = shell.var("CARGO").unwrap_or_else(|_| "cargo".to_owned());
        let filter = self.filter;
        let mut skip = if self.heavy { Vec::new() } else { vec!["--skip", HEAVY] };
        if exec::find("micromamba").is_none() {
            ui::warn(format!(
                "the tests in `{CONDA}` are left out: they need micromamba, which apt lacks"
            ));
            skip.extend(["--skip", CONDA]);
        }
        let tests = cmd!(
            shell,
            "{cargo} test --workspace --locked --no-fail-fast -- --include-ignored {skip...} {filter...}"
        );
        tests.run().map_err(|_| Error::fault("tests failed"))
    }
}
