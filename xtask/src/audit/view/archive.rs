//! Reads an archive in one pass. Each ELF member goes to a nameless temporary file, which a second
//! thread parses and drops.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use camino::Utf8Path;

use super::content::HEAD;
use super::{Container, Content, Entry, File, Kind, Oddity, Tally, View, folder_of};
use crate::archive::deb;
use crate::archive::parts::Parts;
use crate::archive::read::{self, Member, Visitor};
use crate::error::{Error, Result};

/// A single top folder of these names is part of the layout, and not the bundle's wrapping.
const LAYOUT_FOLDERS: [&str; 5] = ["bin", "lib", "lib64", "opt", "usr"];
const MOST_KEPT_TEXT: usize = 512 << 20;

pub fn read(path: &Utf8Path, container: Container) -> Result<View> {
    let mut control = String::new();
    let (mut view, failure) = scan(container, |visit| match container {
        Container::Deb => deb::members(path, &mut control, Some(visit)),
        _ => read::members(path, visit),
    })?;
    let failure = failure.map(|failure| read::damage(path, failure)).transpose()?;
    let name = path.file_name().unwrap_or_default();
    view.damage.extend(
        failure
            .map(|cause| (name.to_owned(), format!("{name} cannot be read to its end: {cause}"))),
    );
    view.stored_as.push((name.to_owned(), fs_err::metadata(path)?.len()));
    view.control = control;
    Ok(view)
}

pub fn read_parts(folder: &Utf8Path, base: &str) -> Result<View> {
    let parts = match Parts::find(folder, base)? {
        Ok(parts) => parts,
        Err(flaws) => {
            let damage = flaws.into_iter().map(|flaw| (flaw.name, flaw.cause)).collect();
            return Ok(View { damage, ..View::new(Container::Tar) });
        }
    };
    let (mut view, failure) =
        scan(Container::Tar, |visit| read::tar_members(parts.joined()?, visit))?;
    let name = |path: &Utf8Path| path.file_name().unwrap_or_default().to_owned();
    for path in &parts.paths {
        view.stored_as.push((name(path), fs_err::metadata(path)?.len()));
    }
    if let Some(failure) = failure {
        let cause = read::damage(&parts.paths[0], failure)?;
        let mut suspects: Vec<String> = parts.suspects().into_iter().map(name).collect();
        if suspects.is_empty() {
            suspects = parts.paths.iter().map(|path| name(path)).collect();
        }
        let message = format!(
            "the parts of {base}.partcount do not join ({cause}); look at {}",
            suspects.join(", ")
        );
        view.damage.push((suspects.swap_remove(0), message));
    }
    Ok(view)
}

/// Also returns why the archive could not be read to its end.
fn scan(
    container: Container,
    members: impl FnOnce(Visitor) -> io::Result<()>,
) -> Result<(View, Option<io::Error>)> {
    let mut listed: Vec<(Member, Option<File>)> = Vec::new();
    let (mut tally, mut kept_text, mut spool_error) = (Tally::default(), 0, None);
    let (sender, spooled) = mpsc::sync_channel::<(usize, std::fs::File)>(2);
    let (outcome, parsed) = thread::scope(|scope| {
        let parser = scope.spawn(|| {
            Vec::from_iter(
                spooled.into_iter().map(|(index, file)| (index, Content::of_binary(&file))),
            )
        });
        let mut buffer = vec![0; 1 << 18];
        let outcome = members(&mut |member, content| {
            let target = match &member.kind {
                read::Kind::Symlink(target) | read::Kind::HardLink(target) => target.len(),
                _ => 0,
            };
            if member.name.len().max(target) as u64 > read::PATH_MAX {
                return Err(io::Error::other("a member's name is longer than any system allows"));
            }
            // Each folder above it may become an entry too.
            let depth = member.name.matches('/').count();
            tally
                .add(member.name.len() * (1 + depth / 8) + target, member.size)
                .map_err(io::Error::other)?;
            if member.kind != read::Kind::File {
                listed.push((member, None));
                return Ok(());
            }
            let (mut reader, mut head) = (flate2::CrcReader::new(content), Vec::new());
            reader.by_ref().take(HEAD).read_to_end(&mut head)?;
            let mut ours = |error: io::Error| spool_error.insert(error).kind();
            let (mut content, mut spool) = (Content::Opaque, None);
            if Content::is_binary(&member.name, &head) {
                spool
                    .insert(tempfile::tempfile().map_err(&mut ours)?)
                    .write_all(&head)
                    .map_err(&mut ours)?;
            } else {
                content = Content::of_stream(&member.name, head, &mut reader)?;
            }
            while let count @ 1.. = reader.read(&mut buffer)? {
                spool
                    .as_mut()
                    .map_or(Ok(()), |file| file.write_all(&buffer[..count]))
                    .map_err(&mut ours)?;
            }
            if let Some(file) = spool {
                sender.send((listed.len(), file)).map_err(io::Error::other)?;
            }
            kept_text += content.text_bytes();
            if kept_text > MOST_KEPT_TEXT {
                return Err(io::Error::other("it holds implausibly many scripts and file lists"));
            }
            let file = File { size: member.size, crc: Some(reader.crc().sum()), content };
            listed.push((member, Some(file)));
            Ok(())
        });
        drop(sender);
        (outcome, parser.join().expect("parsing does not panic"))
    });
    if let Some(error) = spool_error {
        return Err(Error::cannot_run(format!("cannot write a temporary file: {error}"))
            .help("set TMPDIR to a folder with room for the largest library"));
    }
    for (index, content) in parsed {
        if let Some((_, Some(file))) = listed.get_mut(index) {
            file.content = content;
        }
    }
    Ok((arrange(container, listed), outcome.err()))
}

