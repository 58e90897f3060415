//! Runs a command in an extracted Debian root, through bubblewrap. It takes no privileges.

use camino::Utf8Path;

use super::Command;
use crate::sys::error::{Result, cannot_run};

pub const TOOL: &str = "bwrap";

impl Command {
    /// The command sees the root's /usr and /etc, each `(outside, inside)` of `shared`, and nothing
    /// else.
    pub fn inside(mut self, root: &Utf8Path, shared: &[(&Utf8Path, &Utf8Path)]) -> Result<Self> {
        let mut words = vec![super::require(TOOL)?.into_string(), "--die-with-parent".to_owned()];
        let mut add = |option: &[&str]| words.extend(option.iter().map(|word| word.to_string()));
        for name in ["usr", "etc", "bin", "sbin", "lib", "lib64"] {
            // Only extracted, a root from before Debian 13 has /lib apart from /usr/lib.
            let (outside, inside) = (root.join(name), format!("/{name}"));
            if outside.is_dir() && !outside.is_symlink() {
                add(&["--ro-bind", outside.as_str(), &inside]);
            } else {
                add(&["--symlink", &format!("usr/{name}"), &inside]);
            }
        }
        add(&["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        for (outside, inside) in shared {
            add(&["--bind", outside.as_str(), inside.as_str()]);
        }
        add(&["--"]);
        words.append(&mut self.words);
        Ok(Self { words, ..self })
    }
}

/// Fails early, and in plain words, where user namespaces are forbidden.
pub fn check(root: &Utf8Path) -> Result<()> {
    let output = Command::new("/bin/sh")
        .args(["-c", ":"])
        .inside(root, &[])?
        .output(std::time::Duration::from_secs(60))?;
    output.failure().map_or(Ok(()), |failure| {
        Err(cannot_run!("cannot enter a Debian root: {TOOL} {failure}")
            .help("allow user namespaces; a container needs `--privileged`, and Ubuntu `sysctl kernel.apparmor_restrict_unprivileged_userns=0`"))
    })
}
