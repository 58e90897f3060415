//! The commands that install an asset. Names need no quotes; a store's path may.

use super::Facts;
use crate::formats::archive::{Format, parts};
use crate::formats::manifest::{Asset, AssetKind};
use crate::formats::types::Os;

pub fn install(Facts { release, manifest, keys, .. }: &Facts, asset: &Asset) -> String {
    let (name, recipe) = (&asset.file.name, &manifest.recipe);
    let check = "sha256sum -c --ignore-missing SHA256SUMS";
    if asset.kind == AssetKind::Deb {
        let runtime =
            String::from_iter(asset.runtime.iter().map(|runtime| format!(" ./{runtime}")));
        return format!("{check}\nsudo apt install ./{name}{runtime}");
    }
    let by_hand = match Format::of(name) {
        _ if asset.os == Os::Windows => {
            format!("Get-FileHash {name}; Expand-Archive {name} {recipe}")
        }
        _ if !asset.parts.is_empty() => {
            format!("{check}\ncat {}.part*.tar.gz | tar -xz", parts::base_for(name))
        }
        Ok(Format::Zip) => format!("{check}\nunzip {name} -d {recipe}"),
        _ => format!("{check}\ntar -xf {name}"),
    };
    // A command with a gap in it would not run.
    let Some(store) = release.destination.with_known_owner() else { return by_hand };
    let store = store.to_string();
    let store = shlex::try_quote(&store).unwrap_or_default();
    let gpu = String::from_iter(asset.gpus().next().map(|gpu| format!(" --gpu {gpu}")));
    let keys = String::from_iter(keys.iter().map(|key| format!(" --key {}", key.fingerprint())));
    format!(
        "crossdock install {recipe} --from {store} --tag {}{gpu}{keys} --into {recipe}\n# Or, once it is downloaded:\n{by_hand}",
        manifest.tag
    )
}
