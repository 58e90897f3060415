//! What installed wheels say of themselves: RECORD, which must stay true, and METADATA.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use camino::Utf8Path;

use super::Prefix;
use crate::archive::{Content, Node};
use crate::error::{Error, Result};
use crate::manifest::Component;
use crate::types::Sha256;
use crate::{files, pypi};

/// Takes out the rows of trimmed files, and renews those of changed ones.
pub fn mend(prefix: &mut Prefix) -> Result<()> {
    let mut mended = Vec::new();
    for (path, content) in of_each_wheel(prefix, "RECORD") {
        let invalid = |error: csv::Error| Error::fault(error).within(path);
        let mut rows = Vec::new();
        for row in csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(content.open()?).records() {
            let mut row: Vec<String> = row.map_err(invalid)?.iter().map(str::to_owned).collect();
            let Some(file) = row.first().and_then(|name| files::inside(&prefix.site.join(name))) else { continue };
            match prefix.tree.get(&file) {
                Some(Node::File { content, .. }) if prefix.changed.contains(&file) => {
                    let digest = URL_SAFE_NO_PAD.encode(Sha256::of_reader(content.open()?)?.bytes());
                    row.splice(1.., [format!("sha256={digest}"), content.size().to_string()]);
                    rows.push(row);
                }
                Some(_) => rows.push(row),
                None => {}
            }
        }
        rows.sort();
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
        rows.iter().try_for_each(|row| writer.write_record(row)).map_err(invalid)?;
        mended.push((path.to_owned(), writer.into_inner().map_err(Error::fault)?));
    }
    mended.into_iter().for_each(|(path, text)| prefix.tree.insert(path, Node::data(text)));
    Ok(())
}

pub fn components(prefix: &Prefix) -> Result<Vec<Component>> {
    let component = |(_, content): (_, &Content)| {
        let mut bytes = Vec::new();
        io::copy(&mut content.open()?, &mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| text.lines().take_while(|line| !line.is_empty()).find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()));
        let (name, version) = (pypi::normalise(&field("Name:").unwrap_or_default()), field("Version:"));
        let purl = version.as_ref().map(|version| format!("pkg:pypi/{name}@{}", version.replace('+', "%2B")));
        Ok(Component { name, version, license: field("License-Expression:"), purl })
    };
    of_each_wheel(prefix, "METADATA").map(component).collect()
}

fn of_each_wheel<'a>(prefix: &'a Prefix, name: &'a str) -> impl Iterator<Item = (&'a Utf8Path, &'a Content)> {
    prefix.tree.files().filter(move |(path, _)| {
        let folder = files::parent(path);
        path.file_name() == Some(name) && folder.extension() == Some("dist-info") && files::parent(folder) == prefix.site
    })
}
