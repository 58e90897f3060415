//! What a new user meets: `init`, help, editors' files and the cache.

use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::{PACKAGE, Sandbox, each};

#[test]
fn init_writes_the_built_in_recipes_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    let built_in = sandbox.run("plan --json").exits(0).stdout;
    sandbox.run("init").exits(0);
    sandbox.sh(&format!(
        "diff -r -x copied.json recipes '{PACKAGE}/../recipes'; rm recipes/pins/mirror.toml"
    ));
    sandbox.run("init").exits(0);
    sandbox.run("init 'my recipes'").exits(0);
    assert_eq!(sandbox.run("plan --json --recipes 'my recipes'").exits(0).stdout, built_in);
    sandbox.append("recipes/pins/mirror.toml", "# Mine.");
    sandbox.run("init").exits(2).says("pins/mirror.toml already exists");
    assert!(sandbox.read("recipes/pins/mirror.toml").ends_with("# Mine.\n"));
}

#[test]
#[ignore = "needs bash and man"]
fn completions_and_manual_pages_work() {
    let sandbox = Sandbox::new();
    let complete = r#""$CROSSDOCK" completions bash >script
        bash -c '. ./script; COMP_WORDS=(crossdock release --prev); COMP_CWORD=2; _crossdock crossdock --prev release; echo $COMPREPLY'"#;
    assert_eq!(sandbox.sh(complete), "--previous");
    sandbox.run("man --out pages").exits(0);
    assert_eq!(sandbox.run("man").exits(0).stdout.trim(), sandbox.read("pages/crossdock.1").trim());
    assert!(sandbox.list("pages").iter().all(|page| !page.contains("run-")));
    let page = sandbox.sh("MANWIDTH=200 man --local-file pages/crossdock-release.1");
    assert!(page.contains("--previous") && page.contains("Example: crossdock release"), "{page}");
}

