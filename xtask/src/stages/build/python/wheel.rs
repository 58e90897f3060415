//! Builds a wheel against the bundle's own packages, with locked tools and no network.

use std::collections::BTreeMap;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use crate::formats::archive;
use crate::formats::recipe::Variable;
use crate::formats::types::{Template, Values};
use crate::stages::build::context::Context;
use crate::stages::build::{Inputs, log, settings};
use crate::stages::toolchain::python::Uv;
use crate::sys::{Error, Result, Scratch, files, platform};

pub struct Builder<'a> {
    pub inputs: &'a Inputs<'a>,
    pub uv: &'a Uv<'a>,
    pub tree: &'a Utf8Path,
    /// The bundle's interpreter.
    pub python: &'a Utf8Path,
    /// The lines of the lock that stay out of the bundle.
    pub tools: &'a [String],
}

impl Builder<'_> {
    pub fn install_sdist(&self, sdist: &Utf8Path) -> Result<()> {
        let scratch = Scratch::new_in(self.tree)?;
        let [source, wheels] = ["source", "wheels"].map(|name| scratch.path().join(name));
        archive::unpack(sdist, &source, |name| Some(name.split_once('/')?.1))?;
        self.build(&source, &BTreeMap::new(), &wheels)?;
        self.install_from(&wheels)
    }

    pub fn install_from(&self, folder: &Utf8Path) -> Result<()> {
        let wheels = files::list(folder)?.into_iter().filter(|name| name.ends_with(".whl"));
        wheels
            .into_iter()
            .try_for_each(|name| self.uv.install_file(self.python, &folder.join(name)))
    }

    /// Writes the wheel of `source` into the folder `out`. `variables` are the recipe's.
    pub fn build(
        &self,
        source: &Utf8Path,
        variables: &BTreeMap<Variable, Template>,
        out: &Utf8Path,
    ) -> Result<()> {
        let (Inputs { id, toolchain, parallel, .. }, tree) = (self.inputs, self.tree);
        let tools = self.install_tools()?;
        let mut context = Context::prepare(self.inputs, tree)?;
        let mut path = vec![tools.join("bin"), files::parent(self.python).to_owned()];
        let mut own = vec![
            ("CC", toolchain.gnu("gcc").to_string()),
            ("CXX", toolchain.gnu("g++").to_string()),
            ("MAX_JOBS", parallel.to_string()),
            ("PYTHONDONTWRITEBYTECODE", "1".to_owned()),
        ];
        if let Some(sdk) = &context.sdk {
            path.insert(1, sdk.programs.clone());
            own.extend(sdk.wheel_variables.clone());
            // setup.py starts CMake, so this is the one way to give it options that hold a space.
            let file = settings::sdk_toolchain_file(&sdk.cmake, tree)?;
            own.push(("CMAKE_TOOLCHAIN_FILE", file.into_string()));
        }
        let path = path.iter().map(|folder| folder.as_str()).chain([&*context.environment["PATH"]]);
        own.push(("PATH", path.into_iter().join(platform::PATH_SEPARATOR)));
        context.environment.extend(own.into_iter().map(|(name, value)| (name.to_owned(), value)));
        for (name, value) in variables {
            let value = value.fill(&Values::default().with("source", source));
            context.environment.insert(name.to_string(), value.map_err(Error::cannot_run)?);
        }
        let command = self
            .uv
            .command(&["build", "--wheel", "--offline", "--no-build-isolation", "--python"])
            .args([tools.join("bin/python").as_str(), "--out-dir", out.as_str(), source.as_str()]);
        let command = context.wrap(command, &self.uv.folders())?;
        log::follow(&command, id, tree, |_| Ok(command.clone()), |_| Ok(())).map(drop)
    }

    /// Makes an environment that sees the bundle's packages, and has the build's own beside them.
    fn install_tools(&self) -> Result<Utf8PathBuf> {
        let tools = self.tree.join("tools");
        files::remove(&tools)?;
        self.uv
            .command(&["venv", "--no-project", "--system-site-packages", "--python"])
            .args([self.python, &tools])
            .env("PYTHONDONTWRITEBYTECODE", 1)
            .run(Duration::MAX)?;
        self.uv.install(&tools.join("bin/python"), self.tools, self.tree)?;
        Ok(tools)
    }
}
