//! docs/reference.md: the commands, the keys of each file and the checks, taken from the code that
//! defines them. What has no such definition is written by hand, in `reference.md` beside this file.

use std::collections::BTreeMap;

use clap::{Arg, Command};
use itertools::Itertools;
use serde_json::Value;

use crate::formats::manifest::Manifest;
use crate::formats::recipe::schema;
use crate::stages::audit;

pub const PATH: &str = "docs/reference.md";
const HAND_WRITTEN: &str = include_str!("reference.md");

pub fn page(mut cli: Command) -> String {
    cli.build();
    let manifest = schemars::schema_for!(Manifest).to_value();
    let sections = [
        format!("## Commands\n\n{}", commands(&cli)),
        format!("## Recipe keys\n\n{}", keys(&schema::recipe())),
        format!("## Pin keys\n\n{}", keys(&schema::pins())),
        format!("## Checks\n\n{}", checks()),
        format!("## manifest.json\n\n{}", keys(&manifest)),
        HAND_WRITTEN.to_owned(),
    ]
    .join("\n");

    let mut contents = String::new();
    for title in sections.lines().filter_map(|line| line.strip_prefix("## ")) {
        contents += &format!("- {}\n", link(title));
    }
    format!(
        "<!-- Written by `cargo xtask codegen`. To change it, see xtask/src/codegen/reference.rs. -->\n\n\
         # Reference\n\n{contents}\n{sections}"
    )
}

fn commands(cli: &Command) -> String {
    let index = visible_subcommands(cli).map(|command| link(command.get_name())).join(", ");
    let global = cli.get_arguments().filter(|argument| argument.is_global_set());
    let mut text =
        format!("{index}\n\nEvery command takes these options.\n\n{}", arguments(global));
    for command in visible_subcommands(cli) {
        text += &describe_command(command.get_name(), command);
    }
    text
}

fn visible_subcommands(parent: &Command) -> impl Iterator<Item = &Command> {
    let all = parent.get_subcommands();
    all.filter(|command| !command.is_hide_set() && command.get_name() != "help")
}

/// The section of one command, followed by those of its subcommands.
fn describe_command(name: &str, command: &Command) -> String {
    let mut text = format!("\n### {name}\n\n");
    if let Some(about) = command.get_long_about().or(command.get_about()) {
        for paragraph in about.to_string().split("\n\n") {
            text += &format!("{}.\n\n", escape(paragraph).trim_end_matches('.'));
        }
    }
    text += &format!("```text\n{}\n", command.clone().render_usage());
    if let Some(example) = command.get_after_help() {
        text += &format!("{example}\n");
    }
    text += "```\n";

    let mut own: Vec<&Arg> = command
        .get_arguments()
        .filter(|argument| !argument.is_global_set() && !argument.is_hide_set())
        .filter(|argument| argument.get_id() != "help")
        .collect();
    own.sort_by_key(|argument| !argument.is_positional());
    if !own.is_empty() {
        text += &format!("\n{}", arguments(own));
    }
    for subcommand in visible_subcommands(command) {
        text += &describe_command(&format!("{name} {}", subcommand.get_name()), subcommand);
    }
    text
}

fn arguments<'a>(arguments: impl IntoIterator<Item = &'a Arg>) -> String {
    let mut rows = Vec::new();
    for argument in arguments {
        let name = match argument.get_short() {
            Some(short) => format!("`-{short}`, `{argument}`"),
            None => format!("`{argument}`"),
        };
        let help = argument.get_long_help().or(argument.get_help());
        let mut meaning = help.map(ToString::to_string).unwrap_or_default();
        if argument.get_action().takes_values() {
            let values = argument.get_possible_values();
            if !values.is_empty() {
                let names = values.iter().map(|value| format!("`{}`", value.get_name())).join(", ");
                meaning += &format!(" [values: {names}]");
            }
            if let Some(default) = argument.get_default_values().first() {
                meaning += &format!(" [default: `{}`]", default.to_string_lossy());
            }
        }
        rows.push([name, meaning]);
    }
    table(["Argument", "Meaning"], &rows)
}

