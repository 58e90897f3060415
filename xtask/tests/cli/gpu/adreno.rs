//! A real arm64 OpenCL program, through the real ICD loader, on the simulated Adreno.

use serde_json::json;

use crate::support::project::{ARCHIVE, FOLDER, RECIPE};
use crate::support::{Ran, Sandbox, each};

const SOUND: &str = "out[i] = FACTOR * in[i];";

const COMPARE: &str = r"compare = { numbers = 'value (?<value>\S+)', tolerance = 0.01 }";

fn project() -> Sandbox {
    let sandbox = Sandbox::tiny_with(
        "add_executable(tiny-opencl opencl.c)
        target_compile_options(tiny-opencl PRIVATE -Wall -Werror)
        target_link_libraries(tiny-opencl PRIVATE OpenCL)",
    );
    let sysroot = "sysroot = { suite = 'bookworm', packages = ['libc6-dev', 'libstdc++6', 'ocl-icd-opencl-dev'] }";
    for (old, new) in [
        ("boards = [\"q6a\"]", "boards = ['q6a']\naudit.opencl = '2.0'"),
        ("[cmake]", &format!("{sysroot}\n[cmake]")),
        ("[\"tiny-cli\"]", "['tiny-cli', 'tiny-opencl']\nhost-libraries = ['libOpenCL.so.1']"),
        ("package = \"tiny-engine\"", ""),
    ] {
        sandbox.edit(RECIPE, old, new);
    }
    sandbox
}

/// The keys of a command whose kernel has this body.
fn command(name: &str, body: &str, mistake: &str) -> String {
    let kernel = format!(
        "kernel void twice(global float *in, global float *same, read_only image1d_buffer_t image, global float *out, int zero) {{
            int i = get_global_id(0), lane = get_local_id(0); {body} }}"
    );
    format!(
        "name = '{name}'\nprogram = 'tiny-opencl'\nargs = ['{mistake}']\nexpect = ['done']\nfiles.'kernel.cl' = '''{kernel}'''"
    )
}

fn add(sandbox: &Sandbox, name: &str, body: &str, mistake: &str) {
    let keys = command(name, body, mistake);
    sandbox.append(RECIPE, &format!("[[smoke.simulated]]\n{keys}\n{COMPARE}"));
}

#[test]
#[ignore = "needs clang, qemu and a sysroot"]
fn sound_kernels_compute_and_the_release_says_so() {
    let sandbox = project();
    let bare = sandbox.read(RECIPE);
    for (name, body) in [
        (
            "an image and a constant",
            "constant float factors[] = {FACTOR, 0}; out[i] = factors[zero] * read_imagef(image, i).x;",
        ),
        (
            "lanes in step, with no barrier",
            "local float shared[64]; shared[63 - lane] = in[i ^ 63]; out[i] = 2 * shared[lane];",
        ),
        ("a subgroup", "out[i] = in[i] * sub_group_reduce_add(1.0f) / 32;"),
        ("one buffer as two arguments", "out[i] = in == same ? 2 * in[i] : 0;"),
        (
            "an unused division by zero",
            "int unused = i % zero; out[i] = 2 * in[i + zero * unused];",
        ),
    ] {
        add(&sandbox, name, body, "");
    }
    sandbox.release().exits(0).never_says("Not run");
    let report = sandbox.json(&format!("{FOLDER}/qualification.json"));
    let runs = json!([{
        "asset": "tiny-v1.0-arm64.tar.gz", "target": "q6a", "device": "Adreno 643", "evidence": "simulated",
        "kernels_ready": 5, "kernels_launched": 1,
    }]);
    assert_eq!((&report["gpu_runs"], &report["gpu_tested"]), (&runs, &json!(false)));
    for document in ["report.html", "release-notes.md"] {
        let text = sandbox.read(&format!("{FOLDER}/{document}"));
        assert!(
            text.contains("simulated, as an Adreno 643. 5 kernels compiled, and 1 ran."),
            "{text}"
        );
        assert!(text.contains("No GPU was tested: the kernels ran in a simulator"), "{text}");
    }
    assert!(!sandbox.sh(&format!("tar -tf {ARCHIVE}")).contains("simulated"));
    assert_eq!(sandbox.run(&format!("smoke {FOLDER} --json")).exits(0).json()["gpu_runs"], runs);
    sandbox.run("merge dist --out merged").exits(0);
    assert_eq!(sandbox.json("merged/tiny/v1.0/qualification.json")["gpu_runs"], runs);
    let mutate = || sandbox.run(&format!("smoke {FOLDER} --mutate"));
    mutate().exits(0).says("Caught twice skipped").says("Caught twice storing wrong values");

    // With only a test for hardware, that one runs. It compares no numbers, so it misses faults.
    let with_device_test = |mistake| {
        let (test, keys) = (
            "[smoke.on-device]\ndevice = 'using (.+)'\nproof = []",
            command("work", SOUND, mistake),
        );
        sandbox.write(RECIPE, format!("{bare}{test}\n[smoke.on-device.command]\n{keys}"));
        sandbox.release()
    };
    with_device_test("").exits(0).says("Passed work (a simulated Adreno 643)");
    mutate().exits(1).says("MISSED twice skipped");
    with_device_test("crash").exits(1).says("SIGSEGV");
    with_device_test("cpu").exits(0).says("Not run work (a simulated Adreno 643)");
    assert_eq!(sandbox.json(&format!("{FOLDER}/qualification.json"))["gpu_runs"], json!([]));
}

