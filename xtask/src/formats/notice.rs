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

    /// The licence of a package of the Debian system at `root`.
    pub fn of_package(root: &Utf8Path, package: String, version: Option<String>) -> Result<Self> {
        let mut text = files::read_lossy(&root.join(format!("usr/share/doc/{package}/copyright")))?;
        // Debian refers to these texts, which only its own systems have.
        for name in files::list(&root.join("usr/share/common-licenses")).unwrap_or_default() {
            let reference = format!("/usr/share/common-licenses/{name}");
            if text.match_indices(&reference).any(|(at, _)| {
                !text[at + reference.len()..].starts_with(|c: char| c == '-' || c.is_alphanumeric())
            }) {
                text += &format!(
                    "\n{reference}:\n\n{}",
                    files::read_lossy(&root.join(&reference[1..]))?
                );
            }
        }
        Ok(Self { component: package, version, text, ..Self::default() })
    }
}
