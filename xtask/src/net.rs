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

#[expect(
    deprecated,
    reason = "ring builds in seconds, and what we download is public and checked by digest"
)]
fn agent() -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build();
    ureq::Agent::config_builder()
        .tls_config(tls)
        .user_agent(concat!("crossdock/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(REACH_LIMIT))
        .timeout_connect(Some(REACH_LIMIT))
        .timeout_per_read(Some(SILENCE_LIMIT))
        .build()
        .new_agent()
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
    let request = agent().get(url.as_str()).header("Accept", "text/html");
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
    let mut file = fs::OpenOptions::new().create(true).truncate(false).write(true).open(file)?;
    let mut resumes = 0;
    while let Some(cause) = transfer(url, &mut file)? {
        resumes += 1;
        if resumes > RESUMES {
            return Err(unreachable(url, cause));
        }
        ui::warn(format!("the download broke off ({cause}); resuming"));
    }
    Ok(())
}

/// One request. Returns the cause if the transfer broke off and another is worth trying.
fn transfer(url: &Url, file: &mut fs::File) -> Result<Option<std::io::Error>> {
    let mut have = file.seek(SeekFrom::End(0))?;
    let mut request = agent().get(url.as_str());
    if have > 0 {
        request = request.header("Range", format!("bytes={have}-"));
    }
    let response = match request.call() {
        // Nothing lies past our end. The digest will tell whether we have the right bytes.
        Err(ureq::Error::StatusCode(416)) if have > 0 => return Ok(None),
        other => other.map_err(|error| unreachable(url, error))?,
    };
    if response.status() != 206 {
        file.set_len(0)?;
        have = file.seek(SeekFrom::Start(0))?;
    }
    let total = response.body().content_length().map_or(0, |rest| have + rest);
    let mut body = response.into_body().into_reader();
    let mut progress = Progress::new("Downloading");
    let mut buffer = vec![0; 1 << 18];
    loop {
        match body.read(&mut buffer) {
            Ok(0) => return Ok(None),
            Ok(count) => {
                file.write_all(&buffer[..count])?;
                have += count as u64;
                progress.set(have, total, Size(have));
            }
            Err(error) => return Ok(Some(error)),
        }
    }
}
