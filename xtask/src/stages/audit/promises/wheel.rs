//! A wheel's tag gives its system, architecture, glibc and Python.

use super::{OTHER_C_LIBRARIES, arch_in};
use crate::formats::artifact::{Claims, PythonAbi, View, folder_of};
use crate::formats::recipe::Policy;
use crate::formats::types::{CpuLevel, Os, Version};

/// Each part may list several values, with dots between.
struct Tag<'a> {
    python: &'a str,
    abi: &'a str,
    platform: &'a str,
}

/// pip goes by the file's name. The metadata serves if the file was renamed.
fn tag(view: &View) -> Option<Tag<'_>> {
    fn parse(text: &str) -> Option<Tag<'_>> {
        let mut parts = text.trim().rsplit('-');
        let (platform, abi, python) = (parts.next()?, parts.next()?, parts.next()?);
        ["cp", "py", "pp", "graalpy"].iter().any(|start| python.starts_with(start)).then_some(Tag {
            python,
            abi,
            platform,
        })
    }
    let named =
        view.stored_as.first().and_then(|(name, _)| parse(name.get(..name.len().checked_sub(4)?)?));
    named.or_else(|| {
        metadata(view, "WHEEL").lines().find_map(|line| parse(line.strip_prefix("Tag:")?))
    })
}

fn metadata<'a>(view: &'a View, name: &str) -> &'a str {
    let end = format!(".dist-info/{name}");
    let mut own = view
        .files()
        .filter(|(path, _)| path.ends_with(&end) && folder_of(folder_of(path)) == view.root);
    own.find_map(|(_, file)| file.text()).unwrap_or_default()
}

pub fn os(view: &View) -> Option<Os> {
    let platform = tag(view)?.platform;
    (platform.contains("linux").then_some(Os::Linux))
        .or(platform.starts_with("win").then_some(Os::Windows))
}

pub fn add(view: &View, policy: &Policy, claims: &mut Claims) {
    let is_requirement = |line: &str| line.starts_with("Requires-Dist:");
    claims.has_unknown_dependencies = metadata(view, "METADATA").lines().any(is_requirement);
    let Some(tag) = tag(view) else { return };
    claims.has_no_binaries = tag.platform == "any";
    claims.arch = claims.arch.or(arch_in(tag.platform));
    let glibc = tag.platform.split('.').filter_map(glibc_of).min();
    if glibc.is_some() {
        claims.host_libraries.extend(policy.libraries.manylinux.iter().map(ToString::to_string));
    } else if tag.platform.starts_with("musllinux") {
        claims
            .host_libraries
            .extend(OTHER_C_LIBRARIES.into_iter().chain(["libz.so.1"]).map(str::to_owned));
    } else if !tag.platform.starts_with("win") {
        // Such a tag says nothing of the system's libraries.
        claims.has_unknown_dependencies = true;
    }
    if tag.platform.starts_with("m") && claims.cpu.is_none() {
        claims.cpu = claims.arch.map(CpuLevel::base);
    }
    claims.glibc = claims.glibc.take().or(glibc);
    claims.python = python_abi(&tag);
    let versions = match &claims.python {
        Some(PythonAbi::Versions(versions)) => &versions[..],
        _ => &[],
    };
    let dlls = versions.iter().map(|version| format!("python{version}.dll"));
    claims.host_libraries.extend(dlls.chain(["python3.dll".to_owned()]));
}

fn glibc_of(platform: &str) -> Option<Version> {
    let mut parts = platform.split('_');
    match parts.next()? {
        "manylinux1" => "2.5".parse().ok(),
        "manylinux2010" => "2.12".parse().ok(),
        "manylinux2014" => "2.17".parse().ok(),
        "manylinux" => format!("{}.{}", parts.next()?, parts.next()?).parse().ok(),
        _ => None,
    }
}

fn python_abi(tag: &Tag) -> Option<PythonAbi> {
    let versions = |text: &str| {
        Vec::from_iter(text.split('.').filter_map(|each| {
            Some(each.strip_prefix("cp")?.trim_end_matches(['m', 'u']).to_owned())
        }))
    };
    if tag.abi.starts_with("abi3") {
        let minors = versions(tag.python)
            .into_iter()
            .filter_map(|version| version.strip_prefix('3')?.parse().ok());
        return Some(PythonAbi::Stable(minors.min().unwrap_or(2)));
    }
    let named = [tag.abi, tag.python].into_iter().map(versions).find(|found| !found.is_empty());
    named.map(PythonAbi::Versions).or(tag.python.starts_with("py").then_some(PythonAbi::Any))
}
