//! Fuzz targets for the parsers that read untrusted files. `scripts/fuzz` runs them. A parser may
//! reject any input, but must never panic, hang or exhaust memory.

use std::fs::File;
use std::io::{Seek, Write};

use crate::delivery::apt::Index;
use crate::formats::archive::{deb, parts, read, sums};
use crate::formats::binary::code::Code;
use crate::formats::binary::elf::Elf;
use crate::formats::binary::gpu::{self, GpuCode};
use crate::formats::binary::pe::Pe;
use crate::formats::binary::{Bytes, Sections, tensile};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 8] = [
    ("fatbin", fat_binaries),
    ("kpack", kernel_pack_references),
    ("tensile", tensile_index),
    ("pe", windows_image),
    ("elf", dynamic_section),
    ("parts", part_names),
    ("control", control_file),
    ("tar", tar_members),
];

/// Writes `data` to a temporary file. The binary parsers read by offset, because real files reach
/// gigabytes.
fn as_file(data: &[u8], parse: impl FnOnce(Bytes)) {
    thread_local!(static FILE: File = tempfile::tempfile().expect("a temporary file"));
    FILE.with(|mut file| {
        let written = file.rewind().and_then(|()| file.write_all(data));
        written.and_then(|()| file.set_len(data.len() as u64)).expect("room for one input");
        parse(Bytes::of(file).expect("an open file"));
    });
}

fn fat_binaries(data: &[u8]) {
    as_file(data, |bytes| drop(GpuCode::read(bytes, None, true)));
}

fn kernel_pack_references(data: &[u8]) {
    as_file(data, |bytes| {
        assert!(gpu::kpack_references(bytes).iter().flatten().all(|paths| !paths.is_empty()));
    });
}

fn tensile_index(data: &[u8]) {
    for name in ["TensileLibrary_lazy_gfx1151.dat", "TensileLibrary_lazy_gfx1151.dat.zlib"] {
        drop(tensile::tables(name, data));
    }
}

fn sections(bytes: Bytes) {
    if let Some(sections) = Sections::read(bytes) {
        drop((
            sections.paths(),
            sections.absolute_paths(),
            GpuCode::read(bytes, Some(&sections), false),
        ));
    }
}

fn windows_image(data: &[u8]) {
    as_file(data, |bytes| {
        if Pe::read(bytes).is_ok() {
            sections(bytes);
        }
    });
}

fn dynamic_section(data: &[u8]) {
    as_file(data, |bytes| {
        let Ok(elf) = Elf::read(bytes) else { return };
        drop(Code::read(bytes, &elf));
        let dynamic = elf.dynamic;
        for import in dynamic.imports() {
            dynamic.satisfies(&import);
        }
        assert!(dynamic.defined_names().take(64).all(|name| dynamic.defines_any_with(name)));
        // An edit past the end would be lost as the file is packed.
        for (offset, new) in dynamic.replace_search_path("$ORIGIN", true).unwrap_or_default() {
            assert!(offset + new.len() as u64 <= data.len() as u64);
        }
        sections(bytes);
    });
}

fn part_names(data: &[u8]) {
    let name = String::from_utf8_lossy(data);
    assert!(parts::base_of(&name).is_none_or(|base| name.starts_with(base)));
    let base = parts::base_for(&name);
    // `pack` refuses a name with a control character.
    if !base.is_empty() && !base.contains(char::is_control) {
        for piece in [parts::part_name(base, 7, 12), parts::counter_name(base)] {
            assert_eq!(parts::base_of(&piece), Some(base));
        }
    }
    drop(sums::parse(&name));
}

fn control_file(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if let Ok(index) = Index::parse(&text) {
        let again = Index::parse(&index.text(None)).expect("what was written can be read");
        assert_eq!(again.text(None), index.text(None));
        drop(index.entries());
    }
    // Text from a recipe must not be able to start a new field or paragraph.
    let paragraph = format!("Description: short{}\nEnd: here", deb::continuation(&text));
    assert!(!paragraph.contains("\n\n") && deb::field(&paragraph, "Package").is_none());
    assert_eq!(deb::field(&paragraph, "End").as_deref(), Some("here"));
}

fn tar_members(data: &[u8]) {
    // Like the audit, check each member's size against a limit before reading it.
    let mut bytes_left = 1_u64 << 20;
    drop(read::tar_members(data, &mut |member, content| {
        bytes_left = bytes_left.checked_sub(member.size).ok_or(std::io::ErrorKind::FileTooLarge)?;
        assert!(std::io::copy(content, &mut std::io::sink())? <= member.size);
        Ok(())
    }));
}
