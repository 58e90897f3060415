//! Licence texts are present. The check cannot tell whether they are legally sufficient.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Container, Defect, Packaging, View, file_name, folder_of};

pub fn check(subject: &Subject) -> Outcome {
    let view = subject.view;
    if view.packaging == Packaging::LoneBinary {
        return Err("it is a single file");
    }
    let mut findings = Vec::new();
    if view.container == Container::Deb {
        let path = format!(
            "/usr/share/doc/{}/copyright",
            view.control_field("Package").unwrap_or_default()
        );
        if view.file_at(&path).is_none_or(|file| file.size == 0) {
            let remedy = "add it, with the licence of all bundled code";
            findings.push(error([(&path, "copyright")], format!("there is no {path}"), remedy));
        }
    } else if !view.files().any(|(path, file)| file.size > 0 && is_licence(path)) {
        let remedy = "add the licence of the engine and of all bundled code";
        findings.push(error([(view.root, "LICENSE")], "there is no licence file", remedy));
    }

    let wheels = view
        .files()
        .filter(|(path, _)| path.ends_with(".dist-info/METADATA") && !path.contains("/_vendor/"));
    let bare: Vec<&str> = wheels
        .map(|(path, _)| folder_of(path))
        .filter(|info| !wheel_states_licence(view, info))
        .collect();
    if !bare.is_empty() {
        let message = format!(
            "these wheels state no licence: {}",
            list(bare.iter().map(|info| file_name(info)))
        );
        let project = |info: &str| file_name(info).split('-').next().unwrap_or_default().to_owned();
        let remedy = "find out their terms, or leave them out";
        findings.push(error(bare.iter().map(|info| (info, project(info))), message, remedy));
    }
    Ok(findings
        .into_iter()
        .map(|finding| finding.with(subject.severity(Defect::MissingLicence)))
        .collect())
}

fn is_licence(path: &str) -> bool {
    let lower = path.to_lowercase();
    lower.contains("/licenses/")
        || ["licen", "copying", "copyright", "notice"]
            .iter()
            .any(|word| file_name(&lower).contains(word))
}

fn wheel_states_licence(view: &View, info: &str) -> bool {
    let text = |name: &str| {
        view.file_at(&format!("{info}/{name}")).and_then(|file| file.text()).unwrap_or_default()
    };
    let states = |line: &str| {
        (line.starts_with("License") || line.starts_with("Classifier: License"))
            && !line.ends_with("UNKNOWN")
    };
    text("METADATA").lines().any(states)
        || text("RECORD").lines().any(|row| is_licence(row.split(',').next().unwrap_or_default()))
}
