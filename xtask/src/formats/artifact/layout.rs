//! Puts the members of an archive where unpacking would put them.

use std::collections::HashMap;
use std::sync::Arc;

use super::scan::Listing;
use super::{Container, Entry, File, Kind, MemberProblem, Packaging, View, folder_of};
use crate::formats::archive::read::{self, Member};

/// A single top folder of these names is part of the layout, and not the bundle's wrapping.
const LAYOUT_FOLDERS: [&str; 5] = ["bin", "lib", "lib64", "opt", "usr"];

pub fn arrange(container: Container, name: &str, listed: Listing) -> View {
    let mut view =
        View { packaging: Packaging::of(container, name, &listed), ..View::new(container) };
    let top = top_folder(&mut view, &listed);
    let mut names = HashMap::new();
    for (member, file) in listed {
        match add(&mut view, &top, &member, file) {
            Ok(path) => drop(names.insert(path, member.name)),
            Err(problem) => view.member_problems.push((member.name, problem)),
        }
    }
    add_implied_folders(&mut view, names);
    view.member_problems.sort_by(|a, b| a.0.cmp(&b.0));
    view
}

/// Returns the member's path in the view, or why it has none.
fn add(
    view: &mut View,
    top: &str,
    member: &Member,
    file: Option<File>,
) -> Result<String, MemberProblem> {
    let path = path_of(view, &member.name, top).ok_or(MemberProblem::Escapes)?;
    if view.container == Container::Tar && matches!(&*member.name, "." | "./") {
        view.member_problems.push((member.name.clone(), MemberProblem::Dotted));
    }
    let kind = match (&member.kind, file) {
        (_, Some(file)) => Kind::File(Arc::new(file)),
        (read::Kind::Symlink(target), _) => Kind::Symlink(target.clone()),
        (read::Kind::HardLink(target), _) => {
            let original = path_of(view, target, top).and_then(|path| view.entries.get(&path));
            let original = original.filter(|entry| !matches!(entry.kind, Kind::Folder));
            original.ok_or(MemberProblem::LinksToNothing)?.kind.clone()
        }
        (read::Kind::Special, _) => Kind::Special,
        _ => Kind::Folder,
    };
    let is_folder = matches!(kind, Kind::Folder);
    let earlier =
        view.entries.insert(path.clone(), Entry { kind, mode: member.mode, owner: member.owner });
    if earlier.is_some_and(|earlier| !(is_folder && matches!(earlier.kind, Kind::Folder))) {
        view.member_problems.push((member.name.clone(), MemberProblem::Repeated));
    }
    Ok(path)
}

/// `None` if the name leads out of the destination.
fn path_of(view: &View, name: &str, top: &str) -> Option<String> {
    let root = view.root;
    let tidy = read::tidy(name).filter(|tidy| !tidy.contains('\0'))?;
    let inside = view
        .packaging
        .installed_name(tidy.strip_prefix(top).unwrap_or(&tidy))
        .trim_start_matches('/');
    Some(if inside.is_empty() { root.to_owned() } else { format!("{root}/{inside}") })
}

/// An archive need not list its folders. `names` has the name of the member at each path.
fn add_implied_folders(view: &mut View, names: HashMap<String, String>) {
    let root = view.root;
    view.entries.entry(root.to_owned()).or_insert(Entry::IMPLIED_FOLDER);
    for (path, name) in names {
        let upwards =
            std::iter::successors(Some(&*path), |path| (*path != root).then(|| folder_of(path)));
        let is_folder = |folder: &str| {
            let entry = view.entries.entry(folder.to_owned()).or_insert(Entry::IMPLIED_FOLDER);
            matches!(entry.kind, Kind::Folder)
        };
        if !upwards.skip(1).all(is_folder) {
            view.member_problems.push((name, MemberProblem::BelowNonFolder));
        }
    }
}

/// The one folder that wraps everything, or nothing.
fn top_folder(view: &mut View, listed: &Listing) -> String {
    if matches!(view.packaging, Packaging::Wheel | Packaging::Conda) {
        return String::new();
    }
    let mut tops = std::collections::BTreeSet::new();
    let mut all_in_folders = true;
    for (member, _) in listed {
        if let Some(tidy) = read::tidy(&member.name).filter(|tidy| !tidy.is_empty()) {
            all_in_folders &= tidy.contains('/') || member.kind == read::Kind::Folder;
            tops.insert(tidy.split('/').next().unwrap_or_default().to_owned());
        }
    }
    if view.container == Container::Tar && tops.len() > 1 {
        view.member_problems
            .extend(tops.iter().map(|top| (top.clone(), MemberProblem::SeveralTops)));
    }
    let is_wrapped = view.container != Container::Deb && all_in_folders && tops.len() == 1;
    tops.pop_first()
        .filter(|top| is_wrapped && !LAYOUT_FOLDERS.contains(&&**top))
        .unwrap_or_default()
}
