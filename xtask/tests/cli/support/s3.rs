//! S3 on loopback, from the API reference of ListObjectsV2, GetObject, PutObject and DeleteObject.
//! It checks no signature: the tests in `conda::stores` use a real server for that.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use percent_encoding::percent_decode_str;

use super::server::{Request, Response, listen};

/// Short, so that every test meets paging.
const PAGE: usize = 50;

/// The objects of the one bucket, `bucket`, by key.
pub type Objects = BTreeMap<String, Vec<u8>>;

pub struct S3 {
    pub address: String,
    objects: Arc<Mutex<Objects>>,
}

impl S3 {
    pub fn start() -> Self {
        let objects = Arc::<Mutex<Objects>>::default();
        let shared = objects.clone();
        Self {
            address: listen(move |request| answer(&mut shared.lock().unwrap(), request)),
            objects,
        }
    }

    pub fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap()
    }
}

fn answer(objects: &mut Objects, request: Request) -> Response {
    let url = url::Url::parse("http://host").unwrap().join(&request.target).unwrap();
    let query: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    let Some(key) = path.strip_prefix("/bucket") else { return refusal(404, "NoSuchBucket") };
    let key = key.trim_start_matches('/').to_owned();
    match &*request.method {
        "GET" if query.contains_key("list-type") => list(objects, &query),
        "GET" => match objects.get(&key) {
            Some(object) => Response::file(object, &request),
            None => refusal(404, "NoSuchKey"),
        },
        "PUT" if request.headers.contains_key("if-none-match") && objects.contains_key(&key) => {
            refusal(412, "PreconditionFailed")
        }
        "PUT" => {
            objects.insert(key, request.body);
            Response::new(200, "")
        }
        "DELETE" => {
            objects.remove(&key);
            Response::new(204, "")
        }
        _ => refusal(405, "MethodNotAllowed"),
    }
}

fn list(objects: &Objects, query: &BTreeMap<String, String>) -> Response {
    let value = |name: &str| query.get(name).cloned().unwrap_or_default();
    let (prefix, after) = (value("prefix"), value("continuation-token"));
    let keys = objects.keys().filter(|key| key.starts_with(&prefix) && **key > after);
    let keys = Vec::from_iter(keys.take(PAGE + 1));
    let mut body = String::new();
    for key in keys.iter().take(PAGE) {
        body += &format!(
            "<Contents><Key>{key}</Key><ETag>e</ETag><Size>{}</Size>\
             <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>",
            objects[*key].len()
        );
    }
    if keys.len() > PAGE {
        body += &format!("<NextContinuationToken>{}</NextContinuationToken>", keys[PAGE - 1]);
    }
    let namespace = "http://s3.amazonaws.com/doc/2006-03-01/";
    Response::new(
        200,
        format!(r#"<ListBucketResult xmlns="{namespace}">{body}</ListBucketResult>"#),
    )
}

fn refusal(status: u16, code: &str) -> Response {
    Response::new(status, format!("<Error><Code>{code}</Code><Message>{code}</Message></Error>"))
}
