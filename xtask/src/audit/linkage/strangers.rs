//! Whether a library whose symbols cannot be read, the host's or a missing one, may define a name.

use crate::audit::view::file_name;
use crate::binary::elf::Import;
use crate::binary::loader::{Process, Provider};
use crate::recipe::Policy;

/// Of a host library whose symbols are unknown, anything is believed, but for names that
/// plainly belong to one of the bundle's own libraries.
pub fn host_defines(policy: &Policy, process: &Process, scope: &[usize], import: &Import) -> bool {
    let name = String::from_utf8_lossy(import.name);
    let hosts = scope
        .iter()
        .map(|index| &process.loaded[*index])
        .filter(|each| matches!(each.provider, Provider::Host));
    let answers: Vec<_> =
        hosts.map(|host| (&host.name, policy.libraries.defines(&host.name, &name))).collect();
    if answers.iter().any(|(_, answer)| *answer == Some(true)) {
        // glibc moved functions between its own libraries, but no other library's version is there.
        return import.version.is_none_or(|need| need.name.starts_with("GLIBC"));
    }
    let unknown = answers.iter().filter(|(_, answer)| answer.is_none());
    let is_bundles = |(prefix, word): (&str, &str)| {
        let mut own = scope.iter().filter_map(|index| process.object(*index));
        own.any(|object| object.elf.dynamic.defines_any_with(prefix.as_bytes()))
            && !unknown.clone().any(|(soname, _)| soname.contains(word))
    };
    import.version.is_none()
        && unknown.clone().next().is_some()
        && !namespace(&name).is_some_and(is_bundles)
}

/// A missing library explains what it may have defined. One far down the chain, such as CUDA's
/// below torch, must not hide that the file was built against another torch.
pub fn missing_may_define(
    process: &Process,
    index: usize,
    scope: &[usize],
    import: &Import,
) -> bool {
    let is_missing =
        |index: &&usize| matches!(process.loaded[**index].provider, Provider::Missing(_));
    let missing: Vec<&str> =
        scope.iter().filter(is_missing).map(|index| &*process.loaded[*index].name).collect();
    if missing.is_empty() {
        return false;
    }
    let name = String::from_utf8_lossy(import.name);
    let Some((prefix, word)) = namespace(&name) else { return true };
    let others =
        scope.iter().filter(|other| **other != index).filter_map(|other| process.object(*other));
    let owners = others.filter(|other| other.elf.dynamic.defines_any_with(prefix.as_bytes()));
    let family = |name| file_name(name).split(['_', '-', '.']).next();
    let families: Vec<_> = owners.map(|owner| family(owner.path)).collect();
    families.is_empty()
        || process.loaded[index].needs.iter().any(|need| is_missing(&need))
        || missing.iter().any(|name| name.contains(word) || families.contains(&family(name)))
}

/// How a library's symbols start, and the word in that: `_ZN3c10` and `c10`, or `ggml_` and `ggml`.
fn namespace(symbol: &str) -> Option<(&str, &str)> {
    let Some(nested) = symbol.strip_prefix("_ZNK").or(symbol.strip_prefix("_ZN")) else {
        let (word, _) = symbol.split_once('_').filter(|(word, _)| word.len() > 2)?;
        return Some((&symbol[..=word.len()], word));
    };
    let digits = nested.find(|c: char| !c.is_ascii_digit())?;
    let word = nested[digits..].get(..nested[..digits].parse().ok()?)?;
    Some((&symbol[..symbol.len() - nested.len() + digits + word.len()], word))
}
