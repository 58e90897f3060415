//! The manual: its links resolve, its commands parse, and those that need no network and no real
//! build do what it says.

use std::collections::BTreeSet;
use std::fs;

use camino::{Utf8Path, Utf8PathBuf};
use regex::Regex;

use crate::support::{PACKAGE, Ran, Sandbox};

/// The commands that are only parsed, since they need the network, a real build or a GPU.
const NOT_RUN: [&str; 7] = ["compile", "diagnose", "doctor", "lock", "run", "smoke", "test"];

fn repository() -> Utf8PathBuf {
    Utf8Path::new(PACKAGE).join("..")
}

/// The path of every Markdown page, from the top of the repository.
fn pages() -> Vec<String> {
    let mut pages = Vec::new();
    for folder in ["", "docs/"] {
        for entry in repository().join(folder).read_dir_utf8().unwrap() {
            let name = entry.unwrap().file_name().to_owned();
            if name.ends_with(".md") {
                pages.push(format!("{folder}{name}"));
            }
        }
    }
    pages
}

fn read(page: impl AsRef<Utf8Path>) -> String {
    fs::read_to_string(repository().join(page)).unwrap()
}

/// The contents of a page's code blocks in one language.
pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let block = Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    block.captures_iter(&read(page)).map(|found| found[1].to_owned()).collect()
}

/// The arguments of each of Crossdock's commands in a page's `sh` blocks.
fn commands(page: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for line in code_blocks(page, "sh").concat().lines() {
        if let Some(rest) = line.strip_prefix("crossdock ").or(line.strip_prefix("cargo xtask ")) {
            commands.push(shlex::split(rest).unwrap());
        }
    }
    commands
}

fn without_code_blocks(text: &str) -> String {
    Regex::new("(?s)```.*?```").unwrap().replace_all(text, "").into_owned()
}

/// The anchors that GitHub gives to the headings of a page.
fn anchors(text: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for heading in without_code_blocks(text).lines().filter(|line| line.starts_with('#')) {
        let mut anchor = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        anchor.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
        anchors.insert(anchor);
    }
    anchors
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let link = Regex::new(r#"(?:\]\(|src=")([^)"\s]+)"#).unwrap();
    let mut checked = 0;
    for page in pages() {
        for found in link.captures_iter(&without_code_blocks(&read(&page))) {
            let target = &found[1];
            if target.contains("://") {
                continue;
            }
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let mut path = repository().join(&page);
            if !file.is_empty() {
                path = path.parent().unwrap().join(file);
            }
            assert!(path.exists(), "{page} links to {target}, which does not exist");
            if !anchor.is_empty() {
                assert!(anchors(&read(&path)).contains(anchor), "{page}: no heading for {target}");
            }
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} links were found");
}

#[test]
fn the_pages_name_this_version_of_the_tool() {
    let version = env!("CARGO_PKG_VERSION");
    assert!(read("CHANGELOG.md").contains(&format!("\n## {version}\n")));
    let tag = Regex::new(r"crossdock-v(\d+\.\d+\.\d+)").unwrap();
    for page in pages() {
        for found in tag.captures_iter(&read(&page)) {
            assert_eq!(&found[1], version, "in {page}");
        }
    }
}

/// clap reads the words in order, so it rejects an unknown command, flag or value before it reaches
/// a `--help` at the end. It does not look for required flags then, but its usage line lists them.
#[test]
fn every_command_in_the_guides_parses() {
    let sandbox = Sandbox::new();
    let mut checked = 0;
    for page in pages() {
        for words in commands(&page) {
            let before_separator = words.iter().take_while(|word| *word != "--");
            let help = Ran::of(sandbox.command("").args(before_separator).arg("--help"));
            assert_eq!(help.code, Some(0), "{page}: {words:?}\n{}", help.stderr);
            let usage = help.stdout.lines().find(|line| line.starts_with("Usage:")).unwrap();
            for required in usage.split(' ').filter(|word| word.starts_with("--")) {
                assert!(words.contains(&required.to_owned()), "{page}: {words:?} lacks {required}");
            }
            checked += 1;
        }
    }
    assert!(checked > 30, "only {checked} commands were found");
    sandbox.run("release whisper-adreno --no-such-flag --help").exits(2);
}

/// Runs a guide's commands in order, except those of `NOT_RUN` and `skipped`, and returns their
/// output. Each GitHub store becomes the folder `store/`, and `release` seals a fake release.
fn follow(sandbox: &Sandbox, page: &str, skipped: &[&str]) -> String {
    let mut output = String::new();
    for mut words in commands(page) {
        let command = words[0].clone();
        if NOT_RUN.contains(&command.as_str()) || skipped.contains(&command.as_str()) {
            continue;
        }
        for word in &mut words {
            if word.starts_with("github:") || word.starts_with("s3:") {
                *word = "dir:store".to_owned();
            }
            *word = word.replace("~/", "home/");
        }
        let names_store = words.contains(&"dir:store".to_owned());
        assert!(names_store || command != "publish", "{words:?} would use the recipe's own store");
        let ran = if command == "release" {
            fake_release(sandbox, &words[1..])
        } else {
            Ran::of(sandbox.command("").args(&words).env("CROSSDOCK_SYSFS", sandbox.path("sys")))
        };
        assert_eq!(ran.code, Some(0), "{page}: {words:?}\n{}{}", ran.stdout, ran.stderr);
        output += &ran.stdout;
    }
    output
}

/// Gives `plan` the arguments of `release` that select jobs, and `merge` those that seal them.
fn fake_release(sandbox: &Sandbox, arguments: &[String]) -> Ran {
    let mut selection = String::new();
    let mut sealing = "--out dist".to_owned();
    let mut arguments = arguments.iter();
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--install-tools" => {}
            "--key" | "--previous" => sealing += &format!(" {word} {}", arguments.next().unwrap()),
            _ => selection += &format!(" {word}"),
        }
    }
    sandbox.fake_jobs(&selection, &sealing)
}

