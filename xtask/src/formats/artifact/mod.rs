//! A read-only view of a folder, archive or package: its names, its modes, and the type of each
//! file. Nothing is unpacked under its own name, so a malicious archive cannot write anywhere.

mod archive;
mod claims;
mod compiled;
mod content;
pub mod finding;
mod folder;
mod inventory;
mod paths;
mod severity;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, OnceLock};

use camino::{Utf8Path, Utf8PathBuf};

pub use self::claims::{Claims, GccLimit, Libc, Packaging, Platform, PythonAbi};
pub use self::compiled::Compiled;
pub use self::content::{ElfBinary, FileType, PeBinary, is_batch_file};
pub use self::inventory::Inventory;
pub use self::paths::{file_name, folder_of, shown, unmounted};
pub use self::severity::Defect;
use super::archive::{deb, parts, read};
use super::binary::gpu::GpuCode;
use super::binary::{Malformed, elf};
use super::manifest::Finding;
use super::recipe::Policy;
use super::types::{Arch, Os};
use crate::sys::{Result, cannot_run, files};

/// The input of every audit check: the files, the claims to check them against, and the policy.
#[derive(Clone, Copy)]
pub struct Artifact<'a> {
    pub view: &'a View,
    pub claims: &'a Claims,
    pub policy: &'a Policy,
}

/// The findings of a check, or why it could not run.
pub type CheckOutcome = Result<Vec<Finding>, &'static str>;

/// How the files are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Folder,
    Tar,
    Zip,
    Deb,
}

pub struct View {
    pub container: Container,
    pub packaging: Packaging,
    /// The operating system whose rules the audit applies.
    pub os: Os,
    /// By absolute path. A Debian package's files have their installed paths. The files of anything
    /// else are under `root`, which no path stored in a file can name.
    pub entries: BTreeMap<String, Entry>,
    pub root: &'static str,
    /// Members' names as the archive stores them, and the problem with each.
    pub member_problems: Vec<(String, MemberProblem)>,
    /// Files that are missing or damaged, each with a message.
    pub damage: Vec<(String, String)>,
    /// The files that it was read from, and their sizes.
    pub stored_as: Vec<(String, u64)>,
    /// The folder or the file that it was read from.
    origin: Utf8PathBuf,
    control: String,
    /// The virtual runtime package whose files were added to the view, if any.
    pub runtime: Option<String>,
    /// For Windows: a map from each lower-cased path to the real one.
    by_lower_case: BTreeMap<String, String>,
}

/// The facts about an ELF or PE file that the GPU checks need.
pub struct GpuView<'a> {
    pub gpu: &'a Result<GpuCode, Malformed>,
    pub strings: &'a BTreeSet<String>,
}

/// A problem with a member's name or position in an archive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemberProblem {
    /// The name is absolute or contains `..`.
    Escapes,
    /// An earlier member has the same path.
    Repeated,
    /// One of its parents is a file or a symlink.
    BelowNonFolder,
    /// It is a hard link to no earlier file.
    LinksToNothing,
    /// The tar has a member for `.` itself.
    Dotted,
    /// It is one of several top-level entries in a tar.
    SeveralTops,
}

impl View {
    /// Reads `path`. Without `os`, the view is for Windows if it has more PE files than ELF files.
    pub fn open(path: &Utf8Path, os: Option<Os>) -> Result<Self> {
        let mut view = Self { origin: path.to_owned(), ..Self::read(path, os)? };
        if let Some(runtime) = view.runtime_beside(path) {
            view.add_runtime(archive::read(&runtime, Container::Deb, os)?);
        }
        let images =
            view.files().filter(|(_, file)| matches!(file.content, FileType::Pe(_))).count();
        let is_windows = images > view.binaries().count() && view.container != Container::Deb;
        view.set_os(os.unwrap_or(if is_windows { Os::Windows } else { Os::Linux }));
        Ok(view)
    }

    /// Sets the operating system whose rules apply.
    pub fn set_os(&mut self, os: Os) {
        self.os = os;
        if os == Os::Windows {
            self.by_lower_case =
                self.entries.keys().map(|path| (path.to_lowercase(), path.clone())).collect();
        }
    }

