//! Downloads, which the cache stores by their SHA-256 digest.

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use url::Url;

use crate::sys::cache::{Cache, CacheDir, Entry};
use crate::sys::error::{Result, fault};
use crate::sys::files::{self, Scratch};
use crate::sys::types::Sha256;
use crate::sys::{net, ui};

const COMPLETE: &str = "file";
const PARTIAL: &str = "partial";

/// Returns the path of the file with the digest `pinned`. `address` is called only if the file must
/// be downloaded.
pub fn verified(
    cache: &Cache,
    pinned: Sha256,
    mut address: impl FnMut() -> Result<Url>,
) -> Result<Utf8PathBuf> {
    let (file, _lock) = checked(cache, pinned, "the pin", |partial| {
        let url = address()?;
        ui::step("Fetching", net::redacted(&url));
        net::download(&url, partial).map(|()| net::redacted(&url).into())
    })?;
    Ok(file)
}

/// Returns the path of the file with the digest `expected`, and its locked cache entry. No other
/// run can `forget` the file while the caller holds the entry.
///
/// `complete` downloads the rest of the partial file that it is given, and returns a name for error
/// messages. `authority` says in those messages where the expected digest came from.
pub fn checked(
    cache: &Cache,
    expected: Sha256,
    authority: &str,
    mut complete: impl FnMut(&Utf8Path) -> Result<String>,
) -> Result<(Utf8PathBuf, Entry)> {
    let entry = cache.lock(CacheDir::Downloads, &expected.to_string())?;
    let whole = entry.path().join(COMPLETE);
    let partial = entry.path().join(PARTIAL);
    if whole.exists() {
        if Sha256::of_file(&whole)? == expected {
            return Ok((whole, entry));
        }
        ui::warn(format!("{whole} is damaged; fetching it again"));
    }
    loop {
        let resumed = partial.exists();
        let name = complete(&partial)?;
        let found = Sha256::of_file(&partial)?;
        if found == expected {
            fs::rename(&partial, &whole)?;
            return Ok((whole, entry));
        }
        files::remove(&partial)?;
        // The partial file from an earlier run may be corrupt, so only a mismatch in a fresh
        // download is an error.
        if !resumed {
            return Err(fault!("{name} has the digest {found}, but {authority} says {expected}")
                .help("the file was not used; find out why it differs before you trust it"));
        }
    }
}

/// Removes a download that is no longer needed.
pub fn forget(cache: &Cache, digest: Sha256) -> Result<()> {
    files::remove(&cache.lock(CacheDir::Downloads, &digest.to_string())?.path().join(COMPLETE))
}

/// Downloads a file that has no known digest into the cache, and returns its digest.
pub fn unverified(cache: &Cache, url: &Url) -> Result<Sha256> {
    let scratch = Scratch::new_in(cache.root())?;
    let (file, digest) = fetch_into(scratch.path(), url)?;
    fs::rename(file, cache.lock(CacheDir::Downloads, &digest.to_string())?.path().join(COMPLETE))?;
    Ok(digest)
}

/// Downloads a file only to compute its digest. The file is not kept, because the SDKs of one pin
/// set would fill a disk.
pub fn digest(cache: &Cache, url: &Url) -> Result<Sha256> {
    Ok(fetch_into(Scratch::new_in(cache.root())?.path(), url)?.1)
}

fn fetch_into(folder: &Utf8Path, url: &Url) -> Result<(Utf8PathBuf, Sha256)> {
    ui::step("Fetching", net::redacted(url));
    let file = folder.join(PARTIAL);
    net::download(url, &file)?;
    let digest = Sha256::of_file(&file)?;
    Ok((file, digest))
}