fn checks() -> String {
    let mut rows = Vec::new();
    for (name, summary) in audit::check_summaries() {
        rows.push([format!("`{name}`"), summary.to_owned()]);
    }
    table(["Check", "Summary"], &rows)
}

/// A table of every key that a JSON Schema allows, by its dotted path.
fn keys(root: &Value) -> String {
    let mut walk = KeyWalk { root, first_paths: BTreeMap::new(), rows: Vec::new() };
    walk.add_members("", root);
    table(["Key", "Type", "Meaning"], &walk.rows)
}

struct KeyWalk<'a> {
    root: &'a Value,
    /// Where the keys of each named definition are listed. Later uses point there.
    first_paths: BTreeMap<&'a str, String>,
    rows: Vec<[String; 3]>,
}

impl<'a> KeyWalk<'a> {
    /// Adds the keys of a table. If it has several forms, this adds those of each.
    fn add_members(&mut self, prefix: &str, table: &'a Value) {
        for form in self.forms(table) {
            let Some(properties) = form["properties"].as_object() else { continue };
            // A form that has a constant key, such as `architecture`, is chosen by that key.
            let tag = properties.iter().find(|(_, schema)| schema["const"].is_string());
            for (key, schema) in properties {
                let is_tag = tag.is_some_and(|(tag_key, _)| tag_key == key);
                let mut meaning = self.description(schema);
                // Rust's comment on an enum's variant becomes the description of the form.
                if (is_tag || properties.len() == 1) && form["description"].is_string() {
                    meaning = self.description(form);
                }
                if let Some((tag_key, tag_schema)) = tag
                    && !is_tag
                {
                    meaning = format!("(`{tag_key} = {}`) {meaning}", tag_schema["const"]);
                }
                self.add_key(format!("{prefix}{key}"), schema, meaning);
            }
        }
    }

    fn add_key(&mut self, path: String, schema: &'a Value, mut meaning: String) {
        let mut row = [format!("`{path}`"), self.type_name(schema), String::new()];
        if matches!(path.as_str(), "linux" | "windows") {
            row[2] = "Any of the other keys, for this system's jobs only.".to_owned();
            self.rows.push(row);
            return;
        }
        for form in self.forms(schema) {
            if let Some(text) = form["description"].as_str()
                && form["const"].is_string()
            {
                meaning += &format!(" `{}`: {text}", form["const"]);
            }
        }
        let default = &schema["default"];
        if default.is_string() || default.is_number() || default == true {
            meaning += &format!(" The default is `{default}`.");
        }

        let (element_path, element) = self.element(path, schema);
        let has_keys = self.forms(element).iter().any(|form| form["properties"].is_object());
        let definition = reference_in(element);
        let listed_at = definition.and_then(|name| self.first_paths.get(name)).cloned();
        if let Some(other) = &listed_at {
            meaning += &format!(" It has the same keys as `{other}`.");
        }
        row[2] = meaning;
        self.rows.push(row);
        if has_keys && listed_at.is_none() {
            if let Some(name) = definition {
                self.first_paths.insert(name, element_path.clone());
            }
            self.add_members(&format!("{element_path}."), element);
        }
    }

    /// Looks through lists and maps, and returns the path and the schema of what they hold.
    fn element(&self, path: String, schema: &'a Value) -> (String, &'a Value) {
        if let [form] = self.forms(schema)[..] {
            if form["items"].is_object() {
                return self.element(format!("{path}[]"), &form["items"]);
            }
            if form["additionalProperties"].is_object() {
                return self.element(format!("{path}.<name>"), &form["additionalProperties"]);
            }
        }
        (path, schema)
    }