/// An empty folder, except for what fake releases contain and the secret key `key.asc`.
fn publisher() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("upstream/text", "first");
    sandbox.write("upstream/runtime", "first");
    sandbox.make_key("acme");
    sandbox.sh("mv acme.secret key.asc; mv acme.public acme.asc; mkdir store");
    sandbox
}

#[test]
#[ignore = "needs gpg"]
fn the_guide_to_a_release_publishes_one() {
    let sandbox = publisher();
    follow(&sandbox, "docs/release.md", &[]);
    sandbox.run("verify store/whisper-adreno/v1.8.5 --key acme.asc").exits(0);
    assert!(sandbox.read("repo/crossdock-mirror.sources").contains("https://example.org/apt"));
}

#[test]
#[ignore = "needs gpg"]
fn the_guide_to_packages_gives_a_repository_and_a_second_revision() {
    let page = "docs/packages.md";
    let sandbox = publisher();
    let blocks = code_blocks(page, "toml");
    sandbox.write("recipes/acme-whisper.toml", &blocks[0]);
    sandbox.write("recipes/pins/default.toml", &blocks[1]);
    sandbox.write("recipes/patches/acme.patch", "");
    assert!(follow(&sandbox, page, &[]).contains("repo/acme-stable.sources"));
    sandbox.edit("recipes/acme-whisper.toml", "[deb]", &format!("{}[deb]", blocks[2]));
    sandbox.run("plan").exits(0).says("acme-whisper_1.8.5-2_arm64.deb").never_says("no reason");
}

#[test]
#[ignore = "needs gpg"]
fn the_guide_to_a_channel_publishes_signs_and_withdraws_a_nightly() {
    let sandbox = publisher();
    sandbox.make_key("next");
    sandbox.sh("mv next.secret new.asc");
    // `lock --follow` would write this date.
    sandbox.run("init").exits(0);
    let pin = "[sources.llama]\n";
    sandbox.edit("recipes/pins/nightly.toml", pin, &format!("{pin}date = \"20261105\"\n"));

    follow(&sandbox, "docs/ci.md", &[]);
    let tag = concat!("@crossdock-v", env!("CARGO_PKG_VERSION"));
    assert!(sandbox.read(".github/workflows/release.yml").contains(tag));
    sandbox.run("store list dir:store").exits(0).says("b11580-20261105").says("Wrong results");
    assert!(!sandbox.read("store/apt-nightly/Packages").contains("llama.cpp-vulkan"));
}

#[test]
#[ignore = "needs gpg"]
fn the_guide_to_installing_gives_a_program_that_runs() {
    let sandbox = publisher();
    sandbox.fake_jobs("whisper-rocm --gpu gfx1151 --os linux", "--out dist --key key.asc").exits(0);
    sandbox.run("publish dist --to dir:store --allow-partial").exits(0);
    let gpu = "simd_count 80\ngfx_target_version 110501\n";
    sandbox.write("sys/class/kfd/kfd/topology/nodes/1/properties", gpu);

    follow(&sandbox, "docs/install.md", &[]);
    assert!(sandbox.sh("home/whisper/bin/tiny-cli").ends_with("first"));
}

/// `heavy::new_user` also builds the new engine.
#[test]
fn the_guide_to_recipes_plans_a_new_engine() {
    let page = "docs/recipes.md";
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    let blocks = code_blocks(page, "toml");
    sandbox.append("recipes/pins/mirror.toml", &blocks[0]);
    sandbox.write("recipes/ggml-examples.toml", &blocks[1]);

    let output = follow(&sandbox, page, &["release"]);
    assert!(output.contains("ubuntu-rocm-gfx1153-x64.zip"), "{output}");
    assert!(output.contains("ggml-examples-v0.27.0-linux-x64.tar.gz"), "{output}");
}

#[test]
fn the_guide_to_the_audit_waives_a_missing_library() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir engine; echo 'int verbs(void) { return 1; }' >verbs.c
        echo 'int verbs(void); int rdma(void) { return verbs(); }' >rdma.c
        cc -shared -fPIC verbs.c -o libverbs.so
        cc -shared -fPIC rdma.c -L. -lverbs -o engine/librdma.so");
    sandbox.run("pack engine --out engine.tar.gz").exits(0);
    sandbox.run("audit engine.tar.gz").exits(1).says("libverbs.so");
    follow(&sandbox, "docs/audit.md", &[]);
}
