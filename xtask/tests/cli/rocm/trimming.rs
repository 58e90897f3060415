//! The SDK's fat binaries lose the code of other GPUs. What stays is read through the real loader.

use std::io::Read;

use md5::{Digest, Md5};
use sha2::Sha256;

use crate::support::Sandbox;
use crate::support::bundle::ORIGIN;
use crate::support::gpu::{code_object, compressed, section};
use crate::support::project::FOLDER;

const LIBRARY: &str = "librocrand.so";
const HOST: &str = "host-x86_64-unknown-linux-gnu-";
const TARGETS: [&str; 6] =
    ["gfx1100", "gfx1151", "gfx11-generic", "gfx1200", "gfx1201", "gfx90a:xnack-"];

type Entries = Vec<(String, Vec<u8>)>;

/// The entries of the library's source file number `source`, as Clang labels them.
fn entries(source: usize, targets: &[&str]) -> Entries {
    let entry = |target: &&str| {
        let noise = (0..300).flat_map(|n| Sha256::digest(format!("{source} {target} {n}")));
        let code = code_object(target).into_iter().chain(noise).collect();
        (format!("hipv4-amdgcn-amd-amdhsa--{target}"), code)
    };
    [(HOST.to_owned(), Vec::new())].into_iter().chain(targets.iter().map(entry)).collect()
}

fn bundle(entries: &Entries) -> Vec<u8> {
    let mut table = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &entries.len().to_le_bytes()].concat();
    let mut body = Vec::new();
    for (label, code) in entries {
        body.resize(body.len().next_multiple_of(4096), 0);
        table.extend([4096 + body.len(), code.len(), label.len()].map(usize::to_le_bytes).concat());
        table.extend(label.bytes());
        body.extend(code);
    }
    table.resize(4096, 0);
    [table, body].concat()
}

/// A plain bundle, one with zlib and one with zstd.
fn bundles() -> Vec<Vec<u8>> {
    let plain = |source| bundle(&entries(source, &TARGETS));
    vec![plain(0), compressed(&plain(1), 2), compressed(&plain(2), 3)]
}

