//! JSON Schemas for editors. A schema describes a single file, which may inherit any key from a
//! file that it `uses`, so the keys of nested tables are all optional.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{PinSet, Recipe, SCHEMA};

pub fn recipe() -> Value {
    let mut schema = of::<Recipe>();
    for (key, description) in [
        (
            "remove",
            "Inherited values to remove, under their own keys. `remove.deb.service = true` removes \
             a key, and `remove.bundle.programs = [\"llama-tts\"]` removes items of a list. A table \
             in a list is named by its `name`, `component`, `to` or `path`.",
        ),
        (
            "replace",
            "Lists that replace the inherited ones, under their own keys, as in \
             `replace.deb.depends = [\"curl\"]`.",
        ),
    ] {
        schema["properties"][key] = json!({ "description": description, "type": "object" });
    }
    let for_system = json!({ "type": "object", "properties": schema["properties"], "additionalProperties": false });
    schema["definitions"]["ForSystem"] = for_system;
    for system in ["linux", "windows"] {
        let description = format!(
            "Keys that apply only when building for `{system}`. They are merged over the rest of the file in the same way as `uses`."
        );
        schema["properties"][system] =
            json!({ "description": description, "allOf": [{ "$ref": "#/definitions/ForSystem" }] });
    }
    with_header(schema)
}

pub fn pins() -> Value {
    with_header(of::<PinSet>())
}

/// The schema of `T` in draft 7, the newest that TOML editors read.
fn of<T: schemars::JsonSchema>() -> Value {
    let mut schema =
        SchemaSettings::draft07().into_generator().into_root_schema_for::<T>().to_value();
    let tables = schema["definitions"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
    for table in tables.filter_map(Value::as_object_mut) {
        table.remove("required");
    }
    schema
}

fn with_header(mut schema: Value) -> Value {
    schema["properties"]["schema"] = json!({
        "description": "The version of the file format. Every file must have it.",
        "const": SCHEMA,
    });
    schema["properties"]["uses"] = json!({
        "description": "Files in `shared/`, or recipes, to inherit from, by name without `.toml`. \
            Tables are merged, lists are appended to, and any other value is replaced. A file that \
            names itself inherits from the built-in file.",
        "type": "array",
        "items": { "type": "string" },
    });
    schema["required"] = json!(["schema"]);
    schema
}
