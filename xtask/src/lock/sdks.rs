//! Moves the pin of a TheRock SDK to a version, or to the newest that an index lists.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use toml_edit::InlineTable;

use super::edit;
use crate::formats::recipe::{Folder, PinSet, RocmLine, SdkIndex, SdkOrigin, SdkVersion};
use crate::formats::types::{Name, Values};
use crate::sys::{Error, Result, cannot_run, net, ui};

/// Returns whether the pin now names another SDK.
pub fn update(recipes: &mut Folder, pins: &PinSet, name: &Name, target: &str) -> Result<bool> {
    let old = &pins.sdks[name];
    let SdkOrigin::Therock(digests) = &old.from else {
        return Err(cannot_run!(
            "the SDK `{name}` of the pin set `{}` does not come from TheRock",
            pins.name
        )
        .help("edit its `version` and `from` by hand"));
    };
    let locations = recipes.policy()?.rocm;
    let index =
        [SdkIndex::Latest, SdkIndex::Nightly].into_iter().find(|index| index.to_string() == target);
    let version = match index {
        Some(index) => {
            newest(&locations.lines, index, &digests.keys().map(Name::to_string).collect())?
        }
        None => target.parse().map_err(|cause| {
            Error::cannot_run(cause).help("give a version, `latest` or `nightly`")
        })?,
    };
    locations
        .line(&version)
        .map_err(|cause| Error::cannot_run(cause).help("add a line for it there"))?;
    let is_changed = version != old.full_version();
    edit::table(recipes, &pins.name, &["sdks", name], |table| {
        edit::set(table, "follow", index.map(|index| index.to_string()));
        if is_changed {
            edit::set(table, "version", Some(version.number.to_string()));
            edit::set(table, "nightly", version.nightly.map(|date| date.to_string()));
            // The digests were those of the other version's tarballs.
            edit::set(
                table,
                "from",
                Some(InlineTable::from_iter([("therock", InlineTable::new())])),
            );
        }
    })?;
    ui::step("Pinned", format!("{name} at ROCm {version}"));
    Ok(is_changed)
}

/// The newest version that has each tarball in `needed`. AMD uploads a version one family at a time.
fn newest(lines: &[RocmLine], index: SdkIndex, needed: &BTreeSet<String>) -> Result<SdkVersion> {
    let mut lines =
        Vec::from_iter(lines.iter().filter(|line| line.nightly == (index == SdkIndex::Nightly)));
    lines.sort_by_key(|line| &line.from);
    for line in lines.into_iter().rev() {
        let mut listed = tarballs(line)?.into_iter().rev();
        if let Some((version, _)) = listed.find(|(_, tarballs)| needed.is_subset(tarballs)) {
            return Ok(version);
        }
    }
    Err(cannot_run!("no `{index}` index of policy/rocm.toml lists a version with all the tarballs that the pin has now")
.help("name a version, or correct the addresses in that file"))
}

/// What the line's folder lists: for each version, the `<os>-<family>` of its tarballs.
fn tarballs(line: &RocmLine) -> Result<BTreeMap<SdkVersion, BTreeSet<String>>> {
    let marks = Values::default()
        .with("os", "<os>")
        .with("family", "<family>")
        .with("version", "<version>");
    let address: String = line.tarball.fill(&marks).map_err(Error::cannot_run)?;
    let (folder, file) = address.rsplit_once('/').unwrap_or_default();
    let (_, page) = net::page(&net::address(&format!("{folder}/"))?)
        .map_err(|error| error.or_help("check the network"))?;
    let name = regex::escape(file)
        .replace("<os>", "(?<os>linux|windows)")
        .replace("<family>", r"(?<family>[\w-]+?)")
        .replace("<version>", r"(?<version>\d+(?:\.\d+)+(?:a\d{8})?)");
    let mut listed = BTreeMap::<_, BTreeSet<_>>::new();
    for found in Regex::new(&name).map_err(Error::cannot_run)?.captures_iter(&page) {
        let part = |name| found.name(name).map_or("", |part| part.as_str());
        if let Some(version) = part("version").parse().ok().filter(|version| line.holds(version)) {
            listed.entry(version).or_default().insert(format!("{}-{}", part("os"), part("family")));
        }
    }
    Ok(listed)
}
