//! No instruction above the promised CPU level runs without a test of the CPU.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{ElfBinary, File, file_name, shown};
use crate::formats::binary::code::{Code, Use};
use crate::formats::manifest::Severity;
use crate::formats::types::{Arch, CpuFeature, CpuLevel, Glob};
use crate::stages::audit::linkage::{Role, Root};
use crate::sys::pattern;

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let arch = subject.claims.arch_of(subject.view);
    let promised = subject.claims.cpu.as_ref().filter(|level| level.arch == arch);
    let level = promised.cloned().unwrap_or_else(|| CpuLevel::base(arch));
    let judge = Judge::new(subject, &level);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (path, binary) in
        subject.view.binaries().filter(|(_, binary)| binary.elf.identity.arch() == Some(arch))
    {
        if let Some((severity, why, uses)) = judge.file(path, binary) {
            let is_sure = promised.is_some() && !judge.is_implied_by_gpu(binary, &uses);
            let severity = if is_sure { severity } else { Severity::Warning };
            groups.entry((severity, why)).or_default().push((path, uses));
        }
    }
    let finding = |((severity, why), files): ((Severity, &str), Vec<(&str, Uses)>)| {
        let all = || {
            files.iter().flat_map(|(path, uses)| {
                uses.iter().map(move |(feature, found)| (path, feature, found))
            })
        };
        let examples = files.iter().filter_map(|(path, uses)| {
            let (name, address) = &uses.last()?.1.example;
            Some(format!("{} ({name} at {address:#x})", shown(path)))
        });
        let message = format!(
            "it is to run on {level}, and these need {}; {why}: {}",
            list(all().map(|each| each.1)),
            list(examples)
        );
        let remedy = "compile for that level, without -march=native; or give --cpu, or `audit.cpu`, the level that you promise";
        error(all().map(|(path, feature, _)| (path, feature)), message, remedy)
            .error_if(severity == Severity::Error)
    };
    Ok(groups.into_iter().map(finding).collect())
}

// Decides whether a file's instructions above the level are unguarded.
//
// A test of the CPU may be anywhere: in the file, in one that it links or that links it, or in
// Python. So an error needs proof that no test can come before the instruction.

/// So many functions in one style show how the whole file was compiled, and are not a few kernels.
/// A file that tests the CPU itself may have more of those.
const MANY_FUNCTIONS: usize = 20;
const MANY_DESPITE_A_TEST: usize = 200;

// A path that names the CPU which it is for. Something chooses among such files.
pattern!(
    NAMES_A_CPU = r"(?i)glibc-hwcaps|avx|sse\d|ssse|fma|amx|bf16|vnni|x86[-_]64[-_]v\d|haswell|skylake|icelake|znver|[-_./](mc3|sve|lse|neon|dotprod|i8mm|simd)|armv8[._]\d|armv9"
);

pub type Uses<'a> = Vec<(CpuFeature, &'a Use)>;

pub struct Judge<'a> {
    subject: &'a Subject<'a>,
    level: &'a CpuLevel,
    /// Whether any file, or any Python code, can tell what the CPU has.
    has_any_test: bool,
}

impl<'a> Judge<'a> {
    pub fn new(subject: &'a Subject<'a>, level: &'a CpuLevel) -> Self {
        let view = subject.view;
        let is_python_test = |(path, file): (&str, &File)| {
            path.ends_with(".py") && file.text().is_some_and(|text| text.contains("cpuinfo"))
        };
        let has_any_test = view.binaries().any(|(path, binary)| tests_for_others(path, binary))
            || view.files().any(is_python_test);
        Self { subject, level, has_any_test }
    }

