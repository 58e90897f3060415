use std::env;

use camino::Utf8PathBuf;
use jiff::Timestamp;
use serde_json::json;

use crate::archive::{self, Format, Tree, sums};
use crate::error::{Error, Result};
use crate::{files, ui};

/// Write a folder as a deterministic archive, with SHA256SUMS beside it
///
/// The folder's name is the archive's top folder. Files are dated $SOURCE_DATE_EPOCH, else
/// 2000-01-01.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock pack my-bundle --out dist/my-bundle.tar.gz")]
pub struct Args {
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// The archive to write: .tar.gz, .tar.xz or .zip
    #[arg(long, value_name = "FILE")]
    out: Utf8PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let name = self.out.file_name().unwrap_or_default();
        let format = Format::of(name)?;
        if name.contains(|c: char| c.is_control() || c == '\\') {
            return Err(Error::cannot_run(format!("{name:?} cannot be listed in {}", sums::FILE))
                .help("choose a plainer name"));
        }
        let folder = files::utf8(fs_err::canonicalize(&self.folder)?)?;
        let top = self.folder.file_name().or(folder.file_name()).filter(|_| folder.is_dir());
        let top = top.ok_or_else(|| {
            Error::cannot_run(format!("{} is not a folder with a name", self.folder))
                .help("name the folder to pack")
        })?;
        let beside = files::absolute(files::parent(&self.out))?;
        if beside
            .ancestors()
            .find_map(|each| each.canonicalize_utf8().ok())
            .is_some_and(|real| real.starts_with(&folder))
        {
            return Err(Error::cannot_run(format!(
                "{} would be inside the folder that it packs",
                self.out
            ))
            .help("choose another --out"));
        }

        // Other archives in that folder keep their lines.
        let mut listed =
            if beside.join(sums::FILE).exists() { sums::read(&beside)? } else { sums::Sums::new() };
        let (tree, date) = (Tree::scan(&folder)?.under(top), date()?);
        let written = files::replace(&self.out, |new| archive::write(&tree, format, date, new))?;
        listed.insert(name.to_owned(), written.sha256);
        sums::write(&beside, &listed)?;
        if self.json {
            ui::json(
                &json!({ "files": [{ "name": name, "size": written.size, "sha256": written.sha256 }] }),
            );
        } else {
            ui::out(format!("{}  {}", written.sha256, self.out));
        }
        Ok(())
    }
}

fn date() -> Result<Timestamp> {
    let Some(text) = env::var("SOURCE_DATE_EPOCH").ok().filter(|text| !text.is_empty()) else {
        return Ok(archive::EARLIEST);
    };
    let date =
        text.parse::<u32>().ok().and_then(|seconds| Timestamp::from_second(seconds.into()).ok());
    date.ok_or_else(|| {
        Error::cannot_run(format!("SOURCE_DATE_EPOCH is {text:?}"))
            .help("set it to seconds since 1970, or unset it")
    })
}
