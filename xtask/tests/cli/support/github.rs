//! GitHub Releases on loopback, from the REST API's description. The API, uploads and downloads
//! each have a host of their own, as they do there. Pages hold two items.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::server::{Request, Response, listen};

pub const TOKEN: &str = "ghs_secret0123456789";
pub const REPOSITORY: &str = "github:acme/tiny";
const PAGE: usize = 2;

pub struct Asset {
    pub id: u64,
    pub state: &'static str,
    pub bytes: Vec<u8>,
}

pub struct Release {
    pub id: u64,
    /// As they were sent, with `published_at`.
    pub fields: Value,
    pub assets: BTreeMap<String, Asset>,
}

/// Gets each request first, and may answer in the server's place.
pub type Meddler = Box<dyn FnMut(&mut State, &Request) -> Option<Response> + Send>;

#[derive(Default)]
pub struct State {
    pub releases: Vec<Release>,
    pub latest: Option<u64>,
    pub null_digests: bool,
    /// Published releases may be changed.
    pub is_mutable: bool,
    pub meddler: Option<Meddler>,
    /// `METHOD target` of each request.
    pub log: Vec<String>,
    hosts: Vec<String>,
    counter: u64,
}

pub struct GitHub(Arc<Mutex<State>>);

impl GitHub {
    pub fn start() -> Self {
        let github = Self(Arc::default());
        for _ in ["api", "uploads", "downloads"] {
            let shared = github.0.clone();
            let host = listen(move |request| {
                let mut state = shared.lock().unwrap();
                state.log.push(format!("{} {}", request.method, request.target));
                let mut meddler = state.meddler.take();
                let meddled = meddler.as_mut().and_then(|meddle| meddle(&mut state, &request));
                state.meddler = meddler;
                let mut response = meddled.unwrap_or_else(|| state.answer(&request));
                // A client that came through the proxy must go on by GitHub's own names.
                if request.target.starts_with("http://")
                    && !response.headers.is_empty()
                    && !request.target.contains("/blobs/")
                {
                    let text = String::from_utf8_lossy(&response.body)
                        .replace(&state.hosts[0], "http://api.github.localhost");
                    response.body =
                        text.replace(&state.hosts[1], "http://uploads.github.localhost").into();
                }
                response
            });
            github.state().hosts.push(host);
        }
        github
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn api(&self) -> String {
        self.state().hosts[0].clone()
    }

    pub fn serve(&self, mut command: Command) -> Command {
        command.env("GITHUB_API_URL", self.api()).env("GITHUB_TOKEN", TOKEN);
        command
    }
}

impl Release {
    pub fn is_visible(&self) -> bool {
        self.fields["draft"] != true
    }
}

impl State {
    pub fn answer(&mut self, request: &Request) -> Response {
        let url = url::Url::parse("http://host").unwrap().join(&request.target).unwrap();
        let query: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        let is_owner =
            request.headers.get("authorization").is_some_and(|value| value.ends_with(TOKEN));
        if let Some(id) = url.path().strip_prefix("/blobs/") {
            let mut assets = self.releases.iter().flat_map(|release| release.assets.values());
            return match assets.find(|asset| asset.id.to_string() == id) {
                Some(asset) if !is_owner => Response::file(&asset.bytes, request),
                _ => refusal(400, "only one way to authenticate is allowed"),
            };
        }
        // The address that a browser or apt uses.
        let public = url.path().strip_prefix("/acme/tiny/releases/download/");
        if let Some((tag, name)) = public.and_then(|rest| rest.split_once('/')) {
            let mut visible = self.releases.iter().filter(|release| release.is_visible());
            let release = visible.find(|release| release.fields["tag_name"] == tag);
            return match release.and_then(|release| release.assets.get(name)) {
                Some(asset) => Response::new(302, "")
                    .with("Location", format!("{}/blobs/{}", self.hosts[2], asset.id)),
                None => refusal(404, "Not Found"),
            };
        }
        let Some(path) = url.path().strip_prefix("/repos/acme/tiny/releases") else {
            return refusal(404, "Not Found");
        };
        if !matches!(&*request.method, "GET" | "HEAD") && !is_owner {
            return refusal(401, "Bad credentials");
        }
        let parts: Vec<&str> = path.split('/').skip(1).collect();
        let is_named = |release: &Release| match parts[..] {
            ["latest"] => self.latest == Some(release.id),
            ["tags", tag] => release.is_visible() && release.fields["tag_name"] == tag,
            ["assets", id] => release.assets.values().any(|asset| asset.id.to_string() == id),
            _ => parts.first() == Some(&&*release.id.to_string()),
        };
        let index = self
            .releases
            .iter()
            .position(|release| is_named(release) && (is_owner || release.is_visible()));
        self.counter += 1;
        match (&*request.method, &parts[..], index) {
            ("GET", [], _) => {
                let seen =
                    self.releases.iter().rev().filter(|release| is_owner || release.is_visible());
                self.page(seen.map(|release| self.show(release)).collect(), url.path(), &query)
            }
            ("POST", [], _) => {
                self.releases.push(Release {
                    id: self.counter,
                    fields: json!({ "draft": true }),
                    assets: BTreeMap::new(),
                });
                let mut fields: Value = serde_json::from_slice(&request.body).unwrap();
                fields["draft"] = json!(fields["draft"] == true);
                Response { status: 201, ..self.update(self.releases.len() - 1, fields) }
            }
            (_, _, None) => refusal(404, "Not Found"),
            ("GET", ["assets", id], _) => {
                Response::new(302, "").with("Location", format!("{}/blobs/{id}", self.hosts[2]))
            }
            ("GET", [_, "assets"], Some(index)) => {
                self.page(self.assets(&self.releases[index]), url.path(), &query)
            }
            ("GET", _, Some(index)) => document(200, &self.show(&self.releases[index])),
            (_, _, Some(index)) if self.releases[index].is_visible() && !self.is_mutable => {
                refusal(422, "Cannot change an immutable release")
            }
            ("PATCH", [_], Some(index)) => {
                self.update(index, serde_json::from_slice(&request.body).unwrap())
            }
            ("POST", [_, "assets"], Some(index)) => self.upload(index, &query["name"], request),
            ("DELETE", ["assets", id], Some(index)) => {
                self.releases[index].assets.retain(|_, asset| asset.id.to_string() != *id);
                Response::new(204, "")
            }
            ("DELETE", [_], Some(index)) => {
                self.releases.remove(index);
                Response::new(204, "")
            }
            _ => refusal(404, "Not Found"),
        }
    }

