//! The licences of the SDK files that a bundle takes.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::Sdk;
use crate::error::{Error, Result};
use crate::files;
use crate::toolchain::sysroot;

pub struct VendorLicense {
    pub component: String,
    pub version: String,
    pub text: String,
}

impl Sdk {
    pub fn licenses(&self, taken: &[Utf8PathBuf]) -> Result<Vec<VendorLicense>> {
        let Some(jail) = &self.jail else {
            // Nothing says which of TheRock's components a library is from, so all their texts go along.
            let mut texts = BTreeMap::<String, String>::new();
            for folder in ["share/doc", "share/licenses", "lib/rocm_sysdeps/share/doc"]
                .map(|folder| self.root.join(folder))
            {
                for entry in walkdir::WalkDir::new(&folder)
                    .sort_by_file_name()
                    .min_depth(2)
                    .into_iter()
                    .flatten()
                {
                    let path = files::utf8(entry.into_path())?;
                    let name = path.file_name().unwrap_or_default().to_lowercase();
                    if path.is_file()
                        && ["licen", "copying", "notice"].iter().any(|word| name.contains(word))
                    {
                        let component = path
                            .strip_prefix(&folder)
                            .ok()
                            .and_then(|inner| inner.iter().next())
                            .unwrap_or_default();
                        *texts.entry(component.to_owned()).or_default() += &read(&path)?;
                    }
                }
            }
            if texts.is_empty() {
                return Err(Error::fault(format!("{}/share/doc holds no licence", self.root))
                    .help("use a whole SDK: its libraries may not be shipped without"));
            }
            return Ok(texts
                .into_iter()
                .map(|(component, text)| VendorLicense {
                    component,
                    version: self.version.to_string(),
                    text,
                })
                .collect());
        };
        let of_package = |package: String| {
            let version =
                self.identity.get(&format!("rocm/{package}")).cloned().unwrap_or_default();
            VendorLicense::of_package(jail, package, version)
        };
        sysroot::owners(jail, taken)?.into_iter().map(of_package).collect()
    }
}

impl VendorLicense {
    /// Of a package of the Debian system at `root`.
    pub fn of_package(root: &Utf8Path, package: String, version: String) -> Result<Self> {
        let mut text = read(&root.join(format!("usr/share/doc/{package}/copyright")))?;
        // Debian refers to these texts, which only its own systems have.
        for name in files::list(&root.join("usr/share/common-licenses")).unwrap_or_default() {
            let reference = format!("/usr/share/common-licenses/{name}");
            if text.match_indices(&reference).any(|(at, _)| {
                !text[at + reference.len()..].starts_with(|c: char| c == '-' || c.is_alphanumeric())
            }) {
                text += &format!("\n{reference}:\n\n{}", read(&root.join(&reference[1..]))?);
            }
        }
        Ok(Self { component: package, version, text })
    }
}

fn read(path: &Utf8Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs_err::read(path)?).into_owned())
}
