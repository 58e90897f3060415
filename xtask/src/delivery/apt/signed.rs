//! A suite's indexes, the Release file that lists them, and its signatures.

use std::io::Read;

use jiff::Timestamp;

use super::current::{SCHEMA, SCHEMA_FIELD};
use super::history;
use super::keyring::signed_by;
use super::layout::{self, DETACHED, IN_RELEASE, KEYRING, Layout, PACKAGES, RELEASE};
use super::update::Update;
use crate::formats::archive;
use crate::formats::types::{Arch, Sha256};
use crate::sys::Result;
use crate::sys::openpgp::Keys;

/// A path from the top of the repository, and the bytes.
pub type File = (String, Vec<u8>);

/// All the files of a suite but its packages.
#[derive(Default)]
pub struct Signed {
    /// What apt finds through the new Release file. No reader of the old one uses these names.
    pub indexes: Vec<File>,
    /// Release and Release.gpg, which apt reads if there is no InRelease.
    pub detached: Vec<File>,
    pub in_release: File,
    /// Copies of the indexes for other tools, the keyring, and then the .sources file.
    pub others: Vec<File>,
}

pub fn files(update: &Update, keys: &Keys) -> Result<Signed> {
    let Update { suite, origin, label, index, url, .. } = update;
    let (name, date) = (&suite.name, Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S UTC"));
    let mut signed = Signed::default();
    let mut release = format!(
        "Origin: {origin}\nLabel: {label}\nSuite: {name}\nCodename: {name}\nDate: {date}\n\
         Architectures: amd64 arm64\n{SCHEMA_FIELD}: {SCHEMA}\n"
    );
    if let Some(bytes) = update.history.encode()? {
        let digest = Sha256::of(&bytes);
        release += &format!("{}: {digest}\n", history::FIELD);
        signed.indexes.push((suite.index_path(&history::file_name(digest)), bytes));
    }
    let mut plain = vec![(PACKAGES.to_owned(), index.text(None))];
    // A suite of `./` would put a dot into each address, which GitHub does not take.
    let mut place = "Suites: /".to_owned();
    if suite.layout == Layout::Pooled {
        release += "Components: main\nAcquire-By-Hash: yes\n";
        let of = |arch| (format!("main/binary-{arch}/{PACKAGES}"), index.text(Some(arch)));
        plain = [Arch::Amd64, Arch::Arm64].map(of).into();
        place = format!("Suites: {name}\nComponents: main");
    }
    release += "SHA256:\n";
    for (name, text) in plain {
        for (name, bytes) in [compressed(update, &name, &text)?, (name, text.into_bytes())] {
            let digest = Sha256::of(&bytes);
            release += &format!(" {digest} {} {name}\n", bytes.len());
            let by_hash = layout::by_hash(&name, digest);
            signed
                .indexes
                .extend(by_hash.iter().map(|path| (suite.index_path(path), bytes.clone())));
            let is_read = by_hash.is_none() && name != PACKAGES;
            let list = if is_read { &mut signed.indexes } else { &mut signed.others };
            list.push((suite.index_path(&name), bytes));
        }
    }
    signed.in_release = (suite.index_path(IN_RELEASE), keys.clear_sign(&release)?.into_bytes());
    let signatures = keys.sign(&[], release.as_bytes())?;
    signed.detached.push((suite.index_path(DETACHED), signatures.into_bytes()));
    signed.detached.push((suite.index_path(RELEASE), release.into_bytes()));
    // It has the keys inside, so it is all that a user needs.
    let sources = format!("Types: deb\nURIs: {url}\n{place}\n{}", signed_by(keys)?);
    signed.others.push((KEYRING.to_owned(), keys.keyring()?));
    signed.others.push((suite.sources_path(), sources.into_bytes()));
    Ok(signed)
}

/// A flat suite has no names by hash, so its updates take turns between gzip and xz.
fn compressed(Update { suite, current, .. }: &Update, name: &str, text: &str) -> Result<File> {
    let mut in_use = current.iter().flat_map(|current| current.indexes());
    if suite.layout == Layout::Pooled || !in_use.any(|(_, name)| name.ends_with(".gz")) {
        return Ok((format!("{name}.gz"), archive::gzipped(text.as_bytes())?));
    }
    let mut bytes = Vec::new();
    xz2::read::XzEncoder::new(text.as_bytes(), 6).read_to_end(&mut bytes)?;
    Ok((format!("{name}.xz"), bytes))
}