    fn read(path: &Utf8Path, os: Option<Os>) -> Result<Self> {
        let name = path.file_name().unwrap_or_default();
        if fs_err::metadata(path)?.is_dir() {
            return folder::read(path);
        }
        if !path.is_file() {
            return Err(cannot_run!("{path} is a device or a pipe").help("save it to a file first"));
        }
        if let Some(base) = parts::base_of(name) {
            return archive::read_parts(files::parent(path), base);
        }
        let head = files::read_up_to(fs_err::File::open(path)?, read::HEAD)?;
        if head.starts_with(elf::MAGIC) || FileType::is_binary(name, &head) {
            return folder::read_lone(path);
        }
        let has_extension =
            |endings: &[&str]| endings.iter().any(|ending| name.to_lowercase().ends_with(ending));
        // A file with an archive's name but not its contents, such as a saved error page, is
        // reported as a damaged archive.
        let has_archive_name =
            has_extension(&[".tar", "gz", "xz", ".zst", ".bz2", ".zip", ".whl", ".conda", ".deb"]);
        let container = if head.starts_with(deb::MAGIC) {
            Container::Deb
        } else if read::is_zip(&head) {
            Container::Zip
        } else if read::is_tar(&head) || has_archive_name {
            Container::Tar
        } else {
            return Err(cannot_run!("{path} is not an archive that crossdock reads")
                .help("name a folder, a tar, a zip, a .partcount, a package, or a program or library for Linux or Windows"));
        };
        archive::read(path, container, os)
    }

    fn new(container: Container) -> Self {
        Self {
            container,
            packaging: Packaging::Bundle,
            os: Os::Linux,
            by_lower_case: BTreeMap::new(),
            entries: BTreeMap::new(),
            root: if container == Container::Deb { "" } else { paths::MOUNT },
            member_problems: Vec::new(),
            damage: Vec::new(),
            stored_as: Vec::new(),
            origin: Utf8PathBuf::new(),
            control: String::new(),
            runtime: None,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &File)> {
        self.entries.iter().filter_map(|(path, entry)| Some((path.as_str(), entry.file()?)))
    }

    /// Reads whole files, for checks that need more than the view keeps. An archive is read again,
    /// once for all of them. The bytes then stay in memory for the next check.
    pub fn bytes<'a>(&self, wanted: &[(&str, &'a File)]) -> io::Result<Vec<&'a [u8]>> {
        const LARGEST: u64 = 1 << 30;
        if wanted.iter().map(|(_, file)| file.size).sum::<u64>() > LARGEST {
            return Err(io::Error::other("the files are larger than 1 GiB"));
        }
        let unread: Vec<_> = wanted.iter().filter(|(_, file)| file.bytes.get().is_none()).collect();
        if self.container == Container::Folder {
            for (path, file) in unread {
                let bytes = if self.origin.is_dir() {
                    fs_err::read(self.origin.join(&path[self.root.len() + 1..]))?
                } else {
                    fs_err::read(&self.origin)?
                };
                file.bytes.get_or_init(|| bytes);
            }
        } else if !unread.is_empty() {
            let unread: Vec<&File> = unread.iter().map(|(_, file)| *file).collect();
            archive::load(&self.origin, self.container, &unread)?;
        }
        let mut all = Vec::new();
        for &(_, file) in wanted {
            let Some(bytes) = file.bytes.get() else {
                return Err(io::Error::other("the archive changed while it was read"));
            };
            all.push(bytes.as_slice());
        }
        Ok(all)
    }

    /// The valid ELF programs and libraries, for any supported CPU.
    pub fn binaries(&self) -> impl Iterator<Item = (&str, &ElfBinary)> {
        self.files().filter_map(|(path, file)| Some((path, file.binary()?)))
    }

    /// The valid Windows programs and DLLs. A view for Linux has none, because there they are only
    /// data, as in some Python packages.
    pub fn images(&self) -> impl Iterator<Item = (&str, &PeBinary)> {
        self.files().filter_map(|(path, file)| match self.os {
            Os::Windows => Some((path, file.image()?)),
            Os::Linux => None,
        })
    }

    /// The GPU code and the strings of each program and library for the view's system.
    pub fn gpu_views(&self) -> impl Iterator<Item = (&str, GpuView<'_>)> {
        self.files().filter_map(|(path, file)| {
            let (gpu, strings) = match (&file.content, self.os) {
                (FileType::Elf(binary), Os::Linux) => (&binary.gpu, &binary.strings),
                (FileType::Pe(Ok(image)), Os::Windows) => (&image.gpu, &image.strings),
                _ => return None,
            };
            Some((path, GpuView { gpu, strings }))
        })
    }

    /// The CPU that most of its files are for.
    pub fn main_arch(&self) -> Option<Arch> {
        let count = |arch: &Arch| {
            let of_files = self
                .binaries()
                .map(|(_, binary)| binary.elf.identity.arch())
                .chain(self.images().map(|(_, image)| image.pe.arch()));
            of_files.filter(|each| *each == Some(*arch)).count()
        };
        [Arch::Arm64, Arch::Amd64].into_iter().max_by_key(count)
    }

    /// Each program and library that the audit cannot read, with its system.
    pub fn unread_binaries(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.files().filter_map(|(path, file)| match file.content {
            FileType::OtherSystem(system) => Some((path, system)),
            FileType::Pe(Ok(_)) if self.os == Os::Linux => Some((path, "Windows")),
            _ => None,
        })
    }

    /// A field of a package's control file, on one line.
    pub fn control_field(&self, name: &str) -> Option<String> {
        deb::field(&self.control, name)
    }
}

