use crate::support::project::{PINS, RECIPE};
use crate::support::{Sandbox, each};

#[test]
fn the_built_in_recipes_name_their_assets() {
    let empty = Sandbox::new();
    let assets = |line: &str| {
        each(&empty.run(line).exits(0).json()["releases"][0]["assets"], "name").join(" ")
    };
    assert_eq!(
        assets("plan llama-adreno --json"),
        "llama-b7992-bin-linux-opencl-adreno-arm64.tar.gz llama.cpp-adreno_0.0.7992-1_arm64.deb"
    );
    assert_eq!(
        assets("plan whisper-adreno --pins mirror --gpu Q8B --json"),
        "whisper-v1.8.5-bin-linux-opencl-adreno-arm64.tar.gz whisper.cpp-adreno_1.8.5-1_arm64.deb"
    );
    assert_eq!(
        assets("plan llama-cpu --json"),
        "llama-b11580-bin-linux-cpu-x64.tar.gz llama.cpp-cpu_0.0.11580-1_amd64.deb"
    );
    assert_eq!(empty.list(""), [""; 0], "planning writes nothing");
}

#[test]
fn the_adreno_build_suits_both_boards_and_knows_its_version() {
    let plan = Sandbox::new().run("plan llama-adreno --json").exits(0).json();
    let job = &plan["releases"][0]["jobs"][0];
    for (option, value) in [
        ("GGML_NATIVE", "OFF"),
        ("GGML_CPU_ARM_ARCH", "armv8.2-a+dotprod+fp16"),
        ("GGML_OPENCL_TARGET_VERSION", "200"),
        ("GGML_HEXAGON", "OFF"),
        ("LLAMA_BUILD_NUMBER", "7992"),
        ("LLAMA_BUILD_COMMIT", "612db6188"),
    ] {
        assert_eq!(job["cmake"][option], value, "{option}");
    }
    let conflicts =
        ["llama.cpp-commands", "llama.cpp-qcom", "llama.cpp-tools", "llama.cpp-tools-extra"];
    assert_eq!(job["deb"]["conflicts"], serde_json::json!(conflicts));
}

#[test]
fn a_known_defect_shows_only_for_the_recipes_that_it_concerns() {
    let empty = Sandbox::new();
    empty.run("plan vllm-rocm").exits(0).says("It lacks triton_kernels");
    empty.run("init").exits(0);
    empty.edit("recipes/pins/release.toml", "[\"vllm-rocm\"]", "['vllm-cuda']");
    empty.run("plan vllm-rocm").exits(0).never_says("triton_kernels, which");
}

#[test]
fn the_matrix_has_a_row_for_each_job_that_only_accepts() {
    let empty = Sandbox::new();
    let matrix = empty.run("plan llama-adreno whisper-cpu --matrix").exits(0).json();
    assert_eq!(
        each(&matrix["include"], "job"),
        ["llama-adreno-linux-arm64", "whisper-cpu-linux-amd64"]
    );
    let plan = empty.run("plan --only whisper-cpu-linux-amd64 --json").exits(0).json();
    assert_eq!(each(&plan["releases"], "recipe"), ["whisper-cpu"]);
}

#[test]
fn unknown_names_get_the_known_ones() {
    let empty = Sandbox::new();
    empty.run("plan lama-adreno").exits(2).says("did you mean `llama-adreno`");
    empty.run("plan --pins ../mirror").exits(2).says("nightly, release");
    empty.run("plan llama-adreno --gpu gfx1100").exits(2).says("q6a, q8b");
    empty.run("plan --only nothing").exits(2).says("llama-adreno-linux-arm64");
    empty.run("plan --recipes nowhere").exits(2).says("no folder nowhere");
}

#[test]
fn a_revision_enters_the_tag_and_the_debian_version() {
    let sandbox = Sandbox::tiny();
    sandbox.append(PINS, "revision = 2");
    let plan = sandbox.run("plan --json").exits(0).json();
    assert_eq!(plan["releases"][0]["tag"], "v1.0-r2");
    assert_eq!(
        each(&plan["releases"][0]["assets"], "name"),
        ["tiny-v1.0-r2-arm64.tar.gz", "tiny-engine_1.0-2_arm64.deb"]
    );
}

