//! HTTP: fetching pages, downloads that resume, and deciding which failures to retry. The delays
//! between attempts are in [`super::retry`].

use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use camino::Utf8Path;
use fs_err as fs;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Body, ResponseExt};
use url::Url;

use super::error::{Error, Result, Retry, cannot_run};
use super::offline;
use super::retry::{self, Backoff, retrying};
use super::types::Size;
use super::ui::Progress;

/// The timeout for DNS, and again for connecting.
const REACH_LIMIT: Duration = Duration::from_secs(5);
/// The read and write timeout. It is long, because a caching proxy may fetch a whole file before it
/// sends the first byte.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);
const PAGE_LIMIT: u64 = 64 << 20;
/// Smaller downloads show no progress, which would only fill the log.
const SMALLEST_WITH_PROGRESS: u64 = 8 << 20;

#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and builds in seconds")]
pub fn agent(url: &Url) -> ureq::Agent {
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

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}

pub fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| {
        cannot_run!("{text:?} is not a URL: {error}").help("write it in full, with https://")
    })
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

fn fetch_error(url: &Url, cause: impl std::fmt::Display) -> Error {
    cannot_run!("cannot fetch {}: {cause}", redacted(url))
}

/// Fetches an HTML page. Returns the base URL for its links, and its text.
pub fn page(url: &Url) -> Result<(Url, String)> {
    // pip and uv read a package index in a local folder in the same way.
    if url.scheme() == "file"
        && let Ok(folder) = url.to_file_path()
    {
        return Ok((url.clone(), fs::read_to_string(folder.join("index.html"))?));
    }
    retrying(|| {
        let mut response = get(url, Some(("Accept", "text/html".to_owned())))?;
        let base = Url::parse(&response.get_uri().to_string()).unwrap_or_else(|_| url.clone());
        let text = response.body_mut().with_config().limit(PAGE_LIMIT).read_to_string();
        Ok((base, text.map_err(|error| fetch_error(url, error).with_retry(Retry::ForMinutes))?))
    })
}

fn get(url: &Url, header: Option<(&str, String)>) -> Result<Response<Body>> {
    offline::forbid(redacted(url))?;
    let mut request = agent(url).get(without_credentials(url).as_str());
    // ureq would send the user name and password without decoding their `%` escapes.
    if !url.username().is_empty() || url.password().is_some() {
        let written = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let encoded = BASE64_STANDARD.encode(percent_decode_str(&written).collect::<Vec<u8>>());
        request = request.header("Authorization", format!("Basic {encoded}"));
    }
    if let Some((name, value)) = header {
        request = request.header(name, value);
    }
    let response = classify(url, request.call())
        .map_err(|(error, retry)| fetch_error(url, error).with_retry(retry))?;
    match response.status() {
        status if status.is_success() || status == StatusCode::RANGE_NOT_SATISFIABLE => {
            Ok(response)
        }
        status => Err(fetch_error(url, status).with_retry(retry_for(&response, ""))),
    }
}

/// Downloads `url` to `file`, and resumes if the file already has the first bytes.
pub fn download(url: &Url, file: &Utf8Path) -> Result<()> {
    if url.scheme() == "file" {
        let path = url.to_file_path().map_err(|()| fetch_error(url, "not a local path"))?;
        return fs::copy(path, file).map(drop).map_err(|error| fetch_error(url, error));
    }
    resume(file, |from| {
        let range = if from > 0 { Some(("Range", format!("bytes={from}-"))) } else { None };
        Ok(Transfer::of(get(url, range)?, from))
    })
}

/// A response body that holds a file's bytes from the offset `start` on.
pub struct Transfer {
    pub start: u64,
    pub total: Option<u64>,
    pub body: Box<dyn Read>,
}

impl Transfer {
    /// Wraps the response to a range request that began at `from`. A server may ignore the range
    /// and send the whole file.
    pub fn of(response: Response<Body>, from: u64) -> Self {
        let start = match response.status().as_u16() {
            206 => from,
            416 => return Self::nothing(from),
            _ => 0,
        };
        let total = response.body().content_length().map(|rest| start + rest);
        Self { start, total, body: Box::new(response.into_body().into_reader()) }
    }

    /// An empty transfer, for when the local file is already full length. The digest check that
    /// follows shows whether its bytes are right.
    pub fn nothing(start: u64) -> Self {
        Self { start, total: None, body: Box::new(std::io::empty()) }
    }

    /// Stops at `size` bytes, so that a server cannot fill the disk.
    pub fn up_to(self, size: u64) -> Self {
        Self {
            total: Some(size),
            body: Box::new(self.body.take(size.saturating_sub(self.start))),
            ..self
        }
    }
}

/// Appends the rest of a download to `path`, and retries if it is interrupted. `open` starts a
/// transfer at the given offset.
pub fn resume(path: &Utf8Path, open: impl Fn(u64) -> Result<Transfer>) -> Result<()> {
    let mut file = fs::OpenOptions::new().create(true).truncate(false).write(true).open(path)?;
    let mut backoff = Backoff::new()?;
    let mut furthest = file.seek(SeekFrom::End(0))?;
    loop {
        let opened = open(file.seek(SeekFrom::End(0))?);
        let Err(error) = opened.and_then(|transfer| receive(transfer, &mut file)) else {
            return Ok(());
        };
        // Reset the backoff whenever an attempt made progress, so that a large download can finish
        // on an unreliable connection.
        let reached = file.seek(SeekFrom::End(0))?;
        if reached > furthest {
            backoff = Backoff::new()?;
            furthest = reached;
        }
        backoff.wait(error)?;
    }
}

fn receive(mut transfer: Transfer, file: &mut fs::File) -> Result<()> {
    file.set_len(transfer.start)?;
    let mut received = file.seek(SeekFrom::End(0))?;
    let is_large = transfer.total.is_none_or(|total| total >= SMALLEST_WITH_PROGRESS);
    let mut progress = is_large.then(|| Progress::new("Downloading"));
    let mut buffer = vec![0; 1 << 18];
    loop {
        match transfer.body.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => {
                file.write_all(&buffer[..count])?;
                received += count as u64;
                if let Some(progress) = &mut progress {
                    progress.set(received, transfer.total.unwrap_or(0), Size(received));
                }
            }
            Err(error) => {
                return Err(cannot_run!("the connection was lost during the download: {error}")
                    .help("check the network; the same command resumes it")
                    .with_retry(Retry::ForMinutes));
            }
        }
    }
}

/// The hosts that have answered this process.
static REACHED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

/// Attaches a retry hint to a failed request. A host that has never answered is probably misspelt
/// or outside this network, so it is retried for seconds only.
pub fn classify(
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
pub fn retry_for(response: &Response<Body>, body: &str) -> Option<Retry> {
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
