//! Sealed releases that take no compiler, for the tests of publishing, apt and installing.
//!
//! The real `plan` names the assets and the real `merge` seals and signs them, so edits to the
//! recipe and the pins count. Only the build is left out: each program is a shell script that
//! prints its release's tag and the text of `upstream/text`.

use std::io::Write;

use serde_json::{Value, json};

use super::project::{PINS, RECIPE};
use super::{Ran, Sandbox};

/// Where the unsealed jobs are written.
const JOBS: &str = "fake-jobs";

impl Sandbox {
    /// The tiny recipe for this machine's CPU, with its package.
    pub fn fake() -> Self {
        let sandbox = Self::new();
        sandbox.write(RECIPE, include_str!("../../fixtures/tiny.toml"));
        for (old, new) in [
            ("boards = [\"q6a\"]", ""),
            ("\"arm64\"", "\"amd64\""),
            ("2.99", "2.17"),
            ("\"cortex-a76\"", "\"native\""),
        ] {
            sandbox.edit(RECIPE, old, new);
        }
        let digest = "0".repeat(64);
        sandbox.pin_from(&format!("from.archive = {{ url = 'tiny.tar.gz', sha256 = '{digest}' }}"));
        sandbox.write("upstream/text", "first");
        sandbox.write("upstream/runtime", "first");
        sandbox
    }

    /// With a job for gfx1151 and one for gfx120X, and no package.
    pub fn fake_rocm() -> Self {
        let sandbox = Self::fake();
        let rocm = "rocm = { sdks = 'engines', bundled = true, targets = ['gfx1151', 'gfx120X'] }";
        sandbox.edit(RECIPE, "[toolchain]", &format!("{rocm}\n[toolchain]"));
        sandbox.edit(RECIPE, "package = \"tiny-engine\"", "");
        sandbox.edit(RECIPE, "plugins = [", "folder = 'bin'\nplugins = [");
        sandbox.pin_sdk("'installed'");
        sandbox
    }

    pub fn set_tag(&self, tag: &str) {
        let pins = self.read(PINS);
        let old = pins.lines().find(|line| line.starts_with("tag = ")).unwrap();
        self.write(PINS, pins.replacen(old, &format!("tag = \"{tag}\""), 1));
    }

    /// Seals the upstream tag into `dist/`. `options` are those of `merge`, such as `--key`.
    #[track_caller]
    pub fn fake_release(&self, tag: &str, options: &str) {
        self.set_tag(tag);
        self.fake_jobs("", &format!("--out dist {options}")).exits(0);
    }

    /// The same, and publishes it to `store/`.
    #[track_caller]
    pub fn publish_fake(&self, tag: &str, options: &str) {
        self.fake_release(tag, options);
        self.run(&format!("publish dist/tiny/{tag} --to dir:store")).exits(0);
    }

    /// Seals what `plan` gives for `selection`, with these options of `merge`.
    #[track_caller]
    pub fn fake_jobs(&self, selection: &str, options: &str) -> Ran {
        let plan = self.run(&format!("plan {selection} --json")).exits(0).json();
        let _ = std::fs::remove_dir_all(self.path(JOBS));
        for (number, release) in plan["releases"].as_array().unwrap().iter().enumerate() {
            self.write_unsealed(&format!("{JOBS}/{number}"), release);
        }
        self.run(&format!("merge {JOBS} --allow-partial {options}"))
    }

    fn write_unsealed(&self, folder: &str, release: &Value) {
        let mut assets = Vec::new();
        for job in release["jobs"].as_array().unwrap() {
            assets.extend(self.write_assets(folder, release, job));
        }
        let ran = json!({ "name": "fake", "runner": "native", "status": "passed", "detail": "" });
        let report = |asset: &Value| json!({ "name": asset["name"], "sha256": asset["sha256"], "smoke": [ran] });
        let qualification = json!({
            "schema": 1, "recipe": release["recipe"], "tag": release["tag"], "status": "passed",
            "gpu_tested": false, "gpu_runs": self.fake_gpu_runs(&assets), "not_tested": [],
            "known_defects": [], "assets": Vec::from_iter(assets.iter().map(report)),
        });
        let reports = [self.add_file(folder, "qualification.json", qualification.to_string())];
        let source = &release["source"];
        let manifest = json!({
            "schema": 1, "recipe": release["recipe"], "tag": release["tag"],
            "channel": release["channel"], "partial": release["partial"],
            "source": {
                "project": "tiny", "tag": source["tag"], "commit": source["commit"],
                "revision": source["revision"], "origin": "", "local": release["local"] == true, "patches": [], "known_defects": [],
            },
            "assets": assets, "reports": reports, "tools": {}, "plan": release,
        });
        self.add_file(folder, "manifest.json", manifest.to_string());
        let line = |name: String| format!("{}  {name}\n", self.sha256(&format!("{folder}/{name}")));
        let sums = String::from_iter(self.list(folder).into_iter().map(line));
        self.write(&format!("{folder}/SHA256SUMS"), sums);
    }

