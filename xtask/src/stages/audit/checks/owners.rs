//! Unpacked by root, the files belong to root.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Container, Packaging};

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    if matches!(view.container, Container::Folder | Container::Zip) {
        return Err("only tar archives and packages carry owners");
    }
    if matches!(view.packaging, Packaging::Npm | Packaging::Conda) {
        return Err("its installer sets the owners");
    }
    // Debian gives these numbers the same meaning on every system.
    let is_of_debian =
        |(user, group): &(u64, u64)| view.packaging == Packaging::Deb && *user.max(group) < 100;
    let mut causes = Causes::default();
    for (path, entry) in &view.entries {
        if let Some((user, group)) =
            entry.owner.filter(|owner| *owner != (0, 0) && !is_of_debian(owner))
        {
            let remedy = "pack with `--owner=0 --group=0`, or with `crossdock pack`";
            causes.error(path, format!("unpacking as root hands these to {user}:{group}"), remedy);
        }
    }
    Ok(causes.findings())
}
