//! Every symlink leads to something in the bundle.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Container, EntryKind, Packaging, View, file_name, folder_of};

pub fn check(Subject { view, claims, .. }: &Subject) -> Outcome {
    let mut causes = Causes::default();
    for (path, entry) in &view.entries {
        let EntryKind::Symlink(target) = &entry.kind else { continue };
        if view.resolve(path).is_some() {
            continue;
        }
        let (last, target) = last_link(view, path, target);
        let is_in_environment = view.packaging == Packaging::Conda
            && claims.has_unknown_dependencies
            && !target.starts_with('/');
        let is_in_system = view.container == Container::Deb
            && (may_lead_into_another_package(view, &last, target)
                || claims.has_unknown_dependencies);
        if is_in_environment || is_in_system {
            let cause = format!("a link to {target}, which another package must provide");
            causes.warning(path, cause, "check that this package depends on that one");
        } else if target.starts_with('/')
            || view.is_outside(&format!("{}/{target}", folder_of(&last)))
        {
            let cause = format!("a link to {target}, which is outside the bundle");
            causes.error(path, cause, "link to a file in the bundle, by a relative path");
        } else {
            causes.error(
                path,
                format!("a link to {target}, which leads nowhere"),
                "ship the target, or remove the link; `tar --transform` rewrites targets too",
            );
        }
    }
    Ok(causes.findings())
}

/// The path and the target of the last link of a chain, so that the whole chain is one finding.
fn last_link<'a>(view: &'a View, path: &str, target: &'a str) -> (String, &'a str) {
    let follow = |(path, target): &(String, &'a str)| {
        let next = format!("{}/{target}", folder_of(path));
        let next = format!("{}/{}", view.resolve(folder_of(&next))?.0, file_name(&next));
        match &view.entries.get(&next)?.kind {
            EntryKind::Symlink(target) => Some((next, target.as_str())),
            _ => None,
        }
    };
    std::iter::successors(Some((path.to_owned(), target)), follow)
        .take(40)
        .last()
        .expect("the chain starts with the link itself")
}

/// Whether the link leads into a system folder that is not this package's own.
fn may_lead_into_another_package(view: &View, link: &str, target: &str) -> bool {
    let is_private = |folder: &str| {
        view.control_field("Package").is_some_and(|name| folder.split('/').any(|part| part == name))
    };
    let whole = if target.starts_with('/') {
        target.to_owned()
    } else {
        format!("{}/{target}", folder_of(link))
    };
    ["/usr/", "/lib/", "/etc/", "/dev/"].iter().any(|system| whole.starts_with(system))
        && !is_private(folder_of(&whole))
}
