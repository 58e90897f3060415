//! Downloads in the cache, filed under their digest.

use camino::Utf8PathBuf;
use fs_err as fs;
use url::Url;

use crate::cache::{Cache, Shelf};
use crate::error::{Error, Result};
use crate::files::{self, Scratch};
use crate::types::Sha256;
use crate::{net, ui};

const WHOLE: &str = "file";
const PARTIAL: &str = "partial";

/// The file with this digest. `address` is asked for only if the cache lacks it.
pub fn verified(
    cache: &Cache,
    pinned: Sha256,
    address: impl FnOnce() -> Result<Url>,
) -> Result<Utf8PathBuf> {
    let entry = cache.lock(Shelf::Downloads, &pinned.to_string())?;
    let (whole, partial) = (entry.path().join(WHOLE), entry.path().join(PARTIAL));
    if whole.exists() {
        if Sha256::of_file(&whole)? == pinned {
            return Ok(whole);
        }
        ui::warn(format!("{whole} is damaged; fetching it again"));
    }
    let url = address()?;
    ui::step("Fetching", net::shown(&url));
    loop {
        let resumed = partial.exists();
        net::download(&url, &partial)?;
        let found = Sha256::of_file(&partial)?;
        if found == pinned {
            fs::rename(&partial, &whole)?;
            return Ok(whole);
        }
        files::remove(&partial)?;
        // What an earlier run left may be to blame, so only a fresh download is judged.
        if !resumed {
            return Err(Error::fault(format!(
                "{} has the digest {found}, but the pin says {pinned}",
                net::shown(&url)
            ))
            .help("nothing of it was used; find out why it differs before you change the pin"));
        }
    }
}

/// Takes a file on trust, keeps it, and returns its digest.
pub fn unverified(cache: &Cache, url: &Url) -> Result<Sha256> {
    ui::step("Fetching", net::shown(url));
    let scratch = Scratch::new_in(cache.root())?;
    let file = scratch.path().join(PARTIAL);
    net::download(url, &file)?;
    let digest = Sha256::of_file(&file)?;
    fs::rename(file, cache.lock(Shelf::Downloads, &digest.to_string())?.path().join(WHOLE))?;
    Ok(digest)
}
