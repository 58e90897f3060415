//! The control file of a package, including its computed Depends, and its md5sums.

use std::collections::BTreeSet;
use std::io::Read;

use camino::Utf8Path;
use itertools::Itertools;
use md5::{Digest, Md5};
use rayon::prelude::*;

use crate::formats::archive::deb::{RUNTIME_SUFFIX, continuation};
use crate::formats::archive::{FileSource, Node, Tree};
use crate::formats::plan::{Package, Release};
use crate::formats::recipe::{Libraries, Relation};
use crate::stages::bundle::HostNeeds;
use crate::sys::{Result, cannot_run};

/// Leaves room for the space that starts a continuation line.
const WIDTH: usize = 76;

/// The control paragraph of an engine's package. Without `data`, it is the paragraph for a source
/// package, which leaves out the fields that only a build can fill.
pub fn paragraph(
    release: &Release,
    package: &Package,
    libraries: &[String],
    data: Option<&Tree>,
) -> String {
    let built = |value: String| if data.is_some() { value } else { String::new() };
    let list =
        |relations: &[Relation]| relations.iter().map(Relation::to_string).collect::<Vec<_>>();
    // Any file may have belonged to an older runtime package, so this package replaces that one. If
    // this release has no runtime package, the older one must also be removed.
    let earlier_runtime =
        built(format!("{}{RUNTIME_SUFFIX} (<< {})", package.name, package.version));
    let breaks = if package.runtime.is_none() { earlier_runtime.clone() } else { String::new() };
    let join = |own: String, relations: &[Relation]| {
        [own].into_iter().chain(list(relations)).filter(|each| !each.is_empty()).join(", ")
    };
    fields(&[
        ("Package", package.name.to_string()),
        ("Version", built(package.version.clone())),
        ("Architecture", package.arch.to_string()),
        ("Maintainer", built(package.maintainer.to_string())),
        ("Installed-Size", data.map(|data| installed_kib(data).to_string()).unwrap_or_default()),
        ("Depends", [libraries, &list(&package.depends)].concat().join(", ")),
        ("Recommends", list(&package.recommends).join(", ")),
        ("Conflicts", list(&package.conflicts).join(", ")),
        ("Breaks", join(breaks, &package.breaks)),
        ("Replaces", join(earlier_runtime, &package.replaces)),
        ("Provides", list(&package.provides).join(", ")),
        ("Section", package.section.to_string()),
        ("Priority", "optional".to_owned()),
        ("Homepage", release.project.homepage.to_string()),
        (
            "Description",
            format!("{}{}", package.summary, continuation(&wrap(&package.description))),
        ),
    ])
}

/// A control paragraph of the fields whose value is not empty.
pub fn fields(fields: &[(&str, String)]) -> String {
    let present = fields.iter().filter(|(_, value)| !value.is_empty());
    present.map(|(name, value)| format!("{name}: {value}\n")).collect()
}

pub fn wrap(paragraphs: &[String]) -> String {
    let mut text = String::new();
    for paragraph in paragraphs {
        let mut column = 0;
        for word in paragraph.split_whitespace() {
            if column > 0 {
                let fits = column + 1 + word.chars().count() <= WIDTH;
                text.push(if fits { ' ' } else { '\n' });
                column = if fits { column + 1 } else { 0 };
            }
            text.push_str(word);
            column += word.chars().count();
        }
        text.push_str("\n\n");
    }
    text
}

/// The Installed-Size field, as deb-substvars(5) defines it.
pub fn installed_kib(data: &Tree) -> u64 {
    let kib = |node: &Node| match node {
        Node::File { content, .. } => content.size().div_ceil(1024),
        _ => 1,
    };
    data.iter().map(|(_, node)| kib(node)).sum()
}

/// The digests for `dpkg --verify`. Files in /etc are left out, because dpkg tracks conffiles
/// itself.
pub fn md5sums(data: &Tree) -> Result<String> {
    let line = |(name, content): &(&Utf8Path, &FileSource)| {
        let mut reader = content.open()?;
        let mut hasher = Md5::new();
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = reader.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(format!("{}  {name}\n", hex::encode(hasher.finalize())))
    };
    let files: Vec<_> = data.files().filter(|(name, _)| !name.starts_with("etc")).collect();
    files.par_iter().with_max_len(1).map(line).collect()
}

const REMEDY: &str = "add it to policy/libraries.toml";

/// Computes Depends from the libraries and symbol versions that the ELF files need.
pub fn library_depends(needs: &HostNeeds, known: &Libraries) -> Result<Vec<String>> {
    let mut relations = BTreeSet::new();
    for soname in &needs.libraries {
        let library = known.find(soname).filter(|library| !library.packages.is_empty());
        let library = library
            .ok_or_else(|| cannot_run!("no Debian package is known for {soname}").help(REMEDY))?;
        // One package may hold several libraries, and must be new enough for all of them.
        let mut minimum = None;
        for need in &needs.versions {
            if !library.tracks_versions() || !library.has(&need.library) {
                continue;
            }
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

    #[test]
    fn text_cannot_start_a_field_or_a_paragraph() {
        assert_eq!(continuation("a\r\n\nEssential: yes\n"), "\n a\n .\n Essential: yes");
    }

    #[test]
    fn paragraphs_fit_a_terminal() {
        let text = wrap(&["word ".repeat(20), "end".to_owned()]);
        assert_eq!(text.trim_end().lines().map(str::len).collect::<Vec<_>>(), [74, 24, 0, 3]);
    }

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
        library_depends(&needs, &Folder::BuiltIn.policy()?.libraries)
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
