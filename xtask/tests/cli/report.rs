use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::{Ran, Sandbox};

const MARKUP: &str = "<img src=x onerror=document.title=1>";

/// Returns the document after its scripts have run, in a window 1200 pixels wide.
fn open_in_browser(sandbox: &Sandbox, path: &str) -> String {
    sandbox.sh(&format!(
        r#"[ "$(id -u)" != 0 ] || set -- --no-sandbox
        chromium "$@" --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
          --disable-component-update --disable-sync --user-data-dir=profile --window-size=1200,800 \
          --dump-dom "file://$PWD/{path}""#
    ))
}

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
        release.env("GITHUB_REPOSITORY_OWNER", "acme");
        Ran::of(release.env("GITHUB_STEP_SUMMARY", sandbox.path("summary.md"))).exits(0);
    }
    let page = open_in_browser(&sandbox, &format!("{FOLDER}/report.html"));
    let digest = sandbox.json(&format!("{FOLDER}/manifest.json"))["assets"][0]["sha256"]
        .as_str()
        .unwrap()
        .to_owned();
    let both =
        [&digest, "No GPU was tested", "github:acme/tiny --tag v1.0 --gpu gfx1151", "| tar -xz"];
    let escaped = "&lt;img src=x onerror=document.title=1&gt;";
    for text in [
        &both[..],
        &["<title>tiny v1.0</title>", ">gpu-code</th>", &format!("/\"{escaped}</code>")],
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

#[test]
#[ignore = "needs Chromium, CMake, Ninja and gpg"]
fn the_report_fits_its_window_and_names_the_patches_and_the_key() {
    let sandbox = Sandbox::tiny_native();
    sandbox.write(
        "recipes/patches/notes.patch",
        "--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+notes\n",
    );
    sandbox.edit(PINS, "[sources.tiny]", "[sources.tiny]\npatches = ['notes.patch']");
    sandbox.edit(RECIPE, "name = \"tiny-{tag}", &format!("name = \"{}-{{tag}}", "W".repeat(90)));
    let report = |options: &str| {
        sandbox.run(&format!("release tiny {options}")).exits(0);
        sandbox.read(&format!("{FOLDER}/report.html"))
    };
    let unsigned = report("");
    let place = |text: &str| unsigned.find(text).unwrap_or_else(|| panic!("no {text}"));
    let order = [
        "verdict passed",
        "<h2>GPU results",
        "<h2>Downloads",
        "<h2>Checks",
        "passed, and",
        ">symlinks</th>",
    ];
    assert!(order.map(place).is_sorted(), "{unsigned}");
    assert!(unsigned.contains("is not signed") && !unsigned.contains("github:"), "{unsigned}");

    sandbox.make_key("ours");
    let page = report("--key ours.secret");
    let key = sandbox
        .sh("gpg --homedir . --show-keys --with-colons ours.public | grep -m1 ^fpr | cut -d: -f10");
    for text in [&key, "notes.patch", &sandbox.sha256("recipes/patches/notes.patch")] {
        assert!(text.len() > 10 && page.contains(text), "no {text} in {page}");
    }

    // The page forbids scripts, so a copy is measured.
    let measure = "<script>document.title = 'too wide: ' + [...document.querySelectorAll('*')]
        .filter(each => each.scrollWidth > each.clientWidth + 1).length</script>";
    sandbox.write(
        "copy.html",
        page.replace("Content-Security-Policy", "none").replace("<details>", "<details open>")
            + measure,
    );
    let measured = open_in_browser(&sandbox, "copy.html");
    assert!(measured.contains("<title>too wide: 0</title>"), "{measured}");
}
