//! Runs one command of a smoke test, and judges its output.

use std::net::{Ipv4Addr, TcpListener};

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
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    let values = inputs.clone().with("port", port);
    let args =
        step.args.iter().map(|arg| arg.fill::<String>(&values)).collect::<Result<Vec<_>, _>>();
    let command = runner.command(&step.program)?.args(args.map_err(Error::cannot_run)?);
    let command = step.env.iter().fold(command, |command, (name, value)| command.env(name, value));
    for (name, text) in &step.files {
        files::write(&runner.work.join(&**name), text)?;
    }
    let shortened = |arg: String| if arg.contains('\n') { "<script>".to_owned() } else { arg };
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
