//! S3, as `<prefix>/<recipe>/<tag>/`. It has no rename, so the manifest goes last, and a release
//! is visible only once it has one.

use std::collections::BTreeMap;
use std::env;
use std::io::Read;
use std::time::Duration;

use camino::Utf8Path;
use jiff::Timestamp;
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::Method;

use super::http::Call;
use super::{Draft, Files, Published, RemoteFile, Store, http};
use crate::formats::manifest::{self, Manifest};
use crate::sys::error::{Error, Result, Retry};
use crate::sys::net::{self, Transfer};

/// How long after it is signed a request may start.
const VALIDITY: Duration = Duration::from_secs(900);

pub struct S3 {
    bucket: Bucket,
    /// Empty, or ends with a slash.
    prefix: String,
    credentials: Option<Credentials>,
}

struct S3Draft<'a> {
    s3: &'a S3,
    prefix: String,
    manifest: Vec<u8>,
}

impl S3 {
    pub fn new(location: &str) -> Result<Self> {
        let first = |names: [&str; 2]| {
            names.into_iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
        };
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
        let prefix = prefix
            .split('/')
            .filter(|part| !part.is_empty())
            .map(|part| format!("{part}/"))
            .collect();
        Ok(Self { bucket, prefix, credentials: Credentials::from_env() })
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
                objects.push((
                    name,
                    RemoteFile { size: object.size, sha256: None, place: object.key },
                    time,
                ));
            }
            let Some(token) = page.next_continuation_token else { return Ok(objects) };
            request.with_continuation_token(token);
        }
    }
}

impl Store for S3 {
    fn list(&self) -> Result<Vec<Published>> {
        let mut releases = BTreeMap::new();
        for (key, stored, time) in self.objects(&self.prefix)? {
            let [recipe, tag, name] = Vec::from_iter(key.split('/'))[..] else { continue };
            let empty = || Published {
                recipe: Some(recipe.to_owned()),
                tag: tag.to_owned(),
                time,
                files: Files::new(),
            };
            let release = releases.entry((recipe.to_owned(), tag.to_owned())).or_insert_with(empty);
            release.files.insert(name.to_owned(), stored);
            if name == manifest::FILE {
                release.time = time;
            }
        }
        Ok(releases
            .into_values()
            .rev()
            .filter(|release| release.files.contains_key(manifest::FILE))
            .collect())
    }

    fn open(&self, file: &RemoteFile, from: u64) -> Result<Transfer> {
        let url = self.bucket.get_object(self.credentials.as_ref(), &file.place).sign(VALIDITY);
        Ok(Transfer::of(Call::new(Method::GET, url).from(from).send(b"")?, from))
    }

    fn draft(&self, manifest: &Manifest, folder: &Utf8Path) -> Result<Box<dyn Draft + '_>> {
        let prefix = format!("{}{}/{}/", self.prefix, manifest.recipe, manifest.tag);
        Ok(Box::new(S3Draft {
            s3: self,
            prefix,
            manifest: fs_err::read(folder.join(manifest::FILE))?,
        }))
    }
}

impl Draft for S3Draft<'_> {
    fn files(&self) -> Result<Files> {
        let files: Files = self
            .s3
            .objects(&self.prefix)?
            .into_iter()
            .filter(|object| !object.0.is_empty())
            .map(|(name, stored, _)| (name, stored))
            .collect();
        if files.contains_key(manifest::FILE) {
            return Err(Error::cannot_run("another run has published this tag meanwhile")
                .with_retry(Retry::ForSeconds));
        }
        Ok(files)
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

    fn publishing_file(&self) -> Option<&str> {
        Some(manifest::FILE)
    }

    fn publish(&self) -> Result<()> {
        self.put(manifest::FILE, self.manifest.len() as u64, &mut &self.manifest[..])
    }
}
