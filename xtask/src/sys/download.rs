//! Downloads in the cache, filed under their digest.

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use url::Url;

use crate::sys::cache::{Cache, CacheDir, Entry};
use crate::sys::error::{Result, fault};
use crate::sys::files::{self, Scratch};
use crate::sys::types::Sha256;
use crate::sys::{net, ui};

const WHOLE: &str = "file";
const PARTIAL: &str = "partial";

/// The file with this digest. `address` is asked for only if the cache lacks it.
pub fn verified(
    cache: &Cache,
    pinned: Sha256,
    mut address: impl FnMut() -> Result<Url>,
) -> Result<Utf8PathBuf> {
    let (file, _lock) = checked(cache, pinned, "the pin", |partial| {
        let url = address()?;
        ui::step("Fetching", net::shown(&url));
        net::download(&url, partial).map(|()| net::shown(&url).into())
    })?;
    Ok(file)
}

/// `complete` finishes the file that it is given, and names it. `authority` states the digest.
/// No other run can `forget` the file while the entry is held.
pub fn checked(
    cache: &Cache,
    expected: Sha256,
    authority: &str,
    mut complete: impl FnMut(&Utf8Path) -> Result<String>,
) -> Result<(Utf8PathBuf, Entry)> {
    let entry = cache.lock(CacheDir::Downloads, &expected.to_string())?;
    let (whole, partial) = (entry.path().join(WHOLE), entry.path().join(PARTIAL));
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
        // What an earlier run left may be to blame, so only a fresh download is judged.
        if !resumed {
            return Err(fault!("{name} has the digest {found}, but {authority} says {expected}")
                .help("nothing of it was used; find out why it differs before you trust it"));
        }
    }
}

/// Removes a download that is no longer needed.
pub fn forget(cache: &Cache, digest: Sha256) -> Result<()> {
    files::remove(&cache.lock(CacheDir::Downloads, &digest.to_string())?.path().join(WHOLE))
}

/// Takes a file on trust, keeps it, and returns its digest.
pub fn unverified(cache: &Cache, url: &Url) -> Result<Sha256> {
    let scratch = Scratch::new_in(cache.root())?;
    let (file, digest) = fetch_into(scratch.path(), url)?;
    fs::rename(file, cache.lock(CacheDir::Downloads, &digest.to_string())?.path().join(WHOLE))?;
    Ok(digest)
}

/// Takes a file on trust, and keeps only its digest: the SDKs of one pin set would fill a disk.
pub fn digest(cache: &Cache, url: &Url) -> Result<Sha256> {
    Ok(fetch_into(Scratch::new_in(cache.root())?.path(), url)?.1)
}

fn fetch_into(folder: &Utf8Path, url: &Url) -> Result<(Utf8PathBuf, Sha256)> {
    ui::step("Fetching", net::shown(url));
    let file = folder.join(PARTIAL);
    net::download(url, &file)?;
    let digest = Sha256::of_file(&file)?;
    Ok((file, digest))
}