    /// A run for each ISA, if `upstream/evidence` names a kind of evidence.
    fn fake_gpu_runs(&self, assets: &[Value]) -> Vec<Value> {
        let Ok(evidence) = std::fs::read_to_string(self.path("upstream/evidence")) else {
            return Vec::new();
        };
        let mut runs = Vec::new();
        for asset in assets.iter().filter(|asset| asset["kind"] == "archive") {
            for isa in asset["isas"].as_array().unwrap() {
                runs.push(json!({
                    "asset": asset["name"], "target": isa, "device": "a fake", "evidence": evidence,
                }));
            }
        }
        runs
    }

    fn write_assets(&self, folder: &str, release: &Value, job: &Value) -> Vec<Value> {
        let (toolchain, archive, package) = (&job["toolchain"], &job["archive"], &job["deb"]);
        let asset = |name: &Value, kind: &str, bytes: Vec<u8>| {
            let mut asset = json!({
                "kind": kind, "target": job["target"], "job": job["id"], "unpacked_size": 100,
                "os": job["os"], "arch": toolchain["arch"], "isas": job["isas"],
                "boards": job["boards"], "rocm": toolchain["rocm"]["version"],
                "needs_rocm": toolchain["rocm"]["bundled"] == false, "glibc": toolchain["glibc"],
            });
            let file = self.add_file(folder, text(name), bytes);
            asset.as_object_mut().unwrap().extend(file.as_object().unwrap().clone());
            asset
        };
        let greeting = format!("{} {}", text(&release["tag"]), self.read("upstream/text"));
        let program = format!("#!/bin/sh\necho '{greeting}'\n");
        let inner = job["bundle"]["folder"].as_str().map(|name| format!("{name}/"));
        let path = format!("{}/{}tiny-cli", text(&archive["top"]), inner.unwrap_or_default());
        let mut assets = vec![asset(&archive["name"], "archive", tar_gz(&[(&path, &program)]))];
        assets[0]["top"] = archive["top"].clone();
        if package.is_null() {
            return assets;
        }

        let (name, version) = (text(&package["name"]), text(&package["version"]));
        let mut depends = Vec::from_iter(package["depends"].as_array().unwrap().iter().map(text));
        let contents = self.read("upstream/runtime");
        let identity = format!("{name}-runtime-{contents}");
        if !package["runtime"].is_null() {
            depends.push(&identity);
        }
        let mut relations = String::new();
        if !depends.is_empty() {
            relations = format!("Depends: {}\n", depends.join(", "));
        }
        let engine = deb(package, name, &relations, &format!("{name}/tiny-cli"), &program);
        assets.push(asset(&package["file"], "deb", engine));
        if !package["runtime"].is_null() {
            let relations = format!("Provides: {identity}\nBreaks: {name} (<< {version})\n");
            let (runtime, file) = (format!("{name}-runtime"), format!("{name}/runtime"));
            let bytes = deb(package, &runtime, &relations, &file, &contents);
            assets[1]["runtime"] = package["runtime"].clone();
            assets.push(asset(&package["runtime"], "deb", bytes));
        }
        assets
    }

    /// Returns its entry for a manifest.
    fn add_file(&self, folder: &str, name: &str, content: impl AsRef<[u8]>) -> Value {
        let path = format!("{folder}/{name}");
        self.write(&path, &content);
        json!({ "name": name, "size": content.as_ref().len(), "sha256": self.sha256(&path) })
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// A name that ends with a slash is a folder.
fn tar_gz(members: &[(&str, &str)]) -> Vec<u8> {
    let gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut builder = tar::Builder::new(gzip);
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        let is_folder = name.ends_with('/');
        let kind = if is_folder { tar::EntryType::Directory } else { tar::EntryType::Regular };
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(1 << 30);
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

/// A package, as deb(5) describes it, with one file in a folder of /usr/lib.
fn deb(planned: &Value, name: &str, relations: &str, file: &str, content: &str) -> Vec<u8> {
    let [version, arch, maintainer] =
        ["version", "arch", "maintainer"].map(|at| text(&planned[at]));
    let control = format!(
        "Package: {name}\nVersion: {version}\nArchitecture: {arch}\nMaintainer: {maintainer}\n\
         {relations}Description: a fake\n"
    );
    let (folder, path) =
        (format!("usr/lib/{}/", text(&planned["name"])), format!("usr/lib/{file}"));
    let data = [("usr/", ""), ("usr/lib/", ""), (&folder, ""), (&path, content)];
    let mut package = b"!<arch>\n".to_vec();
    for (name, bytes) in [
        ("debian-binary", b"2.0\n".to_vec()),
        ("control.tar.gz", tar_gz(&[("control", &control)])),
        ("data.tar.gz", tar_gz(&data)),
    ] {
        writeln!(package, "{name:<16}0           0     0     100644  {:<10}`", bytes.len())
            .unwrap();
        package.extend(&bytes);
        if bytes.len() % 2 == 1 {
            package.push(b'\n');
        }
    }
    package
}
