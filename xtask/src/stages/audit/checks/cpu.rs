//! No instruction above the claimed CPU level runs without a run-time test of the CPU.
//!
//! That test may be anywhere: in the file itself, in a file that it links or that links it, or in
//! Python code. So the check reports an error only when no test can come before the instruction,
//! and a warning when it cannot tell.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Compiled, File, file_name, shown};
use crate::formats::binary::code::{Code, Use};
use crate::formats::manifest::Severity;
use crate::formats::types::{Arch, CpuFeature, CpuLevel, Glob};
use crate::stages::audit::linkage::{Role, Root};
use crate::sys::pattern;

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let arch = subject.claims.arch_of(subject.view);
    let claimed = subject.claims.cpu.as_ref().filter(|level| level.arch == arch);
    let level = claimed.cloned().unwrap_or_else(|| CpuLevel::base(arch));
    let analysis = Analysis::new(subject, &level);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (path, binary) in subject.view.compiled() {
        if binary.arch() != Some(arch) {
            continue;
        }
        if let Some(Unguarded { severity, why, uses }) = analysis.unguarded_uses(path, binary) {
            let is_certain = claimed.is_some() && !analysis.is_implied_by_gpu(binary, &uses);
            let severity = if is_certain { severity } else { Severity::Warning };
            groups.entry((severity, why)).or_default().push((path, uses));
        }
    }

    let mut findings = Vec::new();
    for ((severity, why), files) in groups {
        let mut concerns = Vec::new();
        let mut examples = Vec::new();
        for (path, uses) in &files {
            concerns.extend(uses.iter().map(|(feature, _)| (*path, *feature)));
            if let Some((_, found)) = uses.last() {
                let (instruction, address) = &found.example;
                examples.push(format!("{} ({instruction} at {address:#x})", shown(path)));
            }
        }
        let features = list(concerns.iter().map(|(_, feature)| feature));
        let message = format!(
            "the bundle must run on {level}, but these files need {features}; {why}: {}",
            list(examples)
        );
        let remedy = "compile for that level, without -march=native; or claim a higher level with --cpu or `audit.cpu`";
        findings.push(error(concerns, message, remedy).with(severity));
    }
    Ok(findings)
}

/// This many functions in one instruction style show that the whole file was compiled that way, and
/// not just a few optimised kernels.
const MANY_FUNCTIONS: usize = 20;
/// The same threshold for a file that tests the CPU itself, and so may have many such kernels.
const MANY_DESPITE_A_TEST: usize = 200;
/// MinGW's start-up code adds at most this many functions of the old style to a DLL.
const IN_MINGW_RUNTIME: usize = 3;

// A path that names the CPU that the file is built for. Some loader chooses among such files.
pattern!(
    NAMES_A_CPU = r"(?i)glibc-hwcaps|avx|sse\d|ssse|fma|amx|bf16|vnni|x86[-_]64[-_]v\d|haswell|skylake|icelake|znver|[-_./](mc3|sve|lse|neon|dotprod|i8mm|simd)|armv8[._]\d|armv9"
);

type Uses<'a> = Vec<(CpuFeature, &'a Use)>;

/// Instructions above the claimed level that may run without a test of the CPU.
struct Unguarded<'a> {
    severity: Severity,
    why: &'static str,
    uses: Uses<'a>,
}

struct Analysis<'a> {
    subject: &'a Subject<'a>,
    level: &'a CpuLevel,
    /// Whether any binary or Python file in the bundle tests the CPU's features.
    has_any_test: bool,
}

impl<'a> Analysis<'a> {
    fn new(subject: &'a Subject<'a>, level: &'a CpuLevel) -> Self {
        let view = subject.view;
        let is_python_test = |(path, file): (&str, &File)| {
            path.ends_with(".py") && file.text().is_some_and(|text| text.contains("cpuinfo"))
        };
        let has_any_test = view.compiled().any(|(path, binary)| tests_for_others(path, binary))
            || view.files().any(is_python_test);
        Self { subject, level, has_any_test }
    }

