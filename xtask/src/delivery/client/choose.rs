//! Picks the latest release that serves a machine. A damaged one is an error, and never a reason
//! to take an older one: that would let anyone who can damage a file force a downgrade.

use super::Wanted;
use crate::delivery::store::{Published, Store};
use crate::formats::archive::sums;
use crate::formats::manifest::{self, Asset, Manifest};
use crate::formats::types::Sha256;
use crate::sys::error::{Error, Result};
use crate::sys::openpgp::Key;
use crate::sys::retry::retrying;
use crate::sys::{files, ui};

/// How many of the releases that were passed over an error lists.
const MAX_LISTED: usize = 8;

pub struct Choice {
    pub release: Published,
    pub manifest: Manifest,
    pub asset: Asset,
}

pub fn choose(
    store: &dyn Store,
    recipe: &str,
    wanted: &Wanted,
    key: Option<&Key>,
) -> Result<Choice> {
    let may_be_tag = |tag: &str| {
        wanted
            .tag
            .as_ref()
            .is_none_or(|wanted| tag == &**wanted || tag.starts_with(&format!("{wanted}-gfx")))
    };
    let mut releases = retrying(|| store.releases())?;
    releases.retain(|each| each.may_be_of(recipe) && may_be_tag(&each.tag));
    let mut passed_over = Vec::new();
    for release in releases {
        let tag = ui::escape(&release.tag);
        let in_release =
            |error: Error| error.within(&tag).or_help("tell its publisher, or name another --tag");
        let Some(manifest) = verified_manifest(store, &release, recipe, key).map_err(in_release)?
        else {
            passed_over.push(format!("{tag} has no manifest of {recipe}"));
            continue;
        };
        match serving_asset(&manifest, wanted)? {
            Ok(asset) => {
                require_whole(&release, &asset).map_err(in_release)?;
                return Ok(Choice { release, manifest, asset });
            }
            Err(why) => passed_over.push(format!("{tag} {why}")),
        }
    }
    let tag = wanted.tag.iter().map(|tag| format!(" {tag}")).collect::<String>();
    let gpu = wanted.gpu.iter().map(|gpu| format!("{gpu} on ")).collect::<String>();
    let seen: String =
        passed_over.iter().take(MAX_LISTED).map(|why| format!("\n  {why}")).collect();
    Err(Error::fault(format!("no release{tag} of {recipe} serves {gpu}{}{seen}", wanted.os)).help(
        "check --from, --gpu, --rocm and --tag; to install for another machine, name its --gpu",
    ))
}

/// `None` for a release of another recipe, or one that Crossdock did not seal. The key signs
/// SHA256SUMS, which has the manifest's digest, and the manifest has each part's.
fn verified_manifest(
    store: &dyn Store,
    release: &Published,
    recipe: &str,
    key: Option<&Key>,
) -> Result<Option<Manifest>> {
    let document = |name| retrying(|| store.document(release, name));
    let (bytes, listing) = (document(manifest::FILE)?, document(sums::FILE)?.unwrap_or_default());
    let sums = sums::parse(&files::text(&listing).unwrap_or_default()).unwrap_or_default();
    let listed = sums.get(manifest::FILE).copied();
    let Some(bytes) = bytes else {
        let lost = || Error::fault(format!("it has lost its {}", manifest::FILE));
        return listed.map_or(Ok(None), |_| Err(lost()));
    };
    let (parsed, matches) = (Manifest::parse(&bytes), listed == Some(Sha256::of(&bytes)));
    // A GitHub repository may also hold other recipes' releases, and other tools'.
    let is_ours = release.recipe.is_some()
        || match &parsed {
            Ok(manifest) => *manifest.recipe == *recipe,
            Err(error) => {
                !error.is_fault() || release.files.contains_key(manifest::Qualification::FILE)
            }
        };
    if !is_ours && (matches || listed.is_none()) {
        return Ok(None);
    }
    if let Some(key) = key {
        key.verify(&listing, &document(manifest::SIGNATURE)?.unwrap_or_default())?;
    }
    if !matches {
        let cause = format!("its {} is not the one that {} lists", manifest::FILE, sums::FILE);
        return Err(Error::fault(cause));
    }
    let manifest = parsed?;
    if *manifest.recipe != *recipe || *manifest.tag != *release.tag {
        return Err(Error::fault(format!("it holds {} {}", manifest.recipe, manifest.tag)));
    }
    Ok(Some(manifest))
}

/// The archive for this machine, or why there is none.
fn serving_asset(manifest: &Manifest, wanted: &Wanted) -> Result<Result<Asset, String>> {
    let names = Vec::from_iter(manifest.archives().map(|asset| &*asset.file.name));
    let mut why = format!("has only {}", names.join(", "));
    for asset in manifest.archives().filter(|asset| wanted.has_tag(&manifest.tag, asset)) {
        if !wanted.is_served_by(asset)? {
            continue;
        }
        match wanted.why_it_cannot_run(asset).filter(|_| !wanted.is_target_named) {
            None => return Ok(Ok(asset.clone())),
            Some(reason) => why = reason,
        }
        ui::warn(format!("{} is passed over, since it {why}", manifest.tag));
    }
    Ok(Err(why))
}

fn require_whole(release: &Published, asset: &Asset) -> Result<()> {
    let stored_size = |file: &manifest::File| release.files.get(&*file.name)?.size;
    match asset.files().find(|file| stored_size(file) != Some(file.size)) {
        None => Ok(()),
        Some(file) => Err(Error::fault(format!(
            "{} is missing from the store, or has another size",
            file.name
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::example::{self, ARCHIVE};
    use crate::formats::recipe::Folder;
    use crate::formats::types::Os;
    use crate::sys::files::Scratch;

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
            is_target_named: true,
        };
        Ok(choose(&*example::open(store.path()), "tiny", &wanted, None)?.release.tag)
    }

    #[test]
    fn the_latest_release_that_serves_the_gpu_is_chosen() {
        let store = three_releases();
        assert_eq!(chosen(&store, "gfx1151", None).unwrap(), "v2");
        assert_eq!(chosen(&store, "gfx1151", Some("v1")).unwrap(), "v1");
        let error = chosen(&store, "gfx908", None).unwrap_err();
        assert!(error.cause().starts_with("no release of tiny serves gfx908"), "{error}");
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
