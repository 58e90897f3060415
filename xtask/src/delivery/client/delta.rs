//! Makes a release's files from those that an install has, and from ranges of the archive for the
//! rest. Each file is held to the digest that the signed index states, wherever it came from.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::ops::Range;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use itertools::Itertools;
use rayon::prelude::*;

use super::fetch::{self, Fetcher};
use crate::formats::archive::index::{self, Index, Kind};
use crate::formats::archive::unpack_members;
use crate::formats::manifest::File;
use crate::formats::types::{Os, Sha256, Size};
use crate::sys::cache::CacheDir;
use crate::sys::net::{self, Transfer};
use crate::sys::{Error, Result, files, platform, ui};

/// A request costs about as much time as this many bytes.
const SMALLEST_GAP: u64 = 256 << 10;
const MOST_RANGES: usize = 64;
/// A file that has moved is sought among so many of its size. Small ones have too many such.
const MOST_CANDIDATES: usize = 8;

/// The files of the install that is being replaced, with their sizes.
pub struct Installed<'a> {
    pub folder: &'a Utf8Path,
    pub by_size: HashMap<u64, Vec<Utf8PathBuf>>,
}

/// Fills the new folder `into`. If it fails, the whole archive may still serve.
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
        if let (Kind::File(file), Some(place)) = (&member.kind, fetcher.place_of(&member.name)) {
            files.push((&*member.name, Utf8Path::new(place), file));
        }
    }
    let lacking = files
        .par_iter()
        .with_max_len(16)
        .filter(|(_, place, file)| !installed.provides(place, file, into));
    let lacking: Vec<_> = lacking.collect();
    fetch::require_room(into, lacking.iter().map(|(_, _, file)| file.size).sum())?;
    let blocks = BTreeSet::from_iter(lacking.iter().flat_map(|(_, _, file)| index.blocks_of(file)));
    let ranges =
        joined(blocks.into_iter().map(|number| index.blocks[number].packed.clone()).collect());

    let size = Size(ranges.iter().map(|range| range.end - range.start).sum());
    ui::step("Reusing", format!("{} of {} files", files.len() - lacking.len(), files.len()));
    ui::step("Fetching", format!("{size} of {}", asset.file.name));
    // What has arrived outlasts a broken connection, and is dropped once it has been judged.
    let entry =
        fetcher.cache.lock(CacheDir::Downloads, &format!("{}-ranges", asset.file.sha256))?;
    let fetched = fetch(fetcher, &ranges, entry.path())?;
    let wanted = BTreeSet::from_iter(lacking.iter().map(|(name, ..)| *name));
    let unpacked = unpack_members(
        Utf8Path::new(&*asset.file.name),
        |visit| index::members_of_pieces(&index, &fetched, |name| wanted.contains(name), visit),
        into,
        |member| fetcher.place_of(member),
    );
    files::remove(entry.path())?;
    unpacked.map(drop)
}

impl Installed<'_> {
    /// Puts a file with these contents at `place` of `into`, if the install has one.
    fn provides(&self, place: &Utf8Path, file: &index::File, into: &Utf8Path) -> bool {
        let of_its_size = self.by_size.get(&file.size).map_or(&[][..], Vec::as_slice);
        let moved = of_its_size
            .iter()
            .filter(|other| of_its_size.len() <= MOST_CANDIDATES && *other != place);
        let new = into.join(place);
        let take = |old: &Utf8Path| {
            let taken = self.take(old, file, &new, old == place).unwrap_or(false);
            if !taken {
                let _ = files::remove(&new);
            }
            taken
        };
        new.starts_with(into)
            && [place].into_iter().chain(moved.map(Utf8PathBuf::as_path)).any(take)
    }

    /// It is verified at its new place, so that the bytes which were judged are those that are used.
    fn take(
        &self,
        old: &Utf8Path,
        file: &index::File,
        new: &Utf8Path,
        stays: bool,
    ) -> Result<bool> {
        let old = self.folder.join(old);
        let found = fs::symlink_metadata(&old)?;
        if !found.is_file() || found.len() != file.size {
            return Ok(false);
        }
        fs::create_dir_all(files::parent(new))?;
        // A second name shares the mode, and Windows cannot rename a file onto another of its names.
        let has_mode = platform::mode(&found) & 0o500 == file.mode() & 0o500;
        if !(stays && has_mode && platform::OS == Os::Linux && fs::hard_link(&old, new).is_ok()) {
            std::io::copy(&mut fs::File::open(&old)?, &mut fs::File::create_new(new)?)?;
            platform::set_mode(new, file.mode())?;
        }
        Ok(Sha256::of_file(new)? == file.sha256)
    }
}

/// Joins ranges that lie near each other, and then the nearest until few are left.
fn joined(ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let gaps = ranges.iter().tuple_windows().map(|(one, next)| next.start - one.end);
    let widest_closed = gaps.sorted().rev().nth(MOST_RANGES - 1).unwrap_or(0).max(SMALLEST_GAP);
    let join = |one: Range<u64>, next: Range<u64>| {
        if next.start - one.end <= widest_closed {
            Ok(one.start..next.end)
        } else {
            Err((one, next))
        }
    };
    ranges.into_iter().coalesce(join).collect()
}

/// Downloads the ranges into `folder`, each cut where one part of a split archive ends.
fn fetch(
    fetcher: &Fetcher,
    ranges: &[Range<u64>],
    folder: &Utf8Path,
) -> Result<Vec<(Range<u64>, Utf8PathBuf)>> {
    let (mut fetched, mut offset) = (Vec::new(), 0);
    for part in fetcher.choice.asset.pieces() {
        for range in ranges {
            let (start, end) = (range.start.max(offset), range.end.min(offset + part.size));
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

/// What follows the first `have` bytes of a range.
fn open(fetcher: &Fetcher, part: &File, range: Range<u64>, have: u64) -> Result<Transfer> {
    let (from, size) = (range.start + have, range.end - range.start);
    if have >= size {
        return Ok(Transfer::nothing(have));
    }
    // Servers that serve no ranges say so with all kinds of status.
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
        const FAR: u64 = SMALLEST_GAP + 1;
        assert_eq!(
            joined(vec![0..5, 5..9, 20..30, 30 + FAR..40 + FAR]),
            [0..30, 30 + FAR..40 + FAR]
        );
        let spread = Vec::from_iter((0..200).map(|n| n * n * FAR..n * n * FAR + 1));
        let few = joined(spread.clone());
        assert_eq!(few.len(), MOST_RANGES);
        assert_eq!((few[0].start, &few[1..]), (0, &spread[201 - MOST_RANGES..]));
    }
}
