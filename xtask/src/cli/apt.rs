use camino::Utf8PathBuf;
use serde_json::json;
use url::Url;

use crate::delivery::apt::{KEYRING, Repository};
use crate::stages::seal;
use crate::sys::error::{Error, Result};
use crate::sys::openpgp::Key;
use crate::sys::{files, ui};

/// Add the Debian packages of releases to a signed apt repository
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock apt dist --out repo --key key.asc --url https://example.org/apt"
)]
pub struct Args {
    /// Release folders, or folders that hold some
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<Utf8PathBuf>,
    /// The repository; what it already holds stays
    #[arg(long, value_name = "REPO")]
    out: Utf8PathBuf,
    /// The OpenPGP key to sign with: a secret key file, or a key of your keyring
    #[arg(long)]
    key: String,
    /// Write one folder with no subfolders, which can be the assets of a GitHub release
    #[arg(long)]
    flat: bool,
    /// Where users will reach it, for the .sources file [default: the folder itself]
    #[arg(long)]
    url: Option<Url>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (key, releases) = (Key::secret(&self.key)?, seal::find(&self.folders)?.all_sealed()?);
        let itself = || {
            Url::from_file_path(files::absolute(&self.out)?)
                .map_err(|()| Error::cannot_run("--out has no URL").help("give --url"))
        };
        let url = self.url.map_or_else(itself, Ok)?;
        let sources =
            Repository { folder: &self.out, flat: self.flat, url, key: &key }.add(&releases)?;
        if self.json {
            ui::json(&json!({ "sources": sources, "keyring": self.out.join(KEYRING) }));
        } else {
            sources.iter().for_each(ui::out);
        }
        Ok(())
    }
}
