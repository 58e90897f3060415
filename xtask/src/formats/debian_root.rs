//! Creates a Debian root for use as a sysroot, an SDK or a test environment. Packages are extracted
//! but not installed, which needs neither privileges nor namespaces.

use std::collections::BTreeSet;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use itertools::Itertools;

use crate::formats::manifest::Tools;
use crate::formats::recipe::DebianRoot;
use crate::formats::types::{Arch, Sha256};
use crate::sys::cache::CacheDir;
use crate::sys::{Cache, Command, Result, cannot_run, fault, files, offline, platform, ui};

pub const TOOL: &str = "mmdebstrap";
/// A file in the root that lists the .deb files from which it was made.
const LISTING: &str = "crossdock-packages";

/// A folder in the root that has each package's list of files.
const CONTENTS: &str = "crossdock-contents";
/// The packages that any program in the root may expect.
const BASE: [&str; 2] = ["coreutils", "dash"];

pub fn cache_entry(root: &DebianRoot, arch: Arch) -> String {
    format!("{}-{arch}-{}", root.suite, Sha256::key(root))
}

pub fn extract(root: &DebianRoot, arch: Arch, cache: &Cache) -> Result<Utf8PathBuf> {
    let entry = cache.lock(CacheDir::Roots, &cache_entry(root, arch))?;
    entry.once("root", |folder| {
        offline::forbid(format!("a Debian {} root for {arch}", root.suite))?;
        let mut packages: Vec<&str> = root.packages.iter().map(|name| name.as_str()).collect();
        if arch.is_host() {
            packages.extend(BASE);
        }
        ui::step(
            "Extracting",
            format!("a Debian {} root for {arch}: {}", root.suite, packages.join(", ")),
        );
        let output = with_extra_suite(Command::new(TOOL), root)
            .args(["--mode=chrootless", "--variant=extract", "--format=directory"])
            .arg(format!("--architectures={arch}"))
            .arg(format!("--include={}", packages.join(",")))
            .arg(format!(r#"--extract-hook=ls "$1/var/cache/apt/archives" >"$1/{LISTING}""#))
            .arg(format!(r#"--extract-hook=cd "$1"; mkdir {CONTENTS}; for deb in var/cache/apt/archives/*.deb; do dpkg-deb --info "$deb" md5sums >"{CONTENTS}/${{deb##*/}}" 2>/dev/null || :; done"#))
            .args(root.allow_expired.then_some(r#"--aptopt=Acquire::Check-Valid-Until "false""#))
            .args([root.suite.as_ref(), folder.as_str()])
            .env("LC_ALL", "C")
            .output(Duration::from_secs(3600))?;
        if let Some(failure) = output.failure() {
            return Err(cannot_run!("{TOOL} {failure}").help(
                "check the names of the suite and the packages, and that apt reaches a Debian mirror; \
                 after a 404, try again once the mirror has caught up with its index",
            ));
        }
        confine_symlinks(folder)?;
        // qemu finds the loader only at the path that programs name.
        for name in ["bin", "lib", "lib64"] {
            if !folder.join(name).exists() && folder.join("usr").join(name).exists() {
                platform::symlink(format!("usr/{name}"), &folder.join(name))?;
            }
        }
        Ok(())
    })
}

/// Adds the root's extra suite, from the same default mirror as the main suite.
fn with_extra_suite(mmdebstrap: Command, root: &DebianRoot) -> Command {
    let Some(extra) = &root.extra_suite else { return mmdebstrap };
    let patterns = extra.packages.iter().join(" ");
    // A suite may be given by its archive name (`a`) or its code name (`n`). A priority above 500
    // wins over the main suite.
    let preferences = ["a", "n"].map(|field| {
        format!("Package: {patterns}\nPin: release {field}={}\nPin-Priority: 600\n", extra.name)
    });
    // Pass the values in variables, so that the hook's shell never interprets text from a recipe.
    mmdebstrap.env("EXTRA_SUITE", &extra.name).env("PREFERENCES", preferences.join("\n")).arg(
        r#"--setup-hook=cd "$1/etc/apt" && printf %s "$PREFERENCES" >preferences.d/extra-suite && awk 'NR == 1 { $(NF - 1) = ENVIRON["EXTRA_SUITE"]; print }' sources.list >sources.list.d/extra-suite.list"#,
    )
}

/// Makes absolute symlinks relative. They would lead the linker and qemu to the build machine's own
/// libraries.
fn confine_symlinks(root: &Utf8Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry?;
        if !entry.path_is_symlink() {
            continue;
        }
        if let Ok(inside) = files::utf8(fs::read_link(entry.path())?)?.strip_prefix("/") {
            let climb = "../".repeat(entry.depth() - 1);
            fs::remove_file(entry.path())?;
            platform::symlink(format!("{climb}{inside}"), &files::utf8(entry.into_path())?)?;
        }
    }
    Ok(())
}

/// The version of each package, from file names such as `libc6_2.36-9_arm64.deb`.
pub fn packages(root: &Utf8Path, label: &str) -> Result<Tools> {
    let listing = files::read_text(&root.join(LISTING))?;
    let versions = listing.lines().filter_map(|file| {
        let mut parts = file.strip_suffix(".deb")?.split('_');
        Some((format!("{label}/{}", parts.next()?), parts.next()?.replace("%3a", ":")))
    });
    Ok(versions.collect())
}

/// The packages that own these files in the root.
pub fn owners(root: &Utf8Path, paths: &[Utf8PathBuf]) -> Result<BTreeSet<String>> {
    let real = root.canonicalize_utf8()?;
    let mut lists = Vec::new();
    for name in files::list(&root.join(CONTENTS))? {
        lists.push((
            name.split('_').next().unwrap_or_default().to_owned(),
            fs::read_to_string(root.join(CONTENTS).join(name))?,
        ));
    }
    let owner = |path: &Utf8PathBuf| {
        let row_end = format!("  {}\n", path.strip_prefix(&real).unwrap_or(path));
        let found = lists.iter().find(|(_, list)| list.contains(&row_end));
        found.map(|(package, _)| package.clone()).ok_or_else(|| {
            fault!("no package holds {path}, so its licence is unknown").help("run `cache --prune`")
        })
    };
    paths.iter().map(owner).collect()
}
