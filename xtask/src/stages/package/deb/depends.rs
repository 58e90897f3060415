//! Depends, from the libraries and symbol versions that the ELF files ask for.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::formats::recipe::Libraries;
use crate::stages::bundle::HostNeeds;
use crate::sys::{Result, cannot_run};

const REMEDY: &str = "add it to policy/libraries.toml";

pub fn for_libraries(needs: &HostNeeds, known: &Libraries) -> Result<Vec<String>> {
    let mut relations = BTreeSet::new();
    for soname in &needs.libraries {
        let library = known.find(soname).filter(|library| !library.packages.is_empty());
        let library = library
            .ok_or_else(|| cannot_run!("no Debian package is known for {soname}").help(REMEDY))?;
        // One package holds several libraries, and must be new enough for them all.
        let of_package = needs.versions.iter().filter(|need| library.has(&need.library));
        let mut minimum = None;
        for need in of_package.filter(|_| library.tracks_versions()) {
            let unknown = || {
                cannot_run!("no release of {} is known to define {}", need.library, need.name)
                    .help(REMEDY)
            };
            minimum = minimum.max(Some(library.release_with(&need.name).ok_or_else(unknown)?));
        }
        let bound = minimum.map(|version| format!(" (>= {version})")).unwrap_or_default();
        let real = library.packages.iter().map(|package| format!("{package}{bound}"));
        relations.insert(
            real.chain(library.virtual_packages.iter().map(ToString::to_string)).join(" | "),
        );
    }
    Ok(relations.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::binary::elf::VersionNeed;
    use crate::formats::recipe::Folder;

    fn depends(needs: &[(&str, &str)]) -> Result<Vec<String>> {
        let need = |(library, name): &(&str, &str)| VersionNeed {
            library: library.to_string(),
            name: name.to_string(),
            weak: false,
        };
        let needs = HostNeeds {
            libraries: needs.iter().map(|need| need.0.to_owned()).collect(),
            versions: needs.iter().map(need).collect(),
            ..HostNeeds::default()
        };
        for_libraries(&needs, &Folder::BuiltIn.policy()?.libraries)
    }

    #[test]
    fn each_package_appears_once_with_the_highest_version_needed() {
        let found = depends(&[
            ("libc.so.6", "GLIBC_2.9"),
            ("libm.so.6", "GLIBC_2.29"),
            ("libstdc++.so.6", "GLIBCXX_3.4.30"),
            ("libstdc++.so.6", "CXXABI_1.3.9"),
            ("libssl.so.3", "OPENSSL_3.0.0"),
            ("libOpenCL.so.1", "OPENCL_2.0"),
        ]);
        let expected = [
            "libc6 (>= 2.29)",
            "libssl3t64 (>= 3.0.0) | libssl3 (>= 3.0.0)",
            "libstdc++6 (>= 12)",
            "ocl-icd-libopencl1 | libopencl1",
        ];
        assert_eq!(found.unwrap(), expected);
    }

    #[test]
    fn what_policy_does_not_know_is_an_error() {
        assert!(depends(&[("libodd.so.1", "ODD_1")]).is_err());
        assert!(depends(&[("libc.so.6", "GLIBC_PRIVATE")]).is_err());
    }
}
