//! The metadata of installed wheels: keeps each RECORD accurate, and reads each METADATA.

use std::collections::BTreeMap;
use std::io;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use camino::{Utf8Path, Utf8PathBuf};

use super::Prefix;
use crate::formats::archive::{FileSource, Node};
use crate::formats::manifest::Component;
use crate::formats::types::{Name, Sha256};
use crate::sys::{Error, Result, fault, files, pypi};

/// Marks a wheel that is only a stand-in for tests. PyPI refuses a wheel with a private classifier,
/// and `publish` refuses a bundle with this one.
const STAND_IN: &str = "Classifier: Private :: Stand-in";

/// Removes the rows of trimmed files from each RECORD, and recomputes the rows of changed files.
pub fn update(prefix: &mut Prefix, overriding: &[Name]) -> Result<()> {
    let mut records = Vec::new();
    for (path, content) in dist_info_files(prefix, "RECORD") {
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(content.open()?);
        let mut rows = Rows::new();
        for row in reader.deserialize::<Vec<String>>() {
            let row = row.map_err(|error| Error::fault(error).within(path))?;
            if let Some(file) =
                row.first().and_then(|name| files::normalise_relative(&prefix.site.join(name)))
                && prefix.tree.get(&file).is_some()
            {
                rows.insert(file, row);
            }
        }
        // A file that was added to the wheel's .dist-info folder belongs to that wheel.
        for file in prefix.changed.iter().filter(|file| file.starts_with(files::parent(path))) {
            let name = file.strip_prefix(&prefix.site).expect("below a folder of site-packages");
            rows.entry(file.clone()).or_insert_with(|| vec![name.to_string()]);
        }
        records.push((path.to_owned(), rows));
    }
    prefix.changed.extend(overridden(&records, overriding)?);
    for (path, rows) in records {
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
        for (file, mut row) in rows {
            if prefix.changed.contains(&file)
                && let Some(Node::File { content, .. }) = prefix.tree.get(&file)
            {
                let digest = URL_SAFE_NO_PAD.encode(Sha256::of_reader(content.open()?)?.bytes());
                row.splice(1.., [format!("sha256={digest}"), content.size().to_string()]);
            }
            writer.write_record(row).map_err(Error::fault)?;
        }
        prefix.tree.insert(path, Node::data(writer.into_inner().map_err(Error::fault)?));
    }
    Ok(())
}

/// The rows of a RECORD, by each file's path in the bundle.
type Rows = BTreeMap<Utf8PathBuf, Vec<String>>;

/// The paths at which two wheels have different files. The recipe must say which wheel wins.
fn overridden(records: &[(Utf8PathBuf, Rows)], overriding: &[Name]) -> Result<Vec<Utf8PathBuf>> {
    // For each file, the wheels that list it and the digest that each one gives.
    let mut owners = BTreeMap::<_, Vec<_>>::new();
    for (record, rows) in records {
        let folder = files::parent(record).file_name().unwrap_or_default();
        let wheel = pypi::normalise(folder.split('-').next().unwrap_or_default());
        for (file, row) in rows {
            owners.entry(file).or_default().push((wheel.clone(), row.get(1)));
        }
    }
    owners.retain(|_, wheels| wheels.iter().any(|(_, digest)| *digest != wheels[0].1));
    for (file, wheels) in &owners {
        let names: Vec<&str> = wheels.iter().map(|(name, _)| name.as_str()).collect();
        if !overriding.iter().any(|name| names.contains(&name.as_str())) {
            return Err(fault!("{} have different files at {file}", names.join(" and "))
                .help("name the one that wins in `python.overriding`, or trim the file"));
        }
    }
    Ok(owners.into_keys().cloned().collect())
}

pub fn components(prefix: &Prefix) -> Result<Vec<Component>> {
    let component = |(_, content): (_, &FileSource)| {
        let mut bytes = Vec::new();
        io::copy(&mut content.open()?, &mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| {
            text.lines()
                .take_while(|line| !line.is_empty())
                .find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
        };
        let name = pypi::normalise(&field("Name:").unwrap_or_default());
        let version = field("Version:");
        let purl = version
            .as_ref()
            .map(|version| format!("pkg:pypi/{name}@{}", version.replace('+', "%2B")));
        let stand_in = field(STAND_IN).is_some();
        let license = field("License-Expression:");
        Ok(Component { name, version, license, purl, stand_in, ..Component::default() })
    };
    dist_info_files(prefix, "METADATA").map(component).collect()
}

/// The file called `name` in each wheel's .dist-info folder.
fn dist_info_files<'a>(
    prefix: &'a Prefix,
    name: &'a str,
) -> impl Iterator<Item = (&'a Utf8Path, &'a FileSource)> {
    prefix.tree.files().filter(move |(path, _)| {
        let folder = files::parent(path);
        path.file_name() == Some(name)
            && folder.extension() == Some("dist-info")
            && files::parent(folder) == prefix.site
    })
}
