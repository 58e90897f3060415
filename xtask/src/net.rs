//! HTTP: small pages, and downloads that resume.

use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::Duration;

use camino::Utf8Path;
use fs_err as fs;
use ureq::ResponseExt;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use crate::error::{Error, Result};
use crate::types::Size;
use crate::ui::{self, Progress};

/// How long a host may take to be found, and then to accept a connection.
const REACH_LIMIT: Duration = Duration::from_secs(5);
/// A cache may fetch a whole file before it answers.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);
const PAGE_LIMIT: u64 = 64 << 20;
/// Broken transfers that are resumed, in one run.
const RESUMES: usize = 5;

#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and builds in seconds")]
pub fn agent(url: &Url) -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build();
    ureq::Agent::config_builder()
        .tls_config(tls)
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_loopback(url)))
        .user_agent(concat!("crossdock/", env!("CARGO_PKG_VERSION")))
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

pub fn address(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| {
        Error::cannot_run(format!("{text:?} is not a URL: {error}"))
            .help("write it in full, with https://")
    })
}

/// The address as it may be shown: without a password.
pub fn shown(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
    url
}

fn unreachable(url: &Url, cause: impl std::fmt::Display) -> Error {
    Error::cannot_run(format!("cannot fetch {}: {cause}", shown(url)))
}

/// An HTML page, and the address that its links are relative to.
pub fn page(url: &Url) -> Result<(Url, String)> {
    // pip and uv read an index in a folder so.
    if let Some(folder) = url.to_file_path().ok().filter(|_| url.scheme() == "file") {
        return Ok((url.clone(), fs::read_to_string(folder.join("index.html"))?));
    }
    let request = agent(url).get(url.as_str()).header("Accept", "text/html");
    let mut response = request.call().map_err(|error| unreachable(url, error))?;
    let base = Url::parse(&response.get_uri().to_string()).unwrap_or_else(|_| url.clone());
    let text = response.body_mut().with_config().limit(PAGE_LIMIT).read_to_string();
    Ok((base, text.map_err(|error| unreachable(url, error))?))
}

/// Completes `file`, which may hold the start of the download already.
pub fn download(url: &Url, file: &Utf8Path) -> Result<()> {
    if url.scheme() == "file" {
        let path = url.to_file_path().map_err(|()| unreachable(url, "not a local path"))?;
        return fs::copy(path, file).map(drop).map_err(|error| unreachable(url, error));
    }
    resume(file, |from| {
        let mut request = agent(url).get(url.as_str());
        if from > 0 {
            request = request.header("Range", format!("bytes={from}-"));
        }
        match request.call() {
            Err(ureq::Error::StatusCode(416)) if from > 0 => Ok(Transfer::nothing(from)),
            other => Ok(Transfer::of(other.map_err(|error| unreachable(url, error))?, from)),
        }
    })
}

/// The bytes of a file, from `start` on.
pub struct Transfer {
    pub start: u64,
    pub total: Option<u64>,
    pub body: Box<dyn Read>,
}

impl Transfer {
    /// The answer to a request for the bytes from `from` on, which a server may ignore.
    pub fn of(response: ureq::http::Response<ureq::Body>, from: u64) -> Self {
        let start = match response.status().as_u16() {
            206 => from,
            416 => return Self::nothing(from),
            _ => 0,
        };
        let total = response.body().content_length().map(|rest| start + rest);
        Self { start, total, body: Box::new(response.into_body().into_reader()) }
    }

    /// Nothing lies past our end. The digest will tell whether we have the right bytes.
    fn nothing(start: u64) -> Self {
        Self { start, total: None, body: Box::new(std::io::empty()) }
    }

    /// So that a server cannot fill the disk.
    pub fn up_to(self, size: u64) -> Self {
        Self {
            total: Some(size),
            body: Box::new(self.body.take(size.saturating_sub(self.start))),
            ..self
        }
    }
}

/// Completes `path` with what `open` gives from a position on, again if that breaks off.
pub fn resume(path: &Utf8Path, open: impl Fn(u64) -> Result<Transfer>) -> Result<()> {
    let mut file = fs::OpenOptions::new().create(true).truncate(false).write(true).open(path)?;
    let mut resumes = 0;
    while let Some(cause) = receive(open(file.seek(SeekFrom::End(0))?)?, &mut file)? {
        resumes += 1;
        if resumes > RESUMES {
            return Err(Error::cannot_run(format!("the download keeps breaking off: {cause}"))
                .help("check the network; the same command resumes it"));
        }
        ui::warn(format!("the download broke off ({cause}); resuming"));
    }
    Ok(())
}

/// Returns the cause if the transfer broke off.
fn receive(mut transfer: Transfer, file: &mut fs::File) -> Result<Option<std::io::Error>> {
    file.set_len(transfer.start)?;
    let mut have = file.seek(SeekFrom::End(0))?;
    let mut progress = Progress::new("Downloading");
    let mut buffer = vec![0; 1 << 18];
    loop {
        match transfer.body.read(&mut buffer) {
            Ok(0) => return Ok(None),
            Ok(count) => {
                file.write_all(&buffer[..count])?;
                have += count as u64;
                progress.set(have, transfer.total.unwrap_or(0), Size(have));
            }
            Err(error) => return Ok(Some(error)),
        }
    }
}
