//! Runs one command of a smoke test and checks its output. If the command has requests, it is
//! started as a server on loopback, and the responses are checked too.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{io, thread};

use flate2::read::GzDecoder;
use itertools::Itertools;

use super::Outcome;
use super::runner::Runner;
use crate::formats::recipe::{SmokeCommand, SmokeRequest};
use crate::formats::types::{Template, Values};
use crate::sys::exec::{self, Running};
use crate::sys::{Command, Error, Result, files};

pub struct Ran {
    pub outcome: Outcome,
    /// The body of each of a server's responses, or else one entry with all that the program
    /// printed.
    pub outputs: Vec<String>,
}

pub fn run(step: &SmokeCommand, runner: &Runner, inputs: &Values) -> Result<Ran> {
    // Both listeners are open at the same time, so their ports differ.
    let listeners = [
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
    ];
    let [port, peer_port] =
        listeners.map(|listener| listener.local_addr().map(|address| address.port()));
    let port = port?;
    let peer_port = peer_port?;
    let values = inputs.clone().with("port", port).with("peer-port", peer_port);
    let command_of = |program: &str, args: &[Template]| {
        let args: Vec<String> =
            args.iter().map(|arg| arg.fill(&values)).try_collect().map_err(Error::cannot_run)?;
        runner.command(program).map(|command| command.args(args))
    };
    let mut command = command_of(&step.program, &step.args)?;
    for (name, value) in &step.env {
        command = command.env(name, value);
    }
    for (name, text) in &step.files {
        files::write(&runner.work.join(name.as_str()), text)?;
    }
    let peer = step.peer.as_ref().map(|peer| command_of(&peer.program, &peer.args)).transpose()?;
    let _peer = match peer.map(|peer| start_listening(&peer, peer_port)).transpose() {
        Ok(running) => running,
        Err(cause) => {
            return Ok(Ran {
                outcome: Err(format!("the peer of `{}` {cause}", step.program)),
                outputs: Vec::new(),
            });
        }
    };
    let shortened = |arg: String| {
        if arg.contains('\n') {
            "<script>".to_owned()
        } else if arg.len() >= 200 {
            "…".to_owned()
        } else {
            arg
        }
    };
    let written: Vec<String> = step.args.iter().map(Template::to_string).map(shortened).collect();
    let mut outputs = Vec::new();
    let outcome = if step.requests.is_empty() {
        match command.output(LIMIT + step.extra_time) {
            Ok(output) => {
                outputs.push(output.text.clone());
                match output.failure() {
                    Some(failure) => Err(failure),
                    None => expect(&output.text, &step.expect),
                }
            }
            Err(error) => Err(error.to_string()),
        }
    } else {
        test_server(&command, step, port, &values, &mut outputs)
    };
    let ran = |what| format!("`{} {}` {what}", step.program, written.join(" "));
    Ok(Ran { outcome: outcome.map(ran).map_err(ran), outputs })
}

/// The time limit for each command and request. The work takes seconds, even under emulation on a
/// busy machine.
pub const LIMIT: Duration = Duration::from_secs(300);

/// Checks that `output` contains each expected text.
pub fn expect(output: &str, expected: &[Template]) -> Outcome {
    let expected: Vec<String> = expected.iter().map(Template::to_string).collect();
    match expected.iter().find(|text| !output.contains(*text)) {
        Some(absent) => Err(format!("did not give {absent:?}{}", exec::tail(output))),
        None if expected.is_empty() => Ok("ran".to_owned()),
        None => Ok(format!("gave {expected:?}")),
    }
}

const BOUNDARY: &str = "crossdock-smoke-test-boundary";
/// The HTTP status of a server that is still loading its model.
const LOADING: u16 = 503;
const PAUSE: Duration = Duration::from_millis(50);

/// Starts a server and sends it the step's requests. The response bodies are added to `bodies`.
fn test_server(
    command: &Command,
    step: &SmokeCommand,
    port: u16,
    values: &Values,
    bodies: &mut Vec<String>,
) -> Outcome {
    let server = command.start().map_err(|error| error.to_string())?;
    let check_request = |request: &SmokeRequest| {
        let body = send(&server, request, port, values)?;
        let outcome = expect(&body, &request.expect);
        bodies.push(body);
        let at_path = |what| format!("{} {what}", request.path);
        outcome.map(at_path).map_err(at_path)
    };
    let answers: Result<Vec<String>, String> = step.requests.iter().map(check_request).collect();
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

/// Starts a server, and waits until it accepts a connection. Dropping the result stops the server.
fn start_listening(command: &Command, port: u16) -> Result<Running, String> {
    let server = command.start().map_err(|error| error.to_string())?;
    let started = Instant::now();
    while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
        if server.has_ended() || started.elapsed() > LIMIT {
            let said = server.stop().map_err(|error| error.to_string())?.text;
            return Err(format!("never listened{}", exec::tail(&said)));
        }
        thread::sleep(PAUSE);
    }
    Ok(server)
}

/// Sends a request and returns the response body. It retries for as long as the server is starting.
fn send(server: &Running, request: &SmokeRequest, port: u16, values: &Values) -> Outcome {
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
            // Accept gzip as a browser does, because some servers have only compressed pages.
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
                    let status = response.status();
                    let said = exec::tail(&text);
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

/// The content type and the body of a POST request, or `None` for a GET.
fn body(request: &SmokeRequest, values: &Values) -> Result<Option<(String, Vec<u8>)>, String> {
    let mut form = Vec::new();
    let mut add_field = |disposition: &str, content: &[u8]| {
        let head = format!("--{BOUNDARY}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n");
        form.extend([head.as_bytes(), content, b"\r\n"].concat());
    };
    for (name, text) in &request.form {
        add_field(&format!("name=\"{name}\""), text.as_bytes());
    }
    if let Some(upload) = &request.upload {
        let path: String = upload.fill(values)?;
        let file = fs_err::read(path).map_err(|error| error.to_string())?;
        add_field("name=\"file\"; filename=\"upload\"", &file);
    }
    if form.is_empty() {
        let json = request.json.clone();
        return Ok(json.map(|json| ("application/json".to_owned(), json.into_bytes())));
    }
    form.extend(format!("--{BOUNDARY}--\r\n").bytes());
    Ok(Some((format!("multipart/form-data; boundary={BOUNDARY}"), form)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::Scratch;

    #[test]
    fn a_form_has_its_fields_and_its_file() {
        let folder = Scratch::in_temp().unwrap();
        let audio = folder.path().join("audio.wav");
        fs_err::write(&audio, "RIFF").unwrap();
        let request = "path = '/'\nupload = '{audio}'\nform.response_format = 'verbose_json'";
        let values = Values::default().with("audio", audio);
        let (content_type, form) =
            body(&toml::from_str(request).unwrap(), &values).unwrap().unwrap();
        assert_eq!(content_type.replace(BOUNDARY, "B"), "multipart/form-data; boundary=B");
        assert_eq!(
            String::from_utf8(form).unwrap().replace(BOUNDARY, "B"),
            "--B\r\nContent-Disposition: form-data; name=\"response_format\"\r\n\r\nverbose_json\r\n\
             --B\r\nContent-Disposition: form-data; name=\"file\"; filename=\"upload\"\r\n\r\nRIFF\r\n\
             --B--\r\n"
        );
    }
}
