//! The calls to GitHub's REST API.

use std::io::Read;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Method;
use url::Url;

use crate::delivery::store::http::{self, Call};
use crate::delivery::store::{Files, RemoteFile, RemoteFolder};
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
    /// The API's description lacks `starter`, which a failed upload leaves.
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
        self.token.as_ref().map(drop).ok_or_else(|| {
            Error::cannot_run("GITHUB_TOKEN is not set")
                .help("set it to a token that may write the repository's contents")
        })
    }

    /// A release needs a commit for its tag. Without one, GitHub takes a draft and every upload,
    /// and refuses only at the end.
    pub fn require_commit(&self) -> Result<()> {
        let call = self.call(Method::GET, self.url("/commits?per_page=1")?);
        if call.expecting(&[404, 409]).send(b"")?.status() != 409 {
            return Ok(());
        }
        Err(cannot_run!("the repository {} has no commit, so it can have no release", self.name)
            .help("push one, such as a README"))
    }

    /// The newest first. GitHub lists only so many, and the second value says whether that was all.
    pub fn releases(&self) -> Result<(Vec<Release>, bool)> {
        self.pages("/releases")
    }

    /// By `<id>`, `tags/<tag>` or `latest`. Only the first form finds a draft.
    pub fn release(&self, which: &str) -> Result<Option<Release>> {
        let call = self.call(Method::GET, self.url(&format!("/releases/{which}"))?);
        let response = call.expecting(&[404]).send(b"")?;
        (response.status() != 404).then(|| parse(&http::text(response)?)).transpose()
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

    pub fn download(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer> {
        let call = self.call(Method::GET, net::address(&file.place)?);
        let call = call.header("Accept", "application/octet-stream").range(from, end);
        Ok(Transfer::of(call.send(b"")?, from))
    }

    pub fn files(&self, assets: &[Asset]) -> Files {
        let stored = |asset: &Asset| {
            // Without a token, the API allows only 60 requests an hour.
            let place = match self.token {
                Some(_) => format!("{}/releases/assets/{}", self.base, asset.id),
                None => asset.browser_download_url.clone(),
            };
            let sha256 = asset.digest.as_ref().and_then(|digest| digest.parse().ok());
            let size = (asset.state == "uploaded").then_some(asset.size);
            (asset.name.clone(), RemoteFile { size, sha256, place })
        };
        assets.iter().map(stored).collect()
    }

    fn call(&self, method: Method, url: Url) -> Call<'_> {
        let call = Call::new(method, url).token(self.token.as_deref());
        call.header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28")
    }

    fn url(&self, path: &str) -> Result<Url> {
        net::address(&format!("{}{path}", self.base))
    }

    fn change(&self, method: Method, path: &str, body: &Value) -> Result<String> {
        self.require_token()?;
        let call = self.call(method, self.url(path)?).header("Content-Type", "application/json");
        http::text(call.send(body.to_string().as_bytes())?)
    }

    fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<(Vec<T>, bool)> {
        let (mut items, mut page) = (Vec::new(), self.url(&format!("{path}?per_page=100"))?);
        loop {
            let past_the_limit: &[u16] = if items.is_empty() { &[] } else { &[422] };
            let response =
                self.call(Method::GET, page.clone()).expecting(past_the_limit).send(b"")?;
            if response.status() == 422 {
                let (count, name) = (items.len(), &self.name);
                ui::warn_once(format!("GitHub lists only the newest {count} releases of {name}"));
                return Ok((items, false));
            }
            let links = net::header(&response, "link").unwrap_or_default().split(',');
            let next = links
                .filter(|link| link.contains("rel=\"next\""))
                .find_map(|link| page.join(link.split(['<', '>']).nth(1)?).ok());
            items.extend(parse::<Vec<T>>(&http::text(response)?)?);
            match next {
                None => return Ok((items, true)),
                Some(next) if next.origin() == page.origin() && next != page => page = next,
                Some(next) => {
                    return Err(cannot_run!("GitHub's next page is at {}", net::shown(&next))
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
        let mut url = net::address(self.release.upload_url.split('{').next().unwrap_or_default())?;
        url.query_pairs_mut().append_pair("name", name);
        let asset: Asset =
            parse(&http::text(self.api.call(Method::POST, url).upload(size, content)?)?)?;
        if asset.name == name {
            return Ok(());
        }
        Err(fault!("GitHub renamed {name} to {:?}, where no consumer would find it", asset.name)
            .help("keep the recipe's names to letters, digits and `._-`"))
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        self.api.call(Method::DELETE, net::address(&file.place)?).send(b"").map(drop)
    }

    fn replace(&self, name: &str, old: Option<&RemoteFile>, mut content: &[u8]) -> Result<()> {
        old.map(|old| self.remove(old)).transpose()?;
        self.put(name, content.len() as u64, &mut content)
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::cannot_run(error).within("GitHub's answer").help("check GITHUB_API_URL")
    })
}
