//! Generates a suite's indexes, the Release file that lists them, and its signatures.

use std::io::Read;

use jiff::Timestamp;

use super::current::{PREFIXES_FIELD, SCHEMA, SCHEMA_FIELD};
use super::history;
use super::keyring::signed_by;
use super::layout::{self, DETACHED, IN_RELEASE, Layout, PACKAGES, RELEASE};
use super::update::Update;
use crate::formats::archive;
use crate::formats::types::{Arch, Sha256};
use crate::sys::Result;
use crate::sys::openpgp::Keys;

/// A path from the root of the repository, and the file's contents.
pub type File = (String, Vec<u8>);

/// All of a suite's files except its packages.
#[derive(Default)]
pub struct Signed {
    /// The history, and the indexes that apt finds through the new Release file. Readers of the old
    /// Release file do not use these names.
    pub indexes: Vec<File>,
    /// Release and Release.gpg, which apt reads if there is no InRelease.
    pub detached: Vec<File>,
    pub in_release: File,
    /// Copies of the indexes for other tools, the keyring, and then the .sources file.
    pub others: Vec<File>,
}

pub fn files(update: &Update, keys: &Keys) -> Result<Signed> {
    let Update { suite, origin, label, index, url, .. } = update;
    let name = &suite.name;
    let date = Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S UTC");
    let mut signed = Signed::default();
    let mut release = format!(
        "Origin: {origin}\nLabel: {label}\nSuite: {name}\nCodename: {name}\nDate: {date}\n\
         Architectures: amd64 arm64\n{SCHEMA_FIELD}: {SCHEMA}\n"
    );
    release += &format!("{PREFIXES_FIELD}: {}\n", update.prefixes.join(" "));
    if let Some(bytes) = update.history.encode()? {
        let digest = Sha256::of(&bytes);
        release += &format!("{}: {digest}\n", history::FIELD);
        signed.indexes.push((suite.index_path(&history::file_name(digest)), bytes));
    }
    let mut plain = vec![(PACKAGES.to_owned(), index.text(None))];
    // The usual `./` would put a dot segment into each URL, which GitHub rejects.
    let mut suite_fields = "Suites: /".to_owned();
    if suite.layout == Layout::Pooled {
        release += "Components: main\nAcquire-By-Hash: yes\n";
        let of = |arch| (format!("main/binary-{arch}/{PACKAGES}"), index.text(Some(arch)));
        plain = [Arch::Amd64, Arch::Arm64].map(of).into();
        suite_fields = format!("Suites: {name}\nComponents: main");
    }
    release += "SHA256:\n";
    for (name, text) in plain {
        for (name, bytes) in [compressed(update, &name, &text)?, (name, text.into_bytes())] {
            let digest = Sha256::of(&bytes);
            release += &format!(" {digest} {} {name}\n", bytes.len());
            let by_hash = layout::by_hash(&name, digest);
            if let Some(path) = &by_hash {
                signed.indexes.push((suite.index_path(path), bytes.clone()));
            }
            let is_read_by_apt = by_hash.is_none() && name != PACKAGES;
            let list = if is_read_by_apt { &mut signed.indexes } else { &mut signed.others };
            list.push((suite.index_path(&name), bytes));
        }
    }
    signed.in_release = (suite.index_path(IN_RELEASE), keys.clear_sign(&release)?.into_bytes());
    let signatures = keys.sign(&[], release.as_bytes())?;
    signed.detached.push((suite.index_path(DETACHED), signatures.into_bytes()));
    signed.detached.push((suite.index_path(RELEASE), release.into_bytes()));
    // The .sources file embeds the keys, so it is the only file that a user needs.
    let sources = format!("Types: deb\nURIs: {url}\n{suite_fields}\n{}", signed_by(keys)?);
    // The origin's own files come last, since they show whether the suite has the current keys.
    for prefix in update.prefixes.iter().rev() {
        signed.others.push((layout::keyring_path(prefix), keys.keyring()?));
        signed.others.push((suite.sources_path(prefix), sources.clone().into_bytes()));
    }
    Ok(signed)
}

/// A flat suite has no by-hash paths, so its updates alternate between gzip and xz. That way, the
/// index that the current Release file lists is not overwritten.
fn compressed(Update { suite, current, .. }: &Update, name: &str, text: &str) -> Result<File> {
    let mut in_use = current.iter().flat_map(|current| current.indexes());
    if suite.layout == Layout::Pooled || !in_use.any(|(_, name)| name.ends_with(".gz")) {
        return Ok((format!("{name}.gz"), archive::gzipped(text.as_bytes())?));
    }
    let mut bytes = Vec::new();
    xz2::read::XzEncoder::new(text.as_bytes(), 6).read_to_end(&mut bytes)?;
    Ok((format!("{name}.xz"), bytes))
}
