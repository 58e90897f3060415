//! One retry policy serves every download and store.

use std::sync::Mutex;

use crate::support::github::{GitHub, REPOSITORY, refusal};
use crate::support::released::INSTALL;
use crate::support::server::{Response, listen};
use crate::support::{Ran, Sandbox};

/// Gives the answers in turn, and then the source.
fn resolve_after(mut answers: Vec<Response>) -> Ran {
    let sandbox = Sandbox::tiny();
    let source = std::fs::read(sandbox.path("files/tiny-1.0.tar.gz")).unwrap();
    answers.reverse();
    let answers = Mutex::new(answers);
    let url = listen(move |request| {
        answers.lock().unwrap().pop().unwrap_or_else(|| Response::file(&source, &request))
    });
    sandbox.pin_from(&format!("from.archive = {{ url = '{url}/tiny.tar.gz' }}"));
    sandbox.run("lock --resolve")
}

#[test]
fn a_download_waits_out_what_may_pass_and_says_so() {
    let answer = |status| Response::new(status, "");
    resolve_after(vec![answer(502), answer(0), answer(429).with("Retry-After", 1)])
        .exits(0)
        .says("Waiting 0.25 s before trying again")
        .says("Waiting 0.5 s before trying again")
        .says("Waiting 1 s for a rate limit");
    let past = answer(503).with("Retry-After", "Sun, 06 Nov 1994 08:49:37 GMT");
    resolve_after(vec![past]).exits(0).says("for a rate limit");
    resolve_after(vec![answer(404)]).exits(2).never_says("Waiting");
    resolve_after(vec![answer(503).with("Retry-After", 9999)]).exits(2).never_says("Waiting");
}

#[test]
#[ignore = "needs git"]
fn git_is_retried_too() {
    let sandbox = Sandbox::tiny();
    let answers = Mutex::new(vec![404, 502]);
    let url = listen(move |_| Response::new(answers.lock().unwrap().pop().unwrap(), ""));
    sandbox.pin_from(&format!("from.git = '{url}/tiny.git'"));
    sandbox.sh("git init -q");
    sandbox.run("lock --update tiny=v2").exits(2).says("before trying again").says("not found");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn status_does_not_wait_for_minutes() {
    let (sandbox, github) = (Sandbox::tiny_native(), GitHub::start());
    sandbox.publish_as("v1.0", "");
    sandbox.run(INSTALL).exits(0);
    github.state().meddler =
        Some(Box::new(|_, _| Some(refusal(403, "rate limit").with("Retry-After", 60))));
    let status = sandbox.command(&format!("status app --from {REPOSITORY}"));
    Ran::of(github.serve(status).env_remove("CROSSDOCK_RETRY_SECONDS"))
        .exits(2)
        .says("rate limit")
        .never_says("Waiting");
}
