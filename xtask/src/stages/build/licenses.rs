//! Tells an optional licence that has moved from one whose component is gone.

use camino::Utf8Path;

use crate::formats::recipe::License;
use crate::sys::{Result, fault, files};

/// Fails if an optional licence is missing, but a folder of the same name elsewhere has its file.
pub fn reject_moved(licenses: &[License], source: &Utf8Path) -> Result<()> {
    let is_missing = |license: &&License| !source.join(license.file.as_str()).is_file();
    for license in licenses.iter().filter(|license| license.optional).filter(is_missing) {
        let file = Utf8Path::new(license.file.as_str());
        let Some(folder) = file.parent().and_then(Utf8Path::file_name) else { continue };
        let end = Utf8Path::new(folder).join(file.file_name().unwrap_or_default());
        for entry in walkdir::WalkDir::new(source).sort_by_file_name() {
            let entry = entry?;
            if entry.path().ends_with(&end) {
                let found = files::utf8(entry.into_path())?;
                return Err(fault!(
                    "the licence of {} has moved from {file} to {}",
                    license.component,
                    found.strip_prefix(source).unwrap_or(&found)
                )
                .help("correct it in `bundle.licenses`, or in this version's `licenses`"));
            }
        }
    }
    Ok(())
}
