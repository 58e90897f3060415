//! When root unpacks the archive, the files belong to root.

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
    // Debian reserves the IDs below 100, which mean the same on every system.
    let is_reserved =
        |(user, group): (u64, u64)| view.packaging == Packaging::Deb && user.max(group) < 100;
    let mut causes = Causes::default();
    for (path, entry) in &view.entries {
        let Some((user, group)) = entry.owner else { continue };
        if (user, group) != (0, 0) && !is_reserved((user, group)) {
            let cause = format!("when root unpacks these, their owner is {user}:{group}");
            causes.error(path, cause, "pack with `--owner=0 --group=0`, or with `crossdock pack`");
        }
    }
    Ok(causes.findings())
}
