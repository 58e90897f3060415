//! What a wheel's tag and requirements promise.

use super::markers::Environment;
use super::{OTHER_C_LIBRARIES, platform};
use crate::formats::artifact::{Claims, Libc, Platform, PythonAbi, View, folder_of};
use crate::formats::recipe::Policy;
use crate::formats::types::{CpuLevel, Version};

/// The DLLs that every CPython for Windows has beside it.
const WITH_PYTHON: [&str; 3] = ["python3.dll", "vcruntime140.dll", "vcruntime140_1.dll"];

/// A wheel's tag, which gives its system, architecture, glibc and Python. Each part may list
/// several values, separated by dots.
struct Tag<'a> {
    python: &'a str,
    abi: &'a str,
    platform: &'a str,
}

/// pip uses the tag in the file name. The tag in the metadata is the fallback for a renamed file.
fn tag(view: &View) -> Option<Tag<'_>> {
    fn parse(text: &str) -> Option<Tag<'_>> {
        let mut parts = text.trim().rsplit('-');
        let platform = parts.next()?;
        let abi = parts.next()?;
        let python = parts.next()?;
        let implementations = ["cp", "py", "pp", "graalpy"];
        if !implementations.iter().any(|prefix| python.starts_with(prefix)) {
            return None;
        }
        Some(Tag { python, abi, platform })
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

pub fn platforms(view: &View) -> Vec<Platform> {
    let names = tag(view).into_iter().flat_map(|tag| tag.platform.split('.'));
    let with_libc = |name: &str| {
        let libc = match name.get(..9) {
            Some("manylinux") => Some(Libc::Glibc),
            Some("musllinux") => Some(Libc::Musl),
            _ => None,
        };
        Platform { libc, ..platform(name) }
    };
    names.filter(|name| *name != "any").map(with_libc).collect()
}

/// Whether pip installs any other package along with this one.
fn has_requirements(view: &View, claims: &Claims) -> bool {
    let environment = Environment {
        os: view.os,
        arch: claims.arch_of(view),
        is_for_any_platform: claims.is_for_any_platform,
        python: claims.python.as_ref(),
    };
    let header = metadata(view, "METADATA").lines().take_while(|line| !line.is_empty());
    let mut fields = header.filter_map(|line| line.split_once(':'));
    fields.any(|(name, requirement)| {
        name.eq_ignore_ascii_case("Requires-Dist")
            && requirement.split_once(';').is_none_or(|(_, marker)| environment.may_satisfy(marker))
    })
}

pub fn add_claims(view: &View, policy: &Policy, claims: &mut Claims) {
    let tag = tag(view);
    claims.python = tag.as_ref().and_then(python_abi);
    claims.is_for_any_platform = tag.as_ref().is_some_and(|tag| tag.platform == "any");
    claims.has_no_binaries = claims.is_for_any_platform;
    claims.has_unknown_dependencies = has_requirements(view, claims);
    let Some(tag) = tag else { return };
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
    // These wheels may be published, and so must run on every CPU of their architecture.
    if tag.platform.starts_with(['m', 'w']) && claims.cpu.is_none() {
        claims.cpu = claims.arch.map(CpuLevel::base);
    }
    claims.glibc = claims.glibc.take().or(glibc);
    let versions = match &claims.python {
        Some(PythonAbi::Versions(versions)) => &versions[..],
        _ => &[],
    };
    let dlls = versions.iter().map(|version| format!("python{version}.dll"));
    claims.host_libraries.extend(dlls.chain(WITH_PYTHON.map(str::to_owned)));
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
        text.split('.')
            .filter_map(|each| {
                Some(each.strip_prefix("cp")?.trim_end_matches(['m', 'u']).to_owned())
            })
            .collect::<Vec<_>>()
    };
    if tag.abi.starts_with("abi3") {
        let minors = versions(tag.python)
            .into_iter()
            .filter_map(|version| version.strip_prefix('3')?.parse().ok());
        return Some(PythonAbi::Stable(minors.min().unwrap_or(2)));
    }
    let named = [tag.abi, tag.python].into_iter().map(versions).find(|found| !found.is_empty());
    match named {
        Some(versions) => Some(PythonAbi::Versions(versions)),
        None if tag.python.starts_with("py") => Some(PythonAbi::Any),
        None => None,
    }
}
