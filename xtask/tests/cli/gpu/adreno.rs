//! A real arm64 OpenCL program, through the real ICD loader, on the simulated Adreno.

use serde_json::json;

use crate::support::project::{ARCHIVE, FOLDER, RECIPE};
use crate::support::{Ran, Sandbox, each};

pub const SOUND: &str = "out[i] = FACTOR * in[i];";

const COMPARE: &str = r"compare = { numbers = 'value (?<value>\S+)', tolerance = 0.01 }";

pub fn project() -> Sandbox {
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

fn kernel(body: &str) -> String {
    format!(
        "kernel void twice(global float *in, global float *same, read_only image1d_buffer_t image, global float *out, int zero) {{
            int i = get_global_id(0), lane = get_local_id(0); {body} }}"
    )
}

/// The keys of a command whose kernel has this body.
pub fn command(name: &str, body: &str, mistake: &str) -> String {
    let kernel = kernel(body);
    format!(
        "name = '{name}'\nprogram = 'tiny-opencl'\nargs = ['{mistake}']\nexpect = ['done']\nfiles.'kernel.cl' = '''{kernel}'''"
    )
}

pub fn add(sandbox: &Sandbox, name: &str, body: &str, mistake: &str) {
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
        (
            "a vendor shuffle",
            "out[i] = 2 * qcom_sub_group_shuffle_xor(in[i ^ 5], 5, CLK_SUB_GROUP_SHUFFLE_WIDTH_WAVE_SIZE_QCOM, 0.0f);",
        ),
        ("one buffer as two arguments", "out[i] = in == same ? 2 * in[i] : 0;"),
        (
            "an unused division by zero",
            "int unused = i % zero; out[i] = 2 * in[i + zero * unused];",
        ),
    ] {
        add(&sandbox, name, body, "");
    }
    add(&sandbox, "mappings and queries", SOUND, "mappings");
    sandbox.release().exits(0).never_says("Not run");
    let report = sandbox.json(&format!("{FOLDER}/qualification.json"));
    let runs = json!([{
        "asset": "tiny-v1.0-arm64.tar.gz", "target": "q6a", "device": "Adreno 643", "evidence": "simulated",
        "kernels_ready": 7, "kernels_launched": 7,
    }]);
    assert_eq!((&report["gpu_runs"], &report["gpu_tested"]), (&runs, &json!(false)));
    for document in ["report.html", "release-notes.md"] {
        let text = sandbox.read(&format!("{FOLDER}/{document}"));
        assert!(
            text.contains("simulated, as an Adreno 643. 7 kernels compiled, and 7 ran."),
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
    with_device_test("cpu").exits(1).says("`tiny-opencl` launched no kernel");
    sandbox.write(RECIPE, bare);
    sandbox.release().exits(2).says("has GPU code, and no test").says("smoke.skip-simulator");
}

/// The body of a kernel, and what is said of it.
const FAULTY_KERNELS: [(&str, &str); 11] = [
    (
        "out[i] = sqroot(in[i]);",
        "clBuildProgram: the program with the kernel twice does not compile",
    ),
    ("float other(float); out[i] = other(in[i]);", "twice: it calls other, which its program"),
    ("out[i] = 2.01f * in[i];", "differ from the CPU's by 0.73"),
    ("out[i] = NAN;", "The kernels that ran: twice"),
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
const MISTAKES: [(&str, &str); 11] = [
    ("unknown-kernel", "it asked for thrice, which its program lacks"),
    ("mappings-unmapped-twice", "clEnqueueUnmapMemObject: the pointer is no mapping"),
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
#[ignore = "needs clang, qemu and a sysroot"]
fn a_gap_of_the_simulator_is_not_blamed_on_the_archive() {
    let sandbox = project();
    let bare = sandbox.read(RECIPE);
    for (body, mistake, message) in [
        (SOUND, "unknown-call", "clSVMAlloc: it does not have this call"),
        (SOUND, "unknown-query", "clGetDeviceInfo: it does not have the query 0x1055"),
        ("out[i] = lgamma(in[i]);", "", "the built-in function lgamma(float) is missing"),
        ("out[i] = qcom_dot8_acc(i, i, i);", "", "it does not have Qualcomm's qcom_dot8_acc"),
    ] {
        sandbox.write(RECIPE, &bare);
        add(&sandbox, "work", body, mistake);
        sandbox.release().exits(2).says(message).says("no fault of the archive");
        assert!(!sandbox.path(FOLDER).join("manifest.json").exists());
    }
}

#[test]
#[ignore = "needs clang, qemu and a sysroot"]
fn a_second_board_shares_the_results_unless_it_behaves_otherwise() {
    let sandbox = project();
    sandbox.edit(RECIPE, "['q6a']", "['q6a', 'q8b']");
    add(&sandbox, "first", SOUND, "");
    add(&sandbox, "second", "out[i] = in[i] + in[i];", "");
    sandbox
        .release()
        .exits(0)
        .says("first (a simulated Adreno 690)")
        .never_says("second (a simulated Adreno 690)");
    let runs = &sandbox.json(&format!("{FOLDER}/qualification.json"))["gpu_runs"];
    assert_eq!((&runs[1]["shared_with"], &runs[1]["kernels_launched"]), (&json!("q6a"), &json!(2)));

    sandbox
        .write(RECIPE, sandbox.read(RECIPE).replacen("args = ['']", "args = ['wrong-on-q8b']", 1));
    sandbox
        .release()
        .exits(1)
        .says("FAILED first (a simulated Adreno 690)")
        .says("Passed second (a simulated Adreno 690)");
}

#[test]
#[ignore = "needs clang, qemu and a sysroot"]
fn run_tries_a_program_of_a_sealed_or_failed_release_on_the_users_files() {
    let sandbox = project();
    add(&sandbox, "work", SOUND, "");
    sandbox.release().exits(0);
    let run = |options: &str, body: &str, mistake: &str| {
        sandbox.write("kernel.cl", kernel(body));
        sandbox.run(&format!("run {FOLDER} {options} -- tiny-opencl {mistake}"))
    };
    run("", "out[i] = 3 * in[i];", "").exits(0).says("value 381").says("Launched twice");
    run("--no-gpu", "out[i] = 3 * in[i];", "").exits(0).says("value 254").never_says("Adreno");
    run("--gpu Q6A", "out[i + 1] = 0;", "").exits(1).says("twice: it writes out of bounds");
    run("", SOUND, "crash").exits(1).says("tiny-opencl failed");
    run("", SOUND, "unknown-call").exits(2).says("no fault of the archive");
    run("--gpu gfx1151", SOUND, "").exits(2).says("q6a");
    sandbox.run(&format!("run {FOLDER} -- tiny-opecl")).exits(2).says("tiny-opencl");

    sandbox.edit(RECIPE, SOUND, "out[i] = 0;");
    sandbox.sh("rm -r dist");
    sandbox.release().exits(1);
    run("", SOUND, "").exits(0).says("value 254");
}

#[test]
fn gpu_tests_that_no_simulator_would_run_are_refused() {
    let sandbox = project();
    add(&sandbox, "work", SOUND, "");
    sandbox.edit(RECIPE, "audit.opencl = '2.0'", "");
    sandbox.run("plan tiny").exits(2).says("the recipe names no kind of GPU").says("audit.opencl");
}

#[test]
fn a_model_that_cannot_be_written_is_refused() {
    let sandbox = project();
    let bare = sandbox.read(RECIPE);
    for (model, argument, message) in [
        (
            "architecture = 'llama', width = 576, heads = 9, weights = 'Q4_K'",
            "{model}",
            "Q4_K needs a multiple of 256",
        ),
        ("architecture = 'llama', except = { ffn = 'F16' }", "{model}", "it has no matrix `ffn`"),
        ("architecture = 'llama', tokens = 262144, width = 8192", "{model}", "the limit is"),
        ("architecture = 'whisper', tokens = 512", "{model}", "must be from 51864 to 51866"),
        ("architecture = 'whisper', layers = 2", "{model}", "unknown key `layers`"),
        ("architecture = 'whisper'", "", "has only one of `model` and the placeholder"),
    ] {
        sandbox.write(RECIPE, &bare);
        add(&sandbox, "work", SOUND, argument);
        sandbox.append(RECIPE, &format!("model = {{ {model} }}"));
        sandbox.run("plan tiny").exits(2).says(message);
    }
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

#[test]
fn a_request_with_two_bodies_is_refused() {
    let sandbox = project();
    add(&sandbox, "work", SOUND, "");
    sandbox.append(RECIPE, "\n[[smoke.simulated.requests]]\npath = '/'\nform.format = 'text'\n");
    sandbox.run("plan tiny").exits(0);
    sandbox.append(RECIPE, "json = '{}'\n");
    sandbox.run("plan tiny").exits(2).says("has both `json` and `form`");
}

/// `tiny-opencl volume` runs `fill` and then `twice`, with an image of 8 by 4 by 4.
#[test]
#[ignore = "needs clang, qemu and a sysroot"]
fn a_3d_image_is_written_sampled_and_checked() {
    let release = |last_slice: u32| {
        let sandbox = project();
        let kernels = format!(
            "#define AT(i) (int4)(i % 8, i / 8 % 4, i / 32, 0)
            constant sampler_t border = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
            kernel void fill(global float *in, write_only image3d_t image) {{
                int i = get_global_id(0);
                write_imagef(image, AT(i), (float4)in[i]);
            }}
            kernel void twice(global float *out, read_only image3d_t image) {{
                int i = get_global_id(0);
                float outside = read_imagef(image, border, (int4)(0, 4, 1, 0)).x;
                float last = read_imagef(image, (int4)(7, 3, {last_slice}, 0)).x;
                out[i] = 2 * read_imagef(image, border, AT(i)).x + outside + last - 127;
            }}"
        );
        sandbox.append(
            RECIPE,
            &format!(
                "[[smoke.simulated]]\nname = 'volume'\nprogram = 'tiny-opencl'\nargs = ['volume']
            files.'kernel.cl' = '''{kernels}'''\n{COMPARE}"
            ),
        );
        sandbox.release()
    };
    release(3).exits(0).says("2 kernels compiled, and 2 ran");
    release(4).exits(1).says("pixel (7, 3, 4) of argument 1, an image of 8 by 4 by 4");
}
