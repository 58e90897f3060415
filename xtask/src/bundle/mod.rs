//! Chooses what to ship: the programs, their plug-ins, every library and kernel that those need,
//! and licences.

mod closure;
mod gpu_data;
mod licenses;
mod python;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;

use self::closure::Closure;
pub use self::licenses::Notice;
use crate::archive::{Node, Tree};
use crate::binary::elf::{Elf, VersionNeed};
use crate::build::Built;
use crate::error::{Error, Result};
use crate::exec::Command;
use crate::manifest::Component;
use crate::plan::Job;
use crate::recipe::Policy;
use crate::toolchain::Toolchain;
use crate::{platform, ui};

pub struct Bundle {
    /// All but the licences, for which each package format has its own place.
    pub files: Tree,
    pub notices: Vec<Notice>,
    pub components: Vec<Component>,
    pub host_needs: HostNeeds,
    pub date: Timestamp,
}

/// What the bundle takes from the system that it lands on.
#[derive(Debug, Default)]
pub struct HostNeeds {
    pub libraries: BTreeSet<String>,
    pub versions: Vec<VersionNeed>,
    /// From the system's ROCm: each soname, and that library in the SDK.
    pub from_sdk: BTreeMap<String, Utf8PathBuf>,
    /// Folders of the bundle that its launcher tells the loader of.
    pub library_path: Vec<String>,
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
    if let Some(python) = &job.python {
        return python::assemble(python, built, toolchain, staging);
    }
    let sdk = toolchain.sdk.as_ref();
    let mut closure = Closure::of(&job.bundle, &built.binaries, sdk, policy)?;
    let mut notices = licenses::collect(&job.bundle.licenses, &built.source)?;
    let folder = Utf8Path::new(job.bundle.folder.as_deref().unwrap_or_default());
    let mut files = Tree::default();

    for (name, path) in &closure.built {
        let stripped = staging.join(name);
        let strip = Command::new(toolchain.gnu("strip"))
            .args(["--strip-unneeded", "--remove-section=.comment", "-o", stripped.as_str()])
            .arg(built.binaries.join(name));
        toolchain
            .enter(strip, &[(staging, staging), (crate::files::parent(path), &built.binaries)])?
            .run(Duration::MAX)?;
        // Debian policy: shared libraries are not executable.
        let is_program = job.bundle.programs.iter().any(|program| **program == **name);
        platform::set_mode(&stripped, if is_program { 0o755 } else { 0o644 })?;
        files.insert(
            folder.join(name),
            if sdk.is_some() { relocated(&stripped)? } else { Node::on_disk(&stripped)? },
        );
    }
    if let Some(sdk) = sdk.filter(|_| job.carries_rocm()) {
        for (name, path) in &closure.vendor {
            files.insert(folder.join(name), relocated(path)?.executable(false));
            gpu_data::add(&mut files, folder, path, &job.isas, policy)?;
        }
        let licenses = sdk.licenses(&Vec::from_iter(closure.vendor.values().cloned()))?;
        notices.extend(licenses.into_iter().map(Notice::from));
    } else {
        closure.host_needs.from_sdk = closure.vendor_by_name();
        closure.links.retain(|_, real| !closure.vendor.contains_key(real));
    }
    for (name, target) in closure.links {
        files.insert(folder.join(name), Node::Symlink { target });
    }
    let version = sdk.map(|sdk| sdk.version.to_string());
    let libraries = closure.vendor.into_keys().filter(|_| job.carries_rocm());
    let libraries = libraries.map(|name| Component {
        name,
        version: version.clone(),
        license: None,
        purl: None,
    });
    let components = notices.iter().map(Notice::component).chain(libraries).collect();
    Ok(Bundle { files, notices, components, host_needs: closure.host_needs, date: built.date })
}

/// The file with `$ORIGIN` as its RPATH. Unlike a RUNPATH, that also serves vendor libraries which
/// have no search path, and wins over the LD_LIBRARY_PATH that Lemonade sets.
fn relocated(path: &Utf8Path) -> Result<Node> {
    let dynamic = Elf::open(path)?.dynamic;
    if dynamic.search_path().next().is_none() {
        return Node::on_disk(path);
    }
    let edits = dynamic.replace_search_path("$ORIGIN", true).ok_or_else(|| {
        Error::fault(format!("the search path of {path} is too short to be replaced"))
            .help("use an SDK whose libraries have none, or one from $ORIGIN")
    })?;
    Ok(Node::on_disk(path)?.edited(edits))
}
