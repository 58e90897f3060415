//! Random sequences of all that changes a store. After each step, the store, its apt repository and
//! an install must be as a small model says.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use crate::support::Sandbox;
use crate::support::project::{PINS, RECIPE};
use crate::support::s3::S3;
use crate::support::store::{Kind, Store};

/// Upstream's versions. As text, and so as tags, they would sort otherwise.
const VERSIONS: [u32; 6] = [7, 8, 9, 10, 11, 100];
/// The keys that sign before, during and after a change of keys.
const PHASES: [&[&str]; 3] = [&["old"], &["old", "new"], &["new"]];
const FOREIGN: &str = "tiny/v1/SHA256SUMS";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Prerelease,
    Published,
    Withdrawn,
}

#[derive(Default)]
struct Model {
    releases: BTreeMap<u32, State>,
    /// The phase in which each folder of `dist` was sealed.
    sealed: BTreeMap<u32, usize>,
    phase: usize,
    /// What apt is offered. `None` until there is a repository.
    offered: Option<BTreeSet<u32>>,
    /// What has ever been in that.
    ever_offered: BTreeSet<u32>,
    removed: BTreeSet<u32>,
    has_dropped_a_withdrawn: bool,
    installed: Option<u32>,
    trusted: BTreeSet<&'static str>,
}

struct Run<'a> {
    store: Store<'a>,
    s3: S3,
    model: Model,
    seed: u32,
    draws: u32,
    /// The steps that are left of this round, so that every kind has its turn.
    deck: Vec<usize>,
    /// The commands so far, which a failure shows.
    log: Vec<String>,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}, after:\n{}", self.seed, self.log.join("\n"));
        }
    }
}

fn tag(version: u32) -> String {
    format!("{}x-v{version}", 200 - version)
}

/// `kind` is `folder`, `s3` or `github`. With `uses_apt`, the real apt installs after each step.
pub fn run(kind: &str, seed: u32, steps: usize, uses_apt: bool) {
    let (sandbox, s3) = (&Sandbox::fake(), S3::start());
    sandbox.edit(RECIPE, "[deb]", "[deb]\nruntime-package = true");
    sandbox.make_key("old");
    sandbox.make_key("new");
    let store = match kind {
        "folder" => Store::new(sandbox, Kind::Folder),
        "s3" => Store::s3(sandbox, &s3),
        _ => Store::github(sandbox, true),
    };
    let mut run = Run {
        store,
        s3,
        model: Model::default(),
        seed,
        draws: 0,
        deck: Vec::new(),
        log: Vec::new(),
    };
    run.plant_foreign_release();
    for step in 0..steps {
        // Every run goes through both steps of the change of keys.
        if step == steps / 3 || step == 2 * steps / 3 {
            run.change_keys();
        } else {
            run.step();
        }
        run.check_releases();
        run.check_apt(uses_apt);
    }
    assert!(run.model.has_dropped_a_withdrawn, "no package of a withdrawn release was in apt");
    let commands =
        ["publish", "promote", "withdraw", "prune", "sign", "apt dist", "--remove", "install"];
    for command in commands {
        let has_worked = |line: &String| line.starts_with("0: ") && line.contains(command);
        assert!(run.log.iter().any(has_worked), "no `{command}` succeeded");
    }
}

