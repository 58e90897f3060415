//! `diagnose --run`, with the simulated Adreno installed as the machine's OpenCL driver. The tool
//! must run natively, so the build is for this machine's CPU.

use serde_json::{Value, json};

use super::adreno::{SOUND, add, command, project};
use crate::support::project::{FOLDER, RECIPE};
use crate::support::{CROSSDOCK, Ran, Sandbox, each};

/// A test program gets few of the user's variables, so this library sets the simulator's own.
const DRIVER: &str = r#"#include <stdlib.h>
__attribute__((constructor)) static void start(void) {
    setenv("CROSSDOCK_ADRENO", "643", 1);
    setenv("CROSSDOCK_DEVICE_PROGRAM", PROGRAM, 1);
    setenv("CROSSDOCK_DEVICE_SETTINGS", SETTINGS, 1);
}"#;

fn install_driver(sandbox: &Sandbox) {
    sandbox.write("driver.c", DRIVER);
    sandbox.sh(&format!(
        r#"mkdir board; cp cache/v1/builds/simulated-adreno-driver-*/built/*.so board; cd board
        cc -shared -fPIC ../driver.c -DPROGRAM='"{CROSSDOCK}"' -DSETTINGS="\"$PWD/settings.json\"" -o driver.so \
            -L. -Wl,--no-as-needed,-rpath,'$ORIGIN' -lsimulated-adreno"#
    ));
    sandbox.write("sys/firmware/devicetree/base/compatible", "radxa,dragon-q6a\0");
}

fn diagnose(sandbox: &Sandbox, folder: &str, mutation: Value) -> (Ran, Value) {
    let executor = sandbox.sh(r#"dirname "$PWD"/cache/v1/builds/*/built/builtins.cl"#);
    let compiler = json!({ "clang": sandbox.sh("command -v clang-19"), "folder": executor, "search_path": "/usr/bin:/bin" });
    let settings =
        json!({ "folder": sandbox.path("board"), "compiler": compiler, "mutation": mutation });
    sandbox.write("board/settings.json", settings.to_string());
    let mut command = sandbox.command(&format!("diagnose {folder} --run"));
    command.env("CROSSDOCK_SYSFS", "sys").env("OCL_ICD_VENDORS", sandbox.path("board/driver.so"));
    // This machine may have no ICD loader.
    let loader = sandbox.sh(r#"mkdir -p loader; cp $(find cache -name libOpenCL.so.1 -printf '%h/%f\n' | head -n 1) loader; echo "$PWD/loader""#);
    let ran = Ran::of(command.env("LD_LIBRARY_PATH", loader));
    let report = sandbox.read("crossdock-diagnosis.json");
    assert!(!report.contains("crossdock test"), "a path of the user's is in {report}");
    (ran, serde_json::from_str(&report).unwrap())
}

#[test]
#[ignore = "needs clang and a sysroot"]
fn a_board_is_compared_with_its_cpu_whether_apt_or_install_put_the_build_there() {
    let sandbox = project();
    sandbox.edit(RECIPE, "\"arm64\"", "'amd64'");
    sandbox.edit(RECIPE, "\"cortex-a76\"", "'native'");
    sandbox.edit(RECIPE, "2.99", "2.36");
    sandbox.edit(RECIPE, "audit.opencl", "audit.cpu = 'x86-64'\naudit.opencl");
    sandbox.edit(RECIPE, "[deb]", "[deb]\npackage = 'tiny-engine'");
    add(&sandbox, "doubling", SOUND, "");
    let on_device = "[smoke.on-device]\ndevice = 'using (.+)'\ndriver = 'driver (.+)'\nproof = []";
    sandbox.append(
        RECIPE,
        &format!("{on_device}\n[smoke.on-device.command]\n{}", command("start", SOUND, "")),
    );
    sandbox.release().exits(0);
    sandbox.sh(&format!("dpkg-deb -x {FOLDER}/*.deb root"));
    sandbox.run("publish dist --to dir:store").exits(0);
    sandbox.run("install tiny --from dir:store --into app --gpu q6a").exits(0);
    install_driver(&sandbox);

    for folder in ["root/usr/lib/tiny-engine", "app"] {
        let (ran, report) = diagnose(&sandbox, folder, Value::Null);
        ran.exits(0).says("attach crossdock-diagnosis.json");
        assert_eq!([&report["gpu"], &report["device"]], ["q6a", "QUALCOMM Adreno(TM) 643"]);
        assert!(report["driver"].as_str().unwrap().contains("E031.50"), "{report}");
        assert_eq!(each(&report["comparisons"], "status"), ["passed", "passed"]);
        let id = report["build_ids"]["tiny-opencl"].as_str().unwrap();
        sandbox.sh(&format!("readelf -n {folder}/tiny-opencl | grep 'Build ID: {id}$'"));

        let (ran, report) =
            diagnose(&sandbox, folder, json!({ "kernel": "twice", "fault": "skew" }));
        ran.exits(1).says("FAILED doubling").says("differ from the CPU's");
        assert_eq!(each(&report["comparisons"], "status"), ["passed", "failed"]);
    }

    sandbox.sh("echo >root/usr/lib/tiny-engine/tiny-opencl");
    let (ran, report) = diagnose(&sandbox, "root/usr/lib/tiny-engine", Value::Null);
    ran.exits(1).says("sudo apt install --reinstall tiny-engine");
    assert_eq!(report["findings"][0], "files: tiny-opencl: it is missing or changed");
}
