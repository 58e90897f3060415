//! Fuzz targets for the parsers that read untrusted files. `scripts/fuzz` runs them. A parser may
//! reject any input, but must never panic, hang or exhaust memory.

use std::io::{self, Read, Seek, Write};

use camino::Utf8Path;
use flate2::Compression;
use flate2::read::GzEncoder;
use tempfile::NamedTempFile;

use crate::delivery::apt::Index;
use crate::formats::archive::{deb, index, parts, read, sums};
use crate::formats::binary::code::Code;
use crate::formats::binary::elf::Elf;
use crate::formats::binary::gpu::{self, GpuCode};
use crate::formats::binary::pe::Pe;
use crate::formats::binary::{Bytes, Sections, spirv, tensile};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 12] = [
    ("fatbin", fat_binaries),
    ("kpack", kernel_pack_references),
    ("tensile", tensile_index),
    ("pe", windows_image),
    ("elf", dynamic_section),
    ("parts", part_names),
    ("control", control_file),
    ("tar", tar_members),
    ("zip", zip_members),
    ("ar", package_members),
    ("spirv", shaders),
    ("index", archive_index),
];

/// Writes `data` to a temporary file. Most parsers read files, because real ones reach gigabytes.
fn at_path(data: &[u8], parse: impl FnOnce(&Utf8Path)) {
    thread_local!(static FILE: NamedTempFile = NamedTempFile::new().expect("a temporary file"));
    FILE.with(|named| {
        let mut file = named.as_file();
        let written = file.rewind().and_then(|()| file.write_all(data));
        written.and_then(|()| file.set_len(data.len() as u64)).expect("room for one input");
        parse(Utf8Path::from_path(named.path()).expect("a UTF-8 path"));
    });
}

fn as_file(data: &[u8], parse: impl FnOnce(Bytes)) {
    at_path(data, |path| {
        let file = std::fs::File::open(path).expect("the file was just written");
        parse(Bytes::of(&file).expect("an open file"));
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
        if let Ok(pe) = Pe::read(bytes) {
            drop(Code::read_pe(bytes, &pe));
            sections(bytes);
        }
    });
}

fn dynamic_section(data: &[u8]) {
    as_file(data, |bytes| {
        let Ok(elf) = Elf::read(bytes) else { return };
        drop(Code::read(bytes, &elf));
        drop(elf.strays(bytes, Sections::read(bytes).map(|all| all.code()).unwrap_or_default()));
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

/// Reads each member. Like the audit, it first checks the member's stated size against a limit.
fn reading_all() -> impl FnMut(read::Member, &mut dyn Read) -> io::Result<()> {
    let mut bytes_left = 1_u64 << 20;
    move |member, content| {
        bytes_left = bytes_left.checked_sub(member.size).ok_or(io::ErrorKind::FileTooLarge)?;
        assert!(io::copy(content, &mut io::sink())? <= member.size);
        Ok(())
    }
}

fn tar_members(data: &[u8]) {
    drop(read::tar_members(data, &mut reading_all()));
}

fn zip_members(data: &[u8]) {
    if read::is_zip(data) {
        at_path(data, |path| drop(read::members(path, &mut reading_all())));
    }
}

fn package_members(data: &[u8]) {
    at_path(data, |path| {
        let mut control = String::new();
        if deb::members(path, &mut control, Some(&mut reading_all())).is_ok() {
            assert_eq!(deb::control(path).expect("the whole package could be read"), control);
        }
        drop(deb::runtime_needed(&control));
    });
}

fn shaders(data: &[u8]) {
    for module in spirv::find_modules(data) {
        assert!(module.code.ok().is_none_or(|code| data[module.offset..].starts_with(code)));
    }
}

/// The input is an index as plain JSON, a zero byte, and the archive that it describes.
fn archive_index(data: &[u8]) {
    let Some(end) = memchr::memchr(0, data) else { return };
    let archive = &data[end + 1..];
    let size = archive.len() as u64;
    let packed = GzEncoder::new(&data[..end], Compression::none());
    let Ok(index) = index::Index::decode(packed, size) else { return };
    for member in &index.members {
        if let index::IndexedKind::File(file) = &member.kind {
            assert!(index.blocks.get(index.blocks_of(file)).is_some());
        }
    }
    at_path(archive, |path| {
        let pieces = [(0..size, path.to_owned())];
        drop(index::members_of_pieces(&index, &pieces, |_| true, &mut reading_all()));
    });
}
