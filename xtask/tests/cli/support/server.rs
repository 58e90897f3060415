//! A web server on loopback, from RFC 9110: whole files, byte ranges and 404.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    /// Close the connection after this many bytes of each body.
    pub cut_after: Option<usize>,
    /// The path of each request, and the byte that it asked to start at.
    pub requests: Vec<(String, usize)>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let state = server.state.clone();
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| answer(stream.unwrap(), &state))
        });
        server
    }

    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn serve(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.state().files.insert(path.to_owned(), body.into());
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head[0].split(' ').nth(1).unwrap().to_owned();
    let range = head.iter().find_map(|line| {
        line.to_lowercase().strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok()
    });
    let mut state = state.lock().unwrap();
    state.requests.push((path.clone(), range.unwrap_or(0)));
    let (status, body) = match (state.files.get(&path), range) {
        (None, _) => ("404 Not Found".to_owned(), &[][..]),
        (Some(file), None) => ("200 OK".to_owned(), &file[..]),
        (Some(file), Some(start)) if start >= file.len() => {
            ("416 Range Not Satisfiable".to_owned(), &[][..])
        }
        (Some(file), Some(start)) => (
            format!(
                "206 Partial Content\r\nContent-Range: bytes {start}-{}/{}",
                file.len() - 1,
                file.len()
            ),
            &file[start..],
        ),
    };
    let _ = write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let _ = stream.write_all(&body[..body.len().min(state.cut_after.unwrap_or(usize::MAX))]);
}
