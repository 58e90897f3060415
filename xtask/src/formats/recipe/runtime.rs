//! What programs need at run time besides the libraries that they link. The comments of
//! `policy/runtime.toml` explain each table.

use serde::{Deserialize, Serialize};

use crate::formats::types::{Glob, Line, Size, Template, Values};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Runtime {
    pub python_preloads: Vec<Glob>,
    pub vendor_libraries: Vec<Glob>,
    pub engines: Vec<Glob>,
    pub opens: Vec<Opens>,
    #[serde(default)]
    pub plug_ins: Vec<PlugIns>,
    pub files: Vec<NeededFile>,
    pub drivers: Vec<CompilerDriver>,
    pub kernel_data: Vec<KernelData>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Opens {
    pub caller: Glob,
    pub library: Glob,
    #[serde(default)]
    pub always: bool,
    pub why: Line,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PlugIns {
    pub name: Line,
    pub files: Glob,
    pub entry: String,
    pub loader: String,
    pub loader_with_folder: String,
    pub variants: Glob,
    pub score: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NeededFile {
    pub with: Vec<Glob>,
    pub needs: Glob,
    pub why: Line,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct CompilerDriver {
    pub programs: Vec<String>,
    pub versions: String,
    pub compiler: Template,
    pub whole: Glob,
    pub largest: Size,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KernelData {
    pub name: String,
    pub library: Glob,
    folders: Vec<Template>,
}

impl KernelData {
    /// Where a library with these strings looks. One such as `/rocblas/4.4.1/library` gives the
    /// version.
    pub fn folders<'a>(&self, strings: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let version =
            strings.into_iter().find_map(|text| text.strip_suffix("/library")?.rsplit('/').next());
        let values = version
            .map_or_else(Values::default, |version| Values::default().with("version", version));
        self.folders.iter().filter_map(|folder| folder.fill(&values).ok()).collect()
    }
}
