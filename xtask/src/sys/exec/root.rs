//! Runs a command inside an extracted Debian root with bubblewrap, which needs no privileges.

use camino::Utf8Path;

use super::Command;
use crate::sys::error::{Result, cannot_run};

pub const TOOL: &str = "bwrap";

impl Command {
    /// Sandboxes the command. It sees only the root's system folders, and the bind mounts in
    /// `shared`, each of which is a host path and its path in the sandbox.
    pub fn inside(mut self, root: &Utf8Path, shared: &[(&Utf8Path, &Utf8Path)]) -> Result<Self> {
        let mut words = vec![super::require(TOOL)?.into_string(), "--die-with-parent".to_owned()];
        let mut add = |option: &[&str]| words.extend(option.iter().map(|word| word.to_string()));
        for name in ["usr", "etc", "bin", "sbin", "lib", "lib64"] {
            // Before Debian 13, a root whose packages were only extracted has a real /lib, which is
            // not merged into /usr/lib.
            let outside = root.join(name);
            let inside = format!("/{name}");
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

/// Tests that the root can be entered, so that disabled user namespaces give an early, clear error.
pub fn check(root: &Utf8Path) -> Result<()> {
    let output = Command::new("/bin/sh")
        .args(["-c", ":"])
        .inside(root, &[])?
        .output(std::time::Duration::from_secs(60))?;
    let Some(failure) = output.failure() else { return Ok(()) };
    Err(cannot_run!("cannot enter a Debian root: {TOOL} {failure}")
            .help("allow user namespaces; a container needs `--privileged`, and Ubuntu `sysctl kernel.apparmor_restrict_unprivileged_userns=0`"))
}
