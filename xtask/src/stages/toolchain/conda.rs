//! Unpacks conda-forge packages. micromamba is used only to find their URLs. Each package is
//! verified against its pin and unpacked here, so that no install script runs and no file gets this
//! machine's paths.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use camino::Utf8Path;
use url::Url;

use crate::formats::archive;
use crate::formats::types::Sha256;
use crate::sys::{Cache, Command, Error, Result, Scratch, cannot_run, download, net, offline};

pub const TOOL: &str = "micromamba";

pub fn unpack(packages: &BTreeMap<String, Sha256>, prefix: &Utf8Path, cache: &Cache) -> Result<()> {
    let scratch = Scratch::beside(prefix)?;
    for (package, sha256) in packages {
        let file = download::verified(cache, *sha256, || locate(package, scratch.path()))?;
        // A .conda file is a zip of two tars: `pkg-` has the files, and `info-` the licences.
        let members = scratch.path().join(sha256.to_string());
        archive::unpack(&file, &members, |name| Some(name))?;
        let licenses = prefix.join("licenses").join(package);
        for half in ["pkg", "info"].map(|half| members.join(format!("{half}-{package}.tar.zst"))) {
            archive::unpack(&half, prefix, |name| {
                (name.split('/').next() != Some("info")).then_some(name)
            })?;
            archive::unpack(&half, &licenses, |name| name.strip_prefix("info/licenses/"))?;
        }
    }
    Ok(())
}

/// Finds one package's URL. Dependencies are ignored, because the pin has already chosen every
/// package.
fn locate(package: &str, scratch: &Utf8Path) -> Result<Url> {
    offline::forbid(package)?;
    let mut parts: Vec<&str> = package.rsplitn(3, '-').collect();
    parts.reverse();
    let said = Command::new(TOOL)
        .args(["create", "--dry-run", "--json", "--quiet", "--yes", "--no-deps"])
        .args(["--override-channels", "--channel=conda-forge"])
        .arg(format!("--prefix={scratch}/unused"))
        .arg("--")
        .arg(parts.join("="))
        .stdout(Duration::from_secs(600))
        .map_err(|error| error.help("check the network, and the names of the pinned packages"))?;
    let plan: serde_json::Value = serde_json::from_str(&said)
        .map_err(|error| Error::from(io::Error::from(error)).within(TOOL))?;
    let listed = plan["actions"]["LINK"].as_array().into_iter().flatten();
    let mut links = listed.filter_map(|package| package["url"].as_str());
    let link = links.find(|link| link.ends_with(&format!("/{package}.conda")));
    net::parse_url(
        link.ok_or_else(|| {
            cannot_run!("conda-forge has no {package}.conda").help("correct the pin")
        })?,
    )
}
