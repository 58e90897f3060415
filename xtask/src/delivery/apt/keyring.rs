//! The keyring package, which delivers a repository's new key while users still trust the old one.

use camino::{Utf8Path, Utf8PathBuf};
use url::Url;

use super::index::{Entry, Index};
use super::layout;
use crate::formats::archive::{EARLIEST, Node, Tree, Written, deb};
use crate::stages::package::deb::{Compression, DebBuilder, documents};
use crate::sys::Result;
use crate::sys::openpgp::Keys;

pub struct Package<'a> {
    pub name: &'a str,
    pub origin: &'a str,
    pub url: &'a Url,
    pub keys: &'a Keys,
}

pub fn name(origin: &str) -> String {
    format!("{}-archive-keyring", layout::prefix_for(origin)).trim_start_matches('-').to_owned()
}

/// The field of a .sources file that holds the keys.
pub fn signed_by(keys: &Keys) -> Result<String> {
    Ok(format!("Signed-By:{}\n", deb::continuation(&keys.armored_keyring()?)))
}

impl Package<'_> {
    /// Writes the next version into `folder`, unless `old` is up to date. `last_removed` is the
    /// highest version that has been removed from the suite.
    pub fn write(
        &self,
        old: Option<&Entry>,
        last_removed: u64,
        index: &Index,
        folder: &Utf8Path,
    ) -> Result<Option<Utf8PathBuf>> {
        let maintainer = index.entries().find_map(|entry| entry.field("Maintainer"));
        let maintainer = &maintainer.unwrap_or_else(|| self.origin.to_owned());
        let version = old.and_then(|old| old.version.parse().ok()).unwrap_or(0);
        // The package is reproducible, so an equal digest means that the keys and the URL are
        // unchanged.
        if let Some(old) = old
            && Written::of_file(&self.write_version(version, maintainer, folder)?)?.sha256
                == old.sha256
        {
            return Ok(None);
        }
        self.write_version(version.max(last_removed) + 1, maintainer, folder).map(Some)
    }

    fn write_version(
        &self,
        version: u64,
        maintainer: &str,
        folder: &Utf8Path,
    ) -> Result<Utf8PathBuf> {
        let Self { name, origin, url, keys } = *self;
        let mut data = Tree::default();
        data.insert(format!("usr/share/keyrings/{name}.gpg"), Node::data(keys.keyring()?));
        data.insert(format!("usr/share/{name}/signed-by"), Node::data(signed_by(keys)?));
        data.insert(format!("usr/share/{name}/uris"), Node::data(format!("URIs: {url}\n")));
        let mut package = DebBuilder::new(name, data, EARLIEST);

        let changes: String =
            keys.iter().map(|key| format!("  * Trust {}.\n", key.fingerprint())).collect();
        let changelog =
            documents::entry(name, &version.to_string(), &changes, maintainer, EARLIEST);
        let copyright = "This package holds public keys, which are not subject to copyright.\nThey are in the public domain.\n";
        package.add_document("changelog.gz", &changelog)?;
        package.add_document("copyright", copyright)?;

        let paragraph = format!(
            "Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: {maintainer}\n\
             Section: misc\nPriority: optional\nMulti-Arch: foreign\n\
             Description: signing keys of the {origin} apt repository\n \
             It keeps the keys in the repository's .sources file up to date, so that\n \
             apt goes on working when the publisher changes keys.\n"
        );
        let postinst = include_str!("keyring.postinst").replace("@PACKAGE@", name);
        package.control.insert("postinst", Node::data(postinst).executable(true));
        let path = folder.join(format!("{name}_{version}_all.deb"));
        package.write(paragraph, Compression::Xz, &path)?;
        Ok(path)
    }
}
