//! HTTP requests, for downloads and for stores, and the choice of which failures to retry. The
//! delays between attempts are in [`super::retry`].
//!
//! Secrets are kept out of messages, and a token is never sent to another origin after a redirect.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Body, SendBody};
use url::Url;

use super::error::{Error, Result, Retry, cannot_run};
use super::{offline, retry, ui};

/// The timeout for DNS, and again for connecting.
const REACH_LIMIT: Duration = Duration::from_secs(5);
/// The read and write timeout. It is long, because a caching proxy may fetch a whole file before it
/// sends the first byte.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);
/// The size limit of a response that is read as text.
pub(super) const TEXT_LIMIT: u64 = 64 << 20;
const MAX_STORE_REDIRECTS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// A page or a pinned file. A failure gets no remedy here, because the caller knows a better
    /// one, such as another pin set.
    Download,
    /// A request to a store's API.
    Store,
}

pub struct Call<'a> {
    purpose: Purpose,
    method: Method,
    url: Url,
    token: Option<&'a str>,
    headers: Vec<(&'static str, String)>,
    /// Statuses that the caller handles.
    expected: &'static [u16],
}

impl<'a> Call<'a> {
    fn new(purpose: Purpose, method: Method, url: Url) -> Self {
        Self { purpose, method, url, token: None, headers: Vec::new(), expected: &[] }
    }

    pub fn store(method: Method, url: Url) -> Self {
        Self::new(Purpose::Store, method, url)
    }

    pub fn download(url: &Url) -> Self {
        let call = Self::new(Purpose::Download, Method::GET, without_credentials(url));
        if url.username().is_empty() && url.password().is_none() {
            return call;
        }
        // ureq would send the user name and password without decoding their `%` escapes.
        let written = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let encoded = BASE64_STANDARD.encode(percent_decode_str(&written).collect::<Vec<u8>>());
        call.header("Authorization", format!("Basic {encoded}"))
    }