    fn above_level(&self, uses: &'a BTreeMap<CpuFeature, Use>) -> Uses<'a> {
        uses.iter()
            .filter(|(feature, _)| !self.level.has(**feature))
            .map(|(feature, found)| (*feature, found))
            .collect()
    }

    /// The features that the whole file was compiled for: the one that its instruction style
    /// implies, and x86-64-v4 if most functions of that style use it. A file that chooses among
    /// kernels at run time has at least as many functions without the feature.
    fn whole_file_features(&self, code: &Code, uses: &Uses<'a>) -> Uses<'a> {
        let enough = if code.tests_cpu { MANY_DESPITE_A_TEST } else { MANY_FUNCTIONS };
        if !code.has_one_style() || code.new_style < enough {
            return Vec::new();
        }
        let style_feature =
            if self.level.arch == Arch::Amd64 { CpuFeature::V3 } else { CpuFeature::Lse };
        let is_file_wide = |(feature, found): &(CpuFeature, &Use)| {
            *feature == style_feature
                || (*feature == CpuFeature::V4 && found.functions * 2 > code.new_style)
        };
        uses.iter().copied().filter(is_file_wide).collect()
    }

    fn unguarded_uses(&self, path: &str, binary: Compiled<'a>) -> Option<Unguarded<'a>> {
        let code = binary.code();
        let uses = self.above_level(&code.uses);
        // Some projects need x86-64-v2, and say so when they are imported on an older CPU.
        let is_minor = |uses: &Uses| {
            uses.iter().all(|(feature, _)| *feature == CpuFeature::V2 && self.has_any_test)
        };
        if is_minor(&uses) {
            return None;
        }
        if let Some(has_fallback) = self.variants_have_fallback(path, binary) {
            if has_fallback {
                return None;
            }
            let why = "none of these variants runs on that level";
            return Some(Unguarded { severity: Severity::Error, why, uses });
        }
        let roots = self.subject.linkage.roots.iter();
        let roots: Vec<_> = roots
            .filter(|root| root.files.contains(&path) && !NAMES_A_CPU.is_match(shown(root.path)))
            .collect();
        if roots.is_empty() || (self.has_any_test && NAMES_A_CPU.is_match(shown(path))) {
            let is_alone = !self.has_any_test && self.subject.view.compiled().nth(1).is_none();
            if !is_alone || code.has_runtime_test {
                return None;
            }
            let why = "nothing in the bundle tests the CPU";
            return Some(Unguarded { severity: Severity::Warning, why, uses });
        }
        // A library that nothing links might be opened only after a test of the CPU.
        let is_certain = |root: &&Root| root.role != Role::Library || !self.has_any_test;
        let severity =
            if roots.iter().any(is_certain) { Severity::Error } else { Severity::Warning };

        let at_start = self.above_level(&code.at_start);
        if !is_minor(&at_start) {
            let why = "that code runs as soon as they are loaded";
            return Some(Unguarded { severity, why, uses: at_start });
        }
        let file_wide = self.whole_file_features(code, &uses);
        if !file_wide.is_empty() {
            let why = "each whole file is compiled for that higher level";
            return Some(Unguarded { severity, why, uses: file_wide });
        }
        if code.tests_cpu || code.has_runtime_test {
            return None;
        }
        let untested: Vec<&Root> =
            roots.into_iter().filter(|root| !self.may_test_for(root, path, binary)).collect();
        if untested.is_empty() {
            return None;
        }
        // In a file of mostly ordinary code, the few such functions might never be called, or only
        // by a caller that has tested the CPU.
        let has_callers = self.subject.linkage.roots.iter().any(|root| root.role != Role::Library);
        // On arm64 the style shows only in atomic instructions, which most functions do not have.
        let is_ordinary = match self.level.arch {
            Arch::Amd64 => code.old_style >= MANY_FUNCTIONS,
            Arch::Arm64 => !code.has_one_style() && code.functions >= 2 * MANY_FUNCTIONS,
        };
        let from_toolchain = if matches!(binary, Compiled::Pe(_)) { IN_MINGW_RUNTIME } else { 0 };
        let is_unguarded = |root: &&Root| {
            is_certain(root) && !is_ordinary && (has_callers || code.old_style <= from_toolchain)
        };
        let severity =
            if untested.iter().any(is_unguarded) { Severity::Error } else { Severity::Warning };
        Some(Unguarded { severity, why: "nothing that is loaded with them tests the CPU", uses })
    }

    /// AMD's GPU runtime needs PCIe atomics, which arrived with x86-64-v3 CPUs. Code that uses the
    /// runtime may therefore assume that level.
    fn is_implied_by_gpu(&self, binary: Compiled, uses: &Uses) -> bool {
        let runtimes = &self.subject.policy.runtime.vendor_libraries;
        let links_runtime = binary.needed().iter().any(|name| Glob::any(runtimes, name));
        (binary.has_fat_binaries() || links_runtime)
            && uses.iter().all(|(feature, _)| *feature <= CpuFeature::V3)
    }

    /// Whether another file that is loaded with `root` could test the CPU on behalf of `path`.
    fn may_test_for(&self, root: &Root, path: &str, binary: Compiled) -> bool {
        let mut others = root.files.iter().filter(|other| **other != path);
        let is_opened_by_python = root.role == Role::Extension
            && root.path == path
            && self.has_any_test
            && !binary.code().has_one_style();
        is_opened_by_python
            || others.any(|other| {
                self.subject
                    .view
                    .compiled_at(other)
                    .is_some_and(|found| tests_for_others(other, found))
            })
    }

    /// Some plug-ins are built once for each CPU level, and each build reports whether it can run.
    /// For such a file, returns whether any of the builds runs on the claimed level.
    fn variants_have_fallback(&self, path: &str, binary: Compiled) -> Option<bool> {
        let mut rules = self.subject.policy.runtime.plug_ins.iter();
        let rule = rules
            .find(|rule| rule.variants.matches(file_name(path)) && binary.defines(&rule.score))?;
        let variants: Vec<_> = self
            .subject
            .view
            .compiled()
            .filter(|(path, _)| rule.variants.matches(file_name(path)))
            .collect();
        // A package that has only one variant is meant to be installed beside the others.
        let is_one_of_many = self.subject.claims.has_unknown_dependencies && variants.len() == 1;
        let runs = |code: &'a Code| {
            let uses = self.above_level(&code.uses);
            uses.is_empty()
                || (code.has_runtime_test && self.whole_file_features(code, &uses).is_empty())
        };
        Some(is_one_of_many || variants.iter().any(|(_, other)| runs(other.code())))
    }
}

/// Whether the file may test the CPU on behalf of others. Common runtimes, such as libstdc++ and
/// OpenMP, test it only for their own use.
fn tests_for_others(path: &str, binary: Compiled) -> bool {
    let runtimes = [
        "libstdc++",
        "libgomp",
        "libgfortran",
        "libgcc_s",
        "vcruntime",
        "msvcp",
        "vcomp",
        "ucrtbase",
    ];
    let name = file_name(path).to_lowercase();
    binary.code().tests_cpu && !runtimes.iter().any(|runtime| name.starts_with(runtime))
}
