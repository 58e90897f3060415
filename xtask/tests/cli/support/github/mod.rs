//! GitHub Releases on loopback, from the REST API's description. The API, uploads and downloads
//! each have a host of their own, as they do there. Pages hold two items, unless a test asks for more.

mod api;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::server::{Request, Response, listen};

pub const TOKEN: &str = "ghs_secret0123456789";
pub const REPOSITORY: &str = "github:acme/tiny";
/// Of the assets of a release, and of the releases that paging reaches.
pub const LIMIT: usize = 1000;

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
    /// Otherwise, the tag and the assets of a published release are locked.
    pub is_mutable: bool,
    pub has_no_commit: bool,
    /// Pages are as long as a client asks, up to 100.
    pub has_long_pages: bool,
    /// Of the immutable releases that were deleted. They cannot be used again.
    spent_tags: Vec<Value>,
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
        command.env("GITHUB_API_URL", self.api()).env("GITHUB_SERVER_URL", self.api());
        command.env("GITHUB_TOKEN", TOKEN);
        command
    }
}

impl Release {
    pub fn is_visible(&self) -> bool {
        self.fields["draft"] != true
    }
}

fn document(status: u16, value: &Value) -> Response {
    Response::new(status, value.to_string()).with("Content-Type", "application/json")
}

pub fn refusal(status: u16, message: &str) -> Response {
    document(status, &json!({ "message": message }))
}
