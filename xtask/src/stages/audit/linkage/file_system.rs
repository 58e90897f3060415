//! What the loader would see on a system that has the bundle, the declared libraries, and no more.

use super::SdkLibraries;
use crate::formats::artifact::{Artifact, Claims, Container, Content, View};
use crate::formats::binary::loader::{FileSystem, Found, Object};
use crate::formats::recipe::Policy;
use crate::formats::types::Arch;

/// Where the SDK's libraries lie. No text in a file can name it.
pub const SDK: &str = "/sdk\0";

pub struct BundleFiles<'a> {
    pub view: &'a View,
    pub policy: &'a Policy,
    sdk: &'a SdkLibraries,
    claims: &'a Claims,
    arch: Arch,
    library_path: Vec<String>,
    system_folders: Vec<String>,
}

impl<'a> BundleFiles<'a> {
    pub fn new(Artifact { view, claims, policy }: Artifact<'a>, sdk: &'a SdkLibraries) -> Self {
        let arch = claims.arch_of(view);
        let mut system_folders = vec![SDK.to_owned()];
        if view.container == Container::Deb {
            let triple = arch.gnu_triple();
            for prefix in ["/usr/local", "", "/usr"] {
                system_folders.extend([format!("{prefix}/lib/{triple}"), format!("{prefix}/lib")]);
            }
        }
        let library_path =
            claims.library_path.iter().map(|folder| format!("{}/{folder}", view.root)).collect();
        Self { view, policy, sdk, claims, arch, library_path, system_folders }
    }

    /// Whether the system is said to provide such a library.
    pub fn declares(&self, library: &crate::formats::types::Glob) -> bool {
        self.claims.host_libraries.iter().any(|soname| library.matches(soname))
    }
}

impl<'a, 'v: 'a> FileSystem<'a> for BundleFiles<'v> {
    fn open(&self, path: &str) -> Found<'a> {
        if let Some((path, elf)) = self.sdk.get_key_value(path) {
            return Found::File(Object { path, elf });
        }
        let Some((path, entry)) = self.view.resolve(path) else { return Found::Nothing };
        match entry.file().map(|file| &file.content) {
            Some(Content::Elf(binary)) if binary.elf.identity.arch() != Some(self.arch) => {
                Found::Foreign(path)
            }
            Some(Content::Elf(binary)) if !binary.elf.is_program() => {
                Found::File(Object { path, elf: &binary.elf })
            }
            Some(Content::Foreign(..)) => Found::Foreign(path),
            _ => Found::Unusable(path),
        }
    }

    fn library_path(&self) -> &[String] {
        &self.library_path
    }

    fn system_folders(&self) -> &[String] {
        &self.system_folders
    }

    fn host_library(&self, soname: &str) -> Option<Vec<String>> {
        let known = self.policy.libraries.find(soname);
        let is_there = known.is_some_and(|library| library.always)
            || self.claims.host_libraries.contains(soname);
        let needs = known.into_iter().flat_map(|library| &library.needs).map(ToString::to_string);
        is_there.then(|| needs.chain(["libc.so.6".to_owned()]).collect())
    }
}
