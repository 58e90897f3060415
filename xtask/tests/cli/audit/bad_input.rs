use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sha2::{Digest, Sha256};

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

/// An empty compute shader in SPIR-V 1.3.
#[rustfmt::skip]
const SHADER: [u32; 28] = [
    0x0723_0203, 0x1_0300, 0, 5, 0, 0x2_0011, 1, 0x3_000e, 0, 1, 0x4_000f, 5, 3, 0x6d,
    0x2_0013, 1, 0x3_0021, 2, 1, 0x5_0036, 1, 3, 0, 2, 0x2_00f8, 4, 0x1_00fd, 0x1_0038,
];

/// An archive's index, a zero byte, and the one stored deflate block that the index describes.
fn indexed(content: &[u8]) -> Vec<u8> {
    let size = content.len() as u16;
    let block = [&[0][..], &size.to_le_bytes(), &(!size).to_le_bytes(), content].concat();
    let index = serde_json::json!({
        "schema": 1,
        "blocks": [{ "packed": 0..block.len(), "unpacked": 0..size }],
        "members": [
            { "name": "a", "kind": "folder" },
            { "name": "a/b", "kind": "file", "start": 0, "size": size, "executable": true, "sha256": hex::encode(Sha256::digest(content)) },
            { "name": "a/c", "kind": "symlink", "target": "b" },
            { "name": "a/d", "kind": "hard-link", "target": "a/b" },
        ],
    });
    [index.to_string().as_bytes(), &[0], &block].concat()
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
    sandbox.sh("mkdir -p s/d; cp dll.c s/d; ln -s d/dll.c s/link; zip -qry a.zip s; zip -qr - s/d | cat >streamed.zip
        zip -qr -fz wide.zip s/d");
    let file = |name: &str| std::fs::read(sandbox.path(name)).unwrap();
    let control = format!(
        "Package: a\nVersion: 1\nArchitecture: amd64\nFilename: a.deb\nSize: 1\nSHA256: {}\nDescription: a\n b\n",
        sandbox.sha256("dll.c")
    );
    sandbox.write("control", &control);
    sandbox.sh(
        "echo 2.0 >debian-binary; tar -b 1 -cf control.tar control; tar -b 1 -czf data.tar.gz s
        ar rc seed.deb debian-binary control.tar data.tar.gz",
    );
    let mut seeds = vec![
        ("zip", "a.zip", file("a.zip")),
        ("zip", "a.zip", file("streamed.zip")),
        ("zip", "a.zip", file("wide.zip")),
        ("ar", "a.deb", file("seed.deb")),
        ("spirv", "section", SHADER.into_iter().flat_map(u32::to_le_bytes).collect()),
        ("index", "index", indexed(b"int main;")),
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
#[ignore = "needs mingw-w64 and zip"]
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
            "zip" | "ar" => {
                for bytes in damaged.take(20) {
                    sandbox.write(name, bytes);
                    let ran = sandbox.run(&format!("audit --json {name}"));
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
            rm -f a.deb; ar rc a.deb debian-binary control.tar data.tar");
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

#[test]
#[ignore = "needs zip"]
fn the_two_headers_of_a_zip_agree_on_every_field() {
    let sandbox = Sandbox::bundle();
    sandbox.sh(
        "cd b; zip -q ../plain.zip *; zip -q -fz ../wide.zip *; zip -q - * | cat >../streamed.zip",
    );
    for name in ["plain.zip", "wide.zip", "streamed.zip"] {
        sandbox.is_sound(name);
    }
    let streamed = std::fs::read(sandbox.path("streamed.zip")).unwrap();
    let descriptor = memchr::memmem::find(&streamed, b"PK\x07\x08").unwrap();
    for (name, offset, field) in [
        ("plain.zip", 14, "checksum"),
        ("plain.zip", 19, "compressed size"),
        ("plain.zip", 23, "size"),
        ("plain.zip", 30, "name"),
        ("streamed.zip", 23, "size"),
        ("streamed.zip", descriptor + 4, "size or checksum"),
        ("streamed.zip", descriptor + 9, "size or checksum"),
        ("streamed.zip", descriptor + 13, "size or checksum"),
    ] {
        sandbox.sh(&format!("cp {name} torn.zip"));
        sandbox.patch("torn.zip", offset, &[0x55]);
        sandbox.is_broken("torn.zip", "integrity", &format!("disagree on its {field}"));
    }
}
