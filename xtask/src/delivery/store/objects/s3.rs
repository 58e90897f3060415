//! The backend of an S3 store, which uses the objects under one prefix of a bucket.

use std::io::Read;
use std::time::Duration;

use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::Method;
use url::Url;

use super::backend::{Object, Objects};
use crate::delivery::store::{RemoteFile, lease};
use crate::sys::http::{self, Call};
use crate::sys::net::{self, Transfer};
use crate::sys::{Error, Result, ui, variable};

/// How long a presigned URL stays valid.
const VALIDITY: Duration = Duration::from_secs(900);
const LOCKS: &str = ".locks/";

pub struct S3 {
    bucket: Bucket,
    /// Empty, or ends with a slash.
    prefix: String,
    credentials: Option<Credentials>,
}

impl S3 {
    pub fn new(location: &str) -> Result<Self> {
        let first = |names: [&str; 2]| names.into_iter().find_map(variable);
        let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
        let region =
            first(["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or_else(|| "us-east-1".to_owned());
        let endpoint = first(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]);
        // AWS's certificate does not cover a bucket with a dot in its name.
        let style = if endpoint.is_some() || name.contains('.') {
            UrlStyle::Path
        } else {
            UrlStyle::VirtualHost
        };
        let endpoint = net::parse_url(
            &endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")),
        )?;
        let bucket = Bucket::new(endpoint, style, name.to_owned(), region).map_err(|error| {
            Error::cannot_run(error)
                .within(format!("s3://{location}"))
                .help("check the bucket's name and AWS_ENDPOINT_URL")
        })?;
        let folders = prefix.split('/').filter(|part| !part.is_empty());
        let prefix = folders.map(|folder| format!("{folder}/")).collect();
        // A workflow passes an empty variable for a secret that is not set.
        let key = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"));
        let credentials = key.map(|(id, secret)| match variable("AWS_SESSION_TOKEN") {
            Some(token) => Credentials::new_with_token(id, secret, token),
            None => Credentials::new(id, secret),
        });
        Ok(Self { bucket, prefix, credentials })
    }

    fn delete(&self, key: &str) -> Result<()> {
        let url = self.bucket.delete_object(self.credentials.as_ref(), key).sign(VALIDITY);
        Call::store(Method::DELETE, url).send(b"").map(drop)
    }
}

impl Objects for S3 {
    fn list(&self, prefix: &str, _: usize) -> Result<Vec<Object>> {
        let prefix = format!("{}{prefix}", self.prefix);
        let mut objects = Vec::new();
        let mut request = self.bucket.list_objects_v2(self.credentials.as_ref());
        request.with_prefix(&prefix);
        loop {
            let answer = http::text(Call::store(Method::GET, request.sign(VALIDITY)).send(b"")?)?;
            let page = ListObjectsV2::parse_response(&answer)
                .map_err(|error| Error::cannot_run(error).within("S3's response"))?;
            // S3 consoles represent an empty folder as a key that ends with a slash.
            for object in page.contents.into_iter().filter(|object| !object.key.ends_with('/')) {
                let name = object.key.strip_prefix(&prefix).unwrap_or_default().to_owned();
                let time =
                    object.last_modified.and_then(|time| time.parse().ok()).unwrap_or_default();
                let file = RemoteFile { size: object.size, sha256: None, location: object.key };
                objects.push(Object { name, file, time });
            }
            let Some(token) = page.next_continuation_token else { return Ok(objects) };
            request.with_continuation_token(token);
        }
    }

    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer> {
        let url = self.bucket.get_object(self.credentials.as_ref(), &file.location).sign(VALIDITY);
        Ok(Transfer::of(Call::store(Method::GET, url).range(from, end).send(b"")?, from))
    }

    fn put(&self, key: &str, size: u64, content: &mut dyn Read, may_replace: bool) -> Result<()> {
        let key = format!("{}{key}", self.prefix);
        let mut request = self.bucket.put_object(self.credentials.as_ref(), &key);
        if may_replace {
            return Call::store(Method::PUT, request.sign(VALIDITY))
                .upload(size, content)
                .map(drop);
        }
        request.headers_mut().insert("if-none-match", "*");
        let call = Call::store(Method::PUT, request.sign(VALIDITY)).header("If-None-Match", "*");
        call.upload(size, content).map(drop)
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        self.delete(&file.location)
    }

    fn url(&self, key: &str) -> Result<Url> {
        const REMEDY: &str =
            "give the address that users download from, with `apt --url` or --apt-url";
        let url = self.bucket.object_url(&format!("{}{key}", self.prefix));
        if url.host_str().is_some_and(|host| host.ends_with(".r2.cloudflarestorage.com")) {
            return Err(Error::cannot_run("R2 serves nothing to the public at its API's address")
                .help(REMEDY));
        }
        ui::warn_once(format!("apt will read {url}; unless the bucket is public, {REMEDY}"));
        Ok(url)
    }

    fn hold_lock(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        lease::hold(self, work)
    }

    fn check_access(&self, folder: &str) -> Result<()> {
        let key = format!("{folder}/.access-check/empty");
        self.put(&key, 0, &mut std::io::empty(), true)?;
        self.delete(&format!("{}{key}", self.prefix))
    }
}

impl lease::Backend for S3 {
    fn create(&self, name: &str) -> Result<()> {
        self.put(&format!("{LOCKS}{name}"), 0, &mut std::io::empty(), true)
    }

    fn entries(&self) -> Result<Vec<lease::Entry>> {
        let entry = |Object { name, file, .. }| lease::Entry { name, location: file.location };
        let objects = self.list(LOCKS, 1)?.into_iter();
        Ok(objects.filter(|object| object.name.starts_with(lease::PREFIX)).map(entry).collect())
    }

    fn remove(&self, entry: &lease::Entry) -> Result<()> {
        self.delete(&entry.location)
    }
}
