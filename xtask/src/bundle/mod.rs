//! Chooses what to ship: the programs, their plug-ins, every library that those link, and licences.

mod closure;
mod licenses;

use std::time::Duration;

use camino::Utf8Path;
use jiff::Timestamp;

use self::closure::Closure;
pub use self::licenses::Notice;
use crate::archive::{Node, Tree};
use crate::binary::elf::VersionNeed;
use crate::build::Built;
use crate::error::Result;
use crate::exec::Command;
use crate::plan::Job;
use crate::recipe::Policy;
use crate::toolchain::Toolchain;
use crate::{platform, ui};

pub struct Bundle {
    /// Programs and libraries. Each package format has its own place for the licences.
    pub files: Tree,
    pub notices: Vec<Notice>,
    pub host_needs: HostNeeds,
    pub date: Timestamp,
}

/// What the bundle takes from the system that it lands on.
#[derive(Debug, Default)]
pub struct HostNeeds {
    pub libraries: std::collections::BTreeSet<String>,
    pub versions: Vec<VersionNeed>,
}

/// Stripped copies are written to `staging`, which must outlive the bundle.
pub fn assemble(
    job: &Job,
    built: &Built,
    toolchain: &Toolchain,
    policy: &Policy,
    staging: &Utf8Path,
) -> Result<Bundle> {
    ui::step("Bundling", &job.id);
    let closure = Closure::of(&job.bundle, &built.binaries, &policy.libraries)?;
    let mut files = Tree::default();
    for name in &closure.files {
        let stripped = staging.join(name);
        Command::new(toolchain.gnu("strip"))
            .args(["--strip-unneeded", "--remove-section=.comment", "-o", stripped.as_str()])
            .arg(built.binaries.join(name))
            .run(Duration::MAX)?;
        // Debian policy: shared libraries are not executable.
        let is_program = job.bundle.programs.iter().any(|program| **program == **name);
        platform::set_mode(&stripped, if is_program { 0o755 } else { 0o644 })?;
        files.insert(name, Node::on_disk(&stripped)?);
    }
    for (name, target) in closure.links {
        files.insert(name, Node::Symlink { target });
    }
    let notices = licenses::collect(&job.bundle.licenses, &built.source)?;
    Ok(Bundle { files, notices, host_needs: closure.host_needs, date: built.date })
}
