//! What the double answers to each request.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Asset, LIMIT, Release, State, TOKEN, document, refusal};
use crate::support::server::{Request, Response};

impl State {
    /// As if the repository were new.
    pub fn clear(&mut self) {
        (self.releases, self.spent_tags, self.latest) = (Vec::new(), Vec::new(), None);
    }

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
            return match release.and_then(|release| {
                release.assets.get(&*percent_encoding::percent_decode_str(name).decode_utf8_lossy())
            }) {
                Some(asset) => Response::new(302, "")
                    .with("Location", format!("{}/blobs/{}", self.hosts[2], asset.id)),
                None => refusal(404, "Not Found"),
            };
        }
        if url.path() == "/repos/acme/tiny/commits" {
            return match self.has_no_commit {
                true => refusal(409, "Git Repository is empty."),
                false => document(200, &json!([{}])),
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
            ["latest"] => release.is_visible() && self.latest == Some(release.id),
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
                let response = self.update(self.releases.len() - 1, fields);
                if response.status == 200 {
                    return Response { status: 201, ..response };
                }
                self.releases.pop();
                response
            }
            (_, _, None) => refusal(404, "Not Found"),
            ("GET", ["assets", id], _) => {
                Response::new(302, "").with("Location", format!("{}/blobs/{id}", self.hosts[2]))
            }
            ("GET", [_, "assets"], Some(index)) => {
                self.page(self.assets(&self.releases[index]), url.path(), &query)
            }
            ("GET", _, Some(index)) => document(200, &self.show(&self.releases[index])),
            ("PATCH", [_], Some(index)) => {
                self.update(index, serde_json::from_slice(&request.body).unwrap())
            }
            ("DELETE", [_], Some(index)) => {
                let deleted = self.releases.remove(index);
                if self.is_locked(&deleted) {
                    self.spent_tags.push(deleted.fields["tag_name"].clone());
                }
                Response::new(204, "")
            }
            (_, _, Some(index)) if self.is_locked(&self.releases[index]) => {
                refusal(422, "Cannot change an immutable release")
            }
            ("POST", [_, "assets"], Some(index)) => self.upload(index, &query["name"], request),
            ("DELETE", ["assets", id], Some(index)) => {
                self.releases[index].assets.retain(|_, asset| asset.id.to_string() != *id);
                Response::new(204, "")
            }

            _ => refusal(404, "Not Found"),
        }
    }

    fn is_locked(&self, release: &Release) -> bool {
        release.is_visible() && !self.is_mutable
    }

    /// Adds a published release that another tool made.
    pub fn add_release(&mut self, tag: &str) {
        self.counter += 1;
        let fields = json!({ "tag_name": tag, "draft": false });
        self.releases.push(Release { id: self.counter, fields, assets: BTreeMap::new() });
    }

    fn update(&mut self, index: usize, mut fields: Value) -> Response {
        let release = &self.releases[index];
        let changes = |name: &str| fields.get(name).is_some_and(|new| *new != release.fields[name]);
        if self.is_locked(release) && (changes("draft") || changes("tag_name")) {
            return refusal(422, "Cannot change an immutable release");
        }
        let is_published_now = !release.is_visible() && fields["draft"] == false;
        if is_published_now {
            let visible = self.releases.iter().filter(|other| other.is_visible());
            let mut taken = visible.map(|other| &other.fields["tag_name"]).chain(&self.spent_tags);
            if taken.any(|tag| *tag == fields["tag_name"]) {
                return refusal(422, "Validation Failed: already_exists");
            }
            if self.has_no_commit {
                return refusal(422, "Validation Failed: Repository is empty.");
            }
            fields["published_at"] =
                json!(jiff::Timestamp::from_second(self.counter as i64).unwrap().to_string());
        }
        let asks_to_be_latest =
            fields.get("make_latest").map_or(is_published_now, |wish| wish == "true");
        if asks_to_be_latest && fields["prerelease"] != true {
            self.latest = Some(release.id);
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
        if request.body.is_empty() {
            return refusal(422, "Validation Failed: size must be greater than or equal to 1");
        }
        if self.releases[index].assets.len() >= LIMIT {
            return refusal(
                422,
                "Validation Failed: file_count limited to 1000 assets per release",
            );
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
        shown["immutable"] = json!(self.is_locked(release));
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
        let asked = query.get("per_page").map_or(30, |size| size.parse().unwrap());
        let size = asked.min(if self.has_long_pages { 100 } else { 2 });
        if page * size > LIMIT {
            return refusal(422, "Only the first 1000 results are available.");
        }
        let response = document(200, &json!(items.chunks(size).nth(page - 1).unwrap_or_default()));
        if page * size >= items.len() {
            return response;
        }
        let next = format!("{}{path}?per_page={size}&page={}", self.hosts[0], page + 1);
        response.with("Link", format!("<{next}>; rel=\"next\""))
    }
}
