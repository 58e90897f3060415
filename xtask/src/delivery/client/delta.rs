//! Delta upgrades: reuses the files of the existing install, and downloads only the ranges of the
//! archive that hold the rest. Every file, reused or downloaded, is checked against its digest in
//! the signed index.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::ops::Range;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use itertools::Itertools;
use rayon::prelude::*;

use super::fetch::{self, Fetcher};
use crate::formats::archive::index::{self, Index, IndexedFile, IndexedKind};
use crate::formats::archive::unpack_members;
use crate::formats::manifest::File;
use crate::formats::types::{Os, Sha256, Size};
use crate::sys::cache::CacheDir;
use crate::sys::net::{self, Transfer};
use crate::sys::{Error, Result, files, platform, ui};

/// A request takes about as long as downloading this many bytes, so smaller gaps are downloaded
/// too.
const MIN_GAP: u64 = 256 << 10;
const MAX_RANGES: usize = 64;
/// A moved file is searched for only if at most this many installed files have its size. Small
/// files often share a size.
const MAX_CANDIDATES: usize = 8;

/// The files of the install that is being replaced, with their sizes.
pub struct Installed<'a> {
    pub folder: &'a Utf8Path,
    pub by_size: HashMap<u64, Vec<Utf8PathBuf>>,
}

/// Assembles the release in the new folder `into`. If this fails, downloading the whole archive may
/// still work.
pub fn assemble(
    fetcher: &Fetcher,
    index: &File,
    installed: &Installed,
    into: &Utf8Path,
) -> Result<()> {
    let asset = &fetcher.choice.asset;
    let index = Index::decode(fs::File::open(fetcher.file(index)?.0)?, asset.file.size)?;
    let mut files = Vec::new();
    for member in &index.members {
        if let (IndexedKind::File(file), Some(path)) =
            (&member.kind, fetcher.installed_path(&member.name))
        {
            files.push((&*member.name, Utf8Path::new(path), file));
        }
    }
    let missing = files
        .par_iter()
        .with_max_len(16)
        .filter(|(_, path, file)| !installed.provides(path, file, into));
    let missing: Vec<_> = missing.collect();
    fetch::require_room(into, missing.iter().map(|(_, _, file)| file.size).sum())?;
    let blocks: BTreeSet<_> =
        missing.iter().flat_map(|(_, _, file)| index.blocks_of(file)).collect();
    let ranges =
        joined(blocks.into_iter().map(|number| index.blocks[number].packed.clone()).collect());

    let size = Size(ranges.iter().map(|range| range.end - range.start).sum());
    ui::step("Reusing", format!("{} of {} files", files.len() - missing.len(), files.len()));
    ui::step("Fetching", format!("{size} of {}", asset.file.name));
    // The cache keeps the ranges across a broken connection. They are deleted after unpacking,
    // whether or not they were valid.
    let entry =
        fetcher.cache.lock(CacheDir::Downloads, &format!("{}-ranges", asset.file.sha256))?;
    let fetched = fetch(fetcher, &ranges, entry.path())?;
    let wanted: BTreeSet<_> = missing.iter().map(|(name, ..)| *name).collect();
    let unpacked = unpack_members(
        Utf8Path::new(asset.file.name.as_str()),
        |visit| index::members_of_pieces(&index, &fetched, |name| wanted.contains(name), visit),
        into,
        |member| fetcher.installed_path(member),
    );
    files::remove(entry.path())?;
    unpacked.map(drop)
}

