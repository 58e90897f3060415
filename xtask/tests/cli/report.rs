use crate::support::project::{FOLDER, PINS};
use crate::support::{Ran, Sandbox};

const MARKUP: &str = "<img src=x onerror=document.title=1>";

#[test]
#[ignore = "needs Chromium, CMake and Ninja"]
fn a_browser_shows_the_report_and_its_text_stays_text() {
    let sandbox = Sandbox::tiny_split();
    sandbox.edit(
        PINS,
        "[sources.tiny]",
        &format!("[sources.tiny]\nknown-defects = [{{ text = '</li>{MARKUP}' }}]"),
    );
    sandbox.write(&format!("sdk/lib/rocblas/library/\"{MARKUP}"), vec![0; 200_000]);
    for _ in 0..2 {
        let mut release = sandbox.command("release tiny --rocm-path sdk");
        Ran::of(release.env("GITHUB_STEP_SUMMARY", sandbox.path("summary.md"))).exits(0);
    }
    let page = sandbox.sh(&format!(
        r#"[ "$(id -u)" != 0 ] || set -- --no-sandbox
        chromium "$@" --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
          --disable-component-update --disable-sync --user-data-dir=profile --dump-dom "file://$PWD/{FOLDER}/report.html""#
    ));
    let digest = sandbox.json(&format!("{FOLDER}/manifest.json"))["assets"][0]["sha256"]
        .as_str()
        .unwrap()
        .to_owned();
    let both = [&digest, "No GPU was tested", "--gpu gfx1151 --into tiny", "| tar -xz"];
    let escaped = "&lt;img src=x onerror=document.title=1&gt;";
    for text in [
        &both[..],
        &["<title>tiny v1.0</title>", "<span>gpu-code</span>", &format!("/\"{escaped}</code>")],
    ]
    .concat()
    {
        assert!(page.contains(text), "no {text} in {page}");
    }
    let tag = regex::Regex::new(r#"<(\w+)("[^"]*"|[^>"])*>"#).unwrap();
    assert!(
        tag.captures_iter(&page).all(|tag| !["img", "script", "link", "a"].contains(&&tag[1])),
        "{page}"
    );

    let summary = sandbox.read("summary.md");
    assert!(
        both.iter().all(|text| summary.contains(text)) && summary.contains(r"\<img"),
        "{summary}"
    );
    assert_eq!(summary.matches("<img").count(), summary.matches(r"\<img").count());
    assert_eq!(summary.matches("# `tiny v1.0` passed").count(), 2);
}
