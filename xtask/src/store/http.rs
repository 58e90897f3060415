//! Requests to a store. Secrets stay out of messages, and a token stays with the host it is for.

use std::io::Read;
use std::time::Duration;

use jiff::Timestamp;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::{Body, SendBody};
use url::Url;

use crate::error::{Error, Result};
use crate::{net, ui};

const MOST_REDIRECTS: usize = 5;
const MOST_WAITS: usize = 10;
/// GitHub's primary limit renews each hour.
const LONGEST_WAIT: Duration = Duration::from_secs(3660);

pub struct Call<'a> {
    method: Method,
    url: Url,
    token: Option<&'a str>,
    headers: Vec<(&'static str, String)>,
}

impl<'a> Call<'a> {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, token: None, headers: Vec::new() }
    }

    pub fn token(self, token: Option<&'a str>) -> Self {
        Self { token, ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.retain(|header| header.0 != name);
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn from(self, position: u64) -> Self {
        if position == 0 { self } else { self.header("Range", format!("bytes={position}-")) }
    }

    /// Follows redirects, and waits out rate limits.
    pub fn send(mut self, body: &[u8]) -> Result<Response<Body>> {
        let (mut redirects, mut waits) = (0, 0);
        loop {
            let mut response = if self.method == Method::GET {
                self.once(SendBody::none())
            } else {
                self.once(body)
            }?;
            if let Some(next) = self.redirection(&response).filter(|_| redirects < MOST_REDIRECTS) {
                redirects += 1;
                self.token = self.token.filter(|_| next.origin() == self.url.origin());
                self.url = next;
            } else if let Some(error) = self.refusal(&mut response) {
                waits += 1;
                if !error.waited || waits == MOST_WAITS {
                    return Err(error.error);
                }
            } else {
                return Ok(response);
            }
        }
    }

    /// The body can be read only once, so any retry is the caller's.
    pub fn upload(self, size: u64, content: &mut dyn Read) -> Result<Response<Body>> {
        let call =
            self.header("Content-Type", "application/octet-stream").header("Content-Length", size);
        let mut response = call.once(SendBody::from_reader(content))?;
        call.refusal(&mut response).map_or(Ok(response), |refusal| Err(refusal.error))
    }

    fn once(&self, body: impl ureq::AsSendBody) -> Result<Response<Body>> {
        let mut request = Request::builder().method(&self.method).uri(self.url.as_str());
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if let Some(token) = self.token {
            if self.url.scheme() != "https" && !net::is_loopback(&self.url) {
                return Err(self.error("the token would travel unencrypted").help("use https://"));
            }
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.body(body).map_err(|error| self.error(error))?;
        let agent = net::agent(&self.url);
        let request =
            agent.configure_request(request).max_redirects(0).http_status_as_error(false).build();
        agent.run(request).map_err(|error| self.error(error).help("check the network").transient())
    }

    fn redirection(&self, response: &Response<Body>) -> Option<Url> {
        let keeps_method =
            self.method == Method::GET || matches!(response.status().as_u16(), 307 | 308);
        let location = header(response, "location")
            .filter(|_| response.status().is_redirection() && keeps_method)?;
        self.url
            .join(location)
            .ok()
            .filter(|next| next.scheme() == "https" || next.scheme() == self.url.scheme())
    }

    fn refusal(&self, response: &mut Response<Body>) -> Option<Refusal> {
        let status = response.status();
        if status.is_success() || status == StatusCode::RANGE_NOT_SATISFIABLE {
            return None;
        }
        let mut said = Vec::new();
        let _ = response.body_mut().as_reader().take(4096).read_to_end(&mut said);
        let said = explanation(&String::from_utf8_lossy(&said));
        let error = self.error(format!("{status} {said}"));
        let wait = matches!(status.as_u16(), 403 | 429 | 503)
            .then(|| rate_limit(response, &said))
            .flatten();
        if let Some(wait) = wait.filter(|wait| *wait <= LONGEST_WAIT) {
            ui::step("Waiting", format!("{} s for a rate limit", wait.as_secs()));
            std::thread::sleep(wait);
            return Some(Refusal {
                error: error.help("try again later").transient(),
                waited: true,
            });
        }
        let error = match status.as_u16() {
            401 | 403 => error.help("check the credentials, and that they may write there"),
            404 => error.help(
                "check the name; a private store takes credentials, and is not found without them",
            ),
            // What is there has changed, or was not what it seemed. Another look settles it.
            409 | 412 | 422 => error
                .help("if this tag was ever published there, raise the pin's `revision`")
                .transient(),
            408 | 500.. => error.help("try again later").transient(),
            _ => error,
        };
        Some(Refusal { error, waited: false })
    }

    /// The query is left out, since that of S3 is a credential.
    fn error(&self, cause: impl ToString) -> Error {
        let mut url = net::shown(&self.url);
        url.set_query(None);
        let cause = self
            .token
            .into_iter()
            .fold(cause.to_string(), |cause, token| cause.replace(token, "***"));
        Error::cannot_run(format!("{} {url}: {}", self.method, ui::escape(&cause)))
    }
}

struct Refusal {
    error: Error,
    waited: bool,
}

pub fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn text(mut response: Response<Body>) -> Result<String> {
    let read = response.body_mut().with_config().limit(super::LARGEST_DOCUMENT).read_to_string();
    read.map_err(|error| Error::cannot_run(error).within("the store's answer").transient())
}

/// GitHub's JSON, or the message of S3's XML, whose other fields repeat the credentials.
fn explanation(body: &str) -> String {
    let message = body.split_once("<Message>").and_then(|(_, rest)| rest.split_once("</Message>"));
    let text = message
        .map_or(if body.trim_start().starts_with('<') { "" } else { body }, |(message, _)| message);
    ui::one_line(text)
}

fn rate_limit(response: &Response<Body>, said: &str) -> Option<Duration> {
    let number = |name| header(response, name)?.trim().parse::<u64>().ok();
    let until_reset = || {
        let reset =
            number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
        Some(reset.saturating_sub(Timestamp::now().as_second() as u64).saturating_add(1))
    };
    // With neither header, GitHub asks for a minute.
    let unstated = || (response.status() == 429 || said.contains("rate limit")).then_some(60);
    number("retry-after").or_else(until_reset).or_else(unstated).map(Duration::from_secs)
}
