//! ELF files whose addresses a patching tool has left behind. The real loader judges each.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::support::Sandbox;

const LIBRARY: &str = "b/liba.so";
const SOURCE: &str = "__thread int n = 1; int get(void) { return n; }
    __attribute__((constructor)) static void first(void) { n++; }";
const OPEN: &str = "#include <dlfcn.h>\nint main() { return !dlopen(\"b/liba.so\", RTLD_NOW); }";

/// Where things are in the library.
struct Layout(Vec<u8>);

impl Layout {
    fn header(&self) -> &FileHeader64<LE> {
        FileHeader64::parse(&self.0[..]).unwrap()
    }

    fn segment(&self, kind: elf::ProgramType) -> usize {
        let all = self.header().program_headers(LE, &self.0[..]).unwrap();
        64 + 56 * all.iter().position(|each| each.p_type(LE) == kind).unwrap()
    }

    fn section(&self, name: &str) -> usize {
        let all = self.header().sections(LE, &self.0[..]).unwrap();
        all.section_by_name(LE, name.as_bytes()).unwrap().1.sh_offset(LE) as usize
    }

    fn value_of(&self, tag: elf::DynamicTag) -> usize {
        let mut entries = (self.section(".dynamic")..).step_by(16);
        entries.find(|at| self.0[*at..].starts_with(&tag.0.to_le_bytes())).unwrap() + 8
    }
}

#[test]
fn an_address_that_crashes_the_loader_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.compile("open", OPEN, "-ldl");
    // With the second, the headers and constants are executable too.
    for flags in ["-Wl,-z,separate-code", "-Wl,-z,noseparate-code"] {
        sandbox.library(LIBRARY, SOURCE, flags);
        sandbox.sh("./open");
        sandbox.is_sound("b");
        let sound = Layout(std::fs::read(sandbox.path(LIBRARY)).unwrap());
        let far = 1_u64 << 46;
        let headers_at = |address| vec![4 << 32 | 6, 64, address, address, 56, 56, 8];
        for (offset, words, text) in [
            (sound.value_of(elf::DT_INIT), vec![8], "an initialiser"),
            (sound.value_of(elf::DT_FINI), vec![far], "a finaliser"),
            (sound.value_of(elf::DT_INIT_ARRAY), vec![8], "an initialiser"),
            // The first relocation fills in the first constructor.
            (sound.section(".rela.dyn") + 16, vec![8], "an initialiser"),
            (sound.segment(elf::PT_NOTE), headers_at(far), "program headers are not mapped"),
            (sound.segment(elf::PT_TLS) + 16, vec![far], "thread-local data"),
        ] {
            sandbox.write(LIBRARY, &sound.0);
            sandbox.patch(
                LIBRARY,
                offset,
                &Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes)),
            );
            assert_eq!(sandbox.sh("ulimit -c 0; ./open || echo died"), "died", "{text}");
            sandbox.is_broken("b", "segments", text);
        }
    }

    sandbox.sh("rm b/*; cp open b");
    sandbox.patch("b/open", 24, &8_u64.to_le_bytes());
    sandbox.is_broken("b", "segments", "entry point");
}
