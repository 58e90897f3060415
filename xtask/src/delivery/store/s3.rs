//! S3, as `<prefix>/<recipe>/<tag>/`. It has no rename, so the manifest goes last, and a release
//! is visible only once it has one.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use camino::Utf8Path;
use jiff::Timestamp;
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::Method;
use url::Url;

use super::http::Call;
use super::{
    Draft, Files, RemoteFile, RemoteFolder, RemoteRelease, State, Store, Withdrawal, http, layout,
};
use crate::formats::archive::sums;
use crate::formats::manifest::{self, Manifest};
use crate::sys::error::Retry;
use crate::sys::net::{self, Transfer};
use crate::sys::{Error, Result, variable};

/// How long after it is signed a request may start.
const VALIDITY: Duration = Duration::from_secs(900);

pub struct S3 {
    bucket: Bucket,
    /// Empty, or ends with a slash.
    prefix: String,
    credentials: Option<Credentials>,
}

/// The objects whose keys start with `prefix`.
struct Prefix<'a> {
    s3: &'a S3,
    prefix: String,
}

struct S3Draft<'a> {
    objects: Prefix<'a>,
    manifest_name: &'static str,
    manifest: Vec<u8>,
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
        let endpoint = net::address(
            &endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")),
        )?;
        let bucket = Bucket::new(endpoint, style, name.to_owned(), region).map_err(|error| {
            Error::cannot_run(error)
                .within(format!("s3://{location}"))
                .help("check the bucket's name and AWS_ENDPOINT_URL")
        })?;
        let folders = prefix.split('/').filter(|part| !part.is_empty());
        let prefix = folders.map(|folder| format!("{folder}/")).collect();
        Ok(Self { bucket, prefix, credentials: Credentials::from_env() })
    }

    fn under(&self, folder: &str) -> Prefix<'_> {
        Prefix { s3: self, prefix: format!("{}{folder}/", self.prefix) }
    }

    /// The objects under `prefix`, each named by the rest of its key.
    fn objects(&self, prefix: &str) -> Result<Vec<(String, RemoteFile, Timestamp)>> {
        let (mut objects, mut request) =
            (Vec::new(), self.bucket.list_objects_v2(self.credentials.as_ref()));
        request.with_prefix(prefix);
        loop {
            let answer = http::text(Call::new(Method::GET, request.sign(VALIDITY)).send(b"")?)?;
            let page = ListObjectsV2::parse_response(&answer)
                .map_err(|error| Error::cannot_run(error).within("S3's answer"))?;
            for object in page.contents {
                let name = object.key.strip_prefix(prefix).unwrap_or_default().to_owned();
                let time =
                    object.last_modified.and_then(|time| time.parse().ok()).unwrap_or_default();
                let file = RemoteFile { size: object.size, sha256: None, place: object.key };
                objects.push((name, file, time));
            }
            let Some(token) = page.next_continuation_token else { return Ok(objects) };
            request.with_continuation_token(token);
        }
    }
}

impl Store for S3 {
    fn list(&self, _: &[&str]) -> Result<Vec<RemoteRelease>> {
        let mut folders = BTreeMap::<_, (Timestamp, Files)>::new();
        for (key, stored, time) in self.objects(&self.prefix)? {
            let [recipe, tag, name] = Vec::from_iter(key.split('/'))[..] else { continue };
            let names = [recipe, tag].map(str::to_owned);
            let (published, files) = folders.entry(names).or_insert((time, Files::new()));
            files.extend((!name.is_empty()).then(|| (name.to_owned(), stored)));
            if name == manifest::FILE {
                *published = time;
            }
        }
        let mut releases = Vec::new();
        for ([recipe, tag], (time, files)) in folders.into_iter().rev() {
            let is_draft = !layout::is_release(&files);
            // A draft gets that file first, and loses it last. Without it, the objects are not ours.
            if !is_draft || files.contains_key(sums::FILE) {
                let release = layout::release(self, [&recipe, &tag], time, files)?;
                let state = if is_draft { State::Draft } else { release.state.clone() };
                releases.push(RemoteRelease { state, ..release });
            }
        }
        Ok(releases)
    }

    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer> {
        let url = self.bucket.get_object(self.credentials.as_ref(), &file.place).sign(VALIDITY);
        Ok(Transfer::of(Call::new(Method::GET, url).range(from, end).send(b"")?, from))
    }

