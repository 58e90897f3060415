//! The files that an engine's package has and its archive lacks, other than documentation: the
//! recipe's own files, bash completion, and the record that `diagnose` reads.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::formats::archive::{Node, Tree};
use crate::formats::manifest::{self, Asset, InstalledContent};
use crate::formats::plan::{Job, Package, PackageRecord, Release};
use crate::formats::recipe::Folder;
use crate::formats::types::Sha256;
use crate::stages::bundle::Bundle;
use crate::sys::{Result, cannot_run, files, json};

/// `archive` has the bundle's files, and `completion` is the script that its program printed.
pub fn extras(
    release: &Release,
    job: &Job,
    bundle: &Bundle,
    archive: &Asset,
    completion: Option<&str>,
    recipes: &Folder,
) -> Result<Tree> {
    let mut tree = Tree::default();
    let Some(package) = &job.deb else { return Ok(tree) };
    for file in &package.files {
        let bytes = recipes.package_file(&file.from)?;
        if Sha256::of(&bytes) != file.sha256 {
            return Err(cannot_run!("{} has changed during the build", recipes.path(&file.from))
                .help("run `release` again"));
        }
        // The mode on disk would depend on the checkout.
        let is_script = bytes.starts_with(b"#!");
        tree.insert(file.to.relative(), Node::data(bytes).executable(is_script));
    }
    if let Some(script) = completion {
        add_completion(&mut tree, package, script);
    }
    let record = record(release, job, package, bundle, archive)?;
    tree.insert(
        format!("{}/{}", package.folder, PackageRecord::FILE),
        Node::data(json::text(&record)),
    );
    Ok(tree)
}

/// bash loads a completion by the name of the command, so each program gets a link to the script.
/// The script loses the lines for programs that are not shipped.
fn add_completion(tree: &mut Tree, package: &Package, script: &str) {
    let completed = |line: &'_ str| -> Option<Vec<String>> {
        let words: Vec<&str> = line.strip_prefix("complete ")?.split_whitespace().collect();
        Some(
            package
                .programs()
                .filter(|program| words.contains(program))
                .map(str::to_owned)
                .collect(),
        )
    };
    // lintian refuses an interpreter line in a file that is only sourced.
    let is_kept = |line: &&str| {
        !line.starts_with("#!") && completed(line).is_none_or(|names| !names.is_empty())
    };
    let text: String = script.lines().filter(is_kept).map(|line| format!("{line}\n")).collect();
    let mut names: Vec<String> = script.lines().filter_map(completed).flatten().collect();
    names.extend(package.completion.iter().map(|completion| completion.program.to_string()));
    names.sort();
    names.dedup();
    let Some((first, others)) = names.split_first() else { return };
    tree.insert(format!("{}/{first}", Package::COMPLETIONS), Node::data(text));
    for name in others {
        tree.insert(
            format!("{}/{name}", Package::COMPLETIONS),
            Node::Symlink { target: first.clone() },
        );
    }
}

fn record(
    release: &Release,
    job: &Job,
    package: &Package,
    bundle: &Bundle,
    archive: &Asset,
) -> Result<PackageRecord> {
    let nodes: Vec<_> = bundle.files.iter().collect();
    let describe = |node: &Node| -> Result<Option<InstalledContent>> {
        Ok(match node {
            Node::File { content, executable } => Some(InstalledContent::File {
                crc32: files::crc32_of(content.open()?)?,
                executable: *executable,
            }),
            Node::Symlink { target } => Some(InstalledContent::Symlink { target: target.clone() }),
            _ => None,
        })
    };
    let described = nodes.par_iter().map(|(_, node)| describe(node)).collect::<Result<Vec<_>>>()?;
    let mut files = BTreeMap::new();
    let mut contents = BTreeMap::new();
    for ((path, node), content) in nodes.into_iter().zip(described) {
        files.insert(path.to_owned(), node.content().map(|content| content.size()));
        contents.extend(content.map(|content| (path.to_owned(), content)));
    }
    Ok(PackageRecord {
        schema: manifest::SCHEMA,
        package: package.name.clone(),
        recipe: release.recipe.clone(),
        tag: release.tag.clone(),
        asset: archive.clone(),
        cpu: job.audit.cpu.clone(),
        job: serde_json::json!(job.for_install()),
        files,
        contents,
    })
}
