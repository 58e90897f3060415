//! Picks the latest release that suits a machine. A damaged release is an error. Falling back to an
//! older one would let anyone who can damage a file force a downgrade.

use super::{Receipt, Wanted};
use crate::delivery::store::{RemoteRelease, Sealed, State, Store};
use crate::formats::manifest::signatures::{Trust, Verified};
use crate::formats::manifest::{Asset, Manifest};
use crate::formats::types::ReleaseVersion;
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, fault, ui};

/// The maximum number of skipped releases that an error lists.
const MAX_LISTED: usize = 8;

pub struct Choice {
    pub sealed: Sealed,
    pub asset: Asset,
    pub verified: Verified,
}

/// The releases of one recipe in a store, latest first.
pub struct Offer<'a> {
    store: &'a dyn Store,
    recipe: &'a str,
    releases: Vec<RemoteRelease>,
}

impl<'a> Offer<'a> {
    /// Lists the releases. The list includes `tags`, however old they are.
    pub fn of(store: &'a dyn Store, recipe: &'a str, tags: &[&str]) -> Result<Self> {
        let mut releases = retrying(|| store.releases(Some(recipe), tags))?;
        releases.retain(|each| each.state != State::Draft);
        Ok(Self { store, recipe, releases })
    }

    /// If this tag was withdrawn, returns a message with the reason.
    pub fn withdrawal_of(&self, tag: &str) -> Option<String> {
        let release = self.releases.iter().find(|release| release.tag == tag)?;
        release.require_not_withdrawn().err().map(|error| error.cause().to_owned())
    }

    /// The version of an install. If the receipt has none, it is looked up by the tag.
    pub fn version_of(&self, receipt: &Receipt) -> Option<ReleaseVersion> {
        let listed = self.releases.iter().find(|release| release.tag == receipt.tag.as_str());
        let listed = listed.and_then(|release| release.version.clone());
        receipt.version.clone().or(listed).or_else(|| receipt.tag.parse().ok())
    }

    pub fn choose(&self, wanted: &Wanted, trust: &Trust) -> Result<Choice> {
        let Self { store, recipe, .. } = *self;
        let may_be_tag = |tag: &str| {
            wanted.tag.as_ref().is_none_or(|wanted| {
                tag == wanted.as_str() || tag.starts_with(&format!("{wanted}-gfx"))
            })
        };
        let mut skipped = Vec::new();
        for release in self.releases.iter().filter(|each| may_be_tag(&each.tag)) {
            let tag = ui::escape(&release.tag);
            if release.is_withdrawn() {
                skipped.push(format!("{tag} was {}", release.state));
                continue;
            }
            if release.state == State::Prerelease && !wanted.prerelease && wanted.tag.is_none() {
                skipped.push(format!("{tag} is a prerelease, which needs --prerelease"));
                continue;
            }
            let in_release = |error: Error| {
                error.within(&tag).or_help("tell the publisher, or choose another --tag")
            };
            let sealed = Sealed::read(store, release).map_err(in_release)?;
            let verified = sealed.signatures(store).and_then(|signatures| signatures.verify(trust));
            let verified = verified.map_err(in_release)?;
            match serving_asset(&sealed.manifest, wanted)? {
                Ok(asset) => {
                    sealed.require_sizes_match(&asset).map_err(in_release)?;
                    return Ok(Choice { sealed, asset, verified });
                }
                Err(why) => skipped.push(format!("{tag} {why}")),
            }
        }
        let tag = wanted.tag.as_ref().map(|tag| format!(" {tag}")).unwrap_or_default();
        let gpu = wanted.gpu.as_ref().map(|gpu| format!("{gpu} on ")).unwrap_or_default();
        let seen: String =
            skipped.iter().take(MAX_LISTED).map(|why| format!("\n  {why}")).collect();
        Err(fault!("no release{tag} of {recipe} supports {gpu}{}{seen}", wanted.os).help(
            "check --from, --gpu, --rocm and --tag; to install for another machine, use --other-machine",
        ))
    }
}

/// Returns the archive for this machine, or the reason why there is none.
fn serving_asset(manifest: &Manifest, wanted: &Wanted) -> Result<Result<Asset, String>> {
    let names: Vec<_> = manifest.archives().map(|asset| asset.file.name.as_str()).collect();
    let mut why = format!("has only {}", names.join(", "));
    for asset in manifest.archives().filter(|asset| wanted.has_tag(&manifest.tag, asset)) {
        if !wanted.is_served_by(asset)? {
            continue;
        }
        match wanted.obstacle(asset, &manifest.cpu_level(asset)) {
            None => return Ok(Ok(asset.clone())),
            Some(reason) => why = reason,
        }
        ui::warn(format!("skipping {}, which {why}", manifest.tag));
    }
    Ok(Err(why))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::example::{self, ARCHIVE};
    use crate::formats::archive::sums;
    use crate::formats::manifest;
    use crate::formats::recipe::Folder;
    use crate::formats::types::Os;
    use crate::sys::files::{self, Scratch};

    /// A store in which v1 and v2 serve gfx1151, and v3 serves gfx1201.
    fn three_releases() -> Scratch {
        let scratch = Scratch::in_temp().unwrap();
        for (tag, isa) in [("v2", "gfx1151"), ("v3", "gfx1201"), ("v1", "gfx1151")] {
            example::publish(&*example::open(scratch.path()), tag, isa);
        }
        scratch
    }

    fn chosen(store: &Scratch, gpu: &str, tag: Option<&str>) -> Result<String> {
        let wanted = Wanted {
            policy: &Folder::BuiltIn.policy()?,
            gpu: Some(gpu.to_owned()),
            os: Os::Linux,
            rocm: None,
            rocm_path: None,
            tag: tag.map(|tag| tag.parse().unwrap()),
            prerelease: false,
            is_for_other_machine: true,
        };
        let store = &*example::open(store.path());
        Ok(Offer::of(store, "tiny", &[])?.choose(&wanted, &Trust::Carried)?.sealed.release.tag)
    }

    #[test]
    fn the_latest_release_that_serves_the_gpu_is_chosen() {
        let store = three_releases();
        assert_eq!(chosen(&store, "gfx1151", None).unwrap(), "v2");
        assert_eq!(chosen(&store, "gfx1151", Some("v1")).unwrap(), "v1");
        let error = chosen(&store, "gfx908", None).unwrap_err();
        assert!(error.cause().starts_with("no release of tiny supports gfx908"), "{error}");
    }

    #[test]
    fn a_damaged_release_is_an_error_and_no_reason_to_take_an_older_one() {
        for name in [ARCHIVE, manifest::FILE, sums::FILE] {
            let store = three_releases();
            files::remove(&store.path().join("tiny/v2").join(name)).unwrap();
            assert!(
                chosen(&store, "gfx1151", None).unwrap_err().cause().starts_with("v2: "),
                "{name}"
            );
        }
    }
}