/// Builds the SDK's library, whose `fat_binary(n)` gives the pointer that HIP would be given.
/// Clang keeps those pointers in the section `.hipFatBinSegment`.
fn set_library(sandbox: &Sandbox, bundles: &[Vec<u8>], pointers_in: &str) {
    let mut source = String::new();
    let mut records = String::new();
    for (number, bytes) in bundles.iter().enumerate() {
        let piece = section(".hip_fatbin", std::slice::from_ref(bytes));
        source += &piece.replace(".byte", &format!("fat{number}: .byte"));
        source +=
            &format!(r#"extern const char fat{number}[] __attribute__((visibility("hidden")));"#);
        records += &format!("{{ 0x48495046, 1, fat{number}, 0 }},");
    }
    source += &format!(
        r#"__attribute__((section("{pointers_in}"))) static struct {{ int magic, version; const char *binary, *unused; }}
        records[] = {{ {records} }};
        const char *fat_binary(int number) {{ return records[number].binary; }}"#
    );
    sandbox.library(&format!("sdk/lib/{LIBRARY}"), &source, "");
}

fn with_library(bundles: &[Vec<u8>], pointers_in: &str) -> Sandbox {
    let sandbox = Sandbox::tiny_rocm();
    set_library(&sandbox, bundles, pointers_in);
    sandbox.use_sdk_library("rocrand", "int user;");
    sandbox
}

/// Loads the shipped library, and parses what its pointer with this number leads to.
fn loaded(sandbox: &Sandbox, number: usize) -> Entries {
    let dump = format!(
        "#include <unistd.h>\nconst char *fat_binary(int);
        int main(void) {{ const char *at = fat_binary({number});
            for (int n = 0; n < 32 && write(1, at, 4096) == 4096; n++) at += 4096; }}"
    );
    sandbox.compile("x/bin/dump", &dump, &format!("x/bin/{LIBRARY} {ORIGIN}"));
    sandbox.sh("x/bin/dump >dumped");
    let mut bytes = std::fs::read(sandbox.path("dumped")).unwrap();
    let number_at = |bytes: &[u8], at: usize, width: usize| {
        bytes[at..at + width].iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
    };
    if bytes.starts_with(b"CCOB") {
        let width = if bytes[4] == 2 { 4 } else { 8 };
        let packed = &bytes[16 + 2 * width..number_at(&bytes, 8, width)];
        let mut plain = Vec::new();
        match bytes[6] {
            0 => drop(flate2::read::ZlibDecoder::new(packed).read_to_end(&mut plain).unwrap()),
            _ => plain = zstd::decode_all(packed).unwrap(),
        }
        assert_eq!(number_at(&bytes, 8 + width, width), plain.len());
        assert_eq!(bytes[8 + 2 * width..][..8], Md5::digest(&plain)[..8]);
        bytes = plain;
    }
    let mut at = 32;
    let entry = |_| {
        let [offset, size, length] = [0, 8, 16].map(|field| number_at(&bytes, at + field, 8));
        assert!(size == 0 || offset % 4096 == 0);
        let label = String::from_utf8(bytes[at + 24..][..length].to_vec()).unwrap();
        at += 24 + length;
        (label, bytes[offset..][..size].to_vec())
    };
    (0..number_at(&bytes, 24, 8)).map(entry).collect()
}

fn size(sandbox: &Sandbox, folder: &str) -> u64 {
    sandbox.path(&format!("{folder}/{LIBRARY}")).metadata().unwrap().len()
}

#[test]
#[ignore = "needs CMake"]
fn a_library_keeps_exactly_the_code_that_the_claimed_gpus_run() {
    let sandbox = with_library(&bundles(), ".hipFatBinSegment");
    for (gpu, kept) in [("gfx120X", &TARGETS[3..5]), ("gfx1151", &TARGETS[1..3])] {
        sandbox.shipped(gpu, LIBRARY);
        for source in 0..3 {
            assert!(loaded(&sandbox, source) == entries(source, kept), "{gpu} {source}");
        }
        assert!(size(&sandbox, "x/bin") < size(&sandbox, "sdk/lib") / 2);
        assert_eq!(sandbox.sh(&format!("readelf -aW x/bin/{LIBRARY} 2>&1 >/dev/null")), "");
    }

    let component = sandbox.shipped("gfx1151", LIBRARY);
    let [original, shipped] =
        ["sdk/lib", "x/bin"].map(|at| sandbox.sha256(&format!("{at}/{LIBRARY}")));
    assert_eq!([&component["original_sha256"], &component["sha256"]], [&original, &shipped]);
    assert_eq!(
        component["notes"][0],
        "The code for gfx1100, gfx1200, gfx1201, gfx90a was removed."
    );
    let sbom = sandbox.json(&format!("{FOLDER}/sbom.cdx.json"));
    let listed = sbom["components"].as_array().unwrap().iter().find(|each| each["name"] == LIBRARY);
    assert_eq!(listed.unwrap()["hashes"][0]["content"], shipped);
    assert_eq!(listed.unwrap()["pedigree"]["ancestors"][0]["hashes"][0]["content"], original);

    // A new search path is a change too, and a file that is only copied has none.
    let hip = sandbox.shipped("gfx1151", "libamdhip64.so.7");
    assert_eq!(hip["original_sha256"], sandbox.sha256("sdk/lib/libamdhip64.so.7"));
    assert!(sandbox.shipped("gfx1151", "libamd_comgr.so.3")["original_sha256"].is_null());
}

#[test]
#[ignore = "needs CMake"]
fn trimming_is_cached_and_reproducible_and_follows_the_sdk() {
    let sandbox = with_library(&bundles(), ".hipFatBinSegment");
    let first = sandbox.shipped("gfx1151", LIBRARY);
    let release_without = |folder: &str| {
        sandbox.sh(&format!("rm -r dist cache/v1/jobs {folder}"));
        sandbox.run("release tiny --rocm-path sdk --gpu gfx1151").exits(0)
    };
    release_without("").says("Bundling").never_says("Trimming");
    release_without("cache/v1/vendor").says("Trimming");
    assert_eq!(sandbox.shipped("gfx1151", LIBRARY), first);

    set_library(&sandbox, &[bundle(&entries(7, &TARGETS))], ".hipFatBinSegment");
    sandbox.shipped("gfx1151", LIBRARY);
    assert!(loaded(&sandbox, 0) == entries(7, &TARGETS[1..3]));
}

#[test]
#[ignore = "needs CMake"]
fn fat_binaries_with_unknown_pointers_are_trimmed_where_they_are() {
    let sandbox = with_library(&bundles(), ".data.other");
    sandbox.shipped("gfx1151", LIBRARY);
    for source in 0..3 {
        assert!(loaded(&sandbox, source) == entries(source, &TARGETS[1..3]), "{source}");
    }
    assert_eq!(size(&sandbox, "x/bin"), size(&sandbox, "sdk/lib"));
    let packed = sandbox.sh(&format!("gzip <x/bin/{LIBRARY} | wc -c")).parse::<u64>().unwrap();
    assert!(packed < size(&sandbox, "sdk/lib") / 2);
}

#[test]
#[ignore = "needs CMake"]
fn an_unknown_format_is_shipped_unchanged_and_damage_is_refused() {
    let sandbox = with_library(&bundles(), ".hipFatBinSegment");
    let change = |offset: usize, byte: u8| {
        let mut bundles = bundles();
        bundles[2][offset] = byte;
        set_library(&sandbox, &bundles, ".hipFatBinSegment");
    };
    for (offset, cause) in
        [(4, "unknown version 9"), (6, "unknown method 9"), (0, "not a fat binary")]
    {
        change(offset, 9);
        assert!(sandbox.shipped("gfx1151", LIBRARY)["original_sha256"].is_null());
        sandbox.sh(&format!("cmp x/bin/{LIBRARY} sdk/lib/{LIBRARY}"));
        let report = sandbox.read(&format!("{FOLDER}/report.html"));
        assert!(report.contains("Its GPU code is shipped unchanged") && report.contains(cause));
    }
    // The first byte of the zstd frame.
    change(32, 9);
    let ran = sandbox.run("release tiny --rocm-path sdk --gpu gfx1151").exits(1);
    ran.says("librocrand.so has damaged GPU code");
}
