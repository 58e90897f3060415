//! Runs a workflow as GitHub would, with each job in a folder of its own. The sandbox's `project.git`
//! is the repository. Only the steps that would change this machine are skipped.

mod expression;

use serde_json::{Value, json};
use yaml_rust2::{Yaml, YamlLoader};

use self::expression::{as_text, expand, is_true};
use super::github::{GitHub, TOKEN};
use super::{CROSSDOCK, PACKAGE, Ran, Sandbox};

pub struct Actions<'a> {
    sandbox: &'a Sandbox,
    github: &'a GitHub,
    /// `inputs`, `secrets`, `vars` and `github`.
    pub context: Value,
    /// Fixed results for the jobs that the test does not run, such as one on a board.
    pub results: Value,
    /// What the last run printed.
    pub log: String,
}

fn to_json(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::Hash(map) => {
            map.iter().map(|(key, value)| (as_text(&to_json(key)), to_json(value))).collect()
        }
        Yaml::Array(items) => items.iter().map(to_json).collect(),
        Yaml::String(text) => json!(text),
        Yaml::Integer(number) => json!(number),
        Yaml::Boolean(flag) => json!(flag),
        _ => Value::Null,
    }
}

pub fn read_workflow(text: &str) -> Value {
    to_json(&YamlLoader::load_from_str(text).unwrap()[0])
}

