//! Starts a server on loopback and sends it requests.

use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use flate2::read::GzDecoder;

use super::Outcome;
use super::expect::{LIMIT, expect};
use crate::formats::recipe::{SmokeCommand, SmokeRequest};
use crate::formats::types::Values;
use crate::sys::Command;
use crate::sys::exec::{self, Running};

const BOUNDARY: &str = "crossdock-smoke-test-boundary";
const LOADING: u16 = 503;
const PAUSE: Duration = Duration::from_millis(50);

/// The bodies of the answers are added to `bodies`.
pub fn exercise(
    command: &Command,
    step: &SmokeCommand,
    port: u16,
    values: &Values,
    bodies: &mut Vec<String>,
) -> Outcome {
    let server = command.start().map_err(|error| error.to_string())?;
    let judge = |request: &SmokeRequest| {
        let body = ask(&server, request, port, values)?;
        let outcome = expect(&body, &request.expect);
        bodies.push(body);
        let at_path = |what| format!("{} {what}", request.path);
        outcome.map(at_path).map_err(at_path)
    };
    let answers: Result<Vec<String>, String> = step.requests.iter().map(judge).collect();
    let output = server.stop().map_err(|error| error.to_string())?;
    let answers = answers.map_err(|cause| {
        format!(
            "{cause}; the server {}",
            output.failure().unwrap_or_else(|| exec::tail(&output.text))
        )
    })?;
    expect(&output.text, &step.expect)?;
    Ok(answers.join("; "))
}

/// Starts a server, and waits until it takes a connection. It ends when the result is dropped.
pub fn listening(command: &Command, port: u16) -> Result<Running, String> {
    let (server, started) = (command.start().map_err(|error| error.to_string())?, Instant::now());
    while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
        if server.has_ended() || started.elapsed() > LIMIT {
            let said = server.stop().map_err(|error| error.to_string())?.text;
            return Err(format!("never listened{}", exec::tail(&said)));
        }
        thread::sleep(PAUSE);
    }
    Ok(server)
}

/// Returns the body of the answer. Tries again for as long as the server is starting.
fn ask(server: &Running, request: &SmokeRequest, port: u16, values: &Values) -> Outcome {
    let path = &request.path;
    let body = body(request, values)?;
    let config =
        ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let agent = config.timeout_global(Some(LIMIT)).build().new_agent();
    let url = format!("http://127.0.0.1:{port}/{}", path.trim_start_matches('/'));
    let started = Instant::now();
    loop {
        let sent = match &body {
            Some((content_type, bytes)) => agent.post(&url).content_type(content_type).send(bytes),
            // As a browser does: some servers have their pages in no other form.
            None => agent.get(&url).header("Accept-Encoding", "gzip").call(),
        };
        let cause = match sent {
            Ok(mut response) if response.status() != LOADING => {
                let is_gzip =
                    response.headers().get("Content-Encoding").is_some_and(|name| name == "gzip");
                let body = response.body_mut().as_reader();
                let text = if is_gzip {
                    io::read_to_string(GzDecoder::new(body))
                } else {
                    io::read_to_string(body)
                };
                let text = text.map_err(|error| format!("{path}: {error}"))?;
                if !response.status().is_success() {
                    let (status, said) = (response.status(), exec::tail(&text));
                    return Err(format!("{path} answered {status}{said}"));
                }
                return Ok(text);
            }
            Ok(response) => response.status().to_string(),
            Err(error) => error.to_string(),
        };
        if server.has_ended() || started.elapsed() > LIMIT {
            return Err(format!("{path} got no answer ({cause})"));
        }
        thread::sleep(PAUSE);
    }
}

fn body(request: &SmokeRequest, values: &Values) -> Result<Option<(String, Vec<u8>)>, String> {
    let Some(upload) = &request.upload else {
        return Ok(request
            .json
            .clone()
            .map(|json| ("application/json".to_owned(), json.into_bytes())));
    };
    let file = fs_err::read(upload.fill::<String>(values)?).map_err(|error| error.to_string())?;
    let head = format!(
        "--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"upload\"\r\n\r\n"
    );
    let form = [head.as_bytes(), &file, format!("\r\n--{BOUNDARY}--\r\n").as_bytes()].concat();
    Ok(Some((format!("multipart/form-data; boundary={BOUNDARY}"), form)))
}
