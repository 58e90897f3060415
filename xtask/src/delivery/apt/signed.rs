//! A suite's indexes, the Release file that lists them, and its signatures.

use std::io::Read;

use itertools::Itertools;
use jiff::Timestamp;
use url::Url;

use super::KEYRING;
use super::keyring::signed_by;
use super::update::{REMOVED_FIELD, SCHEMA, SCHEMA_FIELD, Update};
use crate::formats::archive::{self, deb};
use crate::formats::types::{Arch, Sha256};
use crate::sys::Result;
use crate::sys::openpgp::Keys;

pub const PACKAGES: &str = "Packages";
pub const RELEASE: &str = "Release";
pub const DETACHED: &str = "Release.gpg";
pub const IN_RELEASE: &str = "InRelease";

pub type File = (String, Vec<u8>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// `pool/`, and a folder in `dists/` for each suite.
    Pooled,
    /// One folder with no subfolders. Its index is compressed with gzip, or else with xz.
    Flat { gzip: bool },
}

/// The files of the suite's folder, each before any that names it.
pub fn files(update: &Update, layout: Layout, keys: &Keys) -> Result<Vec<File>> {
    let Update { suite, origin, label, index, .. } = update;
    let date = Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S UTC");
    let mut release = format!(
        "Origin: {origin}\nLabel: {label}\nSuite: {suite}\nCodename: {suite}\nDate: {date}\n\
         Architectures: amd64 arm64\n{SCHEMA_FIELD}: {SCHEMA}\n"
    );
    if !update.removed.is_empty() {
        let rows =
            update.removed.iter().map(|(place, entry)| format!("\n {place} {entry}")).join("");
        release += &format!("{REMOVED_FIELD}:{rows}\n");
    }
    let plain = match layout {
        Layout::Flat { .. } => vec![(PACKAGES.to_owned(), index.text(None))],
        Layout::Pooled => {
            release += "Components: main\nAcquire-By-Hash: yes\n";
            let of = |arch| (format!("main/binary-{arch}/{PACKAGES}"), index.text(Some(arch)));
            [Arch::Amd64, Arch::Arm64].map(of).into()
        }
    };
    release += "SHA256:\n";
    let mut files = Vec::new();
    for (name, text) in plain {
        for (name, bytes) in [compressed(&name, &text, layout)?, (name, text.into_bytes())] {
            let digest = Sha256::of(&bytes);
            release += &format!(" {digest} {} {name}\n", bytes.len());
            if let Some((folder, _)) = name.rsplit_once('/') {
                files.push((format!("{folder}/by-hash/SHA256/{digest}"), bytes.clone()));
            }
            files.push((name, bytes));
        }
    }
    let signed = [
        (RELEASE, release.clone()),
        (DETACHED, keys.sign(&[], release.as_bytes())?),
        (IN_RELEASE, keys.clear_sign(&release)?),
    ];
    files.extend(signed.map(|(name, text)| (name.to_owned(), text.into_bytes())));
    Ok(files)
}

fn compressed(name: &str, text: &str, layout: Layout) -> Result<File> {
    if layout != (Layout::Flat { gzip: false }) {
        return Ok((format!("{name}.gz"), archive::gzipped(text.as_bytes())?));
    }
    let mut bytes = Vec::new();
    xz2::read::XzEncoder::new(text.as_bytes(), 6).read_to_end(&mut bytes)?;
    Ok((format!("{name}.xz"), bytes))
}

/// The keyring, and then the .sources file. That has the keys inside, so it is all that a user needs.
pub fn files_for_users(update: &Update, layout: Layout, keys: &Keys) -> Result<[File; 2]> {
    let Update { suite, url, .. } = update;
    let place = match layout {
        Layout::Pooled => format!("Suites: {suite}\nComponents: main"),
        // A suite of `./` would put a dot into each address, which GitHub does not take.
        Layout::Flat { .. } => "Suites: /".to_owned(),
    };
    let sources = format!("Types: deb\nURIs: {url}\n{place}\n{}", signed_by(keys)?);
    Ok([(KEYRING.to_owned(), keys.keyring()?), (sources_name(suite), sources.into_bytes())])
}

pub fn sources_name(suite: &str) -> String {
    format!("crossdock-{suite}.sources")
}

/// The address in a .sources file of ours, unless it is a folder, which may have moved.
pub fn url_in(sources: &str) -> Option<Url> {
    Url::parse(&deb::field(sources, "URIs")?).ok().filter(|url| url.scheme() != "file")
}
