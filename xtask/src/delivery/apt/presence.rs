//! An index is signed only if each package that it names is there.

use camino::Utf8Path;

use super::Repository;
use super::index::Entry;
use crate::formats::types::Sha256;
use crate::sys::error::{Error, Result};
use crate::sys::{files, net};

pub fn require(repository: &Repository, entry: &Entry) -> Result<()> {
    let refuse = |what: &str| {
        Err(Error::fault(format!("the index names {}, which {what}", entry.place))
            .help("restore it, or name its release folder too, and it is added again"))
    };
    let Some(inner) = files::inside(Utf8Path::new(&entry.place)) else {
        return refuse("is outside the repository");
    };
    let path = repository.folder.join(inner);
    if path.is_file() {
        return if Sha256::of_file(&path)? == entry.sha256 {
            Ok(())
        } else {
            refuse("has other bytes")
        };
    }
    // A flat repository on a server is updated from its indexes alone.
    if !repository.flat || !repository.url.scheme().starts_with("http") {
        return refuse("is missing");
    }
    let base = repository.url.as_str().trim_end_matches('/');
    match net::size(&net::address(&format!("{base}/{}", entry.place))?) {
        Ok(size) if size.is_none_or(|size| size == entry.size) => Ok(()),
        Ok(_) => refuse("has another size on the server"),
        Err(error) => Err(error
            .within(format!("the index names {}, which is not in --out", entry.place))
            .help("put it there, or check --url")),
    }
}
