use serde_json::{Value, json};

use crate::support::{Sandbox, each};

const RECIPE: &str = "recipes/acme.toml";
const PINS: &str = "recipes/pins/default.toml";

/// `keys` are laid over whisper-adreno, and `pin` over its `mirror` pin.
fn overlay(keys: &str, pin: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(RECIPE, format!("schema = 1\nuses = ['whisper-adreno']\n{keys}\n"));
    sandbox.write(PINS, format!("schema = 1\nextends = 'mirror'\n[sources.whisper]\n{pin}\n"));
    sandbox.write("recipes/patches/mine.patch", "");
    sandbox
}

#[track_caller]
fn planned(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("plan --json {arguments}")).exits(0).json()["releases"].take()
}

#[test]
fn an_overlay_starts_with_the_built_in_plan_and_needs_no_git() {
    let sandbox = Sandbox::new();
    let built_in = planned(&sandbox, "");
    sandbox.run("init --overlay").exits(0);
    assert_eq!(sandbox.sh("find recipes -type f | wc -l"), "2");
    let as_release = planned(&sandbox, "").to_string().replace("\"default\"", "\"release\"");
    assert!(
        as_release.replace("locks/default", "locks/release").contains(&built_in[0].to_string())
    );
    sandbox.run("lock --check").exits(0);

    sandbox.edit("recipes/shared/defaults.toml", "# maintainer", "maintainer");
    sandbox.edit(PINS, "\"release\"", "'mirror'");
    let release = &planned(&sandbox, "whisper-cpu")[0];
    assert_eq!(release["jobs"][0]["deb"]["maintainer"], "Your Name <you@example.org>");
    assert_eq!([&release["tag"], &release["channel"]], ["v1.8.5", "mirror"]);
    assert_eq!(planned(&sandbox, "whisper-cpu --pins release")[0]["tag"], "v1.8.4");
}

#[test]
fn a_recipe_builds_on_a_built_in_one_and_changes_its_lists() {
    let sandbox = overlay(
        "deb.depends = ['curl']
        replace.deb.radxa-suites = ['mine']
        remove.bundle.programs = ['whisper-bench']
        remove.smoke.commands = ['serve a transcription']
        remove.deb.service = true",
        "",
    );
    let releases = planned(&sandbox, "");
    assert_eq!(each(&releases, "recipe"), ["acme"]);
    let job = &releases[0]["jobs"][0];
    assert_eq!(job["deb"]["depends"][1], "curl");
    assert_eq!(
        (&job["deb"]["radxa_suites"], &job["deb"]["service"]),
        (&json!(["mine"]), &Value::Null)
    );
    assert_eq!(job["bundle"]["programs"][0], "whisper-cli");
    assert_eq!(
        each(&job["smoke"]["commands"], "name"),
        ["transcribe audio", "flash attention is off by default"]
    );

    // Under the built-in recipe's own name, too.
    sandbox.sh("mv recipes/acme.toml recipes/whisper-adreno.toml");
    assert_eq!(planned(&sandbox, "")[0]["jobs"][0]["deb"]["depends"][1], "curl");
}

#[test]
fn mistakes_in_an_overlay_are_refused_by_plan() {
    for (keys, said) in [
        ("remove.bundle.programs = ['whisper-clj']", "has no such item"),
        ("remove.deb.sevrice = true", "no `sevrice` is inherited"),
        ("remove.deb.section = 'science'", "write `true`"),
        ("replace = ['deb.depends']", "must be a table"),
        ("replace.deb.dependz = []", "did you mean `depends`"),
        ("deb.breaks = ['a1 (> 1)']", "is not a package relation"),
        ("deb.recommends = ['a1, b1']", "is not a package relation"),
        ("deb.replaces = ['a1 | b1']", "has alternatives"),
        ("deb.provides = ['a1 (>= 1)']", "is a range"),
        ("deb.provides = ['A']", "is not a package relation"),
        ("deb.epoch = -1", "acme.toml:3"),
        ("deb.service.args = [\"a\\nUser=root\"]", "is not one line"),
        (
            "deb.service.test.requests = [{ path = '/', json = '1', form.a = 'b' }]",
            "has both `json` and `form`",
        ),
        ("deb.files = [{ from = '../secret', to = '/etc/a' }]", "is not a relative path"),
        ("deb.files = [{ from = '/etc/passwd', to = '/etc/a' }]", "is not a relative path"),
        ("deb.files = [{ from = 'link', to = '/etc/a' }]", "leads out of the folder"),
        ("deb.files = [{ from = 'none', to = '/etc/a' }]", "there is no recipes/none"),
        ("deb.files = [{ from = 'a', to = 'etc/a' }]", "is not an absolute path"),
        ("deb.files = [{ from = 'a', to = '/usr/../etc/a' }]", "is not an absolute path"),
        ("deb.files = [{ from = 'a', to = '/bin/whisper-cli' }]", "collides"),
        ("deb.files = [{ from = 'a', to = '/usr/share' }]", "collides"),
        ("deb.files = [{ from = 'a', to = '/usr/lib/whisper.cpp-adreno/libggml.so' }]", "collides"),
        ("deb.files = [{ from = 'a', to = '/etc/default/whisper.cpp-adreno' }]", "collides"),
        (
            "deb.files = [{ from = 'a', to = '/etc/a' }, { from = 'a', to = '/etc/a/b' }]",
            "collides",
        ),
    ] {
        let sandbox = overlay(keys, "");
        sandbox.sh("touch secret recipes/a; ln -s ../secret recipes/link");
        sandbox.run("plan").exits(2).says(said).says("acme.toml");
    }
}

