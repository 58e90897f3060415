//! Finds the files that a bundle needs. They are read from the compiled files themselves, and from
//! the policy's table of what is opened at run time, so no recipe keeps a list of files to copy.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::HostNeeds;
use crate::formats::binary::elf::{Elf, VersionNeed};
use crate::formats::binary::paths_in;
use crate::formats::binary::pe::Pe;
use crate::formats::debian_root;
use crate::formats::notice::Notice;
use crate::formats::recipe::{BundleSpec, Policy};
use crate::formats::types::{Glob, Os};
use crate::gpu::rocm::SdkInfo;
use crate::stages::opens::Wanted;
use crate::stages::toolchain::Toolchain;
use crate::sys::{Result, fault, files};

/// The programs and plug-ins of a bundle, with every library that they need, directly or not.
#[derive(Default)]
pub struct Closure {
    /// What the build made, by file name.
    pub built: BTreeMap<String, Utf8PathBuf>,
    /// What comes from the SDK, by file name.
    pub vendor: BTreeMap<String, Utf8PathBuf>,
    /// What comes from an input or the sysroot, by file name.
    pub foreign: BTreeMap<String, Utf8PathBuf>,
    /// The compiler's own DLLs, by file name.
    pub from_compiler: BTreeMap<String, Utf8PathBuf>,
    /// Symlinks to those files: each link's name, and the file name of its target.
    pub links: BTreeMap<String, String>,
    pub host_needs: HostNeeds,
}

enum Origin {
    /// A program, which is shipped under the name that the recipe gives it.
    Program(Utf8PathBuf),
    Built(Utf8PathBuf),
    Foreign(Utf8PathBuf),
    Vendor(Utf8PathBuf),
    Compiler(Utf8PathBuf),
    Host,
}

struct Search<'a> {
    spec: &'a BundleSpec,
    built: &'a Utf8Path,
    foreign: &'a Foreign<'a>,
    toolchain: &'a Toolchain,
    policy: &'a Policy,
}

impl Closure {
    /// What a library needs is left out if `is_stub` is true of its file name.
    pub fn of(
        spec: &BundleSpec,
        built: &Utf8Path,
        foreign: &Foreign,
        toolchain: &Toolchain,
        policy: &Policy,
        is_stub: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let search = Search { spec, built, foreign, toolchain, policy };
        let sdk = toolchain.sdk_info();
        let os = toolchain.os;
        let names = if built.is_dir() { files::list(built)? } else { Vec::new() };
        let mut closure = Self::default();
        let mut wanted = search.roots(&names)?;
        while let Some((name, origin)) = wanted.pop() {
            let is_program = matches!(origin, Origin::Program(_));
            if let Origin::Program(path) | Origin::Built(path) | Origin::Foreign(path) = &origin {
                search.require_pinned(path)?;
            }
            let (files, found) = match origin {
                Origin::Program(path) | Origin::Built(path) => (&mut closure.built, path),
                Origin::Foreign(path) => (&mut closure.foreign, path),
                Origin::Vendor(path) => (&mut closure.vendor, path),
                Origin::Compiler(path) => (&mut closure.from_compiler, path),
                Origin::Host => {
                    closure.host_needs.libraries.insert(name);
                    continue;
                }
            };
            // A zip for Windows has no symlinks, so there a file keeps the name that it is imported
            // by.
            let file_name =
                if is_program { name } else { found.file_name().unwrap_or_default().to_owned() };
            let real_name = if os == Os::Windows || !found.is_symlink() {
                file_name.clone()
            } else {
                real_name(&found)?
            };
            if file_name != real_name {
                closure.links.insert(file_name, real_name.clone());
            }
            if files.insert(real_name.clone(), found.canonicalize_utf8()?).is_some()
                || is_stub(&real_name)
            {
                continue;
            }
            let (linked, versions) = needs(&found, os)?;
            let opened = match sdk {
                Some(sdk) => opened_at_run_time(&real_name, &found, sdk, policy)?,
                None => BTreeSet::new(),
            };
            for needed in linked.into_iter().chain(opened) {
                let origin = search.find(&needed)?.ok_or_else(|| {
                    let in_sdk = if sdk.is_some() { " and the SDK lacks" } else { "" };
                    fault!("{real_name} needs {needed}, which the build did not make{in_sdk}")
                        .help("if users' systems provide it, add it to `bundle.host-libraries`; to ship it, see `bundle.sysroot-libraries` and an input's `libraries`")
                })?;
                if matches!(origin, Origin::Host) {
                    closure
                        .host_needs
                        .versions
                        .extend(versions.iter().filter(|need| need.library == needed).cloned());
                }
                wanted.push((needed, origin));
            }
        }
        // Keep the build's other symlinks to the shipped files, such as the unversioned names.
        for name in names.iter().filter(|name| os == Os::Linux && built.join(name).is_symlink()) {
            if real_name(&built.join(name)).is_ok_and(|real| closure.built.contains_key(&real)) {
                let target = files::utf8(fs_err::read_link(built.join(name))?)?;
                closure
                    .links
                    .insert(name.clone(), target.file_name().unwrap_or_default().to_owned());
            }
        }
        Ok(closure)
    }

