//! The files that a bundle needs, read from the compiled files themselves and from the table of
//! what they open at run time. There is no copy list.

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

#[derive(Default)]
pub struct Closure {
    /// What the build made, by file name.
    pub built: BTreeMap<String, Utf8PathBuf>,
    /// What comes from the SDK, by file name.
    pub vendor: BTreeMap<String, Utf8PathBuf>,
    /// What comes from an input or the sysroot, by file name.
    pub foreign: BTreeMap<String, Utf8PathBuf>,
    /// The compiler's own DLLs, by file name.
    pub of_compiler: BTreeMap<String, Utf8PathBuf>,
    /// Other names of those files, and the file name that each stands for.
    pub links: BTreeMap<String, String>,
    pub host_needs: HostNeeds,
}

enum Origin {
    /// It is shipped under the recipe's name for it.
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
    pub fn of(
        spec: &BundleSpec,
        built: &Utf8Path,
        foreign: &Foreign,
        toolchain: &Toolchain,
        policy: &Policy,
    ) -> Result<Self> {
        let (search, sdk) =
            (Search { spec, built, foreign, toolchain, policy }, toolchain.sdk_info());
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
                Origin::Compiler(path) => (&mut closure.of_compiler, path),
                Origin::Host => {
                    closure.host_needs.libraries.insert(name);
                    continue;
                }
            };
            // A zip for Windows holds no links, so there a file goes by the name that is asked for.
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
            if files.insert(real_name.clone(), found.canonicalize_utf8()?).is_some() {
                continue;
            }
            let (linked, versions) = needs(&found, os)?;
            let opened =
                sdk.map(|sdk| opened_at_run_time(&real_name, &found, sdk, policy)).transpose()?;
            for needed in linked.into_iter().chain(opened.unwrap_or_default()) {
                let origin = search.find(&needed)?.ok_or_else(|| {
                    let nor = if sdk.is_some() { ", and the SDK lacks" } else { "" };
                    fault!("{real_name} needs {needed}, which the build did not make{nor}")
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

    /// Takes these of the SDK's files out, and notes them under every name that they are asked for
    /// by.
    pub fn leave_to_installed_sdk(&mut self, is_left: impl Fn(&str) -> bool) {
        let left = BTreeMap::from_iter(self.vendor.extract_if(.., |name, _| is_left(name)));
        for (name, real) in self.links.extract_if(.., |_, real| left.contains_key(real)) {
            self.host_needs.from_sdk.insert(name, left[&real].clone());
        }
        self.host_needs.from_sdk.extend(left);
    }
}

impl Search<'_> {
    /// The programs and the plug-ins. `names` are the files that the build made.
    fn roots(&self, names: &[String]) -> Result<Vec<(String, Origin)>> {
        let (&Self { spec, built, .. }, os) = (self, self.toolchain.os);
        let mut roots = Vec::new();
        for program in &spec.programs {
            let (name, of_target) = (os.program(program), os.program(spec.target(program)));
            let file = [&name, &of_target].into_iter().find(|file| names.contains(file));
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

    /// A symlink that a build has made may lead to a file of this machine, which nothing pins.
    fn require_pinned(&self, path: &Utf8Path) -> Result<()> {
        let real = files::canonical(path)?;
        let of_sdk = self.toolchain.sdk_info().map(|sdk| &sdk.root);
        let others = self.foreign.input_folders.iter().chain(&self.toolchain.sysroot).chain(of_sdk);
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
        Ok(if let Some(path) = files::find(self.built, name, os) {
            Some(Origin::Built(path))
        } else if let Some(path) =
            self.foreign.find(name).filter(|_| !on_every_host && !is_left_to_host)
        {
            Some(Origin::Foreign(path))
        } else if on_every_host || is_left_to_host {
            Some(Origin::Host)
        } else if let Some(path) = self.toolchain.sdk_info().and_then(|sdk| sdk.library(name)) {
            Some(Origin::Vendor(path))
        } else {
            self.toolchain.runtime_library(name)?.map(Origin::Compiler)
        })
    }
}

/// The libraries that a file links, at its start or later, and the versions that it needs of them.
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

/// The SDK's libraries that a file opens by name. What the SDK lacks is the audit's to report.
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

// Other people's libraries that a recipe may ship: those of its inputs, and of its sysroot.

pub struct Foreign<'a> {
    pub input_folders: Vec<Utf8PathBuf>,
    /// The sonames that may be taken from the sysroot.
    pub of_sysroot: &'a [Glob],
    pub toolchain: &'a Toolchain,
}

impl Foreign<'_> {
    pub fn find(&self, name: &str) -> Option<Utf8PathBuf> {
        let in_sysroot = Glob::any(self.of_sysroot, name).then(|| self.sysroot_folders());
        let mut folders =
            self.input_folders.iter().cloned().chain(in_sysroot.into_iter().flatten());
        folders.find_map(|folder| files::find(&folder, name, self.toolchain.os))
    }

    /// The names of the files in the inputs' folders.
    pub fn names(&self) -> Result<Vec<String>> {
        let lists = self.input_folders.iter().map(|folder| files::list(folder));
        Ok(lists.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The licences of those of these files that are the sysroot's. An input names its own.
    pub fn licenses<'p>(
        &self,
        shipped: impl Iterator<Item = &'p Utf8PathBuf>,
    ) -> Result<Vec<Notice>> {
        let Some(root) = &self.toolchain.sysroot else { return Ok(Vec::new()) };
        let real = root.canonicalize_utf8()?;
        let taken = Vec::from_iter(shipped.filter(|path| path.starts_with(&real)).cloned());
        if taken.is_empty() {
            return Ok(Vec::new());
        }
        let notice = |package: String| {
            let version = self.toolchain.sysroot_package_version(&package);
            Notice::of_package(root, package, version)
        };
        debian_root::owners(root, &taken)?.into_iter().map(notice).collect()
    }

    /// A library that has alternatives, as BLAS does, lies one folder further down.
    fn sysroot_folders(&self) -> Vec<Utf8PathBuf> {
        let triple = self.toolchain.arch.gnu_triple();
        let tops = self
            .toolchain
            .sysroot
            .iter()
            .flat_map(|root| ["usr/lib", "lib"].map(|lib| root.join(lib).join(&triple)));
        let with_inner = |top: Utf8PathBuf| {
            let inner = Vec::from_iter(
                files::list(&top).unwrap_or_default().iter().map(|name| top.join(name)),
            );
            [top].into_iter().chain(inner)
        };
        tops.flat_map(with_inner).filter(|folder| Utf8Path::is_dir(folder)).collect()
    }
}