    pub fn token(self, token: Option<&'a str>) -> Self {
        Self { token, ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.retain(|header| header.0 != name);
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn expecting(self, expected: &'static [u16]) -> Self {
        Self { expected, ..self }
    }

    /// Requests a single range, because GitHub's asset host rejects a list of ranges.
    pub fn range(self, from: u64, end: Option<u64>) -> Self {
        match end {
            Some(end) => self.header("Range", format!("bytes={from}-{}", end - 1)),
            None if from > 0 => self.header("Range", format!("bytes={from}-")),
            None => self,
        }
    }

    /// Sends the request, and follows redirects.
    pub fn send(mut self, body: &[u8]) -> Result<Response<Body>> {
        let mut redirects = 0;
        loop {
            let mut response = if self.method == Method::GET {
                self.once(SendBody::none())
            } else {
                self.once(body)
            }?;
            if let Some(next) = self.redirection(&response)
                && redirects < MAX_STORE_REDIRECTS
            {
                redirects += 1;
                if next.origin() != self.url.origin() {
                    self.token = None;
                }
                self.url = next;
            } else {
                return self.status_error(&mut response).map_or(Ok(response), Err);
            }
        }
    }

    pub fn upload(self, size: u64, content: &mut dyn Read) -> Result<Response<Body>> {
        let call =
            self.header("Content-Type", "application/octet-stream").header("Content-Length", size);
        let mut response = call.once(SendBody::from_reader(content))?;
        call.status_error(&mut response).map_or(Ok(response), Err)
    }

    fn once(&self, body: impl ureq::AsSendBody) -> Result<Response<Body>> {
        if self.purpose == Purpose::Download {
            offline::forbid(redacted(&self.url))?;
        } else if offline::is_on() {
            return Err(self
                .error("--offline forbids this request")
                .help("pass a folder to --previous"));
        }
        let mut request = Request::builder().method(&self.method).uri(self.url.as_str());
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if let Some(token) = self.token {
            if self.url.scheme() != "https" && !is_loopback(&self.url) {
                return Err(self.error("the token would be sent unencrypted").help("use https://"));
            }
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.body(body).map_err(|error| self.error(error))?;
        let agent = agent(&self.url);
        let mut config = agent.configure_request(request);
        // ureq drops credentials at every redirect, but a store needs its token again on the same
        // origin. So `send` follows a store's redirects itself.
        if self.purpose == Purpose::Store {
            config = config.max_redirects(0);
        }
        classify(&self.url, agent.run(config.build())).map_err(|(cause, retry)| {
            let error = self.error(cause).with_retry(retry);
            match self.purpose {
                Purpose::Download => error,
                Purpose::Store => error.help("check the network"),
            }
        })
    }

    fn redirection(&self, response: &Response<Body>) -> Option<Url> {
        let keeps_method =
            self.method == Method::GET || matches!(response.status().as_u16(), 307 | 308);
        if self.purpose != Purpose::Store || !response.status().is_redirection() || !keeps_method {
            return None;
        }
        let location = header(response, "location")?;
        self.url
            .join(location)
            .ok()
            .filter(|next| next.scheme() == "https" || next.scheme() == self.url.scheme())
    }

    fn status_error(&self, response: &mut Response<Body>) -> Option<Error> {
        let status = response.status();
        if status.is_success()
            || status == StatusCode::RANGE_NOT_SATISFIABLE
            || self.expected.contains(&status.as_u16())
        {
            return None;
        }
        if self.purpose == Purpose::Download {
            return Some(self.error(status).with_retry(retry_for(response, "")));
        }
        let mut body = Vec::new();
        let _ = response.body_mut().as_reader().take(4096).read_to_end(&mut body);
        let message = explanation(&String::from_utf8_lossy(&body));
        let error = self.error(format!("{status} {message}"));
        if let Some(retry) = retry_for(response, &message) {
            return Some(error.help("try again later").with_retry(retry));
        }
        Some(match status.as_u16() {
            401 | 403 => error.help("check the credentials, and that they have write access"),
            404 => error.help("check the name; a private store is not found without credentials"),
            // The store has changed since it was listed. A retry lists it again.
            409 | 412 | 422 => error
                .help("if this tag was ever published there, raise the pin's `revision`")
                .with_retry(Retry::ForSeconds),
            _ => error,
        })
    }

    fn error(&self, cause: impl Display) -> Error {
        if self.purpose == Purpose::Download {
            return fetch_error(&self.url, cause);
        }
        let url = redacted(&self.url);
        let mut cause = cause.to_string();
        if let Some(token) = self.token {
            cause = cause.replace(token, "***");
        }
        cannot_run!("{} {url}: {}", self.method, ui::escape(&cause))
    }
}

/// Reads the body of a store's response.
pub fn text(mut response: Response<Body>) -> Result<String> {
    let read = response.body_mut().with_config().limit(TEXT_LIMIT).read_to_string();
    read.map_err(|error| {
        Error::cannot_run(error).within("the store's response").with_retry(Retry::ForMinutes)
    })
}

/// Extracts the error text: all of GitHub's JSON, but only the message of S3's XML, whose other
/// fields repeat the credentials.
fn explanation(body: &str) -> String {
    let message = body.split_once("<Message>").and_then(|(_, rest)| rest.split_once("</Message>"));
    let text = match message {
        Some((message, _)) => message,
        None if body.trim_start().starts_with('<') => "",
        None => body,
    };
    ui::one_line(text)
}

/// The URL in a form that is safe to print: no credentials, and no query, which may hold a token.
pub fn redacted(url: &Url) -> Url {
    let mut url = without_credentials(url);
    url.set_query(None);
    url
}

fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
    url
}

pub(super) fn fetch_error(url: &Url, cause: impl Display) -> Error {
    cannot_run!("cannot fetch {}: {cause}", redacted(url))
}

#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and builds in seconds")]
fn agent(url: &Url) -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build();
    ureq::Agent::config_builder()
        .tls_config(tls)
        .proxy(if is_loopback(url) { None } else { ureq::Proxy::try_from_env() })
        .user_agent(concat!("crossdock/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .timeout_global(retry::request_limit())
        .timeout_resolve(Some(REACH_LIMIT))
        .timeout_connect(Some(REACH_LIMIT))
        .timeout_per_read(Some(SILENCE_LIMIT))
        .timeout_per_write(Some(SILENCE_LIMIT))
        .build()
        .new_agent()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}

/// The hosts that have answered this process.
static REACHED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

/// Attaches a retry hint to a failed request. A host that has never answered is probably misspelt
/// or outside this network, so it is retried for seconds only.
fn classify(
    url: &Url,
    outcome: Result<Response<Body>, ureq::Error>,
) -> Result<Response<Body>, (ureq::Error, Retry)> {
    let host = url.origin().ascii_serialization();
    let mut reached = REACHED.lock().unwrap_or_else(PoisonError::into_inner);
    let was_dropped = |error: &ureq::Error| {
        use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        matches!(error, ureq::Error::Io(error) if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof))
    };
    match outcome {
        Ok(response) => {
            reached.insert(host);
            Ok(response)
        }
        Err(error) if reached.contains(&host) || was_dropped(&error) => {
            Err((error, Retry::ForMinutes))
        }
        Err(error) => Err((error, Retry::ForSeconds)),
    }
}

/// The retry hint for an error response, or `None` if the failure is permanent.
fn retry_for(response: &Response<Body>, body: &str) -> Option<Retry> {
    let number = |name| header(response, name)?.trim().parse::<u64>().ok();
    let seconds_until = |second: i64| {
        u64::try_from(second.saturating_sub(Timestamp::now().as_second())).unwrap_or(0) + 1
    };
    let date = || {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        Some(seconds_until(
            parser.parse_timestamp(header(response, "retry-after")?).ok()?.as_second(),
        ))
    };
    let reset = || {
        if number("x-ratelimit-remaining") != Some(0) {
            return None;
        }
        Some(seconds_until(number("x-ratelimit-reset")?.try_into().ok()?))
    };
    // GitHub asks clients to wait a minute if it sends neither header.
    let unstated = || body.contains("rate limit").then_some(60);
    let stated = number("retry-after").or_else(date).or_else(reset).or_else(unstated);
    match (response.status().as_u16(), stated) {
        (403 | 408 | 429 | 500.., Some(seconds)) => {
            Some(Retry::After(Duration::from_secs(seconds)))
        }
        (501 | 505, _) => None,
        (408 | 429 | 500.., _) => Some(Retry::ForMinutes),
        _ => None,
    }
}