    fn above(&self, uses: &'a BTreeMap<CpuFeature, Use>) -> Uses<'a> {
        uses.iter()
            .filter(|(feature, _)| !self.level.has(**feature))
            .map(|(feature, found)| (*feature, found))
            .collect()
    }

    /// The features that the compiler was allowed for the whole file: that of its style, and any that
    /// most of those functions use. A file that chooses among kernels has as many without the feature.
    fn compiled_throughout_for(&self, code: &Code, uses: &Uses<'a>) -> Uses<'a> {
        let of_style =
            if self.level.arch == Arch::Amd64 { CpuFeature::V3 } else { CpuFeature::Lse };
        let enough = if code.tests_cpu { MANY_DESPITE_A_TEST } else { MANY_FUNCTIONS };
        let is_throughout = |(feature, found): &(CpuFeature, &Use)| {
            *feature == of_style
                || (*feature == CpuFeature::V4 && found.functions * 2 > code.new_style)
        };
        uses.iter()
            .copied()
            .filter(is_throughout)
            .filter(|_| code.has_one_style() && code.new_style >= enough)
            .collect()
    }

    fn binary(&self, path: &str) -> Option<&'a ElfBinary> {
        self.subject.view.file_at(path)?.binary()
    }

    /// How sure the fault is, why, and the features that it concerns.
    pub fn file(
        &self,
        path: &str,
        binary: &'a ElfBinary,
    ) -> Option<(Severity, &'static str, Uses<'a>)> {
        let (code, uses) = (&binary.code, self.above(&binary.code.uses));
        // Some projects need x86-64-v2, and say so when they are imported on an older CPU.
        let is_minor = |uses: &Uses| {
            uses.iter().all(|(feature, _)| *feature == CpuFeature::V2 && self.has_any_test)
        };
        if is_minor(&uses) {
            return None;
        }
        if let Some(has_fallback) = self.variants_have_fallback(path, binary) {
            return (!has_fallback).then_some((
                Severity::Error,
                "none of these variants runs there",
                uses,
            ));
        }
        let roots = self.subject.linkage.roots.iter();
        let roots =
            Vec::from_iter(roots.filter(|root| {
                root.files.contains(&path) && !NAMES_A_CPU.is_match(shown(root.path))
            }));
        if roots.is_empty() || (self.has_any_test && NAMES_A_CPU.is_match(shown(path))) {
            let is_alone = !self.has_any_test && self.subject.view.binaries().nth(1).is_none();
            return is_alone.then_some((Severity::Warning, "nothing here tests the CPU", uses));
        }
        // A library that nothing links may be opened only after a test.
        let is_sure = |root: &&Root| root.role != Role::Library || !self.has_any_test;
        let severity = if roots.iter().any(is_sure) { Severity::Error } else { Severity::Warning };

        let at_start = self.above(&code.at_start);
        if !is_minor(&at_start) {
            return Some((severity, "that code runs as soon as they are loaded", at_start));
        }
        let throughout = self.compiled_throughout_for(code, &uses);
        if !throughout.is_empty() {
            return Some((severity, "they are compiled so throughout", throughout));
        }
        if code.tests_cpu {
            return None;
        }
        let mut untested =
            roots.iter().filter(|root| !self.may_test_for(root, path, binary)).peekable();
        untested.peek()?;
        // Among much ordinary code, a few such functions may never be called, or only by a caller
        // that has tested the CPU.
        let has_callers = self.subject.linkage.roots.iter().any(|root| root.role != Role::Library);
        // Most arm64 code has no atomics, and so no style.
        let is_ordinary = match self.level.arch {
            Arch::Amd64 => code.old_style >= MANY_FUNCTIONS,
            Arch::Arm64 => !code.has_one_style() && code.functions >= 2 * MANY_FUNCTIONS,
        };
        let is_unguarded =
            |root: &&Root| is_sure(root) && !is_ordinary && (has_callers || code.old_style == 0);
        let severity = if untested.any(is_unguarded) { Severity::Error } else { Severity::Warning };
        Some((severity, "nothing that is loaded with them tests the CPU", uses))
    }

    /// The runtimes of these GPUs need PCIe atomics, which came with the CPUs of x86-64-v3.
    fn is_implied_by_gpu(&self, binary: &ElfBinary, uses: &Uses) -> bool {
        let has_gpu_code = binary.gpu.as_ref().is_ok_and(|gpu| !gpu.fat_binaries.is_empty());
        let runtimes = &self.subject.policy.runtime.vendor_libraries;
        let links_runtime = binary.elf.dynamic.needed.iter().any(|name| Glob::any(runtimes, name));
        (has_gpu_code || links_runtime)
            && uses.iter().all(|(feature, _)| *feature <= CpuFeature::V3)
    }

    /// Whether another file of this load could test the CPU on behalf of `path`.
    fn may_test_for(&self, root: &Root, path: &str, binary: &ElfBinary) -> bool {
        let mut others = root.files.iter().filter(|other| **other != path);
        let is_opened_by_python = root.role == Role::Extension
            && root.path == path
            && self.has_any_test
            && !binary.code.has_one_style();
        is_opened_by_python
            || others
                .any(|other| self.binary(other).is_some_and(|found| tests_for_others(other, found)))
    }

    /// For one of several builds that each say whether the CPU suits them: whether any is within the level.
    fn variants_have_fallback(&self, path: &str, binary: &ElfBinary) -> Option<bool> {
        let mut rules = self.subject.policy.runtime.plug_ins.iter();
        let rule = rules.find(|rule| {
            rule.variants.matches(file_name(path)) && binary.elf.dynamic.defines(&rule.score)
        })?;
        let variants = Vec::from_iter(
            self.subject.view.binaries().filter(|(path, _)| rule.variants.matches(file_name(path))),
        );
        // A package of one variant is installed beside the others.
        let is_one_of_many = self.subject.claims.has_unknown_dependencies && variants.len() == 1;
        Some(
            is_one_of_many
                || variants.iter().any(|(_, other)| self.above(&other.code.uses).is_empty()),
        )
    }
}

/// What most processes have, such as the C++ library or OpenMP, tests the CPU only for itself.
fn tests_for_others(path: &str, binary: &ElfBinary) -> bool {
    let runtimes = ["libstdc++", "libgomp", "libgfortran", "libgcc_s"];
    binary.code.tests_cpu && !runtimes.iter().any(|name| file_name(path).starts_with(name))
}
