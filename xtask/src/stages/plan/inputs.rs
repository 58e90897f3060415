//! Plans the extra inputs of a job.

use std::collections::BTreeMap;

use super::options::options;
use super::planner::Planner;
use crate::formats::plan::PlannedInput;
use crate::formats::recipe::{InputOrigin, InputSpec, License, Places};
use crate::formats::types::{Name, Template, Values};
use crate::sys::{Error, Result};

/// A job's inputs, and what they add to its options and its licences.
#[derive(Default)]
pub struct Inputs {
    pub planned: Vec<PlannedInput>,
    pub cmake: BTreeMap<Name, String>,
    pub licenses: Vec<License>,
}

impl Planner<'_> {
    pub fn inputs(&self, values: &Values) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for (name, spec) in &self.recipe.inputs {
            let key = format!("inputs.{name}");
            if let InputOrigin::Archive { sha256: None, .. } = spec.from {
                return Err(self.places.error(&key, "it has no `sha256`").help(
                    "write the archive's digest here; or move the input to the source's pin, where `lock --resolve` fills it in",
                ));
            }
            self.add_input(&mut inputs, name, spec, values, (&self.places, &key))?;
        }
        for (name, spec) in &self.pin.inputs {
            let key = format!("sources.{}.inputs.{name}", self.recipe.pin);
            self.add_input(&mut inputs, name, spec, values, (&self.pins.places, &key))?;
        }
        Ok(inputs)
    }

    fn add_input(
        &self,
        inputs: &mut Inputs,
        name: &Name,
        spec: &InputSpec,
        values: &Values,
        (places, key): (&Places, &str),
    ) -> Result<()> {
        if spec.os.is_some_and(|os| os != self.os) {
            return Ok(());
        }
        let refuse = |cause: String, remedy| Err(places.error(key, cause).help(remedy));
        if self.recipe.python.is_some() {
            return refuse(
                "a Python bundle takes no inputs".to_owned(),
                "name a wheel in `python.requirements`",
            );
        }
        if spec.libraries.is_some() && spec.licenses.is_empty() {
            return refuse(
                "it has `libraries` to ship, and no `licenses`".to_owned(),
                "name its file that holds their licence",
            );
        }
        let holds = |outer: &str, inner: &str| camino::Utf8Path::new(inner).starts_with(outer);
        let overlaps = |other: &&PlannedInput| {
            holds(&other.into, &spec.into) || holds(&spec.into, &other.into)
        };
        if let Some(other) = inputs.planned.iter().find(overlaps) {
            return refuse(
                format!("it would lie where the input `{}` does", other.name),
                "give each an `into` of its own",
            );
        }

        let mut from = spec.from.clone();
        let templates: Vec<&mut Template> = match &mut from {
            InputOrigin::Archive { url, folder, .. } => [url].into_iter().chain(folder).collect(),
            InputOrigin::Npm { env, .. } => env.values_mut().collect(),
            InputOrigin::Conda(_) => Vec::new(),
        };
        for template in templates {
            *template = template
                .fill(values)
                .map_err(|cause| places.error(&format!("{key}.from"), cause))?;
        }
        inputs.cmake.extend(options(&spec.cmake, values, places, &format!("{key}.cmake"))?);
        for license in &spec.licenses {
            let file =
                format!("{}/{}", spec.into, license.file).parse().map_err(Error::cannot_run)?;
            inputs.licenses.push(License { file, ..license.clone() });
        }
        let InputSpec { into, programs, libraries, npm_licenses, .. } = spec.clone();
        inputs.planned.push(PlannedInput {
            name: name.clone(),
            from,
            into,
            programs,
            libraries,
            npm_licenses,
        });
        Ok(())
    }
}
