use std::process::{Command, Stdio};
use std::sync::mpsc;

use crate::support::github::{GitHub, REPOSITORY, TOKEN, refusal};
use crate::support::project::{FOLDER, RECIPE};
use crate::support::server::Response;
use crate::support::{Ran, Sandbox};

fn publisher(sandbox: &Sandbox, github: &GitHub, arguments: &str) -> Command {
    github.serve(sandbox.command(&format!("publish --to {REPOSITORY} {arguments}")))
}

#[track_caller]
fn publish(sandbox: &Sandbox, github: &GitHub, arguments: &str) -> Ran {
    Ran::of(&mut publisher(sandbox, github, arguments)).never_says(TOKEN)
}

/// How many releases consumers see. Each must hold exactly what `FOLDER` does.
#[track_caller]
fn whole_releases(sandbox: &Sandbox, github: &GitHub) -> usize {
    let state = github.state();
    let visible: Vec<_> = state.releases.iter().filter(|release| release.is_visible()).collect();
    for release in &visible {
        assert_eq!(Vec::from_iter(release.assets.keys().cloned()), sandbox.list(FOLDER));
        for (name, asset) in &release.assets {
            assert!(
                asset.state == "uploaded"
                    && asset.bytes == std::fs::read(sandbox.path(FOLDER).join(name)).unwrap(),
                "{name}"
            );
        }
    }
    visible.len()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mishap {
    KilledBefore,
    KilledAfter,
    /// The server did the work, and an upload is left as a `starter`.
    BadGateway,
    Forbidden,
}

#[test]
fn no_failure_shows_half_a_release_and_a_rerun_finishes() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.fake_jobs("--gpu gfx1151", "--out dist").exits(0);
    let (github, arguments) = (GitHub::start(), "dist --allow-partial");
    publish(&sandbox, &github, arguments).exits(0);
    let requests = github.state().log.len();
    assert!(requests > sandbox.list(FOLDER).len());

    for mishap in [Mishap::KilledBefore, Mishap::KilledAfter, Mishap::BadGateway, Mishap::Forbidden]
    {
        for victim in 1..=requests {
            let (reached, when_reached) = mpsc::channel();
            let (killed, when_killed) = mpsc::channel::<()>();
            let mut state = github.state();
            (state.releases, state.log, state.null_digests) = (Vec::new(), Vec::new(), false);
            state.meddler = Some(Box::new(move |state, request| {
                if state.log.len() != victim {
                    return None;
                }
                if matches!(mishap, Mishap::KilledAfter | Mishap::BadGateway) {
                    state.answer(request);
                }
                if let Some((_, name)) =
                    request.target.split_once("?name=").filter(|_| mishap == Mishap::BadGateway)
                {
                    let asset = state.releases[0].assets.get_mut(name).unwrap();
                    (asset.state, asset.bytes) = ("starter", Vec::new());
                }
                reached.send(()).unwrap();
                let _ = when_killed.recv();
                Some(refusal(if mishap == Mishap::Forbidden { 403 } else { 502 }, "No"))
            }));
            drop(state);
            let mut child = publisher(&sandbox, &github, arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            when_reached.recv().unwrap();
            if matches!(mishap, Mishap::KilledBefore | Mishap::KilledAfter) {
                child.kill().unwrap();
            }
            drop(killed);
            let succeeded = child.wait().unwrap().success();
            assert_eq!(succeeded, mishap == Mishap::BadGateway, "{mishap:?} at {victim}");
            whole_releases(&sandbox, &github);

            github.state().null_digests = victim % 2 == 0;
            publish(&sandbox, &github, arguments).exits(0);
            assert_eq!(whole_releases(&sandbox, &github), 1, "{mishap:?} at {victim}");
            assert_eq!(github.state().releases.len(), 1, "{mishap:?} at {victim}");
        }
    }
    assert_eq!(github.state().latest, None);
}

#[test]
fn a_draft_is_mended_and_a_published_tag_is_final() {
    let (sandbox, github) = (Sandbox::fake_rocm(), GitHub::start());
    sandbox.fake_release("v1.0", "");
    github.state().meddler =
        Some(Box::new(|_, request| (request.method == "PATCH").then(|| refusal(403, TOKEN))));
    publish(&sandbox, &github, "dist").exits(2).says("credentials");
    let mut state = github.state();
    state.releases[0].assets.get_mut("SHA256SUMS").unwrap().bytes[0] ^= 1;
    let stray = state.releases[0].assets.remove("manifest.json").unwrap();
    state.releases[0].assets.insert("stale.partcount".to_owned(), stray);
    state.log.clear();
    state.meddler = Some(Box::new(|state, _| {
        (state.log.len() == 2).then(|| refusal(403, "secondary rate limit").with("Retry-After", 1))
    }));
    drop(state);
    publish(&sandbox, &github, "dist").exits(0).says("1 s for a rate limit");
    assert_eq!(whole_releases(&sandbox, &github), 1);
    assert_eq!(github.state().log.iter().filter(|line| line.starts_with("POST")).count(), 2);
    assert!(github.state().latest.is_some());

    github.state().meddler = None;
    for null_digests in [false, true] {
        github.state().null_digests = null_digests;
        github.state().log.clear();
        publish(&sandbox, &github, "dist").exits(0).says("already");
        assert!(github.state().log.iter().all(|line| line.starts_with("GET")));
    }
    sandbox.edit(RECIPE, "top = \"tiny-", "top = \"other-");
    sandbox.fake_jobs("", "--out other").exits(0);
    publish(&sandbox, &github, "other").exits(1).says("revision = 2");
    assert_eq!(whole_releases(&sandbox, &github), 1);
}

#[test]
fn what_github_changes_on_the_way_is_never_made_visible() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.fake_release("v1.0", "");
    for (renames, message) in [(true, "renamed"), (false, "did not arrive")] {
        let github = GitHub::start();
        github.state().meddler = Some(Box::new(move |state, request| {
            let target =
                request.target.replace("name=SHA", if renames { "name=~SHA" } else { "name=SHA" });
            let body = request.body.to_ascii_uppercase();
            let changed = crate::support::server::Request {
                target,
                body,
                method: request.method.clone(),
                headers: request.headers.clone(),
            };
            request.target.ends_with("name=SHA256SUMS").then(|| state.answer(&changed))
        }));
        publish(&sandbox, &github, "dist").exits(1).says(message);
        assert_eq!(whole_releases(&sandbox, &github), 0);
    }
}

