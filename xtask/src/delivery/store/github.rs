//! GitHub Releases. A draft is GitHub's own, and a line in its notes marks it as ours.

use std::env;
use std::io::Read;

use camino::Utf8Path;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::Method;
use url::Url;

use super::http::Call;
use super::{Draft, Files, Published, RemoteFile, Store, http};
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::Precedence;
use crate::sys::error::{Error, Result};
use crate::sys::files;
use crate::sys::net::{self, Transfer};

pub struct GitHub {
    /// `…/repos/<owner>/<repository>/releases`
    releases: String,
    token: Option<String>,
}

struct GitHubDraft<'a> {
    github: &'a GitHub,
    release: Release,
    settings: Value,
}

#[derive(Deserialize)]
struct Release {
    id: u64,
    tag_name: String,
    draft: bool,
    #[serde(default)]
    prerelease: bool,
    body: Option<String>,
    published_at: Option<String>,
    upload_url: String,
    assets: Vec<Asset>,
}

#[derive(Deserialize)]
struct Asset {
    id: u64,
    name: String,
    /// The API's description lacks `starter`, which a failed upload leaves.
    state: String,
    size: u64,
    digest: Option<String>,
    browser_download_url: String,
}

impl GitHub {
    pub fn new(owner: Option<&str>, repository: &str) -> Result<Self> {
        let set = |name| {
            env::var(name)
                .ok()
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        let owner = owner.ok_or_else(|| {
            Error::cannot_run(format!("the owner of the repository {repository} is not known"))
                .help(format!("write github:OWNER/{repository}, or set GITHUB_REPOSITORY_OWNER"))
        })?;
        let api = set("GITHUB_API_URL").unwrap_or_else(|| "https://api.github.com".to_owned());
        let releases = format!("{}/repos/{owner}/{repository}/releases", api.trim_end_matches('/'));
        Ok(Self { releases, token: set("GITHUB_TOKEN").or_else(|| set("GH_TOKEN")) })
    }

    fn call(&self, method: Method, url: Url) -> Call<'_> {
        let call = Call::new(method, url).token(self.token.as_deref());
        call.header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28")
    }

    fn url(&self, path: &str) -> Result<Url> {
        net::address(&format!("{}{path}", self.releases))
    }

    fn change(&self, method: Method, path: &str, body: &Value) -> Result<String> {
        let call = self.call(method, self.url(path)?).header("Content-Type", "application/json");
        http::text(call.send(body.to_string().as_bytes())?)
    }

    fn delete(&self, url: Url) -> Result<()> {
        self.call(Method::DELETE, url).send(b"").map(drop)
    }

    fn all<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let (mut items, mut page) = (Vec::new(), self.url(&format!("{path}?per_page=100"))?);
        loop {
            let response = self.call(Method::GET, page.clone()).send(b"")?;
            let links = net::header(&response, "link").unwrap_or_default().split(',');
            let next = links
                .filter(|link| link.contains("rel=\"next\""))
                .find_map(|link| page.join(link.split(['<', '>']).nth(1)?).ok());
            items.extend(parse::<Vec<T>>(&http::text(response)?)?);
            match next {
                None => return Ok(items),
                Some(next) if next.origin() == page.origin() && next != page => page = next,
                Some(next) => {
                    return Err(Error::cannot_run(format!(
                        "GitHub's next page is at {}",
                        net::shown(&next)
                    ))
                    .help("check GITHUB_API_URL"));
                }
            }
        }
    }

    fn files(&self, assets: Vec<Asset>) -> Files {
        let stored = |asset: Asset| {
            // Without a token, the API allows only 60 requests an hour.
            let place = match self.token {
                Some(_) => format!("{}/assets/{}", self.releases, asset.id),
                None => asset.browser_download_url,
            };
            let sha256 = asset.digest.and_then(|digest| digest.parse().ok());
            (
                asset.name,
                RemoteFile {
                    size: (asset.state == "uploaded").then_some(asset.size),
                    sha256,
                    place,
                },
            )
        };
        assets.into_iter().map(stored).collect()
    }
}

impl Store for GitHub {
    fn list(&self) -> Result<Vec<Published>> {
        let visible = self.all::<Release>("")?.into_iter().filter(|release| !release.draft);
        let published = |release: Release| Published {
            recipe: None,
            tag: release.tag_name,
            time: release.published_at.and_then(|time| time.parse().ok()).unwrap_or_default(),
            files: self.files(release.assets),
        };
        Ok(visible.map(published).collect())
    }

    fn open(&self, file: &RemoteFile, from: u64) -> Result<Transfer> {
        let call = self
            .call(Method::GET, net::address(&file.place)?)
            .header("Accept", "application/octet-stream");
        Ok(Transfer::of(call.from(from).send(b"")?, from))
    }

    fn draft(&self, manifest: &Manifest, folder: &Utf8Path) -> Result<Box<dyn Draft + '_>> {
        if self.token.is_none() {
            return Err(Error::cannot_run("GITHUB_TOKEN is not set")
                .help("set it to a token that may write the repository's contents"));
        }
        let mark = format!("<!-- crossdock {} -->", manifest.recipe);
        let notes = files::read_text(&folder.join(manifest::NOTES)).unwrap_or_default();
        // GitHub calls its only release the latest whatever it is told, unless that is a
        // prerelease.
        let mut settings = json!({
            "tag_name": manifest.tag,
            "name": manifest.tag,
            "body": format!("{notes}\n{mark}\n"),
            "prerelease": manifest.partial,
            "draft": true,
        });
        let mut own = self.all::<Release>("")?;
        own.retain(|release| release.body.as_ref().is_some_and(|body| body.contains(&mark)));
        // A fix for an older tag must not become what "latest" links lead to.
        let is_superseded = own.iter().any(|other| {
            !(other.draft || other.prerelease)
                && Precedence::of(&other.tag_name) > Precedence::of(&manifest.tag)
        });
        own.retain(|release| release.draft && release.tag_name == *manifest.tag);
        // A request that got no answer may still have made one.
        own.sort_by_key(|release| release.assets.len());
        let release = match own.pop() {
            Some(fullest) => fullest,
            None => parse(&self.change(Method::POST, "", &settings)?)?,
        };
        own.iter().try_for_each(|twin| self.delete(self.url(&format!("/{}", twin.id))?))?;
        settings["draft"] = json!(false);
        settings["make_latest"] = json!((!manifest.partial && !is_superseded).to_string());
        Ok(Box::new(GitHubDraft { github: self, release, settings }))
    }
}

impl Draft for GitHubDraft<'_> {
    fn files(&self) -> Result<Files> {
        Ok(self.github.files(self.github.all(&format!("/{}/assets", self.release.id))?))
    }

    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()> {
        let mut url = net::address(self.release.upload_url.split('{').next().unwrap_or_default())?;
        url.query_pairs_mut().append_pair("name", name);
        let asset: Asset =
            parse(&http::text(self.github.call(Method::POST, url).upload(size, content)?)?)?;
        if asset.name == name {
            return Ok(());
        }
        Err(Error::fault(format!(
            "GitHub renamed {name} to {:?}, where no consumer would find it",
            asset.name
        ))
        .help("keep the recipe's names to letters, digits and `._-`"))
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        self.github.delete(net::address(&file.place)?)
    }

    fn publish(&self) -> Result<()> {
        self.github
            .change(Method::PATCH, &format!("/{}", self.release.id), &self.settings)
            .map(drop)
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::cannot_run(error).within("GitHub's answer").help("check GITHUB_API_URL")
    })
}