    /// The alternatives that a schema allows, except null, with references resolved.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.forms(self.definition(reference));
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            if let Some(alternatives) = schema[keyword].as_array() {
                return alternatives.iter().flat_map(|each| self.forms(each)).collect();
            }
        }
        if schema["type"] == "null" { Vec::new() } else { vec![schema] }
    }

    fn definition(&self, reference: &str) -> &'a Value {
        self.root.pointer(reference.trim_start_matches('#')).unwrap_or(&Value::Null)
    }

    /// The key's own description, or else that of its type.
    fn description(&self, schema: &'a Value) -> String {
        if let Some(text) = schema["description"].as_str() {
            return text.to_owned();
        }
        let (_, element) = self.element(String::new(), schema);
        let of_type = reference_in(element).map(|name| &self.definition(name)["description"]);
        of_type.and_then(Value::as_str).unwrap_or_default().to_owned()
    }

    fn type_name(&self, schema: &'a Value) -> String {
        let mut names = Vec::new();
        for form in self.forms(schema) {
            if let Some(values) = form["enum"].as_array() {
                names.extend(values.iter().map(|value| format!("`{value}`")));
            } else if !form["const"].is_null() {
                names.push(format!("`{}`", form["const"]));
            } else if form["items"].is_object() {
                names.push(format!("list of {}", self.type_name(&form["items"])));
            } else if form["additionalProperties"].is_object() {
                names.push(format!("map of {}", self.type_name(&form["additionalProperties"])));
            } else if let Some(types) = form["type"].as_array() {
                names.extend(types.iter().filter(|name| *name != "null").map(simple_type_name));
            } else {
                names.push(simple_type_name(&form["type"]));
            }
        }
        names.into_iter().unique().join(", ")
    }
}

/// The definition that a schema names, directly or as an optional value.
fn reference_in(schema: &Value) -> Option<&str> {
    let candidates = [schema, &schema["allOf"][0], &schema["anyOf"][0]];
    candidates.into_iter().find_map(|candidate| candidate["$ref"].as_str())
}

fn simple_type_name(json_type: &Value) -> String {
    match json_type.as_str() {
        Some("object") => "table",
        Some("array") => "list",
        Some(name) => name,
        None => "any",
    }
    .to_owned()
}

fn table<const COLUMNS: usize>(header: [&str; COLUMNS], rows: &[[String; COLUMNS]]) -> String {
    let mut text = format!("| {} |\n|{}\n", header.join(" | "), "---|".repeat(COLUMNS));
    for row in rows {
        let cells = row.iter().map(|cell| escape(cell).replace('|', "\\|")).join(" | ");
        text += &format!("| {cells} |\n");
    }
    text
}

/// Joins the lines of a help text, and escapes what Markdown would read as markup outside its
/// code spans.
fn escape(text: &str) -> String {
    let line = text.split_whitespace().join(" ");
    let mut pieces = Vec::new();
    for (index, piece) in line.split('`').enumerate() {
        let is_code = index % 2 == 1;
        if is_code {
            pieces.push(piece.to_owned());
        } else {
            pieces.push(piece.replace('<', "\\<").replace('*', "\\*"));
        }
    }
    pieces.join("`")
}

/// A link to a heading of this page.
fn link(title: &str) -> String {
    format!("[{title}](#{})", title.to_lowercase().replace(' ', "-").replace('.', ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_keys_are_listed_once_by_their_path() {
        let text = keys(&schema::recipe());
        for row in [
            "| `bundle.licenses[].spdx` | string |",
            "| `deb.manuals.<name>.summary` | string |",
            "| `inputs.<name>.from.archive.url` | string |",
            "| `smoke.commands[].model.mels` | integer | (`architecture = \"whisper\"`)",
            "It has the same keys as `smoke.commands[]`.",
        ] {
            assert!(text.contains(row), "no {row:?} in:\n{text}");
        }
        assert!(!text.contains("`smoke.simulated[].name`"));
        assert!(!text.contains("`linux.archive`"));
    }

    #[test]
    fn help_text_cannot_break_a_table() {
        let rows = [["`A|B`".to_owned(), "DIR/<tag>,\nor `<x>*`".to_owned()]];
        let expected = "| a | b |\n|---|---|\n| `A\\|B` | DIR/\\<tag>, or `<x>*` |\n";
        assert_eq!(table(["a", "b"], &rows), expected);
    }
}
