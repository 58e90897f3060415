//! What GitHub has no field for is kept in a release's notes, as comments that no page shows.

use super::api::Release;
use crate::delivery::store::Withdrawal;
use crate::formats::types::ReleaseVersion;

/// GitHub's own flag is not enough, since a partial release has it too.
pub const PRERELEASE: &str = "<!-- crossdock-prerelease -->";
const RECIPE: &str = "<!-- crossdock ";
const WITHDRAWAL: &str = "<!-- crossdock-withdrawn ";
const VERSION: &str = "<!-- crossdock-version ";
const WITHDRAWAL_TAG: &str = "withdrawn-";
const END: &str = " -->";

pub fn of_recipe(recipe: &str) -> String {
    format!("{RECIPE}{recipe}{END}")
}

/// It repeats the manifest's version, so that one listing puts all releases in order.
pub fn of_version(version: &ReleaseVersion) -> String {
    format!("{VERSION}{version}{END}")
}

/// A withdrawal is a release of its own, since an immutable release can be hidden only by
/// deleting it.
pub fn withdrawal_tag(tag: &str) -> String {
    format!("{WITHDRAWAL_TAG}{tag}")
}

pub fn withdrawal_notes(withdrawal: &Withdrawal) -> String {
    let Withdrawal { recipe, tag, reason, .. } = withdrawal;
    // The reason must neither end the comment nor be read as Markdown, which indenting prevents.
    let record = serde_json::json!(withdrawal).to_string().replace('>', r"\u003e");
    format!("`{recipe}` `{tag}` was withdrawn:\n\n    {reason}\n\n{WITHDRAWAL}{record}{END}\n")
}

impl Release {
    pub fn recipe(&self) -> Option<&str> {
        self.mark(RECIPE)
    }

    pub fn version(&self) -> Option<ReleaseVersion> {
        self.mark(VERSION)?.parse().ok()
    }

    /// The tag that this release says is withdrawn. Its notes may have been edited since.
    pub fn withdrawn_tag(&self) -> Option<&str> {
        self.tag_name.strip_prefix(WITHDRAWAL_TAG).filter(|_| self.recipe().is_none())
    }

    pub fn is_marked_prerelease(&self) -> bool {
        self.prerelease && self.notes().lines().any(|line| line == PRERELEASE)
    }

    /// The withdrawal that this release records, if it is such a record.
    pub fn withdrawal(&self) -> Option<Withdrawal> {
        let record: Withdrawal = serde_json::from_str(self.mark(WITHDRAWAL)?).ok()?;
        (self.tag_name == withdrawal_tag(&record.tag)).then_some(record)
    }

    pub fn notes(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }

    fn mark(&self, start: &str) -> Option<&str> {
        self.notes().lines().rev().find_map(|line| line.strip_prefix(start)?.strip_suffix(END))
    }
}