#[test]
fn recipes_may_share_a_tag_in_a_folder_but_not_in_a_repository() {
    let sandbox = Sandbox::tiny();
    sandbox.write("recipes/twin.toml", sandbox.read(RECIPE));
    sandbox.run("plan").exits(2).says("tiny and twin would both publish the tag v1.0");
    sandbox.run("plan twin").exits(2).says("would both publish");
    for recipe in [RECIPE, "recipes/twin.toml"] {
        sandbox.edit(recipe, "github:{owner}/tiny", "dir:store");
    }
    sandbox.run("plan").exits(0);
}

#[test]
fn shared_files_merge_and_keep_their_own_line_numbers() {
    let sandbox = Sandbox::tiny();
    sandbox.edit(RECIPE, "schema = 1", "schema = 1\nuses = [\"base\"]");
    let base = "\u{feff}schema = 1\r\nboards = [\"q8b\"]\r\n[cmake]\r\nTINY_VERSION = 0\r\nOTHER = true\r\n";
    sandbox.write("recipes/shared/base.toml", base);
    let plan = sandbox.run("plan --json").exits(0).json();
    let job = &plan["releases"][0]["jobs"][0];
    assert_eq!(job["boards"], serde_json::json!(["q8b", "q6a"]));
    assert_eq!(job["cmake"], serde_json::json!({ "OTHER": "ON", "TINY_VERSION": "1.0" }));

    sandbox.append("recipes/shared/base.toml", "[bundle]\nplugin = []");
    sandbox.run("plan").exits(2).says("shared/base.toml:7").says("did you mean `plugins`");
}

#[test]
fn a_mistake_gets_its_file_line_and_cause() {
    for (file, old, new, place, cause) in [
        (RECIPE, "schema = 1", "schema = 2", "tiny.toml:1", "upgrade crossdock"),
        (RECIPE, "schema = 1", "", "tiny.toml:1", "schema = 1"),
        (RECIPE, "schema = 1", "schema = 1\nuses = [\"no\"]", "tiny.toml:2", "shared/no.toml"),
        (RECIPE, "pin = \"tiny\"", "pin = \"tinny\"", "tiny.toml:3", "did you mean `tiny`"),
        (RECIPE, "pin = \"tiny\"", "", "tiny.toml", "missing key `pin`"),
        (RECIPE, "pin = \"tiny\"", "pin = some", "tiny.toml:3", "quoted"),
        (RECIPE, "tag = \"{version}\"", "tag = \"latest\"", "tiny.toml:4", "{version}"),
        (RECIPE, "github:", "gitlab:", "tiny.toml:5", "github:OWNER/REPO"),
        (RECIPE, "\"arm64\"", "\"arm46\"", "tiny.toml:11", "did you mean `arm64`"),
        (RECIPE, "\"{number}\"", "\"{numbr}\"", "tiny.toml:15", "did you mean `number`"),
        (RECIPE, "\"LICENSE\"", "\"../LICENSE\"", "tiny.toml:20", "relative path"),
        (RECIPE, "tiny-{tag}-{target}.tar.gz", "../x.tar.gz", "tiny.toml:23", "not a name"),
        (RECIPE, ".tar.gz", ".rar", "tiny.toml:23", ".tar.xz"),
        (RECIPE, "adds digits", "adds\\nDepends: x", "tiny.toml:30", "one line"),
        (RECIPE, ", expect = [\"sum 10 10\"]", "", "tiny.toml:35", "expects nothing"),
        (PINS, "commit = \"01", "commit = \"", "release.toml:6", "40 hex digits"),
        (PINS, "from.archive", "revision = 0\nfrom.archive", "release.toml:7", "nonzero"),
        (
            PINS,
            "from.archive",
            "patches = [\"x.patch\"]\nfrom.archive",
            "release.toml:7",
            "patches/x.patch",
        ),
    ] {
        let sandbox = Sandbox::tiny();
        sandbox.edit(file, old, new);
        sandbox.run("plan").exits(2).says(place).says(cause);
    }
}

#[test]
fn a_job_that_outgrows_a_standard_runner_names_another() {
    let sandbox = Sandbox::tiny();
    let recipe = sandbox.read(RECIPE);
    for (needs, runner) in [
        ("'1GiB'", "ubuntu-24.04"),
        ("'60GiB'", "ubuntu-24.04"),
        ("'1GiB'\ncpu-minutes = 1441", "self-hosted"),
        ("'1TiB'", "self-hosted"),
    ] {
        sandbox.write(RECIPE, recipe.replace("\"1MiB\"", needs));
        assert_eq!(sandbox.run("plan --matrix").exits(0).json()["include"][0]["runner"], runner);
    }
}
