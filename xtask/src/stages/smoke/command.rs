//! Runs one command of a smoke test, and judges its output.

use std::net::{Ipv4Addr, TcpListener};

use itertools::Itertools;

use super::expect::{LIMIT, expect};
use super::runner::Runner;
use super::{Outcome, server};
use crate::formats::recipe::SmokeCommand;
use crate::formats::types::{Template, Values};
use crate::sys::{Error, Result, files};

pub struct Ran {
    pub outcome: Outcome,
    /// A server's answers, or else one text with all that the program printed.
    pub outputs: Vec<String>,
}

pub fn run(step: &SmokeCommand, runner: &Runner, inputs: &Values) -> Result<Ran> {
    // Both are held at once, so that they differ.
    let listeners = [
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
    ];
    let [port, peer_port] =
        listeners.map(|listener| listener.local_addr().map(|address| address.port()));
    let (port, peer_port) = (port?, peer_port?);
    let values = inputs.clone().with("port", port).with("peer-port", peer_port);
    let command_of = |program: &str, args: &[Template]| {
        let args: Vec<String> =
            args.iter().map(|arg| arg.fill(&values)).try_collect().map_err(Error::cannot_run)?;
        runner.command(program).map(|command| command.args(args))
    };
    let command = command_of(&step.program, &step.args)?;
    let command = step.env.iter().fold(command, |command, (name, value)| command.env(name, value));
    for (name, text) in &step.files {
        files::write(&runner.work.join(&**name), text)?;
    }
    let peer = step.peer.as_ref().map(|peer| command_of(&peer.program, &peer.args)).transpose()?;
    let _peer = match peer.map(|peer| server::listening(&peer, peer_port)).transpose() {
        Ok(running) => running,
        Err(cause) => {
            return Ok(Ran {
                outcome: Err(format!("the peer of `{}` {cause}", step.program)),
                outputs: Vec::new(),
            });
        }
    };
    let shortened = |arg: String| match arg.len() {
        _ if arg.contains('\n') => "<script>".to_owned(),
        200.. => "…".to_owned(),
        _ => arg,
    };
    let written: Vec<String> = step.args.iter().map(Template::to_string).map(shortened).collect();
    let mut outputs = Vec::new();
    let outcome = if step.requests.is_empty() {
        command.output(LIMIT).map_err(|error| error.to_string()).and_then(|output| {
            outputs.push(output.text.clone());
            output.failure().map_or_else(|| expect(&output.text, &step.expect), Err)
        })
    } else {
        server::exercise(&command, step, port, &values, &mut outputs)
    };
    let ran = |what| format!("`{} {}` {what}", step.program, written.join(" "));
    Ok(Ran { outcome: outcome.map(ran).map_err(ran), outputs })
}
