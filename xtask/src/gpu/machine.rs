//! The machine that a build is installed on, and the diagnostics that all kinds of GPU share.

use std::io::ErrorKind;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::manifest::{Finding, Severity};
use crate::formats::recipe::Policy;
use crate::sys::files;

pub struct Machine<'a> {
    pub sysfs: &'a Utf8Path,
    /// An installed SDK that the user has named.
    pub rocm_path: Option<&'a Utf8Path>,
    pub policy: &'a Policy,
}

/// The DRM render nodes, through which programs use a GPU for computing.
pub fn render_nodes() -> Vec<Utf8PathBuf> {
    let folder = Utf8Path::new("/dev/dri");
    let names = files::list(folder).unwrap_or_default().into_iter();
    names.filter(|name| name.starts_with("renderD")).map(|name| folder.join(name)).collect()
}

/// A finding if this user cannot open any of `devices`. `remedy` is used when none of them exists.
pub fn access(what: &str, devices: &[Utf8PathBuf], remedy: &str) -> Option<Finding> {
    let mut refused = None;
    for device in devices {
        match std::fs::OpenOptions::new().read(true).write(true).open(device) {
            Ok(_) => return None,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => refused = Some((device, error)),
        }
    }
    Some(match refused {
        None => {
            Finding::new("driver", Severity::Error, what, "it does not exist".to_owned(), remedy)
        }
        Some((device, error)) => Finding::new(
            "access",
            Severity::Error,
            device.as_str(),
            format!("this user cannot open it: {error}"),
            "join the group that owns it, as with `sudo usermod -aG render,video $USER`, and log in again",
        ),
    })
}

/// A finding if the variable is set and `effect` returns a severity and a description for its
/// value.
pub fn variable(
    name: &str,
    effect: impl Fn(&str) -> Option<(Severity, String)>,
) -> Option<Finding> {
    let value = std::env::var(name).ok()?;
    let (severity, effect) = effect(value.trim())?;
    let message = format!("{name} is {value:?}, which {effect}");
    Some(Finding::new("environment", severity, name, message, &format!("run `unset {name}`")))
}
