//! A suite's indexes, the Release file that lists them, and its signatures.

use std::collections::BTreeMap;

use camino::Utf8Path;
use jiff::Timestamp;

use super::Repository;
use super::index::Index;
use crate::formats::archive::{self, Node, Tree, deb};
use crate::formats::types::Sha256;
use crate::sys::error::{Error, Result};
use crate::sys::files;

const SCHEMA_FIELD: &str = "X-Crossdock-Schema";
const SCHEMA: &str = "1";

/// The suite that a folder holds, if it holds one. It must be one of ours, and have its indexes.
pub fn suite_of(folder: &Utf8Path) -> Result<Option<String>> {
    let path = folder.join("Release");
    if !path.exists() {
        return Ok(None);
    }
    let release = files::read_text(&path)?;
    if deb::field(&release, SCHEMA_FIELD).as_deref() != Some(SCHEMA) {
        return Err(Error::cannot_run(format!(
            "{path} was written by another tool, or a later crossdock"
        ))
        .help("choose another --out, or upgrade crossdock"));
    }
    // Going on without an index would drop every older package.
    for row in release.lines().filter(|line| line.starts_with(' ') && line.ends_with("Packages")) {
        let words: Vec<&str> = row.split_whitespace().collect();
        let index = folder.join(words[words.len() - 1]);
        if Sha256::of_file(&index).ok() != words[0].parse().ok() {
            return Err(Error::fault(format!("{index} is not the file that {path} lists"))
                .help("restore the repository's indexes"));
        }
    }
    Ok(deb::field(&release, "Suite"))
}

/// A reader that has the old Release file must still find its indexes, by their hashes.
pub fn keep_old_indexes(old: &Utf8Path, new: &Utf8Path) -> Result<()> {
    for (path, node) in if old.exists() { Tree::scan(old)? } else { Tree::default() }.iter() {
        fs_err::create_dir_all(files::parent(&new.join(path)))?;
        match node {
            Node::Folder => fs_err::create_dir(new.join(path))?,
            _ => files::link_or_copy(&old.join(path), &new.join(path))?,
        }
    }
    Ok(())
}

pub fn write(
    repository: &Repository,
    suite: &str,
    indexes: &BTreeMap<String, Index>,
    new: &Utf8Path,
) -> Result<()> {
    let mut release = format!(
        "Origin: Crossdock\nLabel: Crossdock\nSuite: {suite}\nCodename: {suite}\nDate: {}\nArchitectures: amd64 arm64\n{SCHEMA_FIELD}: {SCHEMA}\n",
        Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S UTC")
    );
    release += if repository.flat {
        "SHA256:\n"
    } else {
        "Components: main\nAcquire-By-Hash: yes\nSHA256:\n"
    };
    for (name, index) in indexes {
        let plain = index.to_string().into_bytes();
        for (name, bytes) in
            [(format!("{name}.gz"), archive::gzipped(&plain)?), (name.clone(), plain)]
        {
            let (digest, path) = (Sha256::of(&bytes), new.join(&name));
            release += &format!(" {digest} {} {name}\n", bytes.len());
            if !repository.flat {
                files::write(
                    &files::parent(&path).join(format!("by-hash/SHA256/{digest}")),
                    &bytes,
                )?;
            }
            files::write(&path, bytes)?;
        }
    }
    for (name, how) in [("Release.gpg", "--detach-sign"), ("InRelease", "--clearsign")] {
        files::write(&new.join(name), repository.key.sign(&[how], release.as_bytes())?)?;
    }
    files::write(&new.join("Release"), release)
}

/// With the key inside, so that it is the only file that a user needs.
pub fn sources(repository: &Repository, suite: &str) -> Result<String> {
    let key = deb::continuation(&repository.key.armor()?);
    // A suite of `./` would put a dot into each address, which GitHub does not take.
    let place = if repository.flat {
        "Suites: /".to_owned()
    } else {
        format!("Suites: {suite}\nComponents: main")
    };
    Ok(format!("Types: deb\nURIs: {}\n{place}\nSigned-By:{key}\n", repository.url))
}