#[test]
#[ignore = "needs CMake, Ninja and gpg"]
fn an_install_resumes_and_gives_the_token_to_nobody_else() {
    let (sandbox, github) = (Sandbox::tiny_split(), GitHub::start());
    sandbox.make_key("ours");
    sandbox.cut("--key ours.secret");
    publish(&sandbox, &github, "dist").exits(0);
    github.state().meddler = Some(Box::new(|state, request| {
        let response = Some(request)
            .filter(|request| request.target.starts_with("/blobs/"))
            .map(|request| state.answer(request))?;
        let is_part = response.body.starts_with(&[0x1f, 0x8b]);
        state.log.extend(request.range_start().map(|start| format!("from {start}")));
        Some(Response { cut_after: is_part.then_some(1000), ..response })
    }));
    let gpg = which::which("gpg").unwrap();
    sandbox.script("spy/gpg", &format!("env >>environment; exec '{}' \"$@\"", gpg.display()));
    let path = format!("{}:{}", sandbox.path("spy"), std::env::var("PATH").unwrap());
    let line = format!("install tiny --from {REPOSITORY} --gpu gfx1201 --key ours.public --into");
    Ran::of(github.serve(sandbox.command(&format!("{line} a"))).env("PATH", path))
        .exits(0)
        .says("connection was lost");
    assert!(github.state().log.contains(&"from 1000".to_owned()));
    assert!(!sandbox.read("environment").contains(TOKEN));
    Ran::of(github.serve(sandbox.command(&format!("{line} b"))).env_remove("GITHUB_TOKEN"))
        .exits(0);
    sandbox.sh("diff -r a b; a/bin/tiny-cli");
}