#[test]
fn recipes_read_the_same_however_they_are_saved() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    let plan = || sandbox.run("plan --pins mirror --json").exits(0).stdout;
    let expected = plan();
    let files = sandbox.sh("find recipes -name '*.toml' -o -name '*.txt'");
    let texts = Vec::from_iter(
        files
            .lines()
            .map(|name| (name, format!("\u{feff}{}", sandbox.read(name).replace('\n', "\r\n")))),
    );
    texts.iter().for_each(|(name, text)| sandbox.write(name, text));
    sandbox.sh(r#"sed -i -E 's/(sha256 = ")([0-9a-f]+)/\1sha256:\U\2/; s/(commit = ")([0-9a-f]+)/\1\U\2/' recipes/pins/*.toml
        sed -i 's/"gfx120X"/"GFX120x"/; s/"q6a"/"Q6A"/; s/1900MiB/1900M/' recipes/*.toml recipes/shared/*"#);
    assert!(plan() == expected);
    // As PowerShell's `>` writes.
    for (name, text) in texts {
        sandbox.write(name, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    }
    assert!(plan() == expected);
    sandbox.write("recipes/llama-cpu.toml", b"schema = 1 # caf\xe9");
    sandbox.run("plan").exits(2).says("llama-cpu.toml: not UTF-8");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_manifest_and_its_sums_read_however_they_are_saved() {
    let sandbox = Sandbox::tiny();
    sandbox.release().exits(0);

    let windows = r"sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/'";
    for sums in [
        "sha256sum --tag *",
        "sha256sum --binary ./*",
        "sha256sum * | sed 's/^/sha256:/; s/  /\t/; 1i # Ours.'",
    ] {
        sandbox.verify_after(&format!(
            r#"{windows} manifest.json; sed -i -E 's/("sha256": ")([0-9a-f]+)/\1sha256:\U\2/' manifest.json
            rm SHA256SUMS; {sums} >../sums; {windows} ../sums; mv ../sums SHA256SUMS"#
        )).exits(0);
    }
    sandbox.verify_after(&format!("{windows} manifest.json")).exits(1).says("was saved again");
}

#[test]
#[ignore = "needs pip"]
fn the_schemas_accept_every_recipe_and_refuse_a_mistake() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    let validate = || {
        let script = format!("{PACKAGE}/tests/fixtures/validate_recipes.py");
        sandbox.try_sh(&format!("PYTHONPATH='{}' python3 '{script}' recipes", sandbox.validators()))
    };
    validate().exits(0).says("pins/mirror.toml").says("shared/vllm.toml");
    sandbox.edit("recipes/whisper-cpu.toml", "[windows.cmake]", "[windows.cmkae]");
    validate().exits(1).says("'cmkae' was unexpected");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn the_cache_shows_its_space_and_prunes_only_what_is_its_own_and_idle() {
    let sandbox = Sandbox::tiny();
    assert_eq!(sandbox.run("cache --json").exits(0).json()["size"], 0);
    sandbox.release().exits(0);
    sandbox.write("cache/mine.txt", "not the tool's");
    let shelves = |line: &str| {
        let items = sandbox.run(line).exits(0).json()["items"].clone();
        let mut shelves = Vec::from_iter(
            each(&items, "path").iter().map(|path| path.split('/').next().unwrap().to_owned()),
        );
        shelves.sort();
        shelves.dedup();
        shelves.join(" ")
    };
    assert_eq!(shelves("cache --json"), "builds ccache downloads jobs");
    sandbox.sh("find cache/v1/downloads -exec touch -d '10 days ago' {} +");
    assert_eq!(shelves("cache --prune --older-than 7 --json"), "downloads");
    sandbox
        .try_sh(r#"flock -s cache/v1/users.lock "$CROSSDOCK" cache --prune"#)
        .exits(2)
        .says("another run");
    sandbox.run("cache --prune").exits(0).says("removed from");
    assert_eq!(sandbox.sh("find cache -type f -size +0"), "cache/mine.txt");
    sandbox.run(&format!("verify {FOLDER}")).exits(0);
    sandbox.release().exits(0).says("Compiling");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_checkout_is_built_as_it_is_marked_and_never_published() {
    let sandbox = Sandbox::tiny();
    let commit = sandbox.pin_git();
    sandbox.sh("cd upstream; sed -i 's/sum = 0/sum = 0 + 0/' tiny.cpp; git diff >../a.patch; echo pipe >.gitignore
         mkdir pipe; mkfifo pipe/x; cd ..; install -D a.patch recipes/patches/a.patch; mv upstream 'my checkout'");
    sandbox.append(PINS, "patches = ['a.patch']");
    let release = || sandbox.run("release tiny --source 'my checkout'");
    let folder = release().exits(0).says("Found a.patch").stdout.trim().to_owned();
    assert_eq!(folder, "dist/tiny/v1.0-local");
    let manifest = sandbox.json(&format!("{folder}/manifest.json"));
    assert_eq!([&manifest["channel"], &manifest["source"]["commit"]], ["local", &commit]);
    assert_eq!(manifest["assets"][1]["name"], "tiny-engine_1.0-1+local_arm64.deb");
    sandbox.run("publish dist --to dir:store --allow-partial").exits(1).says("local checkout");
    release().exits(0).says("Fresh");

    sandbox.edit("my checkout/main.c", "sum %d", "total %d");
    release().exits(1).says("total 10 10");
    assert_eq!(
        sandbox.sh("grep -ho 'Building.*' cache/v1/builds/*/build.log"),
        "Building C object CMakeFiles/tiny-cli.dir/main.c.o"
    );
    sandbox.sh("cd 'my checkout'; git checkout -q .");
    release().exits(0).says("Patching a.patch");
    assert_eq!(sandbox.sh("cd 'my checkout'; git status --short"), "?? .gitignore");
    sandbox.run("release tiny --source nowhere").exits(2).says("no folder nowhere");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_source_archive_may_lie_among_the_recipes() {
    let sandbox = Sandbox::tiny();
    sandbox.pin_from("from.archive.url = '../files/tiny-1.0.tar.gz'");
    sandbox.run("lock --resolve").exits(0).says(&sandbox.source_digest());
    sandbox.edit(
        RECIPE,
        "[archive]\nname = \"tiny-{tag}-{target}.tar.gz",
        "[archive]\nname = \"tiny.ZIP",
    );
    sandbox.release().exits(0).says("Sealed tiny.ZIP");
}