#[test]
fn a_loop_of_uses_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("recipes/a.toml", "schema = 1\nuses = ['b']");
    for (used, said) in [("a", "a -> b -> a"), ("b", "a -> b -> b")] {
        sandbox.write("recipes/shared/b.toml", format!("schema = 1\nuses = ['{used}']"));
        sandbox.run("plan").exits(2).says(&format!("`uses` makes a loop: {said}"));
    }
}

#[test]
fn a_pin_adds_a_patch_and_never_loses_one_in_silence() {
    let patches = |sandbox: &Sandbox, arguments| {
        each(&planned(sandbox, arguments)[0]["source"]["patches"], "name").join(" ")
    };
    let base = patches(&overlay("", ""), "");
    let sandbox = overlay("", "extra-patches = ['mine.patch']");
    assert_eq!(patches(&sandbox, ""), format!("{base} mine.patch"));
    sandbox.run("plan").never_says("built without");
    sandbox.write("recipes/patches/more.patch", "");
    sandbox.write(
        "recipes/pins/top.toml",
        "schema = 1\nextends = 'default'\n[sources.whisper]
        extra-patches = ['more.patch']\nskip-patches = ['hip-softmax-race.patch']",
    );
    assert_eq!(
        patches(&sandbox, "--pins top"),
        format!("{base} mine.patch more.patch").replace(" hip-softmax-race.patch", "")
    );

    // The lost patches may come from a range of versions, or from the set that is extended.
    let sandbox = overlay("", "patches = ['mine.patch']");
    sandbox.run("plan").exits(0).says("built without whisper-opencl-2.0.patch");
    sandbox.write(
        "recipes/pins/top.toml",
        "schema = 1\nextends = 'default'\nsources.whisper.patches = []",
    );
    sandbox.run("plan --pins top").exits(0).says("built without mine.patch");
}

#[test]
fn a_recipe_raises_its_own_revision_and_is_asked_for_the_reason() {
    let sandbox = overlay("revision = 2", "");
    sandbox.run("plan").exits(0).says("v1.8.5-r2").says("revision 2 of acme v1.8.5 has no reason");
    assert_eq!(planned(&sandbox, "whisper-cpu")[0]["tag"], "v1.8.5");
    sandbox.append(RECIPE, "changelog = [{ tag = 'v1.8.5', revision = 2, text = 'Fix it.' }]");
    sandbox.run("plan").exits(0).never_says("no reason");
    sandbox.append(PINS, "revision = 3");
    assert_eq!(planned(&sandbox, "")[0]["tag"], "v1.8.5-r3");
}

#[test]
fn a_full_copy_is_told_when_the_built_in_files_have_moved_on() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    sandbox.append("recipes/shared/ggml.toml", "# Mine.");
    let warning = "your copies hide the newer shared/ggml.toml. ";
    sandbox.run("plan").exits(0).never_says("your copies");

    let mut record = sandbox.json("recipes/copied.json");
    record["files"]["shared/ggml.toml"] = sandbox.sha256("recipes/shared/ggml.toml").into();
    sandbox.write("recipes/copied.json", record.to_string());
    sandbox.run("plan").exits(0).says(warning);

    // An earlier `init` wrote no record, and other schemas.
    sandbox.sh("rm recipes/copied.json; echo {} >recipes/schemas/recipe.json");
    sandbox.run("plan").exits(0).says(warning);
    sandbox.sh("rm recipes/shared/ggml.toml");
    sandbox.run("plan").exits(0).never_says("your copies");
}

#[test]
#[ignore = "needs git"]
fn lock_moves_a_built_in_pin_in_the_overlay_and_adds_no_gitlink() {
    let sandbox = Sandbox::tiny();
    sandbox.pin_git();
    sandbox.sh("git init -q; rm -r recipes; cd upstream; git tag v1.9.4");
    sandbox.run("init --overlay").exits(0);
    sandbox.run("lock --check").exits(0);
    // git reads this address in place of upstream's, so nothing leaves the machine.
    let local = format!("url.{}.insteadOf", sandbox.path("upstream"));
    let mut lock = sandbox.command("lock --update whisper=v1.9.4");
    lock.envs([
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", &local),
        ("GIT_CONFIG_VALUE_0", "https://github.com/ggml-org/whisper.cpp"),
        ("GIT_ALLOW_PROTOCOL", "file"),
    ]);
    crate::support::Ran::of(&mut lock).exits(0);
    assert_eq!(
        sandbox.sh("git ls-files; ls -A recipes/pins; ls -A | grep -c gitmodules || true"),
        "default.toml\n0"
    );
    let release = &planned(&sandbox, "whisper-cpu")[0];
    assert_eq!(release["tag"], "v1.9.4");
    assert_eq!(each(&release["jobs"][0]["deb"]["changelog"], "version"), ["1.8.4-1"]);
    assert_eq!(planned(&sandbox, "whisper-cpu --pins release")[0]["tag"], "v1.8.4");
}

#[test]
#[ignore = "needs git"]
fn a_revision_in_an_extending_set_ends_with_its_tag() {
    let sandbox = Sandbox::tiny();
    sandbox.pin_git();
    sandbox.sh("cd upstream; git commit -q --allow-empty -m new; git tag v1.1");
    for name in ["mine", "other"] {
        sandbox.write(
            &format!("recipes/pins/{name}.toml"),
            "schema = 1\nextends = 'release'\nsources.tiny.revision = 3",
        );
    }
    sandbox.run("lock --pins mine --update tiny=v1.1").exits(0);
    for name in ["mine", "other"] {
        assert_eq!(planned(&sandbox, &format!("--pins {name}"))[0]["tag"], "v1.1");
    }
}
