use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::bundle::ORIGIN;
use crate::support::gpu::{compressed, fat_binary, message_pack, section, zlib};
use crate::support::{Ran, Sandbox};

/// Cuts it short, or overwrites a few bytes with values that make sizes and offsets extreme.
fn mutate(original: &[u8], random: &mut TestRng) -> Vec<u8> {
    let mut below = |limit: usize| random.next_u32() as usize % limit;
    let mut bytes = original.to_vec();
    if below(5) == 0 {
        bytes.truncate(below(bytes.len()));
        return bytes;
    }
    let used: Vec<usize> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
    for _ in 0..=below(6) {
        let at = (used[below(used.len())] + below(8)).min(bytes.len() - 1);
        bytes[at] = [0, 0x7f, 0xff, below(256) as u8][below(4)];
    }
    bytes
}

fn seeded() -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[3; 32])
}

/// Sound inputs: the fuzz target of each, a name that the audit reads it under, and its bytes.
fn seeds(sandbox: &Sandbox) -> Vec<(&'static str, &'static str, Vec<u8>)> {
    let plain = fat_binary(&["gfx1200", "gfx1201"]);
    let bundles = [compressed(&plain, 2), compressed(&plain, 3), plain];
    let (index, packs) =
        (message_pack("rows", "TensileLibrary_a"), message_pack("kpack_search_paths", "a.kpack"));
    let code = "int puts(); int run() { return puts(); }";
    let flags = format!("b/libbase.so.0 -s {ORIGIN} -Wl,-z,noseparate-code");
    sandbox.library("fat.so", &(section(".hip_fatbin", &bundles) + code), &flags);
    sandbox.library("packs.so", &section(".rocm_kpack_ref", std::slice::from_ref(&packs)), &flags);
    sandbox.write("dll.c", code);
    sandbox.sh("x86_64-w64-mingw32-gcc-posix -w -s -shared -nostartfiles dll.c -o a.dll
        truncate -s 9999 holes; echo end >>holes; tar -S --format=pax -b 1 -cf a.tar holes dll.c");
    let file = |name: &str| std::fs::read(sandbox.path(name)).unwrap();
    let control = format!(
        "Package: a\nVersion: 1\nArchitecture: amd64\nFilename: a.deb\nSize: 1\nSHA256: {}\nDescription: a\n b\n",
        sandbox.sha256("dll.c")
    );
    let mut seeds = vec![
        ("elf", "fat.so", file("fat.so")),
        ("elf", "packs.so", file("packs.so")),
        ("pe", "a.dll", file("a.dll")),
        ("tensile", "TensileLibrary_lazy_gfx1200.dat.zlib", zlib(&index)),
        ("tensile", "TensileLibrary_lazy_gfx1200.dat", index),
        ("tar", "a.tar", file("a.tar")),
        ("control", "control", control.into_bytes()),
        ("parts", "name", b"a-1.0.part01-of-02.tar.gz".to_vec()),
        // These two reach the audit inside the libraries above.
        ("kpack", "section", packs),
    ];
    seeds.extend(bundles.map(|bytes| ("fatbin", "section", bytes)));
    seeds
}

/// Also leaves its seeds for `scripts/fuzz`.
#[test]
#[ignore = "needs mingw-w64"]
fn each_parser_survives_seeded_damage() {
    let (sandbox, mut random) = (Sandbox::bundle(), seeded());
    for (number, (target, name, sound)) in seeds(&sandbox).into_iter().enumerate() {
        sandbox.write(
            &format!("{}/fuzz-seeds/{target}/{number}", env!("CARGO_TARGET_TMPDIR")),
            &sound,
        );
        let damaged = std::iter::repeat_with(|| mutate(&sound, &mut random));
        match target {
            "elf" | "pe" | "tensile" => {
                for (copy, bytes) in damaged.take(600).enumerate() {
                    sandbox.write(&format!("{number}/rocblas/library/{copy}/{name}"), bytes);
                }
                let errors = sandbox.findings(&format!("{number} --gpu gfx120X"), "error");
                assert!(!errors.is_empty(), "{name}");
                let kinds = errors.iter().filter(|error| error["check"] == "integrity").count();
                assert!(kinds > 5 || target == "tensile", "only {kinds} kinds of damage to {name}");
            }
            "tar" | "control" | "parts" => {
                for bytes in damaged.take(40) {
                    let path = as_input(&sandbox, target, &bytes);
                    let ran = Ran::of(sandbox.command("audit --json --").arg(path));
                    assert!(ran.json().is_object() && ran.code <= Some(2), "{ran:?}");
                }
            }
            _ => {}
        }
    }
}

/// Writes the bytes where the audit takes them for a tar, a package's control file or a part's name.
fn as_input(sandbox: &Sandbox, target: &str, bytes: &[u8]) -> String {
    if target == "control" {
        sandbox.write("control", bytes);
        sandbox.sh("echo 2.0 >debian-binary; tar -cf control.tar control; tar -cf data.tar b
            ar rc a.deb debian-binary control.tar data.tar");
        return "a.deb".to_owned();
    }
    let name = match target {
        "parts" => "x".to_owned() + &String::from_utf8_lossy(bytes).replace(['\0', '/'], ""),
        _ => "a.tar".to_owned(),
    };
    sandbox.write(&name, bytes);
    name
}

/// The real tool judges: what it cannot unpack to the same files must not pass.
#[test]
#[ignore = "needs unzip and xz"]
fn a_damaged_archive_never_passes() {
    let (sandbox, mut random) = (Sandbox::bundle(), seeded());
    for (name, unpack, count) in
        [("b.tar.gz", "tar -xf", 20), ("b.tar.xz", "tar -xf", 20), ("b.zip", "unzip -q", 150)]
    {
        sandbox.run(&format!("pack b --out {name}")).exits(0);
        let (original, mut refused) = (std::fs::read(sandbox.path(name)).unwrap(), 0);
        for _ in 0..count {
            sandbox.write(name, mutate(&original, &mut random));
            let audit = sandbox.run(&format!("audit {name}"));
            if audit.code == Some(0) {
                sandbox.sh(&format!("rm -rf x; mkdir x; cd x; {unpack} ../{name}; diff -r b ../b"));
            } else {
                assert!(audit.code == Some(1) || audit.mentions("unsupported"), "{audit:?}");
                refused += 1;
            }
        }
        assert!(refused > count / 2, "only {refused} changes to {name} were seen");
    }
    sandbox.write("b.zip", "<html>404</html>");
    sandbox.is_broken("b.zip", "integrity", "b.zip");
    sandbox.run("audit nowhere").exits(2);
}

#[test]
fn a_member_past_the_limit_is_refused_unread() {
    let sandbox = Sandbox::new();
    let mut header = tar::Header::new_gnu();
    header.set_path("huge").unwrap();
    header.set_mode(0o644);
    header.set_size(1 << 40);
    header.set_cksum();
    sandbox.write("a.tar", header.as_bytes());
    sandbox.is_broken("a.tar", "integrity", "limit of 128 GiB");
}