    /// Removes the SDK's files for which `is_left` is true. They become host needs, under every
    /// name that they are linked by.
    pub fn leave_to_installed_sdk(&mut self, is_left: impl Fn(&str) -> bool) {
        let left: BTreeMap<_, _> = self.vendor.extract_if(.., |name, _| is_left(name)).collect();
        for (name, real) in self.links.extract_if(.., |_, real| left.contains_key(real)) {
            self.host_needs.from_sdk.insert(name, left[&real].clone());
        }
        self.host_needs.from_sdk.extend(left);
    }
}

impl Search<'_> {
    /// The programs and the plug-ins. `names` are the files that the build made.
    fn roots(&self, names: &[String]) -> Result<Vec<(String, Origin)>> {
        let Self { spec, built, .. } = *self;
        let os = self.toolchain.os;
        let mut roots = Vec::new();
        for program in &spec.programs {
            let name = os.program(program);
            let target_name = os.program(spec.target(program));
            let file = [&name, &target_name].into_iter().find(|file| names.contains(file));
            let path = file.map(|file| built.join(file)).ok_or_else(|| {
                fault!("the build made no program {name} in {built}")
                    .help("correct `bundle.programs`")
            })?;
            roots.push((name, Origin::Program(path)));
        }
        let foreign = self.foreign.names()?;
        for pattern in &spec.plugins {
            let count = roots.len();
            for name in names.iter().chain(&foreign).filter(|name| pattern.matches(name)) {
                roots.extend(self.find(name)?.map(|origin| (name.clone(), origin)));
            }
            if roots.len() == count {
                return Err(fault!("the build made no plug-in {pattern} in {built}")
                    .help("check the CMake option that turns it on"));
            }
        }
        Ok(roots)
    }

    /// Refuses a symlink that leads to a file of the build machine, because nothing pins such a
    /// file.
    fn require_pinned(&self, path: &Utf8Path) -> Result<()> {
        let real = files::canonical(path)?;
        let sdk_root = self.toolchain.sdk_info().map(|sdk| &sdk.root);
        let others =
            self.foreign.input_folders.iter().chain(&self.toolchain.sysroot).chain(sdk_root);
        // The build tree holds `build/bin` and the source.
        let tree = files::parent(files::parent(self.built));
        for folder in [tree].into_iter().chain(others.map(Utf8PathBuf::as_path)) {
            if real.starts_with(files::canonical(folder)?) {
                return Ok(());
            }
        }
        let name = path.file_name().unwrap_or_default();
        Err(fault!("{name} is a symlink to {real}, which is a file of this machine")
            .help("ship it from an input, or with `bundle.sysroot-libraries`"))
    }

    fn find(&self, name: &str) -> Result<Option<Origin>> {
        let os = self.toolchain.os;
        let on_every_host = match os {
            Os::Linux => self.policy.libraries.is_on_every_host(name),
            Os::Windows => self.policy.windows.provides(name),
        };
        let is_left_to_host =
            self.spec.host_libraries.iter().any(|each| os.is_same_name(each, name));
        if let Some(path) = files::find(self.built, name, os) {
            return Ok(Some(Origin::Built(path)));
        }
        if on_every_host || is_left_to_host {
            return Ok(Some(Origin::Host));
        }
        if let Some(path) = self.foreign.find(name) {
            return Ok(Some(Origin::Foreign(path)));
        }
        if let Some(path) = self.toolchain.sdk_info().and_then(|sdk| sdk.library(name)) {
            return Ok(Some(Origin::Vendor(path)));
        }
        Ok(self.toolchain.runtime_library(name)?.map(Origin::Compiler))
    }
}

