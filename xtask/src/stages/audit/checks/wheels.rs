//! Every file that an installed wheel's RECORD names is there.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{file_name, folder_of};

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    // A package that vendors others keeps their RECORD files, but only some of the files listed.
    let is_record = |path: &str| path.ends_with(".dist-info/RECORD") && !path.contains("/_vendor/");
    let records: Vec<_> = view.files().filter(|(path, _)| is_record(path)).collect();
    if records.is_empty() {
        return Err("there is no installed wheel");
    }
    let mut findings = Vec::new();
    for (record, file) in records {
        let site = folder_of(folder_of(record));
        let text = file.text().unwrap_or_default().as_bytes();
        let mut reader = csv::ReaderBuilder::new();
        let rows = reader.has_headers(false).flexible(true).from_reader(text).into_records();
        let mut missing = Vec::new();
        for row in rows.map_while(Result::ok) {
            let name = row.get(0).unwrap_or_default();
            let size = row.get(2).and_then(|size| size.parse::<u64>().ok());
            let path = view.recorded_path(site, name);
            let is_missing = match view.resolve(&path) {
                Some((_, entry)) => entry
                    .file()
                    .is_some_and(|file| file.size == 0 && size.is_some_and(|size| size > 0)),
                // Python regenerates bytecode, and a bare folder of packages has no bin/.
                None => !name.ends_with(".pyc") && !view.is_outside(&path),
            };
            if is_missing {
                missing.push(name.to_owned());
            }
        }
        // Kernels and libraries come first, because the message lists only a few files.
        missing.sort_by_key(|name| !(name.ends_with(".kpack") || name.contains(".so")));
        if !missing.is_empty() {
            let wheel = file_name(folder_of(record));
            let message = format!("files of {wheel} are missing or empty: {}", list(&missing));
            let remedy =
                "ship them, including hidden folders, or remove the trimmed files from RECORD";
            findings.push(error(missing.iter().map(|name| (record, name)), message, remedy));
        }
    }
    Ok(findings)
}
