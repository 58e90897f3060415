//! Reads the two tars inside a Debian package, and the fields of control files.

use std::io::{self, BufReader, Read};

use camino::Utf8Path;

use super::read;
use super::read::Visitor;
use crate::sys::files;

/// The suffix of a runtime package's name: see `deb.runtime-package`.
pub const RUNTIME_SUFFIX: &str = "-runtime";

pub const MAGIC: &[u8; 8] = b"!<arch>\n";

/// Reads a package's control file, and nothing after it.
pub fn control(path: &Utf8Path) -> io::Result<String> {
    let mut control = String::new();
    members(path, &mut control, None).map(|()| control)
}

/// Reads the control file into `control`, and passes each member of data.tar to `data`. `control`
/// is set even if the rest of the package is damaged.
pub fn members(path: &Utf8Path, control: &mut String, mut data: Option<Visitor>) -> io::Result<()> {
    let mut keep_control = |member: read::Member, content: &mut dyn Read| {
        if read::normalise_name(&member.name).as_deref() == Some("control") {
            *control = String::from_utf8_lossy(&files::read_up_to(content, 1 << 20)?).into_owned();
        }
        Ok(())
    };
    let invalid = |cause: &str| io::Error::new(io::ErrorKind::InvalidData, cause);
    let mut file = BufReader::new(fs_err::File::open(path)?);
    file.read_exact(&mut [0; MAGIC.len()])?;
    let mut expected = ["debian-binary", "control.tar", "data.tar"].into_iter().peekable();
    while let Some(&next) = expected.peek() {
        let mut header = [0; 60];
        file.read_exact(&mut header).map_err(|_| invalid(&format!("it ends before its {next}")))?;
        let size = String::from_utf8_lossy(&header[48..58]).trim().parse::<u64>();
        let size = size.map_err(|_| invalid("a member's header is damaged"))?;
        let mut member = file.by_ref().take(size);
        if header.starts_with(next.as_bytes()) {
            match (next, &mut data) {
                ("control.tar", _) => read::tar_members(&mut member, &mut keep_control)?,
                ("data.tar", Some(data)) => read::tar_file_members(&mut member, data)?,
                ("data.tar", None) => break,
                _ => {}
            }
            expected.next();
        } else if !header.starts_with(b"_") {
            return Err(invalid(&format!("expected {next}, but found another ar member")));
        }
        io::copy(&mut member, &mut io::sink())?;
        if member.limit() > 0 {
            return Err(invalid("it is cut off"));
        }
        io::copy(&mut file.by_ref().take(size % 2), &mut io::sink())?;
    }
    Ok(())
}

/// The value of a field in a control paragraph, with its continuation lines joined.
pub fn field(paragraph: &str, name: &str) -> Option<String> {
    let starts =
        |line: &str| line.split_once(':').is_some_and(|field| field.0.eq_ignore_ascii_case(name));
    let mut lines = paragraph.lines().skip_while(|line| !starts(line));
    let first = lines.next()?[name.len() + 1..].trim().to_owned();
    Some(lines.take_while(|line| line.starts_with([' ', '\t'])).fold(first, |all, line| all + line))
}

/// Formats text as the continuation lines of a field. Every line is indented, so none can start a
/// new field.
pub fn continuation(text: &str) -> String {
    let line = |line: &str| {
        let line = line.replace(|c: char| c.is_control() && c != '\t', "");
        format!("\n {}", if line.trim().is_empty() { "." } else { line.trim_end() })
    };
    text.trim_end().lines().map(line).collect()
}

/// One alternative of a package relation, such as `libc6 (>= 2.36)`.
pub struct Dependency {
    pub package: String,
    /// The lowest version that satisfies it, if it sets one.
    pub least: Option<String>,
    /// The version constraint, such as `>= 1.0`. Empty if there is none.
    constraint: String,
}

impl Dependency {
    pub fn allows(&self, version: &str) -> bool {
        let bound = self.constraint.trim_start_matches(['<', '=', '>']);
        let order = deb_version::compare_versions(version, bound.trim());
        match &self.constraint[..self.constraint.len() - bound.len()] {
            "<<" => order.is_lt(),
            "<=" | "<" => order.is_le(),
            "=" => order.is_eq(),
            ">=" | ">" => order.is_ge(),
            ">>" => order.is_gt(),
            _ => true,
        }
    }
}

/// The relations of a field such as Depends, each with its alternatives.
pub fn relations(field: &str) -> Vec<Vec<Dependency>> {
    let dependency = |text: &str| {
        let (name, constraint) = text.split_once('(').unwrap_or((text, ""));
        let least = constraint
            .trim_start()
            .strip_prefix(['>', '='])
            .map(|rest| rest.trim_matches(['>', '=', ')', ' ', '\t']).to_owned());
        Dependency {
            package: name.trim().split([' ', ':']).next().unwrap_or_default().to_owned(),
            least,
            constraint: constraint.split(')').next().unwrap_or_default().trim().to_owned(),
        }
    };
    let written = field.split(',').filter(|relation| !relation.trim().is_empty());
    written.map(|relation| relation.split('|').map(dependency).collect()).collect()
}

/// The virtual runtime package that a Crossdock package depends on, according to its control file.
pub fn runtime_needed(control: &str) -> Option<String> {
    let start = format!("{}{RUNTIME_SUFFIX}-", field(control, "Package")?);
    let needed = relations(&field(control, "Depends")?).into_iter().flatten();
    needed.map(|each| each.package).find(|name| name.starts_with(&start))
}
