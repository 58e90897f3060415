//! Web servers on loopback, from RFC 9110 and 9112.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

pub struct Request {
    pub method: String,
    /// With the query.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

#[derive(Default)]
pub struct Response {
    /// 0 closes the connection without an answer.
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// Close the connection after this many bytes of the body.
    pub cut_after: Option<usize>,
}

impl Request {
    pub fn range_start(&self) -> Option<usize> {
        Some(self.range()?.0)
    }

    /// The first byte, and the last if it is stated.
    pub fn range(&self) -> Option<(usize, Option<usize>)> {
        let (first, last) = self.headers.get("range")?.strip_prefix("bytes=")?.split_once('-')?;
        Some((first.parse().ok()?, last.parse().ok()))
    }
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// The whole file, or the range that was asked for.
    pub fn file(file: &[u8], request: &Request) -> Self {
        match request.range() {
            // As GitHub's host of assets does.
            Some(_) if request.headers["range"].contains(',') => Self::new(501, ""),
            None => Self::new(200, file),
            Some((start, _)) if start >= file.len() => Self::new(416, ""),
            Some((start, last)) => {
                let last = last.unwrap_or(usize::MAX).min(file.len() - 1);
                Self::new(206, &file[start..=last])
                    .with("Content-Range", format!("bytes {start}-{last}/{}", file.len()))
            }
        }
    }
}

/// Answers one request at a time, and returns the address.
pub fn listen(answer: impl Fn(Request) -> Response + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            if let Some(response) =
                receive(&stream).map(&answer).filter(|response| response.status != 0)
            {
                let _ = send(stream, response);
            }
        }
    });
    url
}

/// `None` if the client went away first.
fn receive(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first()?.split(' ').map(str::to_owned);
    let fields = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(Request { method: words.next()?, target: words.next()?, headers, body })
}

fn send(
    mut stream: TcpStream,
    Response { status, headers, body, cut_after }: Response,
) -> std::io::Result<()> {
    let fields: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!(
        "HTTP/1.1 {status} \r\n{fields}Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all(
        &[head.as_bytes(), &body[..body.len().min(cut_after.unwrap_or(usize::MAX))]].concat(),
    )
}

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    pub cut_after: Option<usize>,
    /// The path of each request, and the byte that it asked to start at.
    pub requests: Vec<(String, usize)>,
}

/// Serves files.
pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let url = listen(move |request| {
            let mut state = shared.lock().unwrap();
            state.requests.push((request.target.clone(), request.range_start().unwrap_or(0)));
            let found = state.files.get(&request.target).map(|file| Response::file(file, &request));
            Response { cut_after: state.cut_after, ..found.unwrap_or(Response::new(404, "")) }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn serve(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.state().files.insert(path.to_owned(), body.into());
    }
}
