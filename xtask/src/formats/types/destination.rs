//! The stores that releases are published to.

use std::str::FromStr;

use derive_more::Display;
use url::Url;

use super::{Name, stored_as_text};

/// Where a recipe's releases are published.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum Destination {
    /// `owner` is `None` for the placeholder `{owner}`.
    #[display("github:{}/{repository}", owner.as_deref().unwrap_or("{owner}"))]
    GitHub { owner: Option<Name>, repository: Name },
    #[display("s3://{_0}")]
    S3(String),
    #[display("dir:{_0}")]
    Folder(String),
    /// A folder store that a web server serves, which can only be read. The URL ends with a slash.
    Web(Url),
}

impl Destination {
    /// Fills in `{owner}` with the owner of the repository whose workflow is running. `None` if the
    /// owner is needed and this is not a workflow.
    pub fn with_known_owner(&self) -> Option<Self> {
        let Self::GitHub { owner: None, repository } = self else { return Some(self.clone()) };
        let owner = std::env::var("GITHUB_REPOSITORY_OWNER").ok()?.trim().parse().ok()?;
        Some(Self::GitHub { owner: Some(owner), repository: repository.clone() })
    }

    /// Whether an upload may be downloaded by others before it can be withdrawn.
    pub fn is_remote(&self) -> bool {
        !matches!(self, Self::Folder(_))
    }

    /// Whether the tags of two recipes could collide. A GitHub repository has one set of tags, but
    /// the other stores have a folder for each recipe.
    pub fn shares_tags_with(&self, other: &Self) -> bool {
        matches!(self, Self::GitHub { .. })
            && self.to_string().eq_ignore_ascii_case(&other.to_string())
    }
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let after = |scheme| text.strip_prefix(scheme).filter(|rest: &&str| !rest.is_empty());
        if let Some((owner, repository)) = after("github:").and_then(|rest| rest.split_once('/')) {
            let owner = if owner == "{owner}" { None } else { Some(owner.parse()?) };
            Ok(Self::GitHub { owner, repository: repository.parse()? })
        } else if let Some(location) = after("s3://") {
            Ok(Self::S3(location.to_owned()))
        } else if let Some(path) = after("dir:") {
            Ok(Self::Folder(path.to_owned()))
        } else if is_web_address(text) {
            let url = Url::parse(&format!("{}/", text.trim_end_matches('/')));
            let url = url.map_err(|error| format!("it is not a valid URL: {error}"))?;
            // The address is stored in receipts and printed in messages.
            let has_login = !url.username().is_empty() || url.password().is_some();
            if has_login || url.query().is_some() || url.fragment().is_some() {
                return Err("a store's URL cannot have a name, a password, `?` or `#`".to_owned());
            }
            Ok(Self::Web(url))
        } else {
            Err(format!(
                "{text:?} is not github:OWNER/REPO, s3://BUCKET/PREFIX, dir:PATH or https://HOST/PATH"
            ))
        }
    }
}

fn is_web_address(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, _)| matches!(scheme.to_lowercase().as_str(), "http" | "https"))
}

stored_as_text!(Destination);

/// The value of an option that accepts either a store or a plain path.
#[derive(Debug, Clone)]
pub enum FolderOrStore {
    Folder(camino::Utf8PathBuf),
    Store(Destination),
}

impl FromStr for FolderOrStore {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if ["github:", "s3://", "dir:"].iter().any(|scheme| text.starts_with(scheme))
            || is_web_address(text)
        {
            text.parse().map(Self::Store)
        } else if text.is_empty() {
            Err("the path is empty".to_owned())
        } else {
            Ok(Self::Folder(text.into()))
        }
    }
}
