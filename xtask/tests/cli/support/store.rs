//! A store of any kind, so that one test serves all three.

use std::process::Command;

use super::github::{GitHub, REPOSITORY};
use super::killed::Step;
use super::s3::S3;
use super::{Ran, Sandbox, each};

pub enum Kind {
    Folder,
    GitHub(GitHub),
    /// Its address. The bucket is `bucket`, and the key `id` has the secret `hidden`.
    S3(String),
}

pub struct Store<'a> {
    pub sandbox: &'a Sandbox,
    pub kind: Kind,
    /// How many times it was started afresh.
    generation: usize,
}

impl<'a> Store<'a> {
    pub fn new(sandbox: &'a Sandbox, kind: Kind) -> Self {
        Self { sandbox, kind, generation: 0 }
    }

    pub fn github(sandbox: &'a Sandbox, is_mutable: bool) -> Self {
        let github = GitHub::start();
        github.state().is_mutable = is_mutable;
        Self::new(sandbox, Kind::GitHub(github))
    }

    pub fn s3(sandbox: &'a Sandbox, server: &S3) -> Self {
        Self::new(sandbox, Kind::S3(server.address.clone()))
    }

    pub fn clear(&mut self) {
        self.generation += 1;
        if let Kind::GitHub(github) = &self.kind {
            github.state().clear();
        }
    }

    /// In `line`, `STORE` stands for this store.
    pub fn command(&self, line: &str) -> Command {
        let with = |name: &str| self.sandbox.command(&line.replace("STORE", name));
        match &self.kind {
            Kind::Folder => with(&format!("dir:store{}", self.generation)),
            Kind::GitHub(github) => github.serve(with(REPOSITORY)),
            Kind::S3(address) => {
                let mut command = with(&format!("s3://bucket/store{}", self.generation));
                command.envs([
                    ("AWS_ENDPOINT_URL", &**address),
                    ("AWS_ACCESS_KEY_ID", "id"),
                    ("AWS_SECRET_ACCESS_KEY", "hidden"),
                ]);
                command
            }
        }
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn is_killed_at(&self, number: usize, line: &str) -> bool {
        let step =
            if matches!(self.kind, Kind::Folder) { Step::ChangeOnDisk } else { Step::Request };
        self.sandbox.is_killed_at(step, number, self.command(line))
    }

    /// `TAG STATE` of each release, the latest first, with commas between.
    #[track_caller]
    pub fn states(&self) -> String {
        let listed = &self.run("store list STORE tiny --json").exits(0).json()["releases"];
        let rows = each(listed, "tag").into_iter().zip(each(listed, "state"));
        Vec::from_iter(rows.map(|(tag, state)| format!("{tag} {state}"))).join(", ")
    }

    /// Installs or updates `app/`, and returns the tag that it then holds.
    #[track_caller]
    pub fn install(&self, options: &str) -> String {
        let installed = self.run(&format!("install tiny --from STORE --into app --json {options}"));
        installed.exits(0).json()["tag"].as_str().unwrap().to_owned()
    }
}