    fn draft(
        &self,
        manifest: &Manifest,
        folder: &Utf8Path,
        is_prerelease: bool,
    ) -> Result<Box<dyn Draft + '_>> {
        Ok(Box::new(S3Draft {
            objects: self.under(&format!("{}/{}", manifest.recipe, manifest.tag)),
            manifest_name: layout::manifest_name(is_prerelease),
            manifest: fs_err::read(folder.join(manifest::FILE))?,
        }))
    }

    fn edit(&self, release: &RemoteRelease) -> Result<Box<dyn RemoteFolder + '_>> {
        Ok(Box::new(self.under(release.place())))
    }

    fn folder(&self, name: &str, _: bool) -> Result<Option<Box<dyn RemoteFolder + '_>>> {
        Ok(Some(Box::new(self.under(name))))
    }

    fn folder_url(&self, name: &str) -> Result<Url> {
        Ok(self.bucket.object_url(&format!("{}{name}", self.prefix)))
    }

    fn check_access(&self, recipe: &str) -> Result<()> {
        let folder = self.under(&format!("{recipe}/.access-check"));
        folder.replace("empty", None, b"")?;
        folder.files()?.values().try_for_each(|file| folder.remove(file))
    }

    fn promote(&self, release: &RemoteRelease, _: &Manifest) -> Result<()> {
        layout::promote(self, release)
    }

    fn withdraw(&self, release: &RemoteRelease, withdrawal: &Withdrawal) -> Result<()> {
        layout::withdraw(self, release, withdrawal)
    }

    fn delete(&self, release: &RemoteRelease) -> Result<()> {
        layout::delete(self, release)
    }
}

impl RemoteFolder for Prefix<'_> {
    fn files(&self) -> Result<Files> {
        let objects = self.s3.objects(&self.prefix)?.into_iter();
        let named = objects.filter(|(name, ..)| !name.is_empty());
        Ok(named.map(|(name, stored, _)| (name, stored)).collect())
    }

    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()> {
        let key = format!("{}{name}", self.prefix);
        let mut request = self.s3.bucket.put_object(self.s3.credentials.as_ref(), &key);
        // So that a second publisher never overwrites what the first has read back.
        request.headers_mut().insert("if-none-match", "*");
        Call::new(Method::PUT, request.sign(VALIDITY))
            .header("If-None-Match", "*")
            .upload(size, content)
            .map(drop)
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        let url =
            self.s3.bucket.delete_object(self.s3.credentials.as_ref(), &file.place).sign(VALIDITY);
        Call::new(Method::DELETE, url).send(b"").map(drop)
    }

    fn replace(&self, name: &str, _: Option<&RemoteFile>, mut content: &[u8]) -> Result<()> {
        let key = format!("{}{name}", self.prefix);
        let url = self.s3.bucket.put_object(self.s3.credentials.as_ref(), &key).sign(VALIDITY);
        Call::new(Method::PUT, url).upload(content.len() as u64, &mut content).map(drop)
    }
}

impl Draft for S3Draft<'_> {
    fn folder(&self) -> &dyn RemoteFolder {
        &self.objects
    }

    fn files(&self) -> Result<Files> {
        let files = self.objects.files()?;
        if layout::is_release(&files) {
            return Err(Error::cannot_run("another run has published this tag meanwhile")
                .with_retry(Retry::ForSeconds));
        }
        Ok(files)
    }

    fn publishing_file(&self) -> Option<&str> {
        Some(manifest::FILE)
    }

    fn publish(&self) -> Result<()> {
        self.objects.put(self.manifest_name, self.manifest.len() as u64, &mut &self.manifest[..])
    }
}
