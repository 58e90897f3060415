//! Edits a pin set's file in memory, and preserves its comments and layout.

use toml_edit::{DocumentMut, Item, Table, Value};

use crate::formats::recipe::{Folder, PinSet};
use crate::sys::{Error, Result};

/// The name of the pin set that defines `key`: `pins` itself, or the nearest set that it extends.
pub fn nearest<'a>(recipes: &Folder, pins: &'a PinSet, key: &[&str]) -> Result<&'a str> {
    for name in &pins.lineage {
        let document = open(recipes, name)?;
        if key.iter().try_fold(document.as_item(), |table, part| table.get(part)).is_some() {
            return Ok(name);
        }
    }
    Ok(&pins.name)
}

/// Edits the table at `key` in the file of the pin set `name`, and creates that table if necessary.
pub fn table(
    recipes: &mut Folder,
    name: &str,
    key: &[&str],
    change: impl FnOnce(&mut Item),
) -> Result<()> {
    let mut document = open(recipes, name)?;
    let mut new_table = Table::new();
    new_table.set_implicit(true);
    let mut item = document.as_item_mut();
    for part in key {
        let empty = if item.is_table() {
            Item::Table(new_table.clone())
        } else {
            Item::Value(Value::InlineTable(Default::default()))
        };
        item = item[part].or_insert(empty);
    }
    change(item);
    recipes.change(&file(name), document.to_string())
}

/// Sets a key, or removes it if `value` is `None`.
pub fn set(table: &mut Item, key: &str, value: Option<impl Into<Value>>) {
    let Some(mut value) = value.map(Into::<Value>::into) else {
        if let Some(table) = table.as_table_like_mut() {
            table.remove(key);
        }
        return;
    };
    if let Some(old) = table.get(key).and_then(Item::as_value) {
        *value.decor_mut() = old.decor().clone();
    }
    table[key] = Item::Value(value);
}

fn open(recipes: &Folder, name: &str) -> Result<DocumentMut> {
    let file = file(name);
    recipes
        .read_text(&file)?
        .parse()
        .map_err(|error| Error::cannot_run(error).within(recipes.path(&file)))
}

fn file(pin_set: &str) -> String {
    format!("pins/{pin_set}.toml")
}
