//! What installed wheels say of themselves: RECORD, which must stay true, and METADATA.

use std::collections::BTreeMap;
use std::io;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use camino::{Utf8Path, Utf8PathBuf};

use super::Prefix;
use crate::formats::archive::{Content, Node};
use crate::formats::manifest::Component;
use crate::formats::types::{Name, Sha256};
use crate::sys::{Error, Result, fault, files, pypi};

/// PyPI takes no wheel with a private classifier, and `publish` no bundle with this one.
const STAND_IN: &str = "Classifier: Private :: Stand-in";

/// Takes out the rows of trimmed files, and renews those of changed ones.
pub fn mend(prefix: &mut Prefix, overriding: &[Name]) -> Result<()> {
    let mut records = Vec::new();
    for (path, content) in of_each_wheel(prefix, "RECORD") {
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(content.open()?);
        let mut rows = Rows::new();
        for row in reader.deserialize::<Vec<String>>() {
            let row = row.map_err(|error| Error::fault(error).within(path))?;
            let file = row.first().and_then(|name| files::inside(&prefix.site.join(name)));
            rows.extend(
                file.filter(|file| prefix.tree.get(file).is_some()).map(|file| (file, row)),
            );
        }
        // What was added to the wheel's own folder is the wheel's.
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
            if let Some(Node::File { content, .. }) =
                prefix.tree.get(&file).filter(|_| prefix.changed.contains(&file))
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

/// A RECORD, by the place of each file in the bundle.
type Rows = BTreeMap<Utf8PathBuf, Vec<String>>;

/// The paths for which two wheels have different files. The recipe must have said which wins.
fn overridden(records: &[(Utf8PathBuf, Rows)], overriding: &[Name]) -> Result<Vec<Utf8PathBuf>> {
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    for (record, rows) in records {
        let folder = files::parent(record).file_name().unwrap_or_default();
        let wheel = pypi::normalise(folder.split('-').next().unwrap_or_default());
        rows.iter().for_each(|(file, row)| {
            claims.entry(file).or_default().push((wheel.clone(), row.get(1)))
        });
    }
    claims.retain(|_, claims| claims.iter().any(|claim| claim.1 != claims[0].1));
    for (file, claims) in &claims {
        let wheels = Vec::from_iter(claims.iter().map(|claim| claim.0.as_str()));
        if !overriding.iter().any(|name| wheels.contains(&&**name)) {
            return Err(fault!("{} have different files at {file}", wheels.join(" and "))
                .help("name the one that wins in `python.overriding`, or trim the file"));
        }
    }
    Ok(claims.into_keys().cloned().collect())
}

pub fn components(prefix: &Prefix) -> Result<Vec<Component>> {
    let component = |(_, content): (_, &Content)| {
        let mut bytes = Vec::new();
        io::copy(&mut content.open()?, &mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| {
            text.lines()
                .take_while(|line| !line.is_empty())
                .find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
        };
        let (name, version) =
            (pypi::normalise(&field("Name:").unwrap_or_default()), field("Version:"));
        let purl = version
            .as_ref()
            .map(|version| format!("pkg:pypi/{name}@{}", version.replace('+', "%2B")));
        let stand_in = field(STAND_IN).is_some();
        Ok(Component { name, version, license: field("License-Expression:"), purl, stand_in })
    };
    of_each_wheel(prefix, "METADATA").map(component).collect()
}

fn of_each_wheel<'a>(
    prefix: &'a Prefix,
    name: &'a str,
) -> impl Iterator<Item = (&'a Utf8Path, &'a Content)> {
    prefix.tree.files().filter(move |(path, _)| {
        let folder = files::parent(path);
        path.file_name() == Some(name)
            && folder.extension() == Some("dist-info")
            && files::parent(folder) == prefix.site
    })
}
