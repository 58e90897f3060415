//! The DLLs that Windows provides. The comments of `policy/windows.toml` explain each list.

use serde::{Deserialize, Serialize};

use crate::formats::types::Glob;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SystemDlls {
    pub core: Vec<Glob>,
    pub api_sets: Vec<Glob>,
    pub others: Vec<Glob>,
    pub drivers: Vec<Glob>,
    #[serde(default)]
    pub driver_loaders: Vec<Glob>,
    pub redistributable: Vec<Glob>,
}

impl SystemDlls {
    pub fn provides(&self, name: &str) -> bool {
        [&self.core, &self.api_sets, &self.others].iter().any(|names| Glob::any(names, name))
    }
}
