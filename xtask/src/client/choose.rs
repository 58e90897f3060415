//! Picks the most recently published release that really holds what a machine needs.

use super::Wanted;
use crate::archive::sums;
use crate::error::{Error, Result};
use crate::manifest::{self, Asset, Manifest};
use crate::openpgp::Key;
use crate::store::{self, Published, Store};
use crate::types::Sha256;
use crate::ui;

/// Of the releases that were passed over, those that an error names.
const MOST_NAMED: usize = 8;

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
    let document = |release: &Published, name| store::retrying(|| store.document(release, name));
    let mut passed_over = Vec::new();
    let may_be_tag = |tag: &str| {
        wanted
            .tag
            .as_ref()
            .is_none_or(|wanted| tag == &**wanted || tag.starts_with(&format!("{wanted}-gfx")))
    };
    for release in store::retrying(|| store.releases())?
        .into_iter()
        .filter(|each| each.may_be_of(recipe) && may_be_tag(&each.tag))
    {
        let mut pass_over =
            |why: &str| passed_over.push(format!("{} {why}", ui::escape(&release.tag)));
        let Some(bytes) = document(&release, manifest::FILE)? else {
            pass_over("has no manifest");
            continue;
        };
        let manifest = match Manifest::parse(&bytes) {
            Ok(manifest) if *manifest.recipe == *recipe && *manifest.tag == *release.tag => {
                manifest
            }
            Err(error) if !error.is_fault() => return Err(error.within(&release.tag)),
            _ => {
                pass_over("has a manifest of something else");
                continue;
            }
        };
        let mut serving = Vec::new();
        for asset in manifest.archives().filter(|asset| wanted.has_tag(&manifest.tag, asset)) {
            serving.extend(wanted.is_served_by(asset)?.then_some(asset));
        }
        let is_whole = |asset: &Asset| {
            asset.files().all(|file| {
                release.files.get(&*file.name).is_some_and(|stored| stored.size == Some(file.size))
            })
        };
        let Some(asset) =
            serving.iter().find(|asset| is_whole(asset)).map(|asset| (*asset).clone())
        else {
            match serving.first() {
                Some(asset) => {
                    ui::warn(format!(
                        "{} is passed over, since it lacks some or all of {}",
                        manifest.tag, asset.file.name
                    ));
                    pass_over("is incomplete");
                }
                None => pass_over(&format!(
                    "has only {}",
                    Vec::from_iter(manifest.archives().map(|asset| &*asset.file.name)).join(", ")
                )),
            }
            continue;
        };
        let [sums, signature] =
            [sums::FILE, manifest::SIGNATURE].map(|name| document(&release, name));
        // A release that fails here is never passed over: that would let anyone force a downgrade.
        vouch(&bytes, &sums?.unwrap_or_default(), &signature?.unwrap_or_default(), key)
            .map_err(|error| error.within(&manifest.tag))?;
        return Ok(Choice { release, manifest, asset });
    }
    let tag = wanted.tag.iter().map(|tag| format!(" {tag}")).collect::<String>();
    let gpu = wanted.gpu.iter().map(|gpu| format!("{gpu} on ")).collect::<String>();
    let seen: String =
        passed_over.iter().take(MOST_NAMED).map(|why| format!("\n  {why}")).collect();
    Err(Error::fault(format!("no release{tag} of {recipe} serves {gpu}{}{seen}", wanted.os))
        .help("check --from, --gpu, --rocm and --tag"))
}

/// The key vouches for SHA256SUMS, that for the manifest, and the manifest for each part.
fn vouch(manifest: &[u8], listing: &[u8], signature: &[u8], key: Option<&Key>) -> Result<()> {
    key.map(|key| key.verify(listing, signature)).transpose()?;
    let text = crate::files::text(listing).unwrap_or_default();
    if sums::parse(&text).is_ok_and(|sums| sums.get(manifest::FILE) == Some(&Sha256::of(manifest)))
    {
        return Ok(());
    }
    Err(Error::fault(format!("its {} is not the one that {} lists", manifest::FILE, sums::FILE))
        .help("tell its publisher, or name another --tag"))
}