/// The file, folder or link at one path of a view.
#[derive(Clone)]
pub struct Entry {
    pub kind: EntryKind,
    /// `None` where the container has not recorded it.
    pub mode: Option<u32>,
    pub owner: Option<(u64, u64)>,
}

/// What a path would be after unpacking. Unlike `MemberKind`, it has its hard links resolved.
#[derive(Clone)]
pub enum EntryKind {
    Folder,
    /// Hard links share one `File`.
    File(Arc<File>),
    Symlink(String),
    Special,
}

pub struct File {
    pub size: u64,
    /// The CRC-32. In a folder, it is computed only for files that may be duplicates.
    pub crc: Option<u32>,
    pub content: FileType,
    /// Empty until a check asks for it through `View::bytes`.
    bytes: OnceLock<Vec<u8>>,
}

impl Entry {
    const IMPLIED_FOLDER: Self = Self { kind: EntryKind::Folder, mode: None, owner: None };

    pub fn file(&self) -> Option<&File> {
        match &self.kind {
            EntryKind::File(file) => Some(file),
            _ => None,
        }
    }

    /// Whether it is executable, or its mode is unknown.
    pub fn may_run(&self) -> bool {
        self.mode.is_none_or(|mode| mode & 0o111 != 0)
    }
}

impl File {
    fn new(size: u64, crc: Option<u32>, content: FileType) -> Self {
        Self { size, crc, content, bytes: OnceLock::new() }
    }

    pub fn binary(&self) -> Option<&ElfBinary> {
        match &self.content {
            FileType::Elf(binary) => Some(binary),
            _ => None,
        }
    }

    pub fn image(&self) -> Option<&PeBinary> {
        match &self.content {
            FileType::Pe(Ok(image)) => Some(image),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            FileType::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The text of a script, or of any other file whose text was kept.
    pub fn source(&self) -> Option<&str> {
        match &self.content {
            FileType::Text(text) | FileType::Script(text) => Some(text),
            _ => None,
        }
    }
}

const MAX_ENTRIES: usize = 1_000_000;
const MAX_BYTES: u64 = 128 << 30;

/// Bounds the size of an artifact, so that a malicious archive cannot exhaust memory or time.
#[derive(Default)]
pub struct Limits {
    entries: usize,
    bytes: u64,
    name_bytes: usize,
}

impl Limits {
    pub fn add(&mut self, name_bytes: usize, size: u64) -> Result<(), String> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(size);
        self.name_bytes += name_bytes;
        if self.entries > MAX_ENTRIES || self.name_bytes > MAX_ENTRIES * 256 {
            Err(format!(
                "it exceeds the limit of {MAX_ENTRIES} entries, or the limit on the total length of their names"
            ))
        } else if self.bytes > MAX_BYTES {
            Err(format!("it exceeds the limit of {} GiB unpacked", MAX_BYTES >> 30))
        } else {
            Ok(())
        }
    }
}
