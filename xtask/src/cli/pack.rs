use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use serde_json::json;

use super::options::Json;
use crate::formats::archive::{self, Format, Walk, Written, parts, sums};
use crate::formats::types::Size;
use crate::sys::files::{self, LockedFolder};
use crate::sys::{Result, cannot_run, ui, variable};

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
    /// Cut a larger .tar.gz into parts of this size, as Lemonade joins them
    #[arg(long, value_name = "SIZE", num_args = 0..=1, default_missing_value = "1900MiB")]
    split: Option<Size>,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let name = self.out.file_name().unwrap_or_default();
        Format::of(name)?;
        self.split.map(|size| parts::check(name, size)).transpose()?;
        if name.contains(|c: char| c.is_control() || c == '\\') {
            return Err(cannot_run!("{name:?} cannot be listed in {}", sums::FILE)
                .help("choose a plainer name"));
        }
        let folder = files::utf8(fs_err::canonicalize(&self.folder)?)?;
        let top = self.folder.file_name().or(folder.file_name()).filter(|_| folder.is_dir());
        let top = top.ok_or_else(|| {
            cannot_run!("{} is not a folder with a name", self.folder)
                .help("name the folder to pack")
        })?;
        let beside = files::absolute(files::parent(&self.out))?;
        if beside
            .ancestors()
            .find_map(|each| each.canonicalize_utf8().ok())
            .is_some_and(|real| real.starts_with(&folder))
        {
            return Err(cannot_run!("{} would be inside the folder that it packs", self.out)
                .help("choose another --out"));
        }

        // A damaged list must not wait for the end of a long run.
        listed_in(&LockedFolder::open(&beside)?)?;
        let (tree, date) = (Walk { folder: &folder, top }, date()?);
        let scratch = files::Scratch::new_in(&beside)?;
        let new = scratch.path().join("new");
        fs_err::create_dir(&new)?;
        let packed = archive::pack(&tree, date, &new, name, self.split)?;
        let written = if packed.pieces.is_empty() {
            vec![(name.to_owned(), packed.whole)]
        } else {
            packed.pieces
        };
        put_in_place(&new, &written, name, &LockedFolder::open(&beside)?)?;
        let files = written
            .iter()
            .map(|(name, file)| json!({ "name": name, "size": file.size, "sha256": file.sha256 }));
        ui::json(
            &json!({ "files": Vec::from_iter(files), "size": packed.whole.size, "sha256": packed.whole.sha256 }),
        );
        written.iter().for_each(|(name, file)| {
            ui::out(format!("{}  {}", file.sha256, self.out.with_file_name(name)))
        });
        Ok(())
    }
}

fn listed_in(out: &LockedFolder) -> Result<sums::Sums> {
    if out.path().join(sums::FILE).exists() {
        sums::read(out.path())
    } else {
        Ok(sums::Sums::new())
    }
}

/// Replaces every file of the earlier archive of that name. Other archives keep their lines.
fn put_in_place(
    new: &Utf8Path,
    written: &[(String, Written)],
    name: &str,
    out: &LockedFolder,
) -> Result<()> {
    // A stale count would hide a single file from Lemonade, and a stale part would spoil a join.
    let base = (Format::of(name)? == Format::TarGz).then(|| parts::base_for(name));
    let is_earlier =
        |other: &String| other == name || (base.is_some() && parts::base_of(other) == base);
    let mut listed = listed_in(out)?;
    listed.retain(|other, _| !is_earlier(other));
    listed.extend(written.iter().map(|(name, file)| (name.clone(), file.sha256)));
    sums::write(new, &listed)?;
    out.swap(new, &Vec::from_iter(files::list(out.path())?.into_iter().filter(is_earlier)))
}

fn date() -> Result<Timestamp> {
    let Some(text) = variable("SOURCE_DATE_EPOCH") else {
        return Ok(archive::EARLIEST);
    };
    let date =
        text.parse::<u32>().ok().and_then(|seconds| Timestamp::from_second(seconds.into()).ok());
    date.ok_or_else(|| {
        cannot_run!("SOURCE_DATE_EPOCH is {text:?}")
            .help("set it to seconds since 1970, or unset it")
    })
}
