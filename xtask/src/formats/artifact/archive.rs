//! Reads an archive, a package or a split archive into a [`View`].
//!
//! The members are listed in one pass. Each program or library is copied to an anonymous temporary
//! file, which a second thread parses and drops. Then the members are arranged as unpacking would
//! arrange them. A Crossdock package is combined with its runtime package, as on an installed
//! system.

use std::collections::HashMap;
use std::collections::btree_map::Entry as Slot;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use camino::{Utf8Path, Utf8PathBuf};

use super::content::HEAD;
use super::{
    Container, Entry, EntryKind, File, FileType, Limits, MemberProblem, Packaging, View, folder_of,
    shown,
};
use crate::formats::archive::deb::{self, RUNTIME_SUFFIX, runtime_needed};
use crate::formats::archive::parts::{self, Parts};
use crate::formats::archive::read::{self, Member, Visitor};
use crate::formats::types::Os;
use crate::sys::{Result, cannot_run, files};

pub fn read(path: &Utf8Path, container: Container, os: Option<Os>) -> Result<View> {
    let mut control = String::new();
    let name = path.file_name().unwrap_or_default();
    let (mut listed, failure) =
        scan_members(|visit| members(path, container, &mut control, visit))?;
    // Windows's own tools treat a backslash as a separator, and some of them write it.
    if container == Container::Zip
        && os.map_or(has_mostly_pe_files(&listed), |os| os == Os::Windows)
    {
        for (member, _) in &mut listed {
            member.name = member.name.replace('\\', "/");
        }
    }
    let mut view = arrange(container, name, listed);
    if let Some(failure) = failure {
        let cause = read::classify_failure(path, failure)?;
        view.damage.push((name.to_owned(), format!("{name} cannot be read to its end: {cause}")));
    }
    view.stored_as.push((name.to_owned(), fs_err::metadata(path)?.len()));
    view.control = control;
    Ok(view)
}

pub fn read_parts(folder: &Utf8Path, base: &str) -> Result<View> {
    let parts = match Parts::find(folder, base)? {
        Ok(parts) => parts,
        Err(problems) => {
            let damage =
                problems.into_iter().map(|problem| (problem.name, problem.cause)).collect();
            return Ok(View { damage, ..View::new(Container::Tar) });
        }
    };
    let (listed, failure) = scan_members(|visit| read::tar_file_members(parts.joined()?, visit))?;
    let mut view = arrange(Container::Tar, base, listed);
    let name = |path: &Utf8Path| path.file_name().unwrap_or_default().to_owned();
    for path in &parts.paths {
        view.stored_as.push((name(path), fs_err::metadata(path)?.len()));
    }
    if let Some(failure) = failure {
        let cause = read::classify_failure(&parts.paths[0], failure)?;
        let counter = parts::counter_name(base);
        let message = format!(
            "the parts of {counter} do not join ({cause}); `sha256sum -c SHA256SUMS` names the damaged one"
        );
        view.damage.push((counter, message));
    }
    Ok(view)
}

/// Fills in the bytes of the `wanted` files. Each member is found by its size and checksum, because
/// hard links give it several names.
pub fn load(path: &Utf8Path, container: Container, wanted: &[&File]) -> io::Result<()> {
    let mut visit = |member: read::Member, content: &mut dyn io::Read| {
        if wanted.iter().any(|file| file.size == member.size && file.bytes.get().is_none()) {
            let mut reader = flate2::CrcReader::new(content);
            let bytes = files::read_up_to(&mut reader, member.size)?;
            let crc = Some(reader.crc().sum());
            for file in wanted.iter().filter(|file| file.size == member.size && file.crc == crc) {
                file.bytes.get_or_init(|| bytes.clone());
            }
        }
        Ok(())
    };
    match path.file_name().and_then(parts::base_of) {
        Some(base) => {
            read::members(&files::parent(path).join(format!("{base}.partcount")), &mut visit)
        }
        None => members(path, container, &mut String::new(), &mut visit),
    }
}

fn members(
    path: &Utf8Path,
    container: Container,
    control: &mut String,
    visit: Visitor,
) -> io::Result<()> {
    match container {
        Container::Zip if path.as_str().to_lowercase().ends_with(".conda") => {
            conda_members(path, visit)
        }
        Container::Deb => deb::members(path, control, Some(visit)),
        _ => read::members(path, visit),
    }
}

/// A .conda file is a zip that holds two tars, one of metadata and one of files. Both count against
/// the same limits.
fn conda_members(path: &Utf8Path, visit: Visitor) -> io::Result<()> {
    read::members(path, &mut |member, content| {
        if member.name.ends_with(".tar.zst") {
            read::tar_members(content, visit)
        } else if member.size > 1 << 20 {
            Err(io::Error::other(format!("{:?} does not belong in a conda package", member.name)))
        } else {
            Ok(())
        }
    })
}

