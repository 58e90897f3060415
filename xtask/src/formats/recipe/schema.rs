//! JSON Schemas for editors. They describe one file, which may leave any key to a file that it
//! uses.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{PinSet, Recipe, SCHEMA};

pub fn recipe() -> Value {
    let mut schema = of::<Recipe>();
    let for_system = json!({ "type": "object", "properties": schema["properties"], "additionalProperties": false });
    schema["definitions"]["ForSystem"] = for_system;
    for system in ["linux", "windows"] {
        schema["properties"][system] = json!({ "$ref": "#/definitions/ForSystem" });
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
    schema["properties"]["schema"] = json!({ "const": SCHEMA });
    schema["properties"]["uses"] = json!({
        "description": "Files of shared/ that this one is laid over.", "type": "array", "items": { "type": "string" },
    });
    schema["required"] = json!(["schema"]);
    schema
}