    fn update(&mut self, index: usize, mut fields: Value) -> Response {
        if fields["draft"] == false {
            if self
                .releases
                .iter()
                .any(|other| other.is_visible() && other.fields["tag_name"] == fields["tag_name"])
            {
                return refusal(422, "Validation Failed: already_exists");
            }
            fields["published_at"] =
                json!(jiff::Timestamp::from_second(self.counter as i64).unwrap().to_string());
            if fields["make_latest"] != "false" && fields["prerelease"] != true {
                self.latest = Some(self.releases[index].id);
            }
        }
        self.releases[index]
            .fields
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        document(200, &self.show(&self.releases[index]))
    }

    fn upload(&mut self, index: usize, name: &str, request: &Request) -> Response {
        if !["content-type", "content-length"]
            .iter()
            .all(|name| request.headers.contains_key(*name))
        {
            return refusal(400, "Bad Content-Length");
        }
        let name = name.replace(['~', ' '], ".");
        if self.releases[index].assets.contains_key(&name) {
            return refusal(422, "Validation Failed: already_exists");
        }
        self.releases[index].assets.insert(
            name.clone(),
            Asset { id: self.counter, state: "uploaded", bytes: request.body.clone() },
        );
        document(
            201,
            self.assets(&self.releases[index]).iter().find(|asset| asset["name"] == name).unwrap(),
        )
    }

    fn show(&self, release: &Release) -> Value {
        let mut shown = release.fields.clone();
        let path = format!("/repos/acme/tiny/releases/{}", release.id);
        shown["id"] = json!(release.id);
        shown["url"] = json!(format!("{}{path}", self.hosts[0]));
        shown["upload_url"] = json!(format!("{}{path}/assets{{?name,label}}", self.hosts[1]));
        shown["immutable"] = json!(release.is_visible());
        shown["assets"] = json!(self.assets(release));
        shown
    }

    fn assets(&self, release: &Release) -> Vec<Value> {
        let show = |(name, asset): (&String, &Asset)| {
            json!({
                "id": asset.id,
                "name": name,
                "state": asset.state,
                "size": asset.bytes.len(),
                "digest": (!self.null_digests).then(|| format!("sha256:{}", hex::encode(Sha256::digest(&asset.bytes)))),
                "url": format!("{}/repos/acme/tiny/releases/assets/{}", self.hosts[0], asset.id),
                "browser_download_url": format!("{}/blobs/{}", self.hosts[2], asset.id),
            })
        };
        release.assets.iter().map(show).collect()
    }

    fn page(&self, items: Vec<Value>, path: &str, query: &BTreeMap<String, String>) -> Response {
        let page: usize = query.get("page").map_or(1, |page| page.parse().unwrap());
        let response = document(200, &json!(items.chunks(PAGE).nth(page - 1).unwrap_or_default()));
        if page * PAGE >= items.len() {
            return response;
        }
        response.with("Link", format!("<{}{path}?page={}>; rel=\"next\"", self.hosts[0], page + 1))
    }
}

fn document(status: u16, value: &Value) -> Response {
    Response::new(status, value.to_string()).with("Content-Type", "application/json")
}

pub fn refusal(status: u16, message: &str) -> Response {
    document(status, &json!({ "message": message }))
}
