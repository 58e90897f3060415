//! A client for GitHub's REST API.

use std::io::Read;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Method;
use url::Url;

use crate::delivery::store::{Files, RemoteFile, RemoteFolder};
use crate::sys::http::{self, Call};
use crate::sys::net::{self, Transfer};
use crate::sys::{Error, Result, cannot_run, fault, ui, variable};

pub struct Api {
    /// `<owner>/<repository>`
    pub name: String,
    /// `…/repos/<owner>/<repository>`
    base: String,
    token: Option<String>,
}

#[derive(Deserialize)]
pub struct Release {
    pub id: u64,
    pub tag_name: String,
    pub draft: bool,
    #[serde(default)]
    pub prerelease: bool,
    #[serde(default)]
    pub immutable: bool,
    pub body: Option<String>,
    pub published_at: Option<String>,
    upload_url: String,
    pub assets: Vec<Asset>,
}

#[derive(Deserialize)]
pub struct Asset {
    id: u64,
    name: String,
    /// A failed upload leaves the state `starter`, which the API's schema does not list.
    state: String,
    size: u64,
    digest: Option<String>,
    browser_download_url: String,
}

/// The assets of one release.
pub struct Assets<'a> {
    pub api: &'a Api,
    pub release: Release,
}

impl Api {
    pub fn new(owner: &str, repository: &str, token_variables: &[&str]) -> Self {
        let set = |name| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let host = set("GITHUB_API_URL").unwrap_or_else(|| "https://api.github.com".to_owned());
        let name = format!("{owner}/{repository}");
        let base = format!("{}/repos/{name}", host.trim_end_matches('/'));
        Self { name, base, token: token_variables.iter().copied().find_map(set) }
    }

    pub fn require_token(&self) -> Result<()> {
        if self.token.is_none() {
            return Err(Error::cannot_run("GITHUB_TOKEN is not set")
                .help("set it to a token with write access to the repository's contents"));
        }
        Ok(())
    }

    /// A release's tag needs a commit. In an empty repository, GitHub accepts the draft and every
    /// upload, and fails only when the draft is published.
    pub fn require_commit(&self) -> Result<()> {
        let call = self.call(Method::GET, self.url("/commits?per_page=1")?);
        if call.expecting(&[404, 409]).send(b"")?.status() != 409 {
            return Ok(());
        }
        Err(cannot_run!("the repository {} has no commit, so it cannot have releases", self.name)
            .help("push a commit, such as one that adds a README"))
    }

    /// Lists the releases, newest first. GitHub truncates a long list, and the second value is true
    /// if this one is complete.
    pub fn releases(&self) -> Result<(Vec<Release>, bool)> {
        self.pages("/releases")
    }

    /// Looks up a release by `<id>`, `tags/<tag>` or `latest`. Only the first form finds a draft.
    pub fn release(&self, which: &str) -> Result<Option<Release>> {
        let call = self.call(Method::GET, self.url(&format!("/releases/{which}"))?);
        let response = call.expecting(&[404]).send(b"")?;
        if response.status() == 404 {
            return Ok(None);
        }
        parse(&http::text(response)?).map(Some)
    }

    pub fn create(&self, settings: &Value) -> Result<Release> {
        parse(&self.change(Method::POST, "/releases", settings)?)
    }

    pub fn update(&self, id: u64, settings: &Value) -> Result<()> {
        self.change(Method::PATCH, &format!("/releases/{id}"), settings).map(drop)
    }

    pub fn delete(&self, id: impl std::fmt::Display) -> Result<()> {
        let call = self.call(Method::DELETE, self.url(&format!("/releases/{id}"))?);
        call.send(b"").map(drop)
    }

    pub fn delete_if_there(&self, id: &str) -> Result<()> {
        let call = self.call(Method::DELETE, self.url(&format!("/releases/{id}"))?);
        call.expecting(&[404]).send(b"").map(drop)
    }

    /// A deleted release leaves its tag. A rule of the repository may protect that.
    pub fn delete_tag(&self, tag: &str) -> Result<()> {
        let call = self.call(Method::DELETE, self.url(&format!("/git/refs/tags/{tag}"))?);
        call.expecting(&[404, 422]).send(b"").map(drop)
    }

