use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::Sandbox;
use crate::support::gpu::{compressed, fat_binary, section};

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

#[test]
fn damaged_libraries_give_findings_and_never_a_panic() {
    let sandbox = Sandbox::bundle();
    let plain = fat_binary(&["gfx1200", "gfx1201"]);
    let code = section(".hip_fatbin", &[compressed(&plain, 2), compressed(&plain, 3), plain]);
    sandbox.library(
        "libgpu.so",
        &(code + "int puts(); int run() { return puts(); }"),
        "b/libbase.so.0 -s",
    );
    let (original, mut random) = (std::fs::read(sandbox.path("libgpu.so")).unwrap(), seeded());
    for number in 0..1500 {
        sandbox.write(&format!("b/lib{number}.so"), mutate(&original, &mut random));
    }
    let errors = sandbox.findings("b --gpu gfx120X --glibc 2.36", "error");
    let causes = errors.iter().filter(|error| error["check"] == "integrity").count();
    assert!(causes > 20, "only {causes} kinds of damage were met");
}

#[test]
fn a_damaged_archive_never_passes() {
    let sandbox = Sandbox::bundle();
    let mut random = seeded();
    for name in ["b.tar.gz", "b.tar.xz", "b.zip"] {
        sandbox.run(&format!("pack b --out {name}")).exits(0);
        let original = std::fs::read(sandbox.path(name)).unwrap();
        for _ in 0..20 {
            let bytes = mutate(&original, &mut random);
            sandbox.write(name, &bytes);
            // A zip has fields that nothing reads, and gzip has a few.
            let is_harmless =
                bytes.len() == original.len() && (name == "b.zip" || bytes[10..] == original[10..]);
            assert!(!sandbox.findings(name, "error").is_empty() || is_harmless, "{name}");
        }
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