/// Puts members where unpacking would put them.
fn arrange(container: Container, listed: Vec<(Member, Option<File>)>) -> View {
    let mut view = View::new(container);
    let top = top_folder(&mut view, &listed);
    let root = view.root;
    let place = |name: &str| {
        let tidy = read::tidy(name).filter(|tidy| !tidy.contains('\0'))?;
        let inside = tidy.strip_prefix(&top).unwrap_or(&tidy).trim_start_matches('/');
        Some(if inside.is_empty() { root.to_owned() } else { format!("{root}/{inside}") })
    };
    let mut names = HashMap::new();
    for (member, file) in listed {
        let mut odd = |oddity| view.odd_members.push((member.name.clone(), oddity));
        let Some(path) = place(&member.name) else {
            odd(Oddity::Escapes);
            continue;
        };
        if container == Container::Tar && matches!(&*member.name, "." | "./") {
            odd(Oddity::Dotted);
        }
        let kind = match (&member.kind, file) {
            (_, Some(file)) => Kind::File(Arc::new(file)),
            (read::Kind::Symlink(target), _) => Kind::Symlink(target.clone()),
            (read::Kind::HardLink(target), _) => match place(target)
                .and_then(|path| view.entries.get(&path))
            {
                Some(original) if !matches!(original.kind, Kind::Folder) => original.kind.clone(),
                _ => {
                    odd(Oddity::LinksToNothing);
                    continue;
                }
            },
            (read::Kind::Special, _) => Kind::Special,
            _ => Kind::Folder,
        };
        let is_folder = matches!(kind, Kind::Folder);
        let earlier = view
            .entries
            .insert(path.clone(), Entry { kind, mode: member.mode, owner: member.owner });
        if earlier.is_some_and(|earlier| !(is_folder && matches!(earlier.kind, Kind::Folder))) {
            odd(Oddity::Repeated);
        }
        names.insert(path, member.name);
    }
    view.entries.entry(root.to_owned()).or_insert(Entry::IMPLIED_FOLDER);
    for (path, name) in names {
        let mut above =
            std::iter::successors(Some(&*path), |path| (*path != root).then(|| folder_of(path)))
                .skip(1);
        if above.any(|folder| {
            !matches!(
                view.entries.entry(folder.to_owned()).or_insert(Entry::IMPLIED_FOLDER).kind,
                Kind::Folder
            )
        }) {
            view.odd_members.push((name, Oddity::BelowNonFolder));
        }
    }
    view.odd_members.sort_by(|a, b| a.0.cmp(&b.0));
    view
}

/// The one folder that wraps everything, or nothing.
fn top_folder(view: &mut View, listed: &[(Member, Option<File>)]) -> String {
    let mut tops = std::collections::BTreeSet::new();
    let mut all_in_folders = true;
    for (member, _) in listed {
        if let Some(tidy) = read::tidy(&member.name).filter(|tidy| !tidy.is_empty()) {
            all_in_folders &= tidy.contains('/') || member.kind == read::Kind::Folder;
            tops.insert(tidy.split('/').next().unwrap_or_default().to_owned());
        }
    }
    if view.container == Container::Tar && tops.len() > 1 {
        view.odd_members.extend(tops.iter().map(|top| (top.clone(), Oddity::SeveralTops)));
    }
    let is_wrapped = view.container != Container::Deb && all_in_folders && tops.len() == 1;
    tops.pop_first()
        .filter(|top| is_wrapped && !LAYOUT_FOLDERS.contains(&&**top))
        .unwrap_or_default()
}