    pub fn download(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer> {
        let call = self.call(Method::GET, net::parse_url(&file.location)?);
        let call = call.header("Accept", "application/octet-stream").range(from, end);
        Ok(Transfer::of(call.send(b"")?, from))
    }

    pub fn files(&self, assets: &[Asset]) -> Files {
        let stored = |asset: &Asset| {
            // Without a token, the API allows only 60 requests an hour.
            let location = match self.token {
                Some(_) => format!("{}/releases/assets/{}", self.base, asset.id),
                None => asset.browser_download_url.clone(),
            };
            let sha256 = asset.digest.as_ref().and_then(|digest| digest.parse().ok());
            let size = if asset.state == "uploaded" { Some(asset.size) } else { None };
            (asset.name.clone(), RemoteFile { size, sha256, location })
        };
        assets.iter().map(stored).collect()
    }

    fn call(&self, method: Method, url: Url) -> Call<'_> {
        let call = Call::store(method, url).token(self.token.as_deref());
        call.header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28")
    }

    fn url(&self, path: &str) -> Result<Url> {
        net::parse_url(&format!("{}{path}", self.base))
    }

    fn change(&self, method: Method, path: &str, body: &Value) -> Result<String> {
        self.require_token()?;
        let call = self.call(method, self.url(path)?).header("Content-Type", "application/json");
        http::text(call.send(body.to_string().as_bytes())?)
    }

    fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<(Vec<T>, bool)> {
        let mut items = Vec::new();
        let mut page = self.url(&format!("{path}?per_page=100"))?;
        loop {
            let past_the_limit: &[u16] = if items.is_empty() { &[] } else { &[422] };
            let response =
                self.call(Method::GET, page.clone()).expecting(past_the_limit).send(b"")?;
            if response.status() == 422 {
                let count = items.len();
                let name = &self.name;
                ui::warn_once(format!("GitHub lists only the newest {count} releases of {name}"));
                return Ok((items, false));
            }
            let links = http::header(&response, "link").unwrap_or_default().split(',');
            let next = links
                .filter(|link| link.contains("rel=\"next\""))
                .find_map(|link| page.join(link.split(['<', '>']).nth(1)?).ok());
            items.extend(parse::<Vec<T>>(&http::text(response)?)?);
            match next {
                None => return Ok((items, true)),
                Some(next) if next.origin() == page.origin() && next != page => page = next,
                Some(next) => {
                    return Err(cannot_run!(
                        "GitHub's link to the next page is invalid: {}",
                        net::redacted(&next)
                    )
                    .help("check GITHUB_API_URL"));
                }
            }
        }
    }
}

impl RemoteFolder for Assets<'_> {
    fn files(&self) -> Result<Files> {
        let (assets, _) = self.api.pages(&format!("/releases/{}/assets", self.release.id))?;
        Ok(self.api.files(&assets))
    }

    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()> {
        let mut url =
            net::parse_url(self.release.upload_url.split('{').next().unwrap_or_default())?;
        url.query_pairs_mut().append_pair("name", name);
        let asset: Asset =
            parse(&http::text(self.api.call(Method::POST, url).upload(size, content)?)?)?;
        if asset.name == name {
            return Ok(());
        }
        Err(fault!("GitHub renamed {name} to {:?}, so installers would not find it", asset.name)
            .help("use only letters, digits and `._-` in the recipe's file names"))
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        self.api.call(Method::DELETE, net::parse_url(&file.location)?).send(b"").map(drop)
    }

    fn replace(&self, name: &str, old: Option<&RemoteFile>, mut content: &[u8]) -> Result<()> {
        if let Some(old) = old {
            self.remove(old)?;
        }
        // GitHub refuses an empty file. apt does not fetch an index that Release lists as empty.
        if content.is_empty() {
            return Ok(());
        }
        self.put(name, content.len() as u64, &mut content)
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::cannot_run(error).within("GitHub's response").help("check GITHUB_API_URL")
    })
}
