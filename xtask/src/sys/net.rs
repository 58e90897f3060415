//! Fetches pages, and downloads files so that an interrupted transfer resumes. The requests
//! themselves are in [`super::http`].

use std::io::{Read, Seek, SeekFrom, Write};

use camino::Utf8Path;
use fs_err as fs;
use ureq::http::Response;
use ureq::{Body, ResponseExt};
use url::Url;

use super::error::{Result, Retry, cannot_run};
pub use super::http::redacted;
use super::http::{Call, TEXT_LIMIT, fetch_error};
use super::retry::{Backoff, retrying};
use super::types::Size;
use super::ui::Progress;

/// Smaller downloads show no progress, which would only fill the log.
const SMALLEST_WITH_PROGRESS: u64 = 8 << 20;

pub fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| {
        cannot_run!("{text:?} is not a URL: {error}").help("write it in full, with https://")
    })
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
        let mut response = Call::download(url).header("Accept", "text/html").send(b"")?;
        let base = Url::parse(&response.get_uri().to_string()).unwrap_or_else(|_| url.clone());
        let text = response.body_mut().with_config().limit(TEXT_LIMIT).read_to_string();
        Ok((base, text.map_err(|error| fetch_error(url, error).with_retry(Retry::ForMinutes))?))
    })
}

/// Downloads `url` to `file`, and resumes if the file already has the first bytes.
pub fn download(url: &Url, file: &Utf8Path) -> Result<()> {
    if url.scheme() == "file" {
        let path = url.to_file_path().map_err(|()| fetch_error(url, "not a local path"))?;
        return fs::copy(path, file).map(drop).map_err(|error| fetch_error(url, error));
    }
    resume(file, |from| Ok(Transfer::of(Call::download(url).range(from, None).send(b"")?, from)))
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