impl Installed<'_> {
    /// Looks for an installed file with these contents, and puts it at `path` under `into`. Returns
    /// whether there was one.
    fn provides(&self, path: &Utf8Path, file: &IndexedFile, into: &Utf8Path) -> bool {
        let of_its_size = self.by_size.get(&file.size).map_or(&[][..], Vec::as_slice);
        let moved = of_its_size
            .iter()
            .filter(|other| of_its_size.len() <= MAX_CANDIDATES && *other != path);
        let new = into.join(path);
        let take = |old: &Utf8Path| {
            let taken = self.take(old, file, &new, old == path).unwrap_or(false);
            if !taken {
                let _ = files::remove(&new);
            }
            taken
        };
        new.starts_with(into) && [path].into_iter().chain(moved.map(Utf8PathBuf::as_path)).any(take)
    }

    /// Links or copies `old` to `new`, and then verifies `new`, so that the bytes that are checked
    /// are the ones that get installed.
    fn take(
        &self,
        old: &Utf8Path,
        file: &IndexedFile,
        new: &Utf8Path,
        has_same_path: bool,
    ) -> Result<bool> {
        let old = self.folder.join(old);
        let found = fs::symlink_metadata(&old)?;
        if !found.is_file() || found.len() != file.size {
            return Ok(false);
        }
        fs::create_dir_all(files::parent(new))?;
        // A hard link shares the file's mode, and Windows cannot rename a file onto one of its own
        // hard links.
        let has_mode = platform::mode(&found) & 0o500 == file.mode() & 0o500;
        let can_link = has_same_path && has_mode && platform::OS == Os::Linux;
        if !(can_link && fs::hard_link(&old, new).is_ok()) {
            std::io::copy(&mut fs::File::open(&old)?, &mut fs::File::create_new(new)?)?;
            platform::set_mode(new, file.mode())?;
        }
        Ok(Sha256::of_file(new)? == file.sha256)
    }
}

/// Merges ranges that are close together, and then the closest pairs until at most `MAX_RANGES` are
/// left.
fn joined(ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let gaps = ranges.iter().tuple_windows().map(|(one, next)| next.start - one.end);
    let widest_closed = gaps.sorted().rev().nth(MAX_RANGES - 1).unwrap_or(0).max(MIN_GAP);
    let join = |one: Range<u64>, next: Range<u64>| {
        if next.start - one.end <= widest_closed {
            Ok(one.start..next.end)
        } else {
            Err((one, next))
        }
    };
    ranges.into_iter().coalesce(join).collect()
}

/// Downloads the ranges into `folder`. A range that spans two parts of a split archive becomes two
/// downloads.
fn fetch(
    fetcher: &Fetcher,
    ranges: &[Range<u64>],
    folder: &Utf8Path,
) -> Result<Vec<(Range<u64>, Utf8PathBuf)>> {
    let mut fetched = Vec::new();
    let mut offset = 0;
    for part in fetcher.choice.asset.pieces() {
        for range in ranges {
            let start = range.start.max(offset);
            let end = range.end.min(offset + part.size);
            if start < end {
                let path = folder.join(format!("{start}-{end}"));
                net::resume(&path, |have| open(fetcher, part, start - offset..end - offset, have))?;
                fetched.push((start..end, path));
            }
        }
        offset += part.size;
    }
    Ok(fetched)
}

/// Opens a range, skipping the first `have` bytes, which are already downloaded.
fn open(fetcher: &Fetcher, part: &File, range: Range<u64>, have: u64) -> Result<Transfer> {
    let from = range.start + have;
    let size = range.end - range.start;
    if have >= size {
        return Ok(Transfer::nothing(have));
    }
    // Servers that do not support ranges report that with many different status codes.
    let transfer =
        fetcher.read(part, from, Some(range.end)).map_err(|error| match error.retry() {
            None => Error::fault(error.cause()).within("the server does not serve ranges"),
            Some(_) => error,
        })?;
    if transfer.start != from {
        return Err(Error::fault("the server does not serve ranges"));
    }
    Ok(Transfer { start: have, total: Some(size), body: Box::new(transfer.body.take(size - have)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ranges_are_joined_and_the_widest_gaps_stay() {
        const FAR: u64 = MIN_GAP + 1;
        assert_eq!(
            joined(vec![0..5, 5..9, 20..30, 30 + FAR..40 + FAR]),
            [0..30, 30 + FAR..40 + FAR]
        );
        let spread: Vec<_> = (0..200).map(|n| n * n * FAR..n * n * FAR + 1).collect();
        let few = joined(spread.clone());
        assert_eq!(few.len(), MAX_RANGES);
        assert_eq!((few[0].start, &few[1..]), (0, &spread[201 - MAX_RANGES..]));
    }
}
