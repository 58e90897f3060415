//! Finds why a build would not use this machine's GPU, whether `install` or apt has installed it.

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::{Receipt, Wanted, receipt, wanted};
use crate::formats::manifest::{self, Asset, Finding, Severity};
use crate::formats::plan::PackageRecord;
use crate::formats::types::{CpuLevel, GpuKind, Name, Os};
use crate::gpu::{self, Machine, rocm};
use crate::sys::{Result, cannot_run, platform};

/// A build that is installed on this machine.
pub struct Installed {
    pub recipe: Name,
    pub tag: Name,
    pub asset: Asset,
    pub job: Option<serde_json::Value>,
    pub files: Vec<Utf8PathBuf>,
    cpu: CpuLevel,
    /// The first path that is not as it was installed, and what is wrong with it.
    damage: Option<(String, &'static str)>,
    /// The remedy that installs it again.
    pub reinstall: String,
}

const DAMAGED: &str = "it is missing or changed";

impl Installed {
    pub fn open(folder: &Utf8Path) -> Result<Self> {
        if let Some(receipt) = Receipt::read(folder)? {
            return Ok(Self::of_receipt(folder, receipt));
        }
        let path = folder.join(PackageRecord::FILE);
        if !path.exists() {
            return Err(cannot_run!("{folder} has no {} or {}, so it is not an install", Receipt::FILE, PackageRecord::FILE)
                .help("name the folder that you passed to `install --into`, or /usr/lib/<package>; an older package must be upgraded first"));
        }
        let PackageRecord { package, recipe, tag, asset, cpu, job, files, contents, .. } =
            manifest::read_versioned(&path)
                .map_err(|error| error.or_help("install the package again"))?;
        Ok(Self {
            damage: receipt::damage(folder, &files, &contents)
                .map(|path| (path.to_string(), DAMAGED)),
            reinstall: format!(
                "run `sudo apt install --reinstall {package}`, or install the package for your machine"
            ),
            cpu: cpu.unwrap_or(CpuLevel::base(asset.arch)),
            files: files.into_keys().collect(),
            job: Some(job),
            recipe,
            tag,
            asset,
        })
    }

    fn of_receipt(folder: &Utf8Path, receipt: Receipt) -> Self {
        let from = receipt.from.to_string();
        let words =
            ["crossdock", "install", &receipt.recipe, "--from", &from, "--into", folder.as_str()];
        let reinstall = format!("run `{}`", words.map(platform::quote).join(" "));
        let damage = if receipt.unfinished.is_some() {
            Some((Receipt::FILE.to_owned(), "the install is unfinished"))
        } else {
            receipt.damage(folder).map(|path| (path.to_string(), DAMAGED))
        };
        let cpu = receipt.cpu_level();
        let Receipt { recipe, tag, asset, job, files, .. } = receipt;
        Self { recipe, tag, asset, job, files: files.into_keys().collect(), cpu, damage, reinstall }
    }
}

/// Lists the reasons why the build would not use this machine's GPU.
pub fn diagnose(installed: &Installed, wanted: &Wanted) -> Vec<Finding> {
    let Installed { asset, cpu, reinstall: install, .. } = installed;
    let mut findings = Vec::new();
    let mut error = |check: &str, path: &str, message: String, remedy: &str| {
        findings.push(Finding::new(check, Severity::Error, path, message, remedy));
    };

    if let Some((path, cause)) = &installed.damage {
        error("files", path, cause.to_string(), install);
    }
    let archive = asset.file.name.as_str();
    let obstacle = if asset.os == wanted.os {
        wanted.why_it_cannot_run(asset, cpu)
    } else {
        Some(format!("is for {}", asset.os))
    };
    if let Some(reason) = obstacle {
        error("system", archive, format!("it {reason}"), install);
    }
    let sysfs = &wanted::sysfs();
    let served = asset.gpus().join(", ");
    match &wanted.gpu {
        // Vulkan runs on any vendor's GPU, including one that Crossdock does not know.
        _ if asset.gpu_kind() == GpuKind::Vulkan => {}
        _ if asset.gpu_kind() == GpuKind::None => error(
            "gpu",
            archive,
            "it is a CPU-only build".to_owned(),
            "install a recipe for your GPU; `crossdock plan` lists them",
        ),
        None => error(
            "gpu",
            archive,
            format!("it is for {served}, and the kernel reports no GPU"),
            "check that the GPU's driver is loaded, and that any container has access to the device",
        ),
        // `gpu::diagnose` looks at each of several AMD GPUs.
        Some(_) if rocm::machine::from_kernel(sysfs).iter().any(|isa| asset.isas.contains(isa)) => {
        }
        // No asset supports a GPU that is missing from the GPU table.
        Some(gpu) if !wanted.suits_gpu(asset).unwrap_or(false) => {
            let message = format!("it has code for {served}, and this machine has {gpu}");
            error("gpu", archive, message, install);
        }
        Some(_) => {}
    }
    let machine = Machine { sysfs, rocm_path: wanted.rocm_path, policy: wanted.policy };
    // The driver checks exist only for Linux.
    if wanted.os == Os::Linux {
        findings.extend(gpu::diagnose(asset, &machine));
    }
    findings
}