fn has_mostly_pe_files(listed: &Listing) -> bool {
    let files = || listed.iter().flat_map(|(_, file)| file);
    let images = files().filter(|file| matches!(file.content, FileType::Pe(_))).count();
    images > files().filter_map(File::binary).count()
}

const MAX_KEPT_TEXT: usize = 512 << 20;

/// The members in archive order. Regular files come with what was read from them.
pub type Listing = Vec<(Member, Option<File>)>;

struct Scanner {
    listed: Listing,
    limits: Limits,
    kept_text: usize,
    buffer: Vec<u8>,
    /// Sends a member's index and its temporary file to the parsing thread.
    parser: SyncSender<(usize, std::fs::File)>,
    /// A failure to write a temporary file. It must not be reported as damage to the archive.
    write_error: Option<io::Error>,
}

/// Returns the members, and the error if reading stopped before the end of the archive.
fn scan_members(
    read: impl FnOnce(Visitor) -> io::Result<()>,
) -> Result<(Listing, Option<io::Error>)> {
    let (parser, received) = mpsc::sync_channel(2);
    let parse = |(index, file)| (index, FileType::of_binary(&file));
    let parsing = thread::spawn(move || received.into_iter().map(parse).collect::<Vec<_>>());
    let mut scanner = Scanner {
        listed: Vec::new(),
        limits: Limits::default(),
        kept_text: 0,
        buffer: vec![0; 1 << 18],
        parser,
        write_error: None,
    };
    let failure = read(&mut |member, content| scanner.add(member, content)).err();
    let Scanner { mut listed, parser, write_error, .. } = scanner;
    drop(parser);
    for (index, content) in parsing.join().expect("parsing does not panic") {
        if let Some((_, Some(file))) = listed.get_mut(index) {
            file.content = content;
        }
    }
    match write_error {
        None => Ok((listed, failure)),
        Some(error) => Err(cannot_run!("cannot write a temporary file: {error}")
            .help("set TMPDIR to a folder with room for the largest library")),
    }
}

impl Scanner {
    fn add(&mut self, member: Member, content: &mut dyn Read) -> io::Result<()> {
        self.count(&member).map_err(io::Error::other)?;
        let is_file = member.kind == read::MemberKind::File;
        let file = if is_file { Some(self.read_file(&member, content)?) } else { None };
        self.listed.push((member, file));
        Ok(())
    }

    /// Counts a member against the limits, before it is read.
    fn count(&mut self, member: &Member) -> Result<(), String> {
        let target = match &member.kind {
            read::MemberKind::Symlink(target) | read::MemberKind::HardLink(target) => target.len(),
            _ => 0,
        };
        if member.name.len().max(target) as u64 > read::PATH_MAX {
            return Err("a member's name is longer than any system allows".to_owned());
        }
        // Each parent folder may become an entry too.
        let depth = member.name.matches('/').count();
        self.limits.add(member.name.len() * (1 + depth / 8) + target, member.size)
    }

    fn read_file(&mut self, member: &Member, content: &mut dyn Read) -> io::Result<File> {
        let mut reader = flate2::CrcReader::new(content);
        let mut head = Vec::new();
        reader.by_ref().take(HEAD).read_to_end(&mut head)?;
        let content = if FileType::is_binary(&member.name, &head) {
            self.send_to_parser(&mut head.chain(&mut reader))?;
            FileType::Opaque
        } else {
            let content = FileType::of_stream(&member.name.replace('\\', "/"), head, &mut reader)?;
            while reader.read(&mut self.buffer)? > 0 {}
            content
        };
        self.kept_text += content.text_bytes();
        if self.kept_text > MAX_KEPT_TEXT {
            return Err(io::Error::other("it holds implausibly many scripts and file lists"));
        }
        Ok(File::new(member.size, Some(reader.crc().sum()), content))
    }

    fn send_to_parser(&mut self, content: &mut dyn Read) -> io::Result<()> {
        let mut keep = |error: io::Error| self.write_error.insert(error).kind();
        let mut file = tempfile::tempfile().map_err(&mut keep)?;
        while let count @ 1.. = content.read(&mut self.buffer)? {
            file.write_all(&self.buffer[..count]).map_err(&mut keep)?;
        }
        self.parser.send((self.listed.len(), file)).map_err(io::Error::other)
    }
}

/// A single top folder with one of these names is part of the layout, and is not stripped.
const LAYOUT_FOLDERS: [&str; 5] = ["bin", "lib", "lib64", "opt", "usr"];

