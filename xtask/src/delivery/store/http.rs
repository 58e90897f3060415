//! HTTP requests to a store. Secrets are kept out of messages, and a token is never sent to another
//! origin after a redirect.

use std::io::Read;

use ureq::http::{Method, Request, Response, StatusCode};
use ureq::{Body, SendBody};
use url::Url;

use crate::sys::error::Retry;
use crate::sys::net::{self, header};
use crate::sys::{Error, Result, cannot_run, offline, ui};

const MAX_REDIRECTS: usize = 5;

pub struct Call<'a> {
    method: Method,
    url: Url,
    token: Option<&'a str>,
    headers: Vec<(&'static str, String)>,
    /// Statuses that the caller handles.
    expected: &'static [u16],
}

impl<'a> Call<'a> {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, token: None, headers: Vec::new(), expected: &[] }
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
                && redirects < MAX_REDIRECTS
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
        if offline::is_on() {
            return Err(self
                .error("--offline forbids this request")
                .help("pass a folder to --previous"));
        }
        let mut request = Request::builder().method(&self.method).uri(self.url.as_str());
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if let Some(token) = self.token {
            if self.url.scheme() != "https" && !net::is_loopback(&self.url) {
                return Err(self.error("the token would be sent unencrypted").help("use https://"));
            }
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.body(body).map_err(|error| self.error(error))?;
        let agent = net::agent(&self.url);
        let request = agent.configure_request(request).max_redirects(0).build();
        net::classify(&self.url, agent.run(request))
            .map_err(|(error, retry)| self.error(error).help("check the network").with_retry(retry))
    }

    fn redirection(&self, response: &Response<Body>) -> Option<Url> {
        let keeps_method =
            self.method == Method::GET || matches!(response.status().as_u16(), 307 | 308);
        if !response.status().is_redirection() || !keeps_method {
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
        let mut body = Vec::new();
        let _ = response.body_mut().as_reader().take(4096).read_to_end(&mut body);
        let message = explanation(&String::from_utf8_lossy(&body));
        let error = self.error(format!("{status} {message}"));
        if let Some(retry) = net::retry_for(response, &message) {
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

    fn error(&self, cause: impl ToString) -> Error {
        let url = net::redacted(&self.url);
        let mut cause = cause.to_string();
        if let Some(token) = self.token {
            cause = cause.replace(token, "***");
        }
        cannot_run!("{} {url}: {}", self.method, ui::escape(&cause))
    }
}

pub fn text(mut response: Response<Body>) -> Result<String> {
    let read = response.body_mut().with_config().limit(super::LARGEST_DOCUMENT).read_to_string();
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
