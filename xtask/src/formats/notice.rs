//! The licence of one component of a bundle.

use camino::Utf8Path;

use crate::formats::manifest::Component;
use crate::sys::{Result, files};

#[derive(Debug, Clone, Default)]
pub struct Notice {
    pub component: String,
    pub version: Option<String>,
    pub spdx: Option<String>,
    pub purl: Option<String>,
    pub text: String,
}

impl Notice {
    pub fn component(&self) -> Component {
        Component {
            name: self.component.clone(),
            version: self.version.clone(),
            license: self.spdx.clone(),
            purl: self.purl.clone(),
            ..Component::default()
        }
    }

    /// Reads the copyright file of a package in the Debian system at `root`.
    pub fn of_package(root: &Utf8Path, package: String, version: Option<String>) -> Result<Self> {
        let mut text = files::read_lossy(&root.join(format!("usr/share/doc/{package}/copyright")))?;
        // Debian's copyright files refer to shared licence texts, which other systems lack. Append them.
        for name in files::list(&root.join("usr/share/common-licenses")).unwrap_or_default() {
            let reference = format!("/usr/share/common-licenses/{name}");
            // A reference to `GPL-2` must not count as one to `GPL`.
            let is_mentioned = text.match_indices(&reference).any(|(at, _)| {
                !text[at + reference.len()..].starts_with(|c: char| c == '-' || c.is_alphanumeric())
            });
            if is_mentioned {
                let license = files::read_lossy(&root.join(&reference[1..]))?;
                text += &format!("\n{reference}:\n\n{license}");
            }
        }
        Ok(Self { component: package, version, text, ..Self::default() })
    }
}
