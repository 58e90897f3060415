//! Quick checks of an SDK, which find in seconds what would make a long build useless.

use std::time::Duration;

use camino::Utf8Path;
use itertools::Itertools;
use rayon::prelude::*;

use super::RocmSdk;
use super::kernel_files::kernel_folder;
use crate::formats::binary::tensile;
use crate::formats::recipe::Policy;
use crate::formats::types::Isa;
use crate::sys::exec::Environment;
use crate::sys::{Command, Result, Scratch, cannot_run, fault, files, platform};

const KERNEL: &str = "#include <hip/hip_runtime.h>\n__global__ void probe(float *x) { x[threadIdx.x] = sqrtf(x[0]); }\n";
const LIMIT: Duration = Duration::from_secs(300);
/// Every engine needs this library's kernels. The others in the policy's `kernel-data` are
/// optional.
const REQUIRED_BLAS: &str = "rocBLAS";

impl RocmSdk {
    pub(super) fn require_named_files(&self) -> Result<()> {
        let rocm = &self.planned;
        let folder = self.info.root.join("bin");
        let has_program = |name: &str| folder.join(platform::OS.program(name)).is_file();
        if let Some(name) = rocm.programs.iter().find(|name| !has_program(name)) {
            return Err(cannot_run!("the build runs {name}, which is not in {folder}")
                .help("use an SDK that has it, such as TheRock's tarball"));
        }
        match rocm.always_bundled.iter().find(|pattern| self.info.libraries(pattern).is_empty()) {
            None => Ok(()),
            Some(pattern) => {
                Err(cannot_run!("ROCm {} has no library {pattern}", self.info.version)
                    .help("correct `rocm.always-bundled` in the recipe"))
            }
        }
    }

    pub(super) fn require_kernel_data(&self, isas: &[Isa], policy: &Policy) -> Result<()> {
        for data in &policy.runtime.kernel_data {
            let names = self.info.libraries(&data.library);
            let Some(library) = names.first().and_then(|name| self.info.library(name)) else {
                if data.name == REQUIRED_BLAS {
                    return Err(cannot_run!("{} has no {}", self.info.root, data.name)
                        .help("install the SDK's BLAS libraries"));
                }
                continue;
            };
            let folder = kernel_folder(&library, data)?;
            let is_there = |isa: &Isa| {
                let isa_name: &str = isa;
                let mut folders =
                    folder.iter().flat_map(|(_, folder)| [folder.clone(), folder.join(isa_name)]);
                folders.any(|folder| {
                    files::list(&folder)
                        .unwrap_or_default()
                        .iter()
                        .any(|name| tensile::is_index_for(name, isa))
                })
            };
            let needed = isas.iter().filter(|isa| policy.gpus.needs_kernel_data(isa, &data.name));
            let lacking = needed.filter(|isa| !is_there(isa)).join(", ");
            if !lacking.is_empty() {
                let version = &self.info.version;
                let name = &data.name;
                return Err(fault!("ROCm {version} has no {name} kernels for {lacking}, so a build would fail at its first matrix product there")
                    .help("use an SDK that has them, or name only the ISAs that it supports with --gpu"));
            }
        }
        Ok(())
    }

    pub(super) fn require_compiler(&self, isas: &[Isa], scratch: &Utf8Path) -> Result<()> {
        let banner = self.compiler_banner()?;
        if !banner.contains(&format!("clang version {}.", self.llvm_major)) {
            return Err(cannot_run!(
                "the SDK's files are for LLVM {}, but its compiler says {banner:?}",
                self.llvm_major
            )
            .help("install the SDK again, into an empty folder"));
        }
        let scratch = Scratch::new_in(scratch)?;
        fs_err::write(scratch.path().join("probe.hip"), KERNEL)?;
        isas.par_iter().try_for_each(|isa| self.compile_and_verify(isa, scratch.path()))
    }

    fn compile_and_verify(&self, isa: &Isa, folder: &Utf8Path) -> Result<()> {
        let bitcode = format!("{isa}.bc");
        let compile = Command::new(self.llvm_tool("clang++"))
            .args(self.compiler_flags())
            .args(["-O1", "--offload-device-only", "--no-gpu-bundle-output", "-emit-llvm"])
            .args(["-c", "probe.hip", "-o", &bitcode, &format!("--offload-arch={isa}")]);
        let verify = Command::new(self.llvm_tool("opt"));
        let verify = verify.args(["-passes=verify", "-disable-output", &bitcode]);
        for command in [compile, verify] {
            let shown = command.to_string();
            let command = command.only_env(Environment::new()).folder(folder);
            let command = command.env("TMPDIR", folder).env("TMP", folder);
            let command = self.info.enter(command, &[(folder, folder)])?;
            if let Some(failure) = command.output(LIMIT)?.failure() {
                return Err(fault!(
                    "ROCm {} cannot compile for {isa}: `{shown}` {failure}",
                    self.info.version
                )
                .help("use an SDK that supports this ISA, with its own device libraries"));
            }
        }
        Ok(())
    }

    pub fn compiler_banner(&self) -> Result<String> {
        let command =
            Command::new(self.llvm_tool("clang++")).arg("--version").only_env(Environment::new());
        let remedy = "install the SDK again; no other compiler is tried";
        let said = self.info.enter(command, &[])?.run(LIMIT).map_err(|error| error.help(remedy))?;
        Ok(said.lines().next().unwrap_or_default().to_owned())
    }
}
