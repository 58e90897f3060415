//! The checks that a release must pass before any of it is published. `publish` and `apt` get their
//! releases only through this module. `preflight` runs the checks that need only a plan.

use camino::{Utf8Path, Utf8PathBuf};

use crate::delivery::store::RemoteRelease;
use crate::formats::manifest::signatures::{Signatures, Trust};
use crate::formats::manifest::{self, Manifest, Qualification};
use crate::formats::plan::Release;
use crate::formats::types::Destination;
use crate::stages::seal;
use crate::sys::{Error, Result, fault, files, ui};

/// A release folder that has passed every check that needs no store.
pub struct Admitted {
    pub folder: Utf8PathBuf,
    pub manifest: Manifest,
    pub plan: Release,
    pub destination: Destination,
    pub is_signed: bool,
}

impl Admitted {
    /// Checks the folder. Without `to`, the destination is the recipe's own store.
    pub fn open(folder: &Utf8Path, to: Option<&Destination>, allow_partial: bool) -> Result<Self> {
        let manifest = seal::verified_manifest(folder)?;
        let plan = Release::of(&manifest)?;
        let destination = to.unwrap_or(&plan.destination).clone();
        let check = || {
            require_no_later_failure(folder)?;
            require_publishable_plan(&plan, &destination)?;
            require_publishable_contents(&manifest, allow_partial)?;
            let signatures = Signatures::in_folder(folder)?;
            let seal_again = format!("seal it again: `merge {folder} --out DIR --key KEY`");
            signatures
                .verify(&Trust::Carried)
                .map_err(|error| if error.is_fault() { error.help(seal_again) } else { error })?;
            Ok(signatures.is_signed())
        };
        let is_signed = check().map_err(|error: Error| error.within(folder))?;
        Ok(Self { folder: folder.to_owned(), manifest, plan, destination, is_signed })
    }

    /// Fails if `listed`, which is a store's list of releases, shows this release as withdrawn.
    pub fn require_not_withdrawn(&self, listed: &[RemoteRelease]) -> Result<()> {
        let Manifest { recipe, tag, channel, source, .. } = &self.manifest;
        let is_this = |each: &&RemoteRelease| {
            each.tag == tag.as_str()
                && each.may_be_of(recipe)
                && each.may_be_withdrawn_from(channel)
        };
        let checked =
            listed.iter().filter(is_this).try_for_each(|each| each.require_not_withdrawn());
        checked.map_err(|error| {
            error.help(format!(
                "a withdrawn tag cannot be published again, so leave out {}; to replace it, fix the \
                 problem, set `revision = {}` in the source's pin, and release again",
                self.folder,
                source.revision.next()
            ))
        })
    }
}

/// Fails if the plan has unpinned inputs, or has a placeholder maintainer and a remote destination.
pub fn require_publishable_plan(plan: &Release, destination: &Destination) -> Result<()> {
    if plan.local || plan.source.from.is_local() {
        return Err(fault!(
            "the release is built from a local checkout or SDK, and only pinned inputs can be published"
        )
        .help("pin the source and the SDK, and release without --source and --rocm-path"));
    }
    match plan.placeholder_maintainer() {
        Some(maintainer) if destination.is_remote() => {
            return Err(fault!("the maintainer {maintainer} is a placeholder").help(
                "set `deb.maintainer`, as in recipes/shared/defaults.toml, and release again",
            ));
        }
        _ => plan.warn_about_placeholders(),
    }
    Ok(())
}

/// After a later run has failed, the folder is out of date, and may hold the same files that
/// failed.
fn require_no_later_failure(folder: &Utf8Path) -> Result<()> {
    let failed = seal::failure_beside(&files::canonical(folder)?);
    if failed.join(Qualification::FILE).exists() && !failed.join(manifest::FILE).exists() {
        return Err(fault!("a later run for this tag has failed").help(format!(
            "fix the failure and release again; to use the earlier result anyway, remove {failed}"
        )));
    }
    Ok(())
}

fn require_publishable_contents(manifest: &Manifest, allow_partial: bool) -> Result<()> {
    if let Some(stand_in) = manifest.components.values().flatten().find(|each| each.stand_in) {
        return Err(fault!(
            "the release's {} is a stand-in for tests, and computes nothing on a GPU",
            stand_in.name
        )
        .help("lock and release with an index that has the real package"));
    }
    if manifest.archives().next().is_none() {
        return Err(Error::fault("the release has no engine archive, only reports or packages")
            .help(
                "build it again with `release`; installers pick the latest release, and would \
                 find nothing to install in this one",
            ));
    }
    match manifest.missing_summary() {
        Some(summary) if allow_partial => ui::warn(summary),
        Some(summary) => {
            return Err(Error::fault(summary)
                .help("`merge` it with the other jobs, or accept it with --allow-partial"));
        }
        None => {}
    }
    Ok(())
}