pub fn own_workflow(name: &str) -> Value {
    read_workflow(
        &std::fs::read_to_string(format!("{PACKAGE}/../.github/workflows/{name}")).unwrap(),
    )
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn filled(value: &Value, context: &Value) -> Value {
    value.as_str().map_or_else(|| value.clone(), |text| expand(text, context))
}

/// A condition without a status function is true only if everything before it has succeeded.
fn should_run(condition: &Value, has_succeeded: bool, context: &Value) -> bool {
    (has_succeeded || as_text(condition).contains("cancelled()"))
        && (condition.is_null() || is_true(&filled(condition, context)))
}

impl<'a> Actions<'a> {
    /// Pushes the sandbox's recipes to a new repository.
    pub fn new(sandbox: &'a Sandbox, github: &'a GitHub) -> Self {
        sandbox.script("packed/crossdock/crossdock", &format!("exec '{CROSSDOCK}' \"$@\""));
        sandbox.sh("git init -q -b main; git init -q --bare -b main project.git; git remote add origin project.git
tar -C packed -czf packed/crossdock-linux-amd64.tar.gz crossdock
git add recipes; git commit -qm recipes; git push -qu origin main");
        let context = json!({
        "github": { "repository": "acme/tiny", "ref": "main", "token": TOKEN, "server_url": github.api() },
        "runner": { "os": "Linux" },
        });
        Self { sandbox, github, context, results: json!({}), log: String::new() }
    }

    /// Runs a workflow whose one job calls release.yml.
    pub fn run_caller(&mut self, workflow: &Value) -> Value {
        let (_, job) = entries(&workflow["jobs"]).next().unwrap();
        assert!(as_text(&job["uses"]).contains("/.github/workflows/release.yml"));
        if !should_run(&job["if"], true, &self.context) {
            return json!({});
        }
        let all_filled =
            |map| entries(map).map(|(name, value)| (name, filled(value, &self.context))).collect();
        let secrets = if job["secrets"] == "inherit" {
            self.context["secrets"].clone()
        } else {
            all_filled(&job["secrets"])
        };
        self.run_release(&all_filled(&job["with"]), &secrets)
    }

    /// Returns the result of each job, by its name.
    pub fn run_release(&mut self, inputs: &Value, secrets: &Value) -> Value {
        let (workflow, mut context) = (own_workflow("release.yml"), self.context.clone());
        let declared = &workflow["on"]["workflow_call"];
        for (kind, given) in [("inputs", inputs), ("secrets", secrets)] {
            assert!(entries(given).all(|(name, _)| declared[kind].get(name).is_some()), "{given}");
            let value = |(name, about): (&String, &Value)| {
                (name.clone(), given.get(name).unwrap_or(&about["default"]).clone())
            };
            context[kind] = entries(&declared[kind]).map(value).collect();
        }
        context["github"]["sha"] = json!(
            self.sandbox.sh("rm -rf artifacts; mkdir artifacts; git -C project.git rev-parse main")
        );
        self.log.clear();
        let mut waiting = Vec::from_iter(entries(&workflow["jobs"]));
        let needs = |job: &Value| {
            job["needs"]
                .as_array()
                .cloned()
                .unwrap_or_else(|| Vec::from_iter(job.get("needs").cloned()))
        };
        while let Some(next) = waiting.iter().position(|(_, job)| {
            needs(job).iter().all(|name| !context["needs"][as_text(name)].is_null())
        }) {
            let (name, job) = waiting.remove(next);
            let has_succeeded = needs(job)
                .iter()
                .all(|name| context["needs"][as_text(name)]["result"] == "success");
            context["needs"][name] = match self.results.get(name) {
                _ if !should_run(&job["if"], has_succeeded, &context) => {
                    json!({ "result": "skipped" })
                }
                Some(result) => json!({ "result": result }),
                None => self.run_job(&workflow, job, &context),
            };
        }
        entries(&context["needs"]).map(|(name, job)| (name, job["result"].clone())).collect()
    }

    fn run_job(&mut self, workflow: &Value, job: &Value, context: &Value) -> Value {
        let matrix = filled(&job["strategy"]["matrix"], context);
        let mut outcome = json!({ "result": "success" });
        for row in matrix["include"].as_array().unwrap_or(&vec![Value::Null]) {
            let (mut context, mut has_succeeded) = (context.clone(), true);
            context["matrix"] = row.clone();
            self.sandbox.sh("rm -rf job; mkdir job");
            for step in job["steps"].as_array().unwrap() {
                if should_run(&step["if"], has_succeeded, &context) {
                    has_succeeded &= self.run_step([workflow, job, step], &mut context);
                }
            }
            if !has_succeeded {
                outcome["result"] = json!("failure");
            }
            outcome["outputs"] = entries(&job["outputs"])
                .map(|(name, value)| (name, filled(value, &context)))
                .collect();
        }
        outcome
    }

    fn run_step(&mut self, levels @ [_, _, step]: [&Value; 3], context: &mut Value) -> bool {
        let script = match step["run"].as_str() {
            None => action(step, context),
            Some(_) if step["name"] == "Prepare the machine" => {
                "[ ! -d tool ] || tar -xf tool/*amd64.tar.gz".to_owned()
            }
            // The tool is built already.
            Some(script) if script.contains("scripts/build-tool") => {
                "mkdir tool; cp ../packed/*.gz tool".to_owned()
            }
            Some(script) => script.to_owned(),
        };
        let sandbox = self.sandbox;
        let mut shell = self.github.serve(sandbox.program("bash"));
        shell
            .env_remove("GITHUB_TOKEN")
            .env("GITHUB_OUTPUT", sandbox.path("output"))
            .env("ROCM_PATH", sandbox.path("sdk"));
        shell.envs([("GITHUB_REPOSITORY", "acme/tiny"), ("GITHUB_REPOSITORY_OWNER", "acme")]);
        for (name, value) in levels.iter().flat_map(|level| entries(&level["env"])) {
            shell.env(name, as_text(&filled(value, context)));
        }
        sandbox.write("output", "");
        let ran = Ran::of(
            shell.current_dir(sandbox.path("job")).args(["-eo", "pipefail", "-c", &script]),
        )
        .never_says(TOKEN);
        self.log += &format!("$ {script}\n{}{}", ran.stdout, ran.stderr);
        for (name, value) in sandbox.read("output").lines().filter_map(|line| line.split_once('='))
        {
            context["steps"][as_text(&step["id"])]["outputs"][name] = json!(value);
        }
        ran.code == Some(0)
    }
}

/// A script that does what the step's action would.
fn action(step: &Value, context: &Value) -> String {
    let [name, pattern, path, reference, key, start] =
        ["name", "pattern", "path", "ref", "key", "restore-keys"]
            .map(|input| as_text(&filled(&step["with"][input], context)));
    let inside = if step["with"]["merge-multiple"] == true { "/." } else { "" };
    match as_text(&step["uses"]).split('@').next().unwrap() {
        "actions/checkout" if path.is_empty() => {
            format!("git clone -q ../project.git .; git checkout -q {reference}")
        }
        "actions/checkout" => {
            format!("mkdir {path}; cp -r '{PACKAGE}'/../{{scripts,containers}} {path}")
        }
        "actions/upload-artifact" => {
            format!(
                "rm -rf ../artifacts/{name}; [ ! -e {path} ] || cp -rL --no-preserve=mode {path} ../artifacts/{name}"
            )
        }
        "actions/download-artifact" if pattern.is_empty() => {
            format!("cp -r ../artifacts/{name} {path}")
        }
        "actions/download-artifact" => {
            format!("mkdir -p {path}; cp -r ../artifacts/{pattern}{inside} {path} || true")
        }
        // Restores the newest cache with this key prefix, and keeps the files' times.
        "actions/cache/restore" => {
            format!("for last in $(ls -t ../caches/{start}* | head -n 1); do tar -xf $last; done")
        }
        "actions/cache/save" => format!("mkdir -p ../caches; tar -cf ../caches/{key} {path}"),
        other => panic!("{other}"),
    }
}
