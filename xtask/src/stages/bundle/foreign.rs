//! Other people's libraries that a recipe may ship: those of its inputs, and of its sysroot.

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::debian_root;
use crate::formats::notice::Notice;
use crate::formats::types::Glob;
use crate::stages::toolchain::Toolchain;
use crate::sys::{Result, files};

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
        let versions = debian_root::packages(root, "")?;
        let notice = |package: String| {
            let version = versions.get(&format!("/{package}")).cloned();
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
