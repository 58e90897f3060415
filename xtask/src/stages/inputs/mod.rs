//! Verifies a job's extra inputs, such as a web UI, and writes them into its source tree.

mod npm;

use camino::Utf8Path;

use super::source;
use super::toolchain::conda;
use crate::context::Context;
use crate::formats::archive::{self, Tree};
use crate::formats::notice::Notice;
use crate::formats::plan::PlannedInput;
use crate::formats::recipe::InputOrigin;
use crate::formats::types::Sha256;
use crate::sys::{Cache, Error, Result, cannot_run, download, fault, files};

/// The programs that are needed to fetch these inputs.
pub fn tools(inputs: &[PlannedInput]) -> impl Iterator<Item = &'static str> {
    inputs.iter().flat_map(|input| {
        let fetcher = match &input.from {
            InputOrigin::Archive { .. } => None,
            InputOrigin::Conda(_) => Some(conda::TOOL),
            InputOrigin::Npm { node, .. } if npm::uses_pinned(node) => Some(conda::TOOL),
            InputOrigin::Npm { .. } => Some(npm::TOOL),
        };
        fetcher.into_iter().chain(input.npm_licenses.as_ref().map(|_| npm::TOOL))
    })
}

/// Writes the inputs into the tree `source`. Each replaces whatever is at its path.
pub fn lay_out(context: &Context, inputs: &[PlannedInput], source: &Utf8Path) -> Result<()> {
    for input in inputs {
        lay_out_one(context, input, source).map_err(within(input))?;
    }
    Ok(())
}

/// The licences of the npm packages that the inputs were made from.
pub fn notices(inputs: &[PlannedInput], source: &Utf8Path, cache: &Cache) -> Result<Vec<Notice>> {
    let mut notices = Vec::new();
    for input in inputs {
        if let Some(spec) = &input.npm_licenses {
            notices.extend(npm::collect_licenses(spec, source, cache).map_err(within(input))?);
        }
    }
    Ok(notices)
}

/// Downloads an archive that has no digest yet, and returns its digest.
pub fn resolve(context: &Context, url: &str) -> Result<Sha256> {
    download::unverified(&context.cache, &source::archive_url(url, &context.recipes)?)
}

fn lay_out_one(context: &Context, input: &PlannedInput, source: &Utf8Path) -> Result<()> {
    let Context { recipes, cache, .. } = context;
    let into = source.join(input.into.as_str());
    if !files::canonical(files::parent(&into))?.starts_with(files::canonical(source)?) {
        return Err(fault!("a symlink of the source leads {} out of the tree", input.into)
            .help("give the input a different `into`"));
    }
    files::remove(&into)?;
    fs_err::create_dir_all(&into)?;
    match &input.from {
        InputOrigin::Archive { url, sha256, folder } => {
            let sha256 = sha256.ok_or_else(|| cannot_run!("{url} has no digest"))?;
            let file = download::verified(cache, sha256, || {
                source::archive_url(&url.to_string(), recipes)
            })?;
            let prefix = folder.as_ref().map(|folder| format!("{folder}/")).unwrap_or_default();
            archive::unpack(&file, &into, |name| name.strip_prefix(&prefix))?;
        }
        InputOrigin::Conda(packages) => conda::unpack(packages, &into, cache)?,
        InputOrigin::Npm { project, output, env, reads, node } => {
            let built =
                npm::Project { folder: project, output, env, reads, node }.build(source, cache)?;
            source::update(&Tree::scan(&built)?, &into)?;
        }
    }
    source::remove_escaping_symlinks(&into, source)?;
    if files::list(&into)?.is_empty() {
        return Err(fault!("it has no files").help("correct its `folder` or `output`"));
    }
    for folder in input.programs.iter().chain(&input.libraries) {
        if !into.join(folder.as_str()).is_dir() {
            return Err(
                fault!("it has no folder {folder}").help("correct its `programs` or `libraries`")
            );
        }
    }
    Ok(())
}

/// Adds the input's name to an error.
fn within(input: &PlannedInput) -> impl Fn(Error) -> Error {
    |error| error.or_help("check the network").within(format!("input `{}`", input.name))
}
