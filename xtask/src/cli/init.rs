use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::recipe::Folder;
use crate::formats::types::Destination;
use crate::sys::{Result, cannot_run, files, ui};

const WORKFLOW: &str = ".github/workflows/release.yml";
/// `scripts/build-tool` sets it, so a released binary knows where it was released.
const OWN_REPOSITORY: Option<&str> = option_env!("CROSSDOCK_REPOSITORY");
const PLACEHOLDER: &str = "OWNER/crossdock";

/// Write out the built-in recipes, to change or add to
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock init --workflow")]
pub struct Args {
    /// Other commands read ./recipes, or the folder that --recipes names
    #[arg(value_name = "DIR", default_value = "recipes")]
    folder: Utf8PathBuf,
    /// Also write a GitHub workflow beside DIR; recipes that are there stay as they are
    #[arg(long)]
    workflow: bool,
    /// The repository whose releases have this tool [default: where this binary was released]
    #[arg(long, value_name = "OWNER/REPO", requires = "workflow", value_parser = repository)]
    tool_repository: Option<String>,
}

fn repository(text: &str) -> Result<String, &'static str> {
    match format!("github:{text}").parse() {
        Ok(Destination::GitHub { owner: Some(_), .. }) => Ok(text.to_owned()),
        _ => Err("write it as OWNER/REPO"),
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let workflow = self.workflow.then(|| self.workflow()).transpose()?;
        if !(self.workflow && self.folder.join("pins").is_dir()) {
            Folder::write_built_in(&self.folder)?;
        }
        ui::out(&self.folder);
        workflow.map_or(Ok(()), |(path, text)| files::write(&path, text).map(|()| ui::out(path)))
    }

    fn workflow(&self) -> Result<(Utf8PathBuf, String)> {
        // A workflow reads `recipes/` at the top of its repository.
        let top = match self.folder.file_name() {
            Some("recipes") => self.folder.parent().unwrap_or(Utf8Path::new("")),
            _ => {
                return Err(cannot_run!(
                    "the workflow reads the folder `recipes`, and not {}",
                    self.folder
                )
                .help("run `init --workflow` at the top of the repository, with no DIR"));
            }
        };
        let known = OWN_REPOSITORY.filter(|name| !name.is_empty());
        let repository = self.tool_repository.as_deref().or(known).unwrap_or(PLACEHOLDER);
        let text = include_str!("workflow.yml")
            .replace(PLACEHOLDER, repository)
            .replace("VERSION", env!("CARGO_PKG_VERSION"));
        let path = top.join(WORKFLOW);
        if path.exists() && files::read_text(&path)? != text {
            return Err(
                cannot_run!("{path} is there, and is another workflow").help("move it aside")
            );
        }
        if repository == PLACEHOLDER {
            ui::warn(format!(
                "in {path}, replace {PLACEHOLDER} with the repository that releases crossdock"
            ));
        }
        Ok((path, text))
    }
}
