//! Finds the functions of a Windows program or DLL, and decodes them.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::{Itertools, chain};
use memchr::memmem;

use super::{CHUNK_SIZE, CPU_QUERY, Code, features_at_start, run_at};
use crate::formats::binary::Bytes;
use crate::formats::binary::pe::{Image, Pe, Symbol};
use crate::formats::types::Arch;

/// The functions of Windows that report the CPU's features.
const SYSTEM_QUERIES: [&str; 2] = ["IsProcessorFeaturePresent", "GetEnabledXStateFeatures"];
/// The signatures of two Atom processors. Of all the code that runs `cpuid`, only Microsoft's
/// start-up code looks for them.
const ATOM_MODELS: [u32; 2] = [0x1_06c0, 0x2_0660];
/// The major version of Microsoft's linker since 2015, which lld-link also writes.
const MICROSOFT_LINKER: u16 = 14;

struct Reader<'a> {
    arch: Arch,
    image: &'a Image<'a>,
    code: Code,
    /// The addresses that are exported or called, and so start functions.
    starts: BTreeSet<u32>,
    /// Limits the work to the file's size, even if sections overlap.
    bytes_left: u64,
}

impl Code {
    /// Decodes the listed functions first. Their calls then reveal the unlisted ones between them.
    pub fn read_pe(bytes: Bytes, pe: &Pe) -> Self {
        let (Some(arch), Ok(image)) = (pe.arch(), Image::read(bytes)) else {
            return Self::default();
        };
        if image.is_managed() {
            return Self::default();
        }
        let starts = pe.exports.addresses().chain([image.entry]).collect();
        let code = Self::from_imports(pe);
        let mut reader = Reader { arch, image: &image, code, starts, bytes_left: bytes.len() };
        let mut functions = image.functions(arch).unwrap_or_default();
        functions.sort_unstable_by_key(|function| function.start);
        let mut gaps = Vec::new();
        for section in image.code() {
            let mut at = section.start;
            for function in &functions {
                if at <= function.start && !function.is_empty() && function.end <= section.end {
                    gaps.push(at..function.start);
                    reader.add(function.clone(), true);
                    at = function.end;
                }
            }
            gaps.push(at..section.end);
        }
        for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
            let inside = reader.starts.range(gap.clone()).copied();
            let bounds = chain!([gap.start], inside, [gap.end]).dedup().collect_vec();
            for (start, end) in bounds.into_iter().tuple_windows() {
                reader.add(start..end, reader.starts.contains(&start));
            }
        }
        let mut code = reader.code;
        let read = |address: u64| run_at(image.at(address.try_into().ok()?, "code").ok()?);
        code.at_start = features_at_start(arch, vec![image.entry.into()], read);
        code
    }

    fn from_imports(pe: &Pe) -> Self {
        let mut code = Self::default();
        for symbol in pe.libraries.iter().flat_map(|library| &library.symbols) {
            let Symbol::Name(name) = symbol else { continue };
            let asks_system = SYSTEM_QUERIES.contains(&name.as_str());
            if asks_system && pe.linker.0 == MICROSOFT_LINKER {
                code.has_runtime_test = true;
            } else if asks_system || CPU_QUERY.is_match(name) {
                code.tests_cpu = true;
            }
        }
        code
    }
}

impl Reader<'_> {
    fn add(&mut self, range: Range<u32>, is_function: bool) {
        if self.code.is_settled() {
            return;
        }
        let size = (range.len() as u64).min(CHUNK_SIZE).min(self.bytes_left);
        self.bytes_left -= size;
        let body = self.image.at(range.start, "code").and_then(|rest| rest.read(0, size, "code"));
        let Ok(body) = body else { return };
        let tested_before = std::mem::take(&mut self.code.tests_cpu);
        let calls = |target: u64| self.starts.extend(u32::try_from(target));
        self.code.add(self.arch, &body, range.start.into(), is_function, calls);
        let mentions = |model: &u32| memmem::find(&body, &model.to_le_bytes()).is_some();
        if self.code.tests_cpu && ATOM_MODELS.iter().all(mentions) {
            self.code.tests_cpu = false;
            self.code.has_runtime_test = true;
        }
        self.code.tests_cpu |= tested_before;
        // Padding between functions is none itself.
        self.code.functions -= usize::from(!is_function);
    }
}
