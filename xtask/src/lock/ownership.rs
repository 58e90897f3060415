//! Which derived files are ours to write. A repository may have packaging and submodules of its
//! own.

use camino::Utf8Path;

use super::{MARK, debian};
use crate::sys::files;

/// `path` is from the checkout, and `new` is what would be written there.
pub fn is_ours(checkout: &Utf8Path, path: &str, new: &str) -> bool {
    let place = checkout.join(path);
    let folder = files::parent(&place);
    // A checkout of someone's own recipes need not have these folders.
    if !folder.is_dir() || place.is_symlink() {
        return false;
    }
    let text = |path: &Utf8Path| files::read_text(path).unwrap_or_default();
    let (old, names) = (text(&place), files::list(folder).unwrap_or_default());
    match path.split('/').next() {
        Some("debian") => {
            let control = folder.join("control");
            let has_our_control = text(&control).starts_with(MARK);
            let has_lost_it = !control.exists() && folder.join("recipes").is_file();
            let is_foreign_log =
                path.ends_with("changelog") && place.exists() && !old.starts_with(debian::SOURCE);
            (names.is_empty() || has_our_control || has_lost_it) && !is_foreign_log
        }
        // xargs reads these lists, so they can hold no mark.
        Some("containers") => {
            let copy = format!("COPY {} /tmp/packages", place.file_name().unwrap_or_default());
            let has_only_lists = names.iter().all(|name| name.ends_with(".packages"));
            text(&place.with_extension("Containerfile")).contains(&copy)
                || (has_only_lists
                    && (!place.exists() || old.contains("ca-certificates\nccache\n")))
        }
        Some("recipes") => !place.exists() || schema_title(&old) == schema_title(new),
        _ => !place.exists() || old.starts_with(MARK),
    }
}

fn schema_title(text: &str) -> serde_json::Value {
    serde_json::from_str::<serde_json::Value>(text).unwrap_or_default()["title"].clone()
}
