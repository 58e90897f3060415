//! A Debian package depends on the system libraries that it needs, and conflicts with the packages
//! that own the same paths.

use super::{Outcome, Subject};
use crate::formats::archive::deb;
use crate::formats::artifact::finding::{Causes, error};
use crate::formats::artifact::{Container, Defect, View, shown};
use crate::formats::manifest::Severity;
use crate::formats::types::Glob;

pub fn check(subject: &Subject) -> Outcome {
    let Subject { view, claims, policy, linkage, .. } = subject;
    if view.container != Container::Deb {
        return Err("it is not a Debian package");
    }
    let mut causes = Causes::default();
    let depends = relations(view, &["Depends", "Pre-Depends", "Package"]);
    for (soname, needers) in &linkage.host_libraries {
        let path = needers.first().copied().unwrap_or_default();
        let Some(library) = policy.libraries.find(soname) else {
            // In someone else's package, this counts as a system library only if Depends names it.
            if claims.is_own {
                let cause = format!("no Debian package is known for {soname}, needed by");
                causes.add(Severity::Error, path, soname, cause, "add it to policy/libraries.toml");
            }
            continue;
        };
        let providers: Vec<&str> = library
            .packages
            .iter()
            .chain(&library.virtual_packages)
            .map(|name| name.as_str())
            .collect();
        // apt may pick any alternative, so each must provide it.
        if !depends
            .iter()
            .any(|alternatives| alternatives.iter().all(|name| providers.contains(&name.as_str())))
        {
            let cause = format!("Depends lacks {}, needed by", providers.join(" | "));
            // If Depends does not mention it at all, another dependency probably pulls it in.
            let is_optional =
                depends.iter().flatten().any(|name| providers.contains(&name.as_str()));
            let severity =
                if is_optional { Severity::Error } else { subject.severity(Defect::Missing) };
            causes.add(severity, path, soname, cause, "add it to Depends");
        }
    }

    add_missing_minimums(subject, &mut causes);

    let excluded = relations(view, &["Conflicts", "Replaces", "Breaks", "Package"]).concat();
    for (other, patterns) in &policy.packages.foreign {
        if excluded.contains(&other.to_string()) {
            continue;
        }
        for path in view.entries.keys().filter(|path| Glob::any(patterns, shown(path))) {
            let severity = subject.severity(Defect::SharedPath);
            let cause = format!("Conflicts lacks {other}, which also owns");
            causes.add(severity, path, other, cause, "add it to Conflicts");
        }
    }

    let mut findings = causes.findings();
    let stated = view.control_field("Architecture").unwrap_or_default();
    let arch = claims.arch_of(view);
    if stated != arch.to_string() && view.binaries().next().is_some() {
        let message = format!(
            "Architecture is {stated:?}, but it holds compiled files and is audited as {arch}"
        );
        let remedy = "state the architecture that the files are for";
        findings.push(error([("control", &stated)], message, remedy));
    }
    Ok(findings)
}

/// With no minimum version of the C or C++ library, apt installs the package on systems whose
/// library is too old. The `baseline` check covers a minimum that is too low.
fn add_missing_minimums(Subject { view, policy, linkage, .. }: &Subject, causes: &mut Causes) {
    let fields = ["Depends", "Pre-Depends"].into_iter().filter_map(|name| view.control_field(name));
    let depends: Vec<_> = fields.flat_map(|field| deb::relations(&field)).flatten().collect();
    let Some((oldest_glibc, oldest_gcc)) = policy.libraries.gcc_with_glibc.first_key_value() else {
        return;
    };
    // A system's glibc is usually implied by the names of the package's other dependencies.
    for (package, oldest, severity) in
        [("libc6", oldest_glibc, Severity::Warning), ("libstdc++6", oldest_gcc, Severity::Error)]
    {
        let named: Vec<_> = depends.iter().filter(|each| each.package == package).collect();
        if named.is_empty() || named.iter().any(|each| each.least.is_some()) {
            continue;
        }
        let mut needs = Vec::new();
        for (path, versions) in &linkage.host_versions {
            for need in versions {
                if let Some(library) = policy.libraries.find(&need.library)
                    && library.packages.iter().any(|name| name == package)
                {
                    // A version that the policy does not know is newer than all that it knows.
                    let release = library.release_with(&need.name);
                    needs.push((release.is_none(), release, &need.name, *path));
                }
            }
        }
        if let Some((_, release, version, path)) = needs.into_iter().max()
            && release.is_none_or(|release| release > *oldest)
        {
            let cause = format!(
                "Depends gives no minimum version of {package}, but {version} is needed by"
            );
            causes.add(
                severity,
                path,
                package,
                cause,
                "write the minimum that dpkg-shlibdeps finds",
            );
        }
    }
}

/// For each relation in these control fields, the package names of its alternatives.
fn relations(view: &View, fields: &[&str]) -> Vec<Vec<String>> {
    let names = |alternatives: Vec<deb::Dependency>| {
        alternatives.into_iter().map(|each| each.package).collect()
    };
    let values = fields.iter().filter_map(|field| view.control_field(field));
    values.flat_map(|value| deb::relations(&value)).map(names).collect()
}
