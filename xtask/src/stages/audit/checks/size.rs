//! The files are small enough for a release store to accept, and for installers to unpack in time.

use super::{Outcome, Subject};
use crate::formats::artifact::Container;
use crate::formats::artifact::finding::error;
use crate::formats::manifest::ASSET_LIMIT;
use crate::formats::types::{Os, Size};

/// About what unzip writes in the 30 s that the strictest installer gives it.
const LARGEST_ZIP_CONTENT: u64 = 2_500_000_000;

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    if view.packaging.is_installed_with_other_files() && view.container != Container::Deb {
        return Err("its registry has limits of its own");
    }
    let (name, _) = view.stored_as.first().ok_or("a folder is not uploaded")?;
    let too_large = view.stored_as.iter().filter(|(_, size)| *size >= ASSET_LIMIT);
    let mut findings: Vec<_> = too_large
        .map(|(name, size)| {
            error(
                [(name, name)],
                format!("{name} is {}, and a release asset must be under 2 GiB", Size(*size)),
                "split it, or ship fewer ISAs in it",
            )
        })
        .collect();
    let unpacked: u64 = view.files().map(|(_, file)| file.size).sum();
    if view.container == Container::Zip && view.os == Os::Linux && unpacked > LARGEST_ZIP_CONTENT {
        let message =
            format!("it unpacks to {}, and some installers stop unzip after 30 s", Size(unpacked));
        findings.push(error([(name, name)], message, "keep a zip under 2.5 GB unpacked").warning());
    }
    Ok(findings)
}
