//! The settings that make a build compile HIP with this SDK, through the store of device code.

use camino::{Utf8Path, Utf8PathBuf};
use itertools::{Itertools, chain};

use super::{BuildContext, BuildSettings, RocmSdk};
use crate::formats::recipe::Compiler;
use crate::gpu::rocm::hip;
use crate::sys::{Result, files, json, platform};

/// The first LLVM whose HIP compiles use link-time optimisation unless they are told not to.
const FIRST_WITH_OFFLOAD_LTO: u32 = 23;

/// These apply only to host code, because device code is shipped unstripped. Column numbers and
/// DWARF 5's source digests are turned off: preprocessing loses them, so the cache key could not
/// track them.
const LINE_TABLES: [&str; 3] = ["-gdwarf-4", "-gline-tables-only", "-gno-column-info"];

impl RocmSdk {
    pub fn build_settings(&self, build: &BuildContext) -> Result<BuildSettings> {
        let mut variables = vec![("HIP_PLATFORM", "amd".to_owned())];
        // In a Debian root there is no other ROCm to be confused with.
        if let Some(root) = self.movable_root() {
            variables.extend(["ROCM_PATH", "HIP_PATH"].map(|name| (name, root.to_string())));
        }
        Ok(BuildSettings {
            cmake: self.cmake_options(build, &self.write_launcher(build)?)?,
            variables,
            wheel_variables: self.hipcc_variables(),
            // AMD's wheels also have a hipconfig and a hipcc, but their ROCm has no CMake packages.
            programs: self.path_in_sandbox(&self.info.root.join("bin")),
        })
    }

    /// Writes the settings of the HIP wrapper. Returns its command line, as a CMake list.
    fn write_launcher(&self, build: &BuildContext) -> Result<String> {
        let settings = hip::Settings {
            store: build.device_code.to_owned(),
            compiler: format!("{} of ROCm {}", self.compiler_banner()?, self.info.version),
            movable_paths: chain([build.tree], self.movable_root())
                .map(Utf8Path::to_owned)
                .collect(),
            ccache: build.ccache.map(Utf8Path::to_owned),
        };
        let file = build.tree.join("hip.json");
        files::write(&file, json::text(&settings))?;
        Ok([build.tool.as_str(), hip::COMMAND, file.as_str(), "--"].join(";"))
    }

    fn cmake_options(&self, build: &BuildContext, launcher: &str) -> Result<Vec<(String, String)>> {
        let isas = build.isas.iter().join(";");
        let mut flags = self.compiler_flags();
        // This map is only for HIP: each family has its own SDK, and host code must not depend on
        // it.
        if let Some(root) = self.movable_root() {
            flags.push(format!("-ffile-prefix-map={root}/="));
        }
        if build.debug_symbols {
            for flag in LINE_TABLES {
                flags.extend(["-Xarch_host".to_owned(), flag.to_owned()]);
            }
        }
        let flags = flags.iter().map(|flag| platform::quote(&platform::for_cmake(flag))).join(" ");
        let root = self.path_in_sandbox(&self.info.root);
        let compiler = self.llvm_tool("clang++");
        let mut options = vec![
            ("CMAKE_HIP_COMPILER", compiler.as_str()),
            ("CMAKE_HIP_COMPILER_LAUNCHER", launcher),
            // Otherwise CMake asks whichever hipconfig and rocm_agent_enumerator are on PATH.
            ("CMAKE_HIP_COMPILER_ROCM_ROOT", root.as_str()),
            ("CMAKE_HIP_PLATFORM", "amd"),
            ("CMAKE_HIP_ARCHITECTURES", &isas),
            ("GPU_TARGETS", &isas),
            ("CMAKE_HIP_FLAGS", &flags),
            ("CMAKE_PREFIX_PATH", root.as_str()),
        ];
        // On Windows CMake has no HIP language, so such sources are compiled as C++.
        if build.compiler == Compiler::Sdk {
            options.extend([
                ("CMAKE_CXX_COMPILER_LAUNCHER", launcher),
                ("CMAKE_CXX_FLAGS", &flags),
                ("AMDGPU_TARGETS", &isas),
            ]);
        }
        Ok(options
            .into_iter()
            .map(|(name, value)| (name.to_owned(), platform::for_cmake(value)))
            .collect())
    }

    pub(super) fn compiler_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        // Without these, clang may take HIP's headers and device libraries from another ROCm.
        if let Some(root) = self.movable_root() {
            flags.push(format!("--rocm-path={root}"));
            flags.extend(
                self.device_libraries().map(|path| format!("--rocm-device-lib-path={path}")),
            );
        }
        // With LTO, code is generated when all ISAs are linked, where the store cannot cache it.
        // Kernels also spill more registers, and run slower (ROCm/llvm-project#4434).
        if self.llvm_major >= FIRST_WITH_OFFLOAD_LTO {
            flags.push("-fno-offload-lto".to_owned());
        }
        flags
    }

    /// The variables that point hipcc, or a build that finds its own compiler, at this SDK.
    fn hipcc_variables(&self) -> Vec<(&'static str, String)> {
        let paths = [
            ("ROCM_PATH", Some(self.info.root.clone())),
            ("HIPCXX", Some(self.llvm_tool("clang++"))),
            ("HIP_CLANG_PATH", Some(self.llvm.join("bin"))),
            ("HIP_DEVICE_LIB_PATH", self.device_libraries()),
        ];
        paths
            .into_iter()
            .filter_map(|(name, path)| Some((name, self.path_in_sandbox(&path?).into_string())))
            .collect()
    }

    fn device_libraries(&self) -> Option<Utf8PathBuf> {
        let resources = self.llvm.join(format!("lib/clang/{}", self.llvm_major));
        let folders =
            [&self.llvm, &self.info.root, &resources].map(|top| top.join("amdgcn/bitcode"));
        folders.into_iter().find(|folder| folder.is_dir())
    }

    /// The SDK's root, if it differs between machines. In a Debian root it is always /usr.
    fn movable_root(&self) -> Option<&Utf8Path> {
        self.info.debian_root.is_none().then_some(&self.info.root)
    }
}
