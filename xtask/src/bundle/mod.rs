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
use crate::toolchain::compilers::runtime_licenses;
use crate::types::{Glob, Os};
use crate::ui;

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
        return python::assemble(python, built, toolchain, policy, staging);
    }
    let sdk = toolchain.sdk.as_ref();
    let mut closure = Closure::of(job, &built.binaries, toolchain, policy)?;
    let mut notices = licenses::collect(&job.bundle.licenses, &built.source)?;
    let folder = Utf8Path::new(job.bundle.folder.as_deref().unwrap_or_default());
    let mut files = Tree::default();

    let placed = |path: &Utf8Path| {
        if sdk.is_some() && job.os == Os::Linux { relocated(path) } else { Node::on_disk(path) }
    };
    for (name, path) in closure.built.iter().chain(&closure.runtime) {
        let stripped = stripped(path, &staging.join(name), toolchain, built.date)?;
        // Debian policy: shared libraries are not executable.
        files.insert(
            folder.join(name),
            placed(&stripped)?.executable(job.program_files().any(|program| program == *name)),
        );
    }
    notices.extend(runtime_licenses(closure.runtime.values())?.into_iter().map(Notice::from));
    let is_shipped = |name: &str| {
        let rocm = job.toolchain.rocm.as_ref();
        rocm.is_some_and(|rocm| rocm.bundled || Glob::any(&rocm.always_bundled, name))
    };
    closure.leave_to_installed_sdk(|name| !is_shipped(name));
    if let Some(sdk) = sdk.filter(|_| job.carries_rocm() || !closure.vendor.is_empty()) {
        for (name, path) in &closure.vendor {
            files.insert(folder.join(name), placed(path)?.executable(false));
            gpu_data::add(&mut files, folder, path, &job.isas, policy)?;
        }
        let licenses =
            sdk.licenses(&Vec::from_iter(closure.vendor.values().cloned()), &policy.rocm)?;
        notices.extend(licenses.into_iter().map(Notice::from));
    }
    for (name, target) in closure.links {
        files.insert(folder.join(name), Node::Symlink { target });
    }
    let version = sdk.map(|sdk| sdk.version.to_string());
    let libraries = closure.vendor.into_keys().map(|name| Component {
        name,
        version: version.clone(),
        ..Component::default()
    });
    let components = notices.iter().map(Notice::component).chain(libraries).collect();
    Ok(Bundle { files, notices, components, host_needs: closure.host_needs, date: built.date })
}

/// Returns `copy`, or the file itself if it has no symbols to lose.
fn stripped(
    file: &Utf8Path,
    copy: &Utf8Path,
    toolchain: &Toolchain,
    date: Timestamp,
) -> Result<Utf8PathBuf> {
    let Some(strip) = toolchain.strip() else { return Ok(file.to_owned()) };
    let options =
        ["--strip-unneeded", "--remove-section=.comment", "-o", copy.as_str(), file.as_str()];
    // A PE file holds the time at which it was last written.
    let command = Command::new(strip).args(options).env("SOURCE_DATE_EPOCH", date.as_second());
    let folders = [copy, file].map(crate::files::parent).map(|folder| (folder, folder));
    toolchain.enter(command, &folders)?.run(Duration::MAX).map(|_| copy.to_owned())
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
