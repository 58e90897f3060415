//! Copies a library without the code that its fat binaries hold for other GPUs. The code objects
//! that stay are not changed.
//!
//! If [`Mover`] can account for every pointer to the fat binaries, they are moved together and the
//! file shrinks. Otherwise each stays at its address and is followed by zeros, which cost nothing
//! to download.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::ops::Range;

use camino::Utf8Path;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fatbin::{self, Entry, Unreadable};
use super::mover::Mover;
use super::repack::{self, Failure, aligned_like};
use super::{Bytes, Device, Malformed, Section, Sections, TargetId};
use crate::formats::binary::elf;
use crate::sys::{Result, fault, files};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Trimmed {
    /// The copy was written, and lacks the code for these processors.
    Without(BTreeSet<String>),
    /// There is nothing to remove, so there is no copy.
    NothingToRemove,
    /// There is no copy, for this reason.
    Unsupported(String),
}

/// A fat binary of the library.
struct Slot {
    /// Where it starts in the library.
    position: u64,
    /// Where its replacement is in the spool file.
    replacement: Option<Range<u64>>,
    removed: BTreeSet<String>,
}

/// The section of fat binaries, unless the library's code is in kernel packs.
fn section<'a>(bytes: Bytes<'a>) -> Result<Option<Bytes<'a>>, Malformed> {
    let Some(sections) = Sections::read(bytes) else { return Ok(None) };
    if sections.get(Section::KERNEL_PACKS)?.is_some() {
        return Ok(None);
    }
    sections.get(Section::FAT_BINARIES)
}

pub fn has_fat_binaries(library: &Utf8Path) -> Result<bool> {
    let file = fs_err::File::open(library)?;
    Ok(matches!(section(Bytes::of(file.file())?), Ok(Some(_))))
}

/// Writes `copy`, with the code that `devices` can run.
pub fn trim(library: &Utf8Path, devices: &[Device], copy: &Utf8Path) -> Result<Trimmed> {
    let damaged = |cause: Malformed| {
        fault!("{library} has damaged GPU code ({cause})").help("install the SDK again")
    };
    let file = fs_err::File::open(library)?;
    let bytes = Bytes::of(file.file())?;
    let Some(section) = section(bytes).map_err(damaged)? else {
        return Ok(Trimmed::NothingToRemove);
    };
    if bytes.read(0, 4, "header").map_err(damaged)? != elf::MAGIC {
        return Ok(Trimmed::Unsupported("only ELF files are trimmed".to_owned()));
    }
    let spool = tempfile::tempfile_in(files::parent(copy))?;
    let mut slots = match repack_all(section, devices, &spool)? {
        Ok(slots) => slots,
        Err(Unreadable::UnknownFormat(cause)) => return Ok(Trimmed::Unsupported(cause)),
        Err(Unreadable::Damaged(cause)) => return Err(damaged(cause)),
    };

    let end = section.position() + section.len();
    let starts = slots.iter().map(|slot| slot.position).collect_vec();
    let mut pieces = Vec::new();
    let spool = Bytes::of(&spool)?;
    for (slot, next) in slots.iter_mut().zip(starts.iter().skip(1).chain([&end])) {
        let room = next - slot.position;
        let piece = match &slot.replacement {
            Some(new) if new.end - new.start <= room => {
                spool.range(new.start, new.end - new.start, "")
            }
            _ => {
                slot.removed.clear();
                bytes.range(slot.position, room, "fat binary")
            }
        };
        pieces.push(piece.map_err(damaged)?);
    }
    let removed: BTreeSet<String> = slots.into_iter().flat_map(|slot| slot.removed).collect();
    if removed.is_empty() {
        return Ok(Trimmed::NothingToRemove);
    }
    write(bytes, section.position()..end, &starts, &pieces, fs_err::File::create(copy)?)?;
    Ok(Trimmed::Without(removed))
}

/// Writes the replacements to `spool`. The outer error is a failure to write.
fn repack_all(
    section: Bytes,
    devices: &[Device],
    mut spool: &File,
) -> io::Result<Result<Vec<Slot>, Unreadable>> {
    // Features are ignored, because a user can switch them, as with HSA_XNACK.
    let is_foreign = |target: &TargetId| {
        let processor = target.processor();
        let is_served =
            |device: &Device| processor == device.isa || Some(processor) == device.generic;
        processor.starts_with("gfx") && !devices.iter().any(is_served)
    };
    let mut slots = Vec::new();
    let mut write_error = None;
    let read = fatbin::in_section(section, &mut |bundle| {
        let (foreign, kept): (Vec<Entry>, Vec<Entry>) = (bundle.entries.iter().cloned())
            .partition(|entry| entry.target().as_ref().is_some_and(is_foreign));
        let removed = foreign.iter().filter_map(Entry::target);
        let removed = removed.map(|target| target.processor().to_owned()).collect();
        let mut slot = Slot { position: bundle.position, replacement: None, removed };
        // A bundle that serves none of the devices stays whole, so the audit can say what it holds.
        if !foreign.is_empty() && kept.iter().any(|entry| entry.target().is_some()) {
            let mut append = || {
                let start = spool.stream_position()?;
                repack::append(bundle, &kept, spool)?;
                Ok(start..spool.stream_position()?)
            };
            match append() {
                Ok(range) => slot.replacement = Some(range),
                Err(Failure::Input(cause)) => return Err(cause),
                Err(Failure::Output(error)) => {
                    write_error = Some(error);
                    return Err("it cannot be copied".into());
                }
            }
        }
        slots.push(slot);
        Ok(())
    });
    write_error.map_or(Ok(read.map(|()| slots)), Err)
}

/// Writes the library with `pieces` in place of the fat binaries that were at `starts`.
fn write(
    library: Bytes,
    section: Range<u64>,
    starts: &[u64],
    pieces: &[Bytes],
    mut out: fs_err::File,
) -> io::Result<()> {
    let mut together = Vec::new();
    let mut free = section.start;
    for (old, piece) in starts.iter().zip(pieces) {
        together.push(aligned_like(*old, free));
        free = aligned_like(*old, free) + piece.len();
    }
    let moved =
        Mover::read(library, &section).and_then(|mover| mover.plan(starts, &together, free));
    let (positions, cut) = moved.as_ref().map_or((starts, 0), |moved| (&together, moved.cut));

    out.set_len(library.len() - cut)?;
    let mut put = |position: u64, bytes: Bytes, len: u64| {
        out.seek(SeekFrom::Start(position))?;
        let reader = io::Read::take(bytes.reader(), len);
        io::copy(&mut BufReader::with_capacity(1 << 18, reader), &mut out).map(drop)
    };
    put(0, library, section.start)?;
    for (position, piece) in positions.iter().zip(pieces) {
        put(*position, *piece, piece.len())?;
    }
    put(section.end - cut, library.from(section.end), u64::MAX)?;
    for (position, bytes) in moved.iter().flat_map(|moved| &moved.edits) {
        out.seek(SeekFrom::Start(*position))?;
        out.write_all(bytes)?;
    }
    out.sync_all()
}
