//! Collects licence texts from the source tree.

use camino::Utf8Path;
use itertools::Itertools;

use crate::formats::notice::Notice;
use crate::formats::recipe::License;
use crate::sys::{Result, fault, files};

pub fn collect(licenses: &[License], source: &Utf8Path) -> Result<Vec<Notice>> {
    let mut notices = Vec::new();
    for license in licenses {
        let path = source.join(&*license.file);
        let missing = |what: &str| {
            fault!("the licence of {}: {what} {}", license.component, license.file)
                .help("correct its entry in `bundle.licenses`")
        };
        if !path.is_file() {
            if license.optional {
                continue;
            }
            return Err(missing("the source has no"));
        }
        let mut text = files::read_lossy(&path)?;
        if let Some((first, last)) = &license.between {
            text = excerpt(&text, first, last).ok_or_else(|| missing("the notice is not in"))?;
        }
        notices.push(Notice {
            component: license.component.to_string(),
            spdx: Some(license.spdx.to_string()),
            text,
            ..Notice::default()
        });
    }
    Ok(notices)
}

/// From the first line with `first` to the next with `last`, less the marks of C comments.
fn excerpt(text: &str, first: &str, last: &str) -> Option<String> {
    let lines: Vec<&str> = text.lines().skip_while(|line| !line.contains(first)).collect();
    let end = 1 + lines.iter().skip(1).position(|line| line.contains(last))?;
    let mut bare = lines[..=end]
        .iter()
        .map(|line| line.trim_start_matches("//").trim_end_matches("*/").trim());
    Some(bare.join("\n").trim_end().to_owned() + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_a_notice_out_of_a_header() {
        let header = "int a;\n//  Copyright X\r\n//\n// MIT License\nint b; // MIT License\n";
        assert_eq!(excerpt(header, "Copyright", "MIT").unwrap(), "Copyright X\n\nMIT License\n");
        assert_eq!(excerpt(header, "Copyright", "Apache"), None);
    }
}
