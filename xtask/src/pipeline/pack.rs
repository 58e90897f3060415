//! Packs any folder as a reproducible archive, and lists the archive in the SHA256SUMS beside it.

use camino::Utf8Path;
use jiff::Timestamp;

use crate::formats::archive::{self, Format, Walk, Written, parts, sums};
use crate::formats::types::Size;
use crate::sys::files::{self, LockedFolder};
use crate::sys::{Result, Scratch, cannot_run, variable};

pub struct Packed {
    /// The size and digest of the archive before any split.
    pub whole: Written,
    /// The files that were written, by name: the archive, or its parts and their count.
    pub files: Vec<(String, Written)>,
}

/// Writes `folder` as the archive `out`, in parts if it is larger than `split`.
pub fn pack(folder: &Utf8Path, out: &Utf8Path, split: Option<Size>) -> Result<Packed> {
    let name = out.file_name().unwrap_or_default();
    check_name(name, split)?;
    let real_folder = files::utf8(fs_err::canonicalize(folder)?)?;
    let top = match folder.file_name().or(real_folder.file_name()) {
        Some(top) if real_folder.is_dir() => top,
        _ => {
            return Err(
                cannot_run!("{folder} is not a folder with a name").help("name the folder to pack")
            );
        }
    };
    let out_folder = files::absolute(files::parent(out))?;
    let nearest_existing = out_folder.ancestors().find_map(|path| path.canonicalize_utf8().ok());
    if nearest_existing.is_some_and(|path| path.starts_with(&real_folder)) {
        return Err(cannot_run!("{out} would be inside the folder that it packs")
            .help("choose another --out"));
    }
    // Report a damaged SHA256SUMS now, and not after a long compression.
    read_sums(&LockedFolder::open(&out_folder)?)?;

    let date = file_date()?;
    let scratch = Scratch::new_in(&out_folder)?;
    let staging = scratch.path().join("new");
    fs_err::create_dir(&staging)?;
    let packed = archive::pack(&Walk { folder: &real_folder, top }, date, &staging, name, split)?;
    let files = if packed.pieces.is_empty() {
        vec![(name.to_owned(), packed.whole)]
    } else {
        packed.pieces
    };
    replace_archive(&staging, &files, name, &LockedFolder::open(&out_folder)?)?;
    Ok(Packed { whole: packed.whole, files })
}

fn check_name(name: &str, split: Option<Size>) -> Result<()> {
    Format::of(name)?;
    if let Some(size) = split {
        parts::check(name, size)?;
    }
    if name.contains(|c: char| c.is_control() || c == '\\') {
        return Err(cannot_run!("{name:?} cannot be listed in {}", sums::FILE)
            .help("choose a name without backslashes or control characters"));
    }
    Ok(())
}

fn read_sums(out: &LockedFolder) -> Result<sums::Sums> {
    if out.path().join(sums::FILE).exists() {
        sums::read(out.path())
    } else {
        Ok(sums::Sums::new())
    }
}

/// Moves the new files from `staging` to `out`, and removes every file of an earlier archive with
/// the same name. Other archives keep their lines in SHA256SUMS.
fn replace_archive(
    staging: &Utf8Path,
    written: &[(String, Written)],
    name: &str,
    out: &LockedFolder,
) -> Result<()> {
    // Old parts must go too. Lemonade would ignore an unsplit archive beside an old count of parts,
    // and an old part would corrupt the joined archive.
    let base = if Format::of(name)? == Format::TarGz { Some(parts::base_for(name)) } else { None };
    let is_old =
        |other: &String| other == name || (base.is_some() && parts::base_of(other) == base);
    let mut listed = read_sums(out)?;
    listed.retain(|other, _| !is_old(other));
    listed.extend(written.iter().map(|(name, file)| (name.clone(), file.sha256)));
    sums::write(staging, &listed)?;
    let old_files: Vec<String> = files::list(out.path())?.into_iter().filter(is_old).collect();
    out.swap(staging, &old_files)
}

/// The modification time of every file in the archive.
fn file_date() -> Result<Timestamp> {
    let Some(text) = variable("SOURCE_DATE_EPOCH") else {
        return Ok(archive::EARLIEST);
    };
    let date =
        text.parse::<u32>().ok().and_then(|seconds| Timestamp::from_second(seconds.into()).ok());
    date.ok_or_else(|| {
        cannot_run!("SOURCE_DATE_EPOCH is {text:?}, which is not a valid time")
            .help("set it to seconds since 1970, or unset it")
    })
}