/// The libraries that a file links, including delay-loaded DLLs, and the symbol versions it needs.
fn needs(path: &Utf8Path, os: Os) -> Result<(Vec<String>, Vec<VersionNeed>)> {
    Ok(match os {
        Os::Windows => (
            Pe::open(path)?.libraries.into_iter().map(|library| library.name).collect(),
            Vec::new(),
        ),
        Os::Linux => {
            let dynamic = Elf::open(path)?.dynamic;
            (dynamic.needed, dynamic.version_needs.into_values().collect())
        }
    })
}

/// The SDK's libraries that a file opens by name. The audit reports any that the SDK lacks.
fn opened_at_run_time(
    name: &str,
    path: &Utf8Path,
    sdk: &SdkInfo,
    policy: &Policy,
) -> Result<BTreeSet<String>> {
    let mut opened = BTreeSet::new();
    for rule in policy.runtime.opens.iter().filter(|rule| rule.caller.matches(name)) {
        let strings = paths_in(path)?;
        let offered = sdk.libraries(&rule.library);
        let named = offered
            .iter()
            .filter(|name| strings.iter().any(|string| sdk.os.is_same_name(string, name)));
        match Wanted::of(rule, named) {
            Some(Wanted::Named(names)) => opened.extend(names.into_iter().cloned()),
            Some(Wanted::AnyVersion) => opened.extend(offered.iter().cloned()),
            None => {}
        }
    }
    Ok(opened)
}

/// The name at the end of a chain of symlinks.
fn real_name(path: &Utf8Path) -> Result<String> {
    Ok(files::utf8(fs_err::canonicalize(path)?)?.file_name().unwrap_or_default().to_owned())
}

/// The third-party libraries that a recipe may ship: those of its inputs and of its sysroot.
pub struct Foreign<'a> {
    pub input_folders: Vec<Utf8PathBuf>,
    /// The sonames that may be taken from the sysroot.
    pub sysroot_libraries: &'a [Glob],
    pub toolchain: &'a Toolchain,
}

impl Foreign<'_> {
    pub fn find(&self, name: &str) -> Option<Utf8PathBuf> {
        let mut folders = self.input_folders.clone();
        if Glob::any(self.sysroot_libraries, name) {
            folders.extend(self.sysroot_folders());
        }
        folders.iter().find_map(|folder| files::find(folder, name, self.toolchain.os))
    }

    /// The names of the files in the inputs' folders.
    pub fn names(&self) -> Result<Vec<String>> {
        let lists = self.input_folders.iter().map(|folder| files::list(folder));
        Ok(lists.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The licences of the shipped files that come from the sysroot. An input declares its own
    /// licence.
    pub fn licenses<'p>(
        &self,
        shipped: impl Iterator<Item = &'p Utf8PathBuf>,
    ) -> Result<Vec<Notice>> {
        let Some(root) = &self.toolchain.sysroot else { return Ok(Vec::new()) };
        let real = root.canonicalize_utf8()?;
        let taken: Vec<_> = shipped.filter(|path| path.starts_with(&real)).cloned().collect();
        if taken.is_empty() {
            return Ok(Vec::new());
        }
        let notice = |package: String| {
            let version = self.toolchain.sysroot_package_version(&package);
            Notice::of_package(root, package, version)
        };
        debian_root::owners(root, &taken)?.into_iter().map(notice).collect()
    }

    /// The sysroot's library folders and their subfolders. A library that has alternatives, such as
    /// BLAS, is in a subfolder.
    fn sysroot_folders(&self) -> Vec<Utf8PathBuf> {
        let Some(root) = &self.toolchain.sysroot else { return Vec::new() };
        let mut folders = Vec::new();
        for lib in ["usr/lib", "lib"] {
            let top = root.join(lib).join(self.toolchain.arch.gnu_triple());
            folders.push(top.clone());
            folders.extend(files::list(&top).unwrap_or_default().iter().map(|name| top.join(name)));
        }
        folders.retain(|folder| folder.is_dir());
        folders
    }
}
