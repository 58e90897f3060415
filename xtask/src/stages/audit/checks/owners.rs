//! Unpacked by root, the files belong to root.

use super::{Outcome, Subject};
use crate::formats::artifact::Container;
use crate::formats::artifact::finding::Causes;

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    if matches!(view.container, Container::Folder | Container::Zip) {
        return Err("only tar archives and packages carry owners");
    }
    let mut causes = Causes::default();
    for (path, entry) in &view.entries {
        if let Some((user, group)) = entry.owner.filter(|owner| *owner != (0, 0)) {
            causes.error(
                path,
                format!("unpacking as root hands these to {user}:{group}"),
                "pack with `--owner=0 --group=0`, or with `crossdock pack`",
            );
        }
    }
    Ok(causes.findings())
}
