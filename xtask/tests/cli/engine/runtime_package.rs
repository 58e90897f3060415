//! The real apt, with the runtime in a package of its own.

use super::{release_revision, set_library, with_large_runtime};
use crate::support::project::RECIPE;

#[test]
#[ignore = "needs apt, gpg, lintian, CMake and Ninja"]
fn apt_takes_the_runtime_again_only_when_it_has_changed() {
    let sandbox = with_large_runtime();
    sandbox.make_key("ours");
    let add = |arguments: &str| {
        sandbox.run(&format!("apt {arguments} --out repo --key ours.secret")).exits(0)
    };
    let upgrade = || {
        sandbox.with_apt("apt-get upgrade -y --with-new-pkgs; dpkg --root=machine --verify tiny-engine tiny-engine-runtime").exits(0);
        sandbox.sh("dpkg-query --root=machine --show 'tiny*' | cut -f2 | xargs")
    };
    let runtimes = || sandbox.sh("find repo -name '*-runtime_*' | cut -d_ -f2 | sort | xargs");

    // At first, one package has it all.
    add(&release_revision(&sandbox, 1));
    sandbox.add_machine(sandbox.sh("cat repo/*.sources").as_bytes());
    sandbox.with_apt("apt-get install -y tiny-engine").exits(0);

    sandbox.edit(RECIPE, "[deb]", "[deb]\nruntime-package = true");
    let second = release_revision(&sandbox, 2);
    sandbox
        .try_sh(&format!("lintian --check-part fields/unknown {second}/*.deb"))
        .exits(0)
        .never_says("W:");
    add(&second);
    assert_eq!(upgrade(), "1.0-2 1.0-2");
    let third = release_revision(&sandbox, 3);
    add(&third).never_says("runtime=");
    assert_eq!(upgrade(), "1.0-3 1.0-2");
    assert!(
        sandbox.path(&format!("{third}/tiny-engine_1.0-3_amd64.deb")).metadata().unwrap().len()
            < 100_000
    );
    sandbox
        .run(&format!("diff dist/tiny/v1.0 {third}"))
        .exits(0)
        .says("tiny-cli")
        .never_says("libvendor");

    // It changes, that release is taken out, and it changes back.
    for (revision, seed) in [(4, "other"), (5, "a")] {
        set_library(&sandbox, "a", seed);
        add(&release_revision(&sandbox, revision));
        assert_eq!(upgrade(), format!("1.0-{revision} 1.0-{revision}"));
        sandbox.sh("cmp vendor/lib/libvendor-a.so machine/usr/lib/tiny-engine/libvendor-a.so");
        if revision == 4 {
            add(&third).never_says("runtime=");
            add("--remove tiny-engine=1.0-4").says("tiny-engine-runtime=1.0-4");
        }
    }
    add("--remove *=1.0-2");
    assert_eq!(runtimes(), "1.0-2 1.0-5");
    set_library(&sandbox, "a", "last");
    add(&format!("{} --keep 1", release_revision(&sandbox, 6)));
    assert_eq!(runtimes(), "1.0-6");

    // Its files move back into the engine.
    sandbox.edit(RECIPE, "runtime-package = true", "");
    add(&release_revision(&sandbox, 7));
    sandbox.with_apt("apt-get dist-upgrade -y").exits(0);
    sandbox.sh("cmp vendor/lib/libvendor-a.so machine/usr/lib/tiny-engine/libvendor-a.so");

    let audit = |runtime: &str| {
        sandbox.sh(&format!("mkdir -p pair; cp {third}/tiny-engine_* pair; cp {runtime}/*-runtime_* pair/tiny-engine-runtime_1.0-3_amd64.deb"));
        sandbox.run("audit pair/tiny-engine_1.0-3_amd64.deb")
    };
    audit(&second).exits(0);
    audit("dist/tiny/v1.0-r4").exits(1).says("is not the runtime that this package depends on");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_fault_in_the_runtime_fails_the_audit_of_the_packages() {
    let sandbox = with_large_runtime();
    sandbox.edit(RECIPE, "[deb]", "[deb]\nruntime-package = true");
    sandbox.sh("echo 'int absent(void); int call(void) { return absent(); }' | cc -shared -fPIC -xc - -o vendor/lib/libvendor-z.so");
    set_library(&sandbox, "a", "a");
    sandbox.release().exits(1).says("usr/lib/tiny-engine/libvendor-z.so");

    let plain = super::native("");
    plain.edit(RECIPE, "[deb]", "[deb]\nruntime-package = true");
    plain.release().exits(1).says("turn `deb.runtime-package` off");
}
