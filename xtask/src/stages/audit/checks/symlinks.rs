//! Every symlink leads to something in the bundle.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Container, Kind, Packaging, View, file_name, folder_of};

pub fn check(Subject { view, claims, .. }: &Subject) -> Outcome {
    let mut causes = Causes::default();
    for (path, entry) in &view.entries {
        let Kind::Symlink(target) = &entry.kind else { continue };
        if view.resolve(path).is_some() {
            continue;
        }
        let (last, target) = last_link(view, path, target);
        let is_in_environment = view.packaging == Packaging::Conda
            && claims.has_unknown_dependencies
            && !target.starts_with('/');
        let is_in_system = view.container == Container::Deb
            && (may_be_another_packages(view, &last, target) || claims.has_unknown_dependencies);
        if is_in_environment || is_in_system {
            let cause = format!("a link to {target}, which another package must provide");
            causes.warning(path, cause, "check that it depends on that package");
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

/// The link at the end of a chain, so that the whole chain is one finding.
fn last_link<'a>(view: &'a View, path: &str, target: &'a str) -> (String, &'a str) {
    let follow = |(path, target): &(String, &'a str)| {
        let next = format!("{}/{target}", folder_of(path));
        let next = format!("{}/{}", view.resolve(folder_of(&next))?.0, file_name(&next));
        match &view.entries.get(&next)?.kind {
            Kind::Symlink(target) => Some((next, target.as_str())),
            _ => None,
        }
    };
    std::iter::successors(Some((path.to_owned(), target)), follow)
        .take(40)
        .last()
        .expect("the first")
}

/// It leads into a system folder in which this package has no file.
fn may_be_another_packages(view: &View, link: &str, target: &str) -> bool {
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
