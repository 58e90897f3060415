//! The files of control.tar.

use std::io::Read;

use camino::Utf8Path;
use md5::{Digest, Md5};
use rayon::prelude::*;

use crate::formats::archive::deb::{RUNTIME_SUFFIX, continuation};
use crate::formats::archive::{Content, Node, Tree};
use crate::formats::plan::{Package, Release};
use crate::formats::recipe::Relation;
use crate::sys::Result;

/// Leaves room for the space that starts a continuation line.
const WIDTH: usize = 76;

/// Without `data`, as a source package states it: with no field that only a build can fill.
pub fn paragraph(
    release: &Release,
    package: &Package,
    libraries: &[String],
    data: Option<&Tree>,
) -> String {
    let built = |value: String| data.map(|_| value).unwrap_or_default();
    let list =
        |relations: &[Relation]| relations.iter().map(Relation::to_string).collect::<Vec<_>>();
    // Any file may have been in an earlier runtime's package. With none of its own, that must go.
    let earlier_runtime =
        built(format!("{}{RUNTIME_SUFFIX} (<< {})", package.name, package.version));
    let breaks = if package.runtime.is_none() { earlier_runtime.clone() } else { String::new() };
    fields(&[
        ("Package", package.name.to_string()),
        ("Version", built(package.version.clone())),
        ("Architecture", package.arch.to_string()),
        ("Maintainer", built(package.maintainer.to_string())),
        ("Installed-Size", data.map(|data| installed_kib(data).to_string()).unwrap_or_default()),
        ("Depends", [libraries, &list(&package.depends)].concat().join(", ")),
        ("Conflicts", list(&package.conflicts).join(", ")),
        ("Breaks", breaks),
        ("Replaces", earlier_runtime),
        ("Provides", list(&package.provides).join(", ")),
        ("Section", package.section.to_string()),
        ("Priority", "optional".to_owned()),
        ("Homepage", release.project.homepage.to_string()),
        (
            "Description",
            format!("{}{}", package.summary, continuation(&wrap(&package.description))),
        ),
    ])
}

/// A paragraph of those fields that have a value.
pub fn fields(fields: &[(&str, String)]) -> String {
    let present = fields.iter().filter(|(_, value)| !value.is_empty());
    present.map(|(name, value)| format!("{name}: {value}\n")).collect()
}

pub fn wrap(paragraphs: &[String]) -> String {
    let mut text = String::new();
    for paragraph in paragraphs {
        let mut column = 0;
        for word in paragraph.split_whitespace() {
            if column > 0 {
                let fits = column + 1 + word.chars().count() <= WIDTH;
                text.push(if fits { ' ' } else { '\n' });
                column = if fits { column + 1 } else { 0 };
            }
            text.push_str(word);
            column += word.chars().count();
        }
        text.push_str("\n\n");
    }
    text
}

/// The Installed-Size field, as deb-substvars(5) defines it.
pub fn installed_kib(data: &Tree) -> u64 {
    let kib = |node: &Node| match node {
        Node::File { content, .. } => content.size().div_ceil(1024),
        _ => 1,
    };
    data.iter().map(|(_, node)| kib(node)).sum()
}

/// For `dpkg --verify`, which keeps the sums of conffiles itself.
pub fn md5sums(data: &Tree) -> Result<String> {
    let line = |(name, content): &(&Utf8Path, &Content)| {
        let (mut reader, mut hasher, mut buffer) = (content.open()?, Md5::new(), vec![0; 1 << 16]);
        while let count @ 1.. = reader.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(format!("{}  {name}\n", hex::encode(hasher.finalize())))
    };
    let files = Vec::from_iter(data.files().filter(|(name, _)| !name.starts_with("etc")));
    files.par_iter().with_max_len(1).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_start_a_field_or_a_paragraph() {
        assert_eq!(continuation("a\r\n\nEssential: yes\n"), "\n a\n .\n Essential: yes");
    }

    #[test]
    fn paragraphs_fit_a_terminal() {
        let text = wrap(&["word ".repeat(20), "end".to_owned()]);
        assert_eq!(text.trim_end().lines().map(str::len).collect::<Vec<_>>(), [74, 24, 0, 3]);
    }
}
