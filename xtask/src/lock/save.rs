//! Writes all the files of one `lock`, or none.

use camino::Utf8PathBuf;

use crate::sys::{Result, files};

/// Writes the files, then calls `finish`. If anything fails, each file is put back as it was.
///
/// All that takes time is done before this. The pins come first, so after a kill among these
/// renames, `lock` with no option completes the rest.
pub fn all_or_none(
    changes: &[(Utf8PathBuf, String)],
    finish: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut written = Vec::new();
    let result = changes.iter().try_for_each(|(path, text)| {
        let old = path.exists().then(|| fs_err::read(path)).transpose()?;
        if old.as_deref() != Some(text.as_bytes()) {
            files::write(path, text)?;
            written.push((path, old));
        }
        Ok(())
    });
    let Err(error) = result.and_then(|()| finish()) else { return Ok(()) };
    for (path, old) in written {
        old.map_or_else(|| files::remove(path), |old| files::write(path, old))?;
    }
    Err(error.or_help("no file was changed; mend that, and run `lock` again"))
}
