//! `diagnose` and `uninstall`.

use crate::support::released::INSTALL;
use crate::support::{Ran, Sandbox};

fn installed() -> Sandbox {
    let sandbox = Sandbox::fake_rocm();
    sandbox.fake_release("v1.0", "");
    sandbox.run("publish dist --to dir:store").exits(0);
    sandbox.run(&format!("{INSTALL} --gpu gfx1151")).exits(0);
    sandbox
}

/// The findings of one check, on a machine whose kernel reports the GPU `version`.
fn findings(sandbox: &Sandbox, version: u32, setting: &str, check: &str) -> String {
    sandbox.write(
        "sys/class/kfd/kfd/topology/nodes/1/properties",
        format!("simd_count 4\ngfx_target_version {version}\n"),
    );
    let mut command = sandbox.command("diagnose app --json");
    command.env_clear().env("CROSSDOCK_SYSFS", "sys").envs(setting.split_once('='));
    let all = Ran::of(&mut command).json()["findings"].as_array().unwrap().clone();
    all.iter().filter(|finding| finding["check"] == check).map(ToString::to_string).collect()
}

#[test]
fn diagnose_names_each_cause() {
    let sandbox = installed();
    for check in ["gpu", "environment", "files"] {
        assert_eq!(findings(&sandbox, 110501, "", check), "");
    }
    assert_eq!(
        findings(&sandbox, 110501, "", "driver").contains("/dev/kfd"),
        !std::path::Path::new("/dev/kfd").exists()
    );
    sandbox.sh("echo >>app/bin/tiny-cli");
    for (version, setting, check, said) in [
        (120001, "", "gpu", "this machine has gfx1201"),
        (0, "", "gpu", "reports no GPU"),
        (110501, "HSA_OVERRIDE_GFX_VERSION=11.0.0", "environment", "asks for gfx1100"),
        (110501, "HIP_VISIBLE_DEVICES=1", "environment", "hides every GPU"),
        (110501, "CUDA_VISIBLE_DEVICES=-1", "environment", "hides every GPU"),
        (110501, "", "files", "bin/tiny-cli"),
    ] {
        let found = findings(&sandbox, version, setting, check);
        assert!(found.contains(said), "{said}: {found}");
    }
    sandbox.run("diagnose app").exits(1).says("crossdock install tiny");
    sandbox.run("diagnose dist").exits(2);
}

#[test]
fn diagnose_names_a_second_gpu_that_the_build_cannot_serve_unless_it_is_hidden() {
    let sandbox = installed();
    sandbox.write("sys/class/kfd/kfd/topology/nodes/0/properties", "gfx_target_version 120001\n");
    let found = findings(&sandbox, 110501, "", "gpu");
    assert!(found.contains("gfx1201") && found.contains("ROCR_VISIBLE_DEVICES=1,"), "{found}");
    assert!(findings(&sandbox, 110501, "HIP_VISIBLE_DEVICES=0", "gpu").contains("gfx1201"));
    for check in ["gpu", "environment"] {
        assert_eq!(findings(&sandbox, 110501, "ROCR_VISIBLE_DEVICES=1", check), "");
    }
}

#[test]
fn uninstall_removes_only_what_was_installed_even_after_a_kill() {
    let sandbox = installed();
    sandbox.sh("cp -a app clean; echo mine >app/bin/model; cp -a app old");
    sandbox.run("uninstall app --dry-run").exits(0).says("bin/tiny-cli");
    sandbox.sh("diff -r app old");
    let left = || sandbox.sh("find app -type f ! -path '*/.crossdock*'");
    let kills = sandbox.kill_at_each_step("rm -rf app; cp -a old app", "uninstall app", || {
        sandbox.run("uninstall app");
        assert_eq!(left(), "app/bin/model");
    });
    assert!(kills > 1);
    assert_eq!(sandbox.sh("find app -mindepth 1"), "app/bin\napp/bin/model");
    sandbox.run("uninstall app").exits(2);
    sandbox.run("uninstall clean").exits(0);
    assert!(!sandbox.path("clean").exists());
}
