//! The platforms that a package states, against its binaries.

use super::packages::{deb, wheel};
use crate::support::Sandbox;
use crate::support::bundle::function;

const MACH_O: &[u8] = b"\xcf\xfa\xed\xfe\x0c\0\0\x01\0\0\0\0\x02\0\0\0";

fn npm(sandbox: &Sandbox, fields: &str) -> &'static str {
    sandbox.write("package/package.json", format!("{{{fields}}}"));
    sandbox.sh("tar -czf a.tgz package");
    "a.tgz"
}

#[test]
#[ignore = "needs zip"]
fn a_platform_that_cannot_run_the_programs_never_passes() {
    let sandbox = &Sandbox::new();
    sandbox.compile("w/m/tool", &function("main", &[]), "");
    sandbox.sh("mkdir package; cp w/m/tool package");
    let for_platform = |platform: &str| wheel(sandbox, &format!("py3-none-{platform}"));
    sandbox.is_sound(&for_platform("manylinux_2_36_x86_64"));
    for unknown in ["manylinux_2_36_riscv64", "linux_i686", "macosx_11_0_x86_64", "win32"] {
        sandbox.run(&format!("audit {}", for_platform(unknown))).exits(2).says("unsupported");
    }
    for (platform, text) in [
        ("musllinux_1_2_x86_64", "for musl, but these need glibc"),
        ("manylinux_2_36_x86_64.musllinux_1_2_x86_64", "for musl, but these need glibc"),
        ("manylinux_2_36_x86_64.manylinux_2_36_aarch64", "for manylinux_2_36_aarch64"),
        ("any", "for any platform"),
    ] {
        sandbox.is_broken(&for_platform(platform), "machine", text);
    }
    sandbox.sh("mkdir w/m/linux-x64; mv w/m/tool w/m/linux-x64");
    sandbox.is_warned(&for_platform("any"), "machine", "for any platform");

    sandbox.is_sound(npm(sandbox, r#""os": "!win32", "cpu": "x64", "libc": "glibc""#));
    for (fields, text) in [
        (r#""os": "linux", "cpu": "arm64""#, "not arm64"),
        (r#""os": ["linux"], "libc": ["musl"]"#, "for musl"),
        (r#""os": ["linux", "darwin"]"#, "for darwin"),
    ] {
        sandbox.is_broken(npm(sandbox, fields), "machine", text);
    }
    sandbox.run(&format!("audit {}", npm(sandbox, r#""os": ["darwin"]"#))).exits(2);
    let for_packing = r#""name": "@a/linux-x64", "os": "linux", "cpu": ["x64", "arm64"]"#;
    sandbox.is_warned(npm(sandbox, for_packing), "machine", "for linux-arm64");
    sandbox.write("package/macos/tool", MACH_O);
    sandbox.is_sound(npm(sandbox, r#""os": ["linux", "darwin"]"#));
}

#[test]
#[ignore = "needs dpkg"]
fn a_package_that_promises_no_binary_needs_none() {
    let sandbox = &Sandbox::new();
    let linux = r#""os": ["linux"], "cpu": ["x64"]"#;
    sandbox.is_broken(npm(sandbox, linux), "contents", "no program");
    for fields in [
        r#""name": "plain""#.to_owned(),
        r#""os": ["linux", "darwin"], "cpu": ["x64"]"#.to_owned(),
        format!(r#"{linux}, "optionalDependencies": {{ "a-linux-x64-gnu": "1" }}"#),
        format!(r#"{linux}, "scripts": {{ "install": "node-gyp rebuild" }}"#),
    ] {
        sandbox.is_sound(npm(sandbox, &fields));
    }

    sandbox.write("p/usr/share/doc/p/copyright", "Terms.");
    sandbox.is_broken(deb(sandbox, "libc6"), "contents", "no program");
    sandbox.is_warned(deb(sandbox, "p-cuda | p-rocm"), "contents", "no program");
    sandbox.write("p/usr/include/p.h", "");
    sandbox.is_sound(deb(sandbox, "libc6"));
}

#[test]
fn a_macos_program_among_linux_files_must_say_so_in_its_path() {
    let sandbox = Sandbox::bundle();
    for name in ["quantize", "libexec/state-machine"] {
        sandbox.write(&format!("b/{name}"), MACH_O);
        sandbox.is_broken("b", "machine", "built for macOS");
        sandbox.sh(&format!("mkdir -p b/mac; mv b/{name} b/mac"));
        sandbox.is_sound("b");
    }
}
