//! A short manual page for each command. Its options change with every tag, so `--help` keeps
//! those.

use jiff::Timestamp;

use crate::formats::plan::{Package, Release};
use crate::sys::ui;

pub fn page(release: &Release, package: &Package, program: &str, date: Timestamp) -> String {
    let manual =
        package.manuals.iter().find(|(name, _)| ***name == *program).map(|(_, manual)| manual);
    let (name, summary) =
        (text(program), text(manual.map_or(&package.summary, |manual| &manual.summary)));
    let mut page = format!(
        ".TH {} 1 {} \"{} {}\"\n.SH NAME\n{name} \\- {summary}\n.SH SYNOPSIS\n.B {name}\n.RI [ options ]\n.SH DESCRIPTION\n",
        name.to_uppercase(),
        date.strftime("%F"),
        package.name,
        package.version
    );
    page.extend(package.description.iter().map(|paragraph| format!("{}\n.PP\n", text(paragraph))));
    page += &format!(".B {name} \\-\\-help\nlists the options.\n");
    if let Some(manual) = manual {
        page += &format!(".SH EXAMPLE\n.ad l\n.nh\n{name} {}\n.hy\n.ad\n", text(&manual.example));
    }
    if package.service.as_ref().is_some_and(|service| *service.program == *program) {
        let unit = text(&package.name);
        page += &format!(
            ".SH SERVICE\nThe service is off until you edit\n.I /etc/default/{unit}\nand run\n.PP\n.B systemctl enable \\-\\-now {unit}\n"
        );
    }
    page + &format!(".SH SEE ALSO\n{}\n", text(&release.project.homepage))
}

/// One line that roff prints as it is.
fn text(plain: &str) -> String {
    let escape = |c: char| match c {
        '\\' => r"\e".to_owned(),
        '-' => r"\-".to_owned(),
        '\'' => r"\(aq".to_owned(),
        c if c.is_ascii() => c.to_string(),
        c => format!("\\[u{:04X}]", u32::from(c)),
    };
    let line: String = ui::one_line(plain).chars().map(escape).collect();
    if line.starts_with('.') { format!("\\&{line}") } else { line }
}