/// Builds the view that unpacking the members would give.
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
    if view.container == Container::Tar && matches!(member.name.as_str(), "." | "./") {
        view.member_problems.push((member.name.clone(), MemberProblem::Dotted));
    }
    let kind = match (&member.kind, file) {
        (_, Some(file)) => EntryKind::File(Arc::new(file)),
        (read::MemberKind::Symlink(target), _) => EntryKind::Symlink(target.clone()),
        (read::MemberKind::HardLink(target), _) => {
            let original = path_of(view, target, top).and_then(|path| view.entries.get(&path));
            let original = original.filter(|entry| !matches!(entry.kind, EntryKind::Folder));
            original.ok_or(MemberProblem::LinksToNothing)?.kind.clone()
        }
        (read::MemberKind::Special, _) => EntryKind::Special,
        _ => EntryKind::Folder,
    };
    let is_folder = matches!(kind, EntryKind::Folder);
    let earlier =
        view.entries.insert(path.clone(), Entry { kind, mode: member.mode, owner: member.owner });
    if earlier.is_some_and(|earlier| !(is_folder && matches!(earlier.kind, EntryKind::Folder))) {
        view.member_problems.push((member.name.clone(), MemberProblem::Repeated));
    }
    Ok(path)
}

/// A member's path in the view. `None` if its name escapes the destination.
fn path_of(view: &View, name: &str, top: &str) -> Option<String> {
    let root = view.root;
    let normal = read::normalise_name(name).filter(|normal| !normal.contains('\0'))?;
    let inside = view
        .packaging
        .installed_name(normal.strip_prefix(top).unwrap_or(&normal))
        .trim_start_matches('/');
    Some(if inside.is_empty() { root.to_owned() } else { format!("{root}/{inside}") })
}

/// Adds the parent folders that the archive does not list. `names` maps each path to its member's
/// name.
fn add_implied_folders(view: &mut View, names: HashMap<String, String>) {
    let root = view.root;
    view.entries.entry(root.to_owned()).or_insert(Entry::IMPLIED_FOLDER);
    for (path, name) in names {
        let mut folder = path.as_str();
        while folder != root {
            folder = folder_of(folder);
            let entry = view.entries.entry(folder.to_owned()).or_insert(Entry::IMPLIED_FOLDER);
            if !matches!(entry.kind, EntryKind::Folder) {
                view.member_problems.push((name, MemberProblem::BelowNonFolder));
                break;
            }
        }
    }
}

/// The single top folder that contains all members, or an empty string if there is none.
fn top_folder(view: &mut View, listed: &Listing) -> String {
    if matches!(view.packaging, Packaging::Wheel | Packaging::Conda) {
        return String::new();
    }
    let mut tops = std::collections::BTreeSet::new();
    let mut all_in_folders = true;
    for (member, _) in listed {
        if let Some(normal) = read::normalise_name(&member.name).filter(|normal| !normal.is_empty())
        {
            all_in_folders &= normal.contains('/') || member.kind == read::MemberKind::Folder;
            tops.insert(normal.split('/').next().unwrap_or_default().to_owned());
        }
    }
    if view.container == Container::Tar && tops.len() > 1 {
        view.member_problems
            .extend(tops.iter().map(|top| (top.clone(), MemberProblem::SeveralTops)));
    }
    let is_wrapped = view.container != Container::Deb && all_in_folders && tops.len() == 1;
    match tops.pop_first() {
        Some(top) if is_wrapped && !LAYOUT_FOLDERS.contains(&top.as_str()) => top,
        _ => String::new(),
    }
}

impl View {
    /// The path of this package's runtime package, if it needs one and that is in the same folder.
    pub(super) fn runtime_beside(&self, path: &Utf8Path) -> Option<Utf8PathBuf> {
        runtime_needed(&self.control)?;
        let (name, rest) = path.file_name()?.split_once('_')?;
        Some(files::parent(path).join(format!("{name}{RUNTIME_SUFFIX}_{rest}")))
            .filter(|path| path.is_file())
    }

    /// Adds the files of the runtime package, as if both packages were installed.
    pub(super) fn add_runtime(&mut self, runtime: Self) {
        let wanted = runtime_needed(&self.control);
        if runtime.control_field("Provides") == wanted {
            self.runtime = wanted;
        } else if let Some((name, _)) = runtime.stored_as.first() {
            self.damage.push((
                name.clone(),
                format!("{name} is not the runtime that this package depends on"),
            ));
        }
        for (path, entry) in runtime.entries {
            match self.entries.entry(path) {
                Slot::Vacant(slot) => drop(slot.insert(entry)),
                Slot::Occupied(own)
                    if matches!(
                        (&own.get().kind, &entry.kind),
                        (EntryKind::Folder, EntryKind::Folder)
                    ) => {}
                Slot::Occupied(own) => self
                    .member_problems
                    .push((shown(own.key()).to_owned(), MemberProblem::Repeated)),
            }
        }
        self.member_problems.extend(runtime.member_problems);
        self.damage.extend(runtime.damage);
        self.stored_as.extend(runtime.stored_as);
    }
}
