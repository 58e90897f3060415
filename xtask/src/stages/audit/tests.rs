use super::*;
use crate::formats::recipe::{Folder, Waiver};
use crate::sys::{Scratch, files, platform};

/// The audit of a folder with a licence, after `change`.
fn audit_with(claims: &Claims, change: impl FnOnce(&Utf8Path)) -> AuditReport {
    let scratch = Scratch::in_temp().unwrap();
    write(&scratch.path().join("LICENSE"), "Anyone may use it.", 0o644);
    change(scratch.path());
    audit(scratch.path(), claims, &Folder::BuiltIn.policy().unwrap()).unwrap()
}

fn write(path: &Utf8Path, text: &str, mode: u32) {
    files::write(path, text).unwrap();
    platform::set_mode(path, mode).unwrap();
}

/// A folder of scripts would otherwise fail for having no program.
fn no_binaries() -> Claims {
    Claims { has_no_binaries: true, ..Claims::default() }
}

fn with_status(report: &AuditReport, status: Status) -> Vec<&str> {
    report
        .checks
        .iter()
        .filter(|each| each.status == status)
        .map(|each| each.check.as_str())
        .collect()
}

#[test]
fn a_check_with_nothing_to_examine_has_not_passed() {
    let report = audit_with(&Claims::default(), |_| {});
    assert_eq!(with_status(&report, Status::Failed), ["contents"]);
    let passed = ["integrity", "members", "symlinks", "modes", "licenses", "duplicates"];
    assert_eq!(with_status(&report, Status::Passed), passed);
    assert_eq!(
        report.checks.iter().map(|each| each.check.as_str()).collect::<Vec<_>>(),
        check_names()
    );
}

#[test]
#[cfg(unix)]
fn each_fault_fails_its_own_check_and_no_other() {
    for (check, name, text, mode) in [
        ("integrity", "libcut.so", "\x7fELF", 0o644),
        ("modes", "tool", "#!/bin/sh\n", 0o644),
        ("shebangs", "tool", "#!/home/builder/sh\n", 0o755),
        ("shebangs", "tool", "#!/bin/sh -e\r\n", 0o755),
    ] {
        let report = audit_with(&no_binaries(), |top| write(&top.join(name), text, mode));
        assert_eq!(with_status(&report, Status::Failed), [check], "{text:?}");
    }
    let link = |top: &Utf8Path| platform::symlink("absent", &top.join("link")).unwrap();
    assert_eq!(with_status(&audit_with(&no_binaries(), link), Status::Failed), ["symlinks"]);
}

#[test]
fn the_checks_of_each_gpu_kind_run() {
    let policy = Folder::BuiltIn.policy().unwrap();
    for (gpu, check) in [("gfx1151", "gpu-code"), ("q6a", "opencl")] {
        let mut claims = no_binaries();
        claims.add_gpu(policy.gpus.find(gpu).unwrap());
        assert_eq!(with_status(&audit_with(&claims, |_| {}), Status::Failed), [check]);
    }
}

#[test]
#[cfg(unix)]
fn a_waiver_covers_only_its_subject_and_must_match() {
    let waiver = "check = 'modes'\npath = '*'\nsubjects = ['one']\nreason = 'It is sourced.'";
    let claims =
        Claims { waivers: vec![toml::from_str::<Waiver>(waiver).unwrap()], ..no_binaries() };
    let errors = |scripts: &[&str]| {
        let add = |top: &Utf8Path| {
            for name in scripts {
                write(&top.join(name), "#!/bin/sh\n", 0o644);
            }
        };
        audit_with(&claims, add)
            .errors()
            .map(|each| format!("{} {}", each.check, each.path))
            .collect::<Vec<_>>()
    };
    assert!(errors(&["one"]).is_empty());
    assert_eq!(errors(&["one", "two"]), ["modes two"]);
    assert_eq!(errors(&[]), ["waivers *"]);
}
