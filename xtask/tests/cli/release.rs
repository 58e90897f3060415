use crate::support::project::{ARCHIVE, FOLDER, PINS, RECIPE};
use crate::support::{Sandbox, each};

#[test]
#[ignore = "needs the cross toolchain"]
fn a_release_is_relocatable_sealed_and_says_what_ran() {
    let sandbox = Sandbox::tiny();
    sandbox.append(PINS, r#"known-defects = [{ text = "It cannot subtract." }]"#);
    assert_eq!(sandbox.release().exits(0).stdout, format!("{FOLDER}\n"));
    let files = [
        "SHA256SUMS",
        "manifest.json",
        "provenance.intoto.json",
        "qualification.json",
        "release-notes.md",
        "report.html",
        "sbom.cdx.json",
        "tiny-engine_1.0-1_arm64.deb",
        "tiny-v1.0-arm64.tar.gz",
    ];
    assert_eq!(sandbox.list(FOLDER), files);
    assert_eq!(sandbox.sh(&format!("cd {FOLDER}; sha256sum -c SHA256SUMS | wc -l")), "8");

    let manifest = sandbox.json(&format!("{FOLDER}/manifest.json"));
    assert_eq!(manifest["assets"][0]["sha256"], sandbox.sha256(ARCHIVE));
    let mut plan = sandbox.run("plan --json").json()["releases"][0].take();
    plan["source"]["from"]["archive"]["url"] = "tiny-1.0.tar.gz".into();
    assert_eq!(manifest["plan"], plan);
    let report = sandbox.json(&format!("{FOLDER}/qualification.json"));
    assert_eq!(
        (&report["gpu_tested"], &report["known_defects"][0]),
        (&false.into(), &"It cannot subtract.".into())
    );
    assert_eq!(each(&report["assets"][0]["smoke"], "status"), ["passed"; 3]);
    assert_eq!(report["assets"][0]["smoke"][1]["runner"], "qemu-aarch64 -cpu cortex-a76");

    let listing = sandbox.sh(&format!(
        "tar -xf {ARCHIVE}; cd tiny-v1.0; find . ! -type d -printf '%P %m %l\n' | LC_ALL=C sort"
    ));
    let expected = "libtiny-plugin.so 644 \nlibtiny.so 777 libtiny.so.1\nlibtiny.so.1 777 libtiny.so.1.2.3\n\
                    libtiny.so.1.2.3 644 \nlicenses/tiny/LICENSE 644 \ntiny-cli 755";
    assert_eq!(listing, expected);
    assert_eq!(
        sandbox.sh("readelf -d tiny-v1.0/tiny-cli tiny-v1.0/*.so | grep -o 'path: .*' | uniq"),
        "path: [$ORIGIN]"
    );

    sandbox.sh("rm -rf cache recipes");
    let again = sandbox.run(&format!("smoke {FOLDER} --json")).exits(0).json();
    assert_eq!(each(&again["assets"][0]["smoke"], "status"), ["passed", "passed", "not-run"]);
}

#[test]
#[ignore = "needs the cross toolchain"]
fn an_instruction_that_the_board_lacks_withholds_the_manifest() {
    let sandbox = Sandbox::tiny();
    sandbox.release().exits(0);
    sandbox.edit(RECIPE, "[cmake]", "[cmake]\nTINY_FLAGS = \"-march=armv8.2-a+sve\"");
    sandbox.release().exits(1).says("SIGILL");
    let report = sandbox.json(&format!("{FOLDER}.failed/qualification.json"));
    assert_eq!(each(&report["assets"][0]["smoke"], "status"), ["passed", "failed", "passed"]);
    sandbox.run(&format!("verify {FOLDER}.failed")).exits(1).says("no manifest.json");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn whatever_is_left_out_fails_the_release() {
    let sandbox = Sandbox::tiny();
    for (old, new, said) in [
        ("sum 10 10", "sum 11 11", "did not give \"sum 11 11\""),
        ("libtiny-plug*.so", "libtiny-hip*.so", "no plug-in libtiny-hip*.so"),
    ] {
        sandbox.edit(RECIPE, old, new);
        sandbox.release().exits(1).says(said);
        sandbox.edit(RECIPE, new, old);
    }
    sandbox.write("upstream/kernels/mul.cl", "kernel void mul(void) {}");
    sandbox.pin_archive();
    sandbox.release().exits(1).says("lacks mul.cl");
    sandbox.edit(RECIPE, "names = \"*.cl\"", "names = '*.cl', except = ['m*']");
    sandbox.release().exits(0);
}

#[test]
#[ignore = "needs the cross toolchain"]
fn what_the_source_lacks_is_named_before_the_build() {
    let sandbox = Sandbox::tiny();
    for (old, new, said) in [
        ("\"LICENSE\"", "\"COPYING\"", "the source has no COPYING"),
        ("\"LICENSE\"", "'main.c', between = ['Terms', 'End']", "the notice is not in main.c"),
        ("*.cl", "*.hip", "the source has no kernels/*.hip"),
    ] {
        sandbox.edit(RECIPE, old, new);
        sandbox.release().exits(1).says(said).says("help: correct its").never_says("Building");
        sandbox.edit(RECIPE, new, old);
    }
    sandbox.release().exits(0).says("Building");
}

#[test]
#[ignore = "needs CMake and qemu"]
fn another_target_takes_only_toml() {
    let sandbox = Sandbox::tiny();
    sandbox.edit(RECIPE, "\"arm64\"", "\"amd64\"");
    sandbox.edit(RECIPE, "\"cortex-a76\"", "\"native\", \"qemu64\"");
    sandbox
        .release()
        .exits(0)
        .says("Passed work (native)")
        .says("Passed work (qemu-x86_64 -cpu qemu64)");
}

#[test]
fn a_folder_with_other_files_is_not_replaced() {
    let sandbox = Sandbox::tiny();
    sandbox.write(&format!("{FOLDER}/notes.txt"), "mine");
    sandbox.release().exits(2).says("notes.txt");
    assert_eq!(sandbox.read(&format!("{FOLDER}/notes.txt")), "mine");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn verify_names_every_departure_from_the_manifest() {
    let sandbox = Sandbox::tiny();
    sandbox.release().exits(0);

    sandbox.verify_after(r"sed -i 's/$/\r/; s/^[0-9a-f]*/\U&/' SHA256SUMS").exits(0);
    for (damage, said) in [
        ("rm *.deb", "arm64.deb is missing"),
        ("truncate -s -1 *.tar.gz", "bytes, but the manifest says"),
        (
            "printf X | dd conv=notrunc seek=1 bs=99 of=$(ls *.tar.gz)",
            "arm64.tar.gz has the digest",
        ),
        ("touch stray", "\"stray\" is in the folder"),
        ("rm SHA256SUMS", "SHA256SUMS"),
        ("sed -i /deb$/d SHA256SUMS", "does not list tiny-engine"),
        ("sed -i s/v1.0/v2.0/ manifest.json", "another digest for manifest.json"),
        ("sed -i s/passed/failed/ qualification.json", "does not say passed"),
        ("sed -i 's,\"tiny-v1.0-arm,\"../tiny,' manifest.json", "not a name"),
        ("truncate -s 50 manifest.json", "manifest.json"),
    ] {
        sandbox.verify_after(damage).exits(1).says(said);
        assert_eq!(sandbox.run("verify copy --json").exits(1).json()["ok"], false);
    }
    sandbox.verify_after("sed -i '2s/1/2/' manifest.json").exits(2).says("upgrade crossdock");
    sandbox.run("verify nowhere").exits(2);
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_finding_withholds_the_manifest_unless_it_is_waived_exactly() {
    let sandbox = Sandbox::tiny_with("target_link_options(tiny-plugin PRIVATE -Wl,-z,execstack)");
    sandbox.release().exits(1).says("error[segments] libtiny-plugin.so");
    let report = || sandbox.json(&format!("{FOLDER}/qualification.json"));
    for asset in report()["assets"].as_array().unwrap() {
        assert_eq!(each(&asset["audit"]["findings"], "check"), ["segments"]);
    }
    sandbox.run(&format!("verify {FOLDER}")).exits(1).says("no manifest.json");

    let waiver = "[[audit.waivers]]\ncheck = 'segments'\npath = '*.so'\nreason = 'It is old.'";
    sandbox.append(RECIPE, &format!("{waiver}\nsubjects = []"));
    sandbox.release().exits(2).says("has no subject");
    sandbox.edit(RECIPE, "subjects = []", "subjects = ['libtiny-plugin.so', 'libgone.so']");
    sandbox.release().exits(1).says("for libgone.so matches nothing").never_says("error[segments]");
    sandbox.append(RECIPE, "optional = true");
    sandbox.release().exits(0);
    sandbox.edit(RECIPE, "optional = true", "");
    sandbox.edit(RECIPE, ", 'libgone.so'", "");
    sandbox.release().exits(0);
    assert_eq!(each(&report()["assets"][1]["audit"]["waived"], "reason"), ["It is old."]);
}
