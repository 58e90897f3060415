//! Edits a pin set's file in memory, and preserves its comments and layout.

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, Value};

use crate::formats::recipe::{APPENDED_LISTS, Folder, PinSet, REPLACED_TABLES};
use crate::sys::{Error, Result};

/// The name of the pin set in which to change `key`: `pins` itself, or the nearest set that it
/// extends and that defines the key.
///
/// If that set is built in, the whole pin is first copied to the user's set above it. A digest must
/// stay with its version when a newer tool moves the built-in pin.
pub fn owner(recipes: &mut Folder, pins: &PinSet, key: &[&str]) -> Result<String> {
    // An earlier edit may have added a file.
    let files = recipes.pin_set(&pins.name)?.files;
    let mut documents = Vec::new();
    for file in &files {
        documents.push(open(file.holder(recipes), file.stem())?);
    }
    let Some(nearest) = documents.iter().position(|document| find(document, key).is_some()) else {
        return Ok(pins.name.to_string());
    };
    if files[nearest].is_own {
        return Ok(files[nearest].stem().to_owned());
    }
    let own = files[..nearest].iter().rposition(|file| file.is_own);
    let name = own.map_or(pins.name.as_str(), |index| files[index].stem());
    let pin = &key[..if key[0] == "python" { 1 } else { 2 }];
    for document in &documents[own.map_or(0, |index| index + 1)..] {
        if let Some(inherited) = find(document, pin) {
            table(recipes, name, pin, |table| copy_missing(table, inherited))?;
        }
    }
    Ok(name.to_owned())
}

fn find<'a>(document: &'a DocumentMut, key: &[&str]) -> Option<&'a Item> {
    key.iter().try_fold(document.as_item(), |table, part| table.get(part))
}

/// Writes out what `own` inherits from `base`, which leaves its meaning unchanged.
fn copy_missing(own: &mut Item, base: &Item) {
    let (Some(own), Some(base)) = (own.as_table_like_mut(), base.as_table_like()) else { return };
    for (key, value) in base.iter().filter(|(key, _)| !APPENDED_LISTS.contains(key)) {
        match own.get_mut(key) {
            Some(_) if REPLACED_TABLES.contains(&key) => {}
            Some(present) => copy_missing(present, value),
            // As a plain value, it carries no comments and no position from the other file.
            None => {
                drop(own.insert(key, value.clone().into_value().map_or(Item::None, Item::Value)))
            }
        }
    }
}

/// Adds an entry to a pin's `changelog`.
pub fn add_to_changelog(pin: &mut Item, entry: InlineTable) {
    match pin["changelog"].or_insert(Item::Value(Array::new().into())) {
        Item::ArrayOfTables(tables) => tables.push(entry.into_table()),
        Item::Value(Value::Array(list)) => {
            list.push_formatted(Value::from(entry).decorated("\n    ", ""));
            list.set_trailing_comma(true);
            list.set_trailing("\n");
        }
        _ => {}
    }
}

/// Edits the table at `key` in the file of the pin set `name`, and creates that table if necessary.
pub fn table(
    recipes: &mut Folder,
    name: &str,
    key: &[&str],
    change: impl FnOnce(&mut Item),
) -> Result<()> {
    if !recipes.owns(&file(name)) {
        recipes.change(&file(name), format!("schema = 1\nextends = \"{name}\"\n"))?;
    }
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