impl Run<'_> {
    fn below(&mut self, limit: usize) -> usize {
        self.draws += 1;
        let digest = Sha256::digest(format!("{} {}", self.seed, self.draws));
        usize::from(u16::from_le_bytes([digest[0], digest[1]])) % limit
    }

    /// Mostly one of `likely`, so that most commands have something to do.
    fn version(&mut self, likely: Vec<u32>) -> u32 {
        if likely.is_empty() || self.below(5) == 0 {
            return VERSIONS[self.below(VERSIONS.len())];
        }
        likely[self.below(likely.len())]
    }

    fn in_state(&self, state: State) -> Vec<u32> {
        let releases = self.model.releases.iter();
        releases.filter(|(_, own)| **own == state).map(|(version, _)| *version).collect()
    }

    fn keys(&self) -> String {
        PHASES[self.model.phase].iter().map(|key| format!(" --key {key}.secret")).collect()
    }

    #[track_caller]
    fn expect(&mut self, code: i32, line: &str) {
        self.log.push(format!("{code}: {line}"));
        self.store.run(line).exits(code);
    }

    fn step(&mut self) {
        if self.deck.is_empty() {
            self.deck.extend(0..18);
        }
        let card = self.below(self.deck.len());
        match self.deck.swap_remove(card) {
            0..5 => self.publish(),
            5..7 => self.promote(),
            7 => self.withdraw(),
            8 => self.prune(),
            9..12 => self.add_package(),
            12..14 => self.remove_package(),
            _ => self.install(),
        }
    }

    fn seal(&mut self, version: u32, options: &str) {
        let sandbox = self.store.sandbox;
        let template = format!("tag = \"{}x-{{version}}\"", 200 - version);
        sandbox.sh(&format!("sed -i '/^tag = /c {template}' {RECIPE}; sed -i '/^tag = /c tag = \"v{version}\"' {PINS}"));
        sandbox
            .write("upstream/runtime", if version.is_multiple_of(3) { "second" } else { "first" });
        sandbox.fake_jobs("", options).exits(0);
    }

    fn publish(&mut self) {
        let absent = VERSIONS.into_iter().filter(|each| !self.model.releases.contains_key(each));
        let version = self.version(absent.collect());
        let is_prerelease = self.below(3) == 0;
        let option = if is_prerelease { " --prerelease" } else { "" };
        let line = format!("publish dist/tiny/{} --to STORE{option}", tag(version));
        if let Some(&state) = self.model.releases.get(&version) {
            let is_same = self.model.sealed[&version] == self.model.phase;
            return self.expect(if state != State::Withdrawn && is_same { 0 } else { 1 }, &line);
        }
        let is_signed = self.model.releases.values().any(|state| *state != State::Withdrawn);
        if is_signed && !matches!(self.store.kind, Kind::Folder) && self.below(4) == 0 {
            self.seal(version, "--out unsigned");
            return self.expect(1, &line.replace("dist", "unsigned"));
        }
        self.seal(version, &format!("--out dist{}", self.keys()));
        self.expect(0, &line);
        self.model.sealed.insert(version, self.model.phase);
        let state = if is_prerelease { State::Prerelease } else { State::Published };
        self.model.releases.insert(version, state);
    }

    fn promote(&mut self) {
        let version = self.version(self.in_state(State::Prerelease));
        let line = format!("store promote STORE tiny {}", tag(version));
        match self.model.releases.get(&version) {
            None => self.expect(2, &line),
            Some(State::Withdrawn) => self.expect(1, &line),
            Some(_) => {
                self.expect(0, &line);
                self.model.releases.insert(version, State::Published);
            }
        }
    }

    fn withdraw(&mut self) {
        let likely =
            [State::Published, State::Prerelease].map(|state| self.in_state(state)).concat();
        let version = self.version(likely.clone());
        // As a rule, apt has a release by the time that it is withdrawn.
        if likely.contains(&version) {
            self.offer(version);
        }
        let keys = if self.below(2) == 0 { self.keys() } else { String::new() };
        let line = format!("store withdraw STORE tiny {} --reason wrong{keys}", tag(version));
        if !self.model.releases.contains_key(&version) {
            return self.expect(2, &line);
        }
        self.expect(0, &line);
        self.model.releases.insert(version, State::Withdrawn);
        if !keys.is_empty() && self.model.offered.iter().flatten().any(|each| *each == version) {
            self.apt_has_run();
        }
    }

    fn prune(&mut self) {
        let keep = 1 + self.below(2);
        let code = if self.model.releases.is_empty() { 2 } else { 0 };
        self.expect(code, &format!("store prune STORE tiny --keep {keep}"));
        let kept = Vec::from_iter(self.in_state(State::Published).into_iter().rev().take(keep));
        self.model.releases.retain(|version, state| match state {
            State::Published => kept.contains(version),
            State::Prerelease => kept.first().is_none_or(|latest| version > latest),
            State::Withdrawn => true,
        });
    }

    fn change_keys(&mut self) {
        self.model.phase += 1;
        let (code, keys) = (if self.model.releases.is_empty() { 2 } else { 0 }, self.keys());
        self.expect(code, &format!("store sign STORE tiny{keys}"));
        if self.model.offered.is_some() {
            self.expect(0, &format!("apt --out STORE{keys}"));
            self.apt_has_run();
        }
    }

    fn add_package(&mut self) {
        let sealed = Vec::from_iter(self.model.sealed.keys().copied());
        if sealed.is_empty() {
            return;
        }
        let version = sealed[self.below(sealed.len())];
        self.offer(version);
    }

    fn offer(&mut self, version: u32) {
        // A runtime that comes between two others may need the later one again.
        let withdrawn = self.in_state(State::Withdrawn);
        let later = self.model.offered.iter().flatten();
        let later = later.filter(|each| **each > version && !withdrawn.contains(each));
        let folders =
            [&version].into_iter().chain(later).map(|each| format!(" dist/tiny/{}", tag(*each)));
        let line = format!("apt{} --out STORE{}", String::from_iter(folders), self.keys());
        if withdrawn.contains(&version) {
            return self.expect(1, &line);
        }
        self.expect(0, &line);
        if !self.model.removed.contains(&version) {
            self.model.offered.get_or_insert_default().insert(version);
            self.model.ever_offered.insert(version);
        }
        self.apt_has_run();
    }

    fn remove_package(&mut self) {
        let version = self.version(self.model.offered.iter().flatten().copied().collect());
        let line = format!("apt --out STORE{} --remove tiny-engine={version}-1", self.keys());
        if !self.model.ever_offered.contains(&version) {
            return self.expect(2, &line);
        }
        self.expect(0, &line);
        self.model.removed.insert(version);
        self.apt_has_run();
    }

    fn apt_has_run(&mut self) {
        let (withdrawn, removed) = (self.in_state(State::Withdrawn), &self.model.removed);
        if let Some(offered) = &mut self.model.offered {
            self.model.has_dropped_a_withdrawn |=
                offered.iter().any(|each| withdrawn.contains(each));
            offered.retain(|each| !withdrawn.contains(each) && !removed.contains(each));
        }
    }

    fn install(&mut self) {
        const LINE: &str = "install tiny --from STORE --into app";
        let Some(&latest) = self.in_state(State::Published).last() else {
            return self.expect(1, LINE);
        };
        let signers = BTreeSet::from_iter(PHASES[self.model.phase].iter().copied());
        if self.model.installed.is_some() && self.model.trusted.is_disjoint(&signers) {
            // It has missed the time of two keys.
            self.expect(1, LINE);
            self.expect(0, &format!("{LINE} --key new.public"));
            self.model.trusted = signers;
        } else {
            self.expect(0, LINE);
            if self.model.installed.is_none() || self.model.sealed[&latest] == 1 {
                self.model.trusted.extend(&signers);
            }
            if self.model.installed <= Some(latest) {
                self.model.trusted.retain(|key| signers.contains(key));
            }
        }
        self.model.installed = Some(latest);
        let sandbox = self.store.sandbox;
        assert_eq!(sandbox.sh("app/tiny-cli"), format!("{} first", tag(latest)));
        let receipt = sandbox.read("app/crossdock-install.json");
        assert_eq!(receipt.matches("BEGIN PGP PUBLIC KEY").count(), self.model.trusted.len());
    }

    fn plant_foreign_release(&self) {
        match &self.store.kind {
            Kind::Folder => self.store.sandbox.write(&format!("store0/{FOREIGN}"), "theirs"),
            Kind::S3(_) => {
                drop(self.s3.objects().insert(format!("store0/{FOREIGN}"), "theirs".into()))
            }
            Kind::GitHub(github) => github.state().add_release("v1"),
        }
    }

    /// A file of the store, by its path there.
    fn file(&self, path: &str) -> Option<Vec<u8>> {
        match &self.store.kind {
            Kind::Folder => std::fs::read(self.store.sandbox.path("store0").join(path)).ok(),
            Kind::S3(_) => self.s3.objects().get(&format!("store0/{path}")).cloned(),
            Kind::GitHub(github) => {
                let (tag, name) = path.trim_start_matches("tiny/").split_once('/')?;
                let state = github.state();
                let release = state.releases.iter().find(|each| each.fields["tag_name"] == tag)?;
                Some(release.assets.get(name)?.bytes.clone())
            }
        }
    }

    fn check_releases(&self) {
        let row = |(version, state): (&u32, &State)| {
            let state = match state {
                State::Prerelease => "prerelease",
                State::Published => "published",
                State::Withdrawn => "withdrawn",
            };
            format!("{} {state}", tag(*version))
        };
        assert_eq!(
            self.store.states(),
            Vec::from_iter(self.model.releases.iter().rev().map(row)).join(", ")
        );
        for version in VERSIONS {
            let state = self.model.releases.get(&version);
            let archive = format!("tiny/{0}/tiny-{0}-amd64.tar.gz", tag(version));
            if state != Some(&State::Withdrawn) {
                assert_eq!(self.file(&archive).is_some(), state.is_some(), "{archive}");
            }
        }
        let Kind::GitHub(github) = &self.store.kind else {
            return assert_eq!(self.file(FOREIGN).unwrap(), b"theirs");
        };
        let state = github.state();
        assert_eq!(state.releases[0].fields["tag_name"], "v1");
        if let Some(&latest) = self.in_state(State::Published).last() {
            let marked = state.releases.iter().find(|release| Some(release.id) == state.latest);
            assert_eq!(marked.unwrap().fields["tag_name"], tag(latest));
        }
    }

    fn check_apt(&self, uses_apt: bool) {
        let (sandbox, file) =
            (self.store.sandbox, |name: &str| self.file(&format!("apt-release/{name}")));
        let Some(offered) = &self.model.offered else {
            return assert!(file("InRelease").is_none());
        };
        // GitHub cannot hold an empty file.
        let index = String::from_utf8(file("Packages").unwrap_or_default()).unwrap();
        let fields =
            |name: &str| Vec::from_iter(index.lines().filter_map(|line| line.strip_prefix(name)));
        let mut engines = BTreeSet::new();
        for (name, digest) in fields("Filename: ").into_iter().zip(fields("SHA256: ")) {
            assert_eq!(hex::encode(Sha256::digest(file(name).unwrap())), digest, "{name}");
            let version = name.strip_prefix("tiny-engine_").and_then(|rest| rest.split_once('-'));
            engines.extend(version.map(|(version, _)| version.parse::<u32>().unwrap()));
        }
        assert_eq!(engines, *offered);
        let provided = BTreeSet::from_iter(fields("Provides: "));
        assert_eq!(BTreeSet::from_iter(fields("Depends: ")), provided);

        let release = String::from_utf8(file("InRelease").unwrap()).unwrap();
        assert!(release.contains(&hex::encode(Sha256::digest(&index))));
        sandbox.write("InRelease", release);
        let signers = sandbox.sh(
            "for key in old new; do [ -f $key.gpg ] || gpg --no-options --dearmor <$key.public >$key.gpg
            gpgv --status-fd=1 --keyring ./$key.gpg InRelease | grep -q GOODSIG && echo $key || :; done",
        );
        assert_eq!(signers, PHASES[self.model.phase].join("\n"));

        if let Some(latest) = offered.last().filter(|_| uses_apt) {
            sandbox.sh("rm -rf machine");
            sandbox.add_machine(&file("crossdock-release.sources").unwrap());
            sandbox.with_apt("apt-get install -y tiny-engine").exits(0);
            assert_eq!(
                sandbox.sh("machine/usr/lib/tiny-engine/tiny-cli"),
                format!("{} first", tag(*latest))
            );
        }
    }
}

#[test]
#[ignore = "needs gpg"]
fn in_a_folder() {
    run("folder", 1, 60, false);
}

#[test]
#[ignore = "needs gpg"]
fn in_s3() {
    run("s3", 4, 60, false);
}

#[test]
#[ignore = "needs gpg"]
fn on_github() {
    run("github", 3, 60, false);
}
