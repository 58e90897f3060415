//! Where a build's commands run: their environment, the SDK's settings, and the
//! folders that they may use in a Debian root.

use camino::{Utf8Path, Utf8PathBuf};

use super::{Inputs, environment};
use crate::gpu::rocm::{BuildContext, BuildSettings};
use crate::stages::toolchain::Toolchain;
use crate::sys::cache::CacheDir;
use crate::sys::exec::{self, Environment};
use crate::sys::{Command, Result, files};

pub struct Context<'a> {
    pub environment: Environment,
    /// This program, as the build sees it.
    pub tool: Utf8PathBuf,
    pub sdk: Option<BuildSettings>,
    toolchain: &'a Toolchain,
    tree: &'a Utf8Path,
    caches: [Utf8PathBuf; 2],
}

impl<'a> Context<'a> {
    pub fn prepare(inputs: &Inputs<'a>, tree: &'a Utf8Path) -> Result<Self> {
        let &Inputs { toolchain, cache, parallel, .. } = inputs;
        let tool: Utf8PathBuf =
            if toolchain.is_in_root() { "/run/crossdock".into() } else { exec::own_executable()? };
        let programs = inputs.plan.program_folders(&tree.join("source"));
        let mut environment = environment::clean(toolchain, &programs, tree, cache, parallel)?;
        let device_code = inputs
            .device_code
            .map_or_else(|| Ok(cache.dir(CacheDir::DeviceCode)), files::canonical)?;

        let caches = [Utf8PathBuf::from(&environment["CCACHE_DIR"]), device_code.clone()];
        caches.iter().try_for_each(fs_err::create_dir_all)?;
        let build = BuildContext {
            tree,
            isas: &inputs.target.isas,
            compiler: toolchain.compiler,
            tool: &tool,
            device_code: &device_code,

            ccache: toolchain.ccache.as_deref(),
            debug_symbols: inputs.plan.debug_symbols,
        };
        let sdk = toolchain.rocm.as_ref().map(|sdk| sdk.build_settings(&build)).transpose()?;
        let variables = sdk.iter().flat_map(|sdk| &sdk.variables);
        environment.extend(variables.map(|(name, value)| (name.to_string(), value.clone())));
        Ok(Self { environment, tool, sdk, toolchain, tree, caches })
    }

    /// `command`, to be run in the tree. It may also use `folders`.
    pub fn wrap(&self, command: Command, folders: &[&Utf8Path]) -> Result<Command> {
        let own = self.caches.iter().map(Utf8PathBuf::as_path).chain([self.tree]);
        let mut shared =
            Vec::from_iter(own.chain(folders.iter().copied()).map(|folder| (folder, folder)));
        let executable = exec::own_executable()?;
        shared.push((&executable, &self.tool));
        self.toolchain.enter(command.only_env(self.environment.clone()).folder(self.tree), &shared)
    }
}
