//! Debian replaces a suite's packages without notice, so what it served is held to the pin.

use crate::formats::manifest::Tools;
use crate::formats::plan::PlannedSdk;
use crate::formats::recipe::DebianRoot;
use crate::formats::types::Version;
use crate::sys::{Result, cannot_run};

/// This package has ROCm's own version in every suite.
const HIP: &str = "libamdhip64-dev";

/// Checks HIP, and each listed package that the extra suite is to supply.
pub fn require_pinned_versions(rocm: &PlannedSdk, root: &DebianRoot, served: &Tools) -> Result<()> {
    let patterns = Vec::from_iter(root.extra_suite.iter().flat_map(|suite| &suite.packages));
    let is_extra = |name: &&str| *name != HIP && patterns.iter().any(|each| each.matches(name));
    let from_extra_suite = root.packages.iter().map(|name| &**name).filter(is_extra);
    let replaced = Vec::from_iter([HIP].into_iter().chain(from_extra_suite).filter_map(|name| {
        let version = served.get(&format!("rocm/{name}"))?;
        let upstream = version.split_once(':').map_or(&**version, |(_epoch, rest)| rest);
        let is_pinned = Version::at_start_of(upstream)?.starts_with(&rocm.version);
        (!is_pinned).then(|| format!("{name} {version}"))
    }));
    if replaced.is_empty() {
        return Ok(());
    }
    let (pin, version, served) = (&rocm.pin, &rocm.version, replaced.join(", "));
    Err(cannot_run!("the pin `{pin}` says ROCm {version}, but Debian served {served}").help(
        format!(
            "Debian has replaced the pinned packages; set `sdks.{}.version` to what it has now, or \
         name a suite that still has them. `cache --prune` makes it ask Debian again",
            rocm.pin
        ),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::plan::{Request, SdkSource};
    use crate::formats::recipe::Folder;
    use crate::stages::plan::plan;

    fn check(hip: &str, blas: &str) -> Result<()> {
        let recipes = vec!["whisper-rocm".to_owned()];
        let request = Request { recipes, pins: "mirror-rocm7".to_owned(), ..Request::default() };
        let plan = plan(&Folder::BuiltIn, &Folder::BuiltIn.policy()?, &request)?;
        let rocm = plan.releases[0].jobs[0].sdk().unwrap();
        let SdkSource::Debian(root) = &rocm.from else { panic!("{rocm:?}") };
        let served = [(HIP, hip), ("librocblas-dev", blas), ("cmake", "4.3.4-1")];
        let served = served.map(|(name, version)| (format!("rocm/{name}"), version.to_owned()));
        require_pinned_versions(rocm, root, &served.into())
    }

    #[test]
    fn a_package_of_another_rocm_is_named() {
        check("7.2.4-1~exp2", "1:7.2.5+dfsg-1").unwrap();
        let cause = |hip, blas| check(hip, blas).unwrap_err().cause().to_owned();
        assert!(cause("7.2.4-1", "6.4.4-4").ends_with("served librocblas-dev 6.4.4-4"));
        assert!(cause("7.20-1", "7.2.4-1").ends_with("served libamdhip64-dev 7.20-1"));
    }
}
