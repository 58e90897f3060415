//! Windows can unpack every member, under its own name.

use std::collections::BTreeMap;

use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::{Kind, file_name, shown};
use crate::stages::audit::checks::{Outcome, Subject, members};
use crate::sys::pattern;

// Devices, with any extension; a last character that Windows drops; characters that it forbids.
pattern!(
    RESERVED = r#"(?i)^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.|$)|[. ]$|[<>:"|?*\x00-\x1f]"#
);

pub fn check(subject: &Subject) -> Outcome {
    let (mut causes, mut alike) = (Causes::default(), BTreeMap::<_, Vec<_>>::new());
    for path in subject.view.entries.keys().filter(|path| *path != subject.view.root) {
        // Windows's own tools take a backslash for a slash.
        if file_name(path).split('\\').any(|part| RESERVED.is_match(part)) {
            causes.error(path, "a name that Windows reserves or forbids", "rename it");
        }
        alike.entry(path.to_lowercase()).or_default().push(path);
    }
    let mut findings = [members::check(subject)?, causes.findings()].concat();
    for paths in alike.values().filter(|paths| paths.len() > 1) {
        let names = list(paths.iter().map(|path| shown(path)));
        let message = format!("these differ only in case, so one would replace the other: {names}");
        let concerns = paths.iter().map(|path| (path, file_name(path)));
        findings.push(error(concerns, message, "keep one, or rename it"));
    }
    Ok(findings)
}

pub fn symlinks(Subject { view, .. }: &Subject) -> Outcome {
    let mut causes = Causes::default();
    for (path, _) in view.entries.iter().filter(|(_, entry)| matches!(entry.kind, Kind::Symlink(_)))
    {
        let cause = "a symlink, which most users of Windows may not create";
        causes.error(path, cause, "store the file itself");
    }
    Ok(causes.findings())
}