/// The body of a kernel, and what is said of it.
const FAULTY_KERNELS: [(&str, &str); 11] = [
    (
        "out[i] = sqroot(in[i]);",
        "clBuildProgram: the program with the kernel twice does not compile",
    ),
    ("out[i] = lgamma(in[i]);", "twice: it calls `lgamma(float)'"),
    ("out[i] = 2.01f * in[i];", "differ from the CPU's by 0.73"),
    ("out[i] = NAN;", "has no finite number"),
    (
        "out[i + 1] = 2 * in[i];",
        "twice: it writes out of bounds: 4 bytes at offset 512 of the memory of argument 3",
    ),
    ("out[i] = 2 * in[i - 1];", "twice: it reads out of bounds: 4 bytes at offset -4"),
    ("out[i] = vload4(0, in + i).x;", "twice: it reads out of bounds: 16 bytes at offset 500"),
    ("out[i] = read_imagef(image, i + 1).x;", "twice: it reads out of bounds: pixel (128, 0)"),
    (
        "local float few[63]; few[lane] = 1; out[i] = few[0];",
        "twice: it writes out of bounds: 4 bytes at offset 252",
    ),
    (
        "float few[4] = {0}; few[lane] = in[i]; out[i] = few[zero];",
        "twice: it goes out of bounds of a private array",
    ),
    ("in[i] = 0;", "which is read-only"),
];

/// A mistake that `opencl.c` can make, and what is said of it.
const MISTAKES: [(&str, &str); 10] = [
    ("unknown-call", "clSVMAlloc: the simulated GPU does not know this call"),
    ("extra-argument", "clSetKernelArg: twice has 5 arguments"),
    ("wide-argument", "argument 4 of twice is `int`, and it was given 8 bytes"),
    ("buffer-for-image", "argument 2 of twice is `image1d_buffer_t`"),
    ("unset-argument", "twice: argument 4 has not been set"),
    ("released-buffer", "twice: argument 3 has been released"),
    ("huge-group", "twice: a work-group of [4096, 1, 1]"),
    ("long-read", "clEnqueueReadBuffer: 512 bytes at offset 4 are out of bounds"),
    ("crash", "SIGSEGV"),
    ("cpu", "the work fell back to the CPU"),
];

#[test]
#[ignore = "needs clang, qemu and a sysroot"]
fn each_fault_fails_the_release_and_is_named() {
    let sandbox = project();
    let in_kernels = FAULTY_KERNELS.map(|(body, message)| (body, "", message));
    let cases =
        [&in_kernels[..], &MISTAKES.map(|(mistake, message)| (SOUND, mistake, message))].concat();
    for (index, (body, mistake, _)) in cases.iter().enumerate() {
        add(&sandbox, &format!("case {index}"), body, mistake);
    }

    // A simulator that cannot be built is no fault of the release.
    sandbox.script("broken/clang-19", "[ \"$1\" = --version ]");
    let path = format!("{}:{}", sandbox.path("broken"), std::env::var("PATH").unwrap());
    Ran::of(sandbox.command("release tiny").env("PATH", path))
        .exits(2)
        .says("cannot build the simulated")
        .never_says("Building");

    sandbox.release().exits(1);
    assert!(!sandbox.path(FOLDER).join("manifest.json").exists());
    let report = sandbox.json(&format!("{FOLDER}/qualification.json"));
    let checks = &report["assets"][0]["smoke"];
    let [statuses, details] = ["status", "detail"].map(|field| each(checks, field).split_off(3));
    assert_eq!(statuses, vec!["failed"; cases.len()], "{checks:#}");
    for ((.., message), detail) in cases.iter().zip(details) {
        assert!(detail.contains(message), "no {message:?} in {detail}");
    }
    assert_eq!(report["gpu_runs"], json!([]));

    sandbox.edit(RECIPE, "[smoke]", "[smoke]\nskip-simulator = 'It needs shared virtual memory.'");
    sandbox.release().exits(0).says("Not run GPU code");
    assert!(
        sandbox.read(&format!("{FOLDER}/report.html")).contains("It needs shared virtual memory.")
    );
}

#[test]
fn a_comparison_that_could_not_fail_is_refused() {
    let sandbox = project();
    add(&sandbox, "work", SOUND, "");
    let sound = sandbox.read(RECIPE);
    for (old, new, message) in [
        ("(?<value>", "(", "finds no number"),
        ("0.01", "inf", "a tolerance cannot be inf"),
        ("0.01", "nan", "a tolerance cannot be NaN"),
        ("smoke.simulated", "smoke.loaded", "`compare` is outside `smoke.simulated`"),
    ] {
        sandbox.write(RECIPE, sound.replace(old, new));
        sandbox.run("plan tiny").exits(2).says(message);
    }
}
