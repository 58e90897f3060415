//! Where a build's commands run: their environment, the launcher of the HIP compiler, and the
//! folders that they may use in a Debian root.

use camino::{Utf8Path, Utf8PathBuf};

use super::{Inputs, environment, hip};
use crate::cache::Shelf;
use crate::error::Result;
use crate::exec::{self, Command, Environment};
use crate::toolchain::Toolchain;
use crate::{files, json};

pub struct Context<'a> {
    pub environment: Environment,
    /// This program, as the build sees it.
    pub tool: Utf8PathBuf,
    /// What CMake puts before the HIP compiler, as a CMake list.
    pub hip_launcher: String,
    toolchain: &'a Toolchain,
    tree: &'a Utf8Path,
    caches: [Utf8PathBuf; 2],
}

impl<'a> Context<'a> {
    pub fn prepare(inputs: &Inputs<'a>, tree: &'a Utf8Path) -> Result<Self> {
        let &Inputs { toolchain, cache, parallel, .. } = inputs;
        let tool =
            if toolchain.is_in_root() { "/run/crossdock".into() } else { exec::own_executable()? };
        let environment = environment::clean(toolchain, tree, cache, parallel)?;
        let device_code = inputs
            .device_code
            .map_or_else(|| Ok(cache.shelf(Shelf::DeviceCode)), files::canonical)?;
        let caches = [Utf8PathBuf::from(&environment["CCACHE_DIR"]), device_code.clone()];
        caches.iter().try_for_each(fs_err::create_dir_all)?;
        let hip_settings = tree.join("hip.json");
        if let Some(sdk) = &toolchain.sdk {
            let settings = hip::Settings {
                store: device_code,
                compiler: format!("{} of ROCm {}", sdk.compiler_banner()?, sdk.version),
                places: [tree]
                    .into_iter()
                    .chain(sdk.movable_root())
                    .map(Utf8Path::to_owned)
                    .collect(),
                ccache: toolchain.ccache.clone(),
            };
            files::write(&hip_settings, json::text(&settings))?;
        }
        let hip_launcher = [tool.as_str(), hip::COMMAND, hip_settings.as_str(), "--"].join(";");
        Ok(Self { environment, tool, hip_launcher, toolchain, tree, caches })
    }

    /// `command`, to be run in the tree. It may also use `folders`.
    pub fn wrap(&self, command: Command, folders: &[&Utf8Path]) -> Result<Command> {
        let own = [self.tree, &self.caches[0], &self.caches[1]];
        let mut shared = Vec::from_iter(own.iter().chain(folders).map(|&folder| (folder, folder)));
        let executable = exec::own_executable()?;
        shared.push((&executable, &self.tool));
        self.toolchain.enter(command.only_env(self.environment.clone()).folder(self.tree), &shared)
    }
}
