//! Keeps the files of the build machine out of a source tree.

use camino::Utf8Path;

use crate::sys::{Result, files, ui};

/// Removes each symlink under `folder` that leads out of `tree`. No digest covers what it would
/// lead to, so a build that needs one must fail, and on every machine alike.
pub fn remove_escaping(folder: &Utf8Path, tree: &Utf8Path) -> Result<()> {
    let top = files::canonical(tree)?;
    let mut escaping = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if !entry.path_is_symlink() {
            continue;
        }
        let link = files::utf8(entry.into_path())?;
        let target = fs_err::read_link(&link)?;
        let end = files::canonical(files::parent(&link).as_std_path().join(&target))?;
        if target.has_root() || !end.starts_with(&top) {
            escaping.push(link);
        }
    }
    for link in escaping {
        let name = ui::escape(link.strip_prefix(tree).unwrap_or(&link).as_str());
        ui::warn(format!("the symlink {name} is left out, since it leads out of the source"));
        files::remove(&link)?;
    }
    Ok(())
}
