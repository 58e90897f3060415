//! The rules by which one TOML file is laid over another.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The tables that a pin set replaces as a whole. The keys of `from` describe one download, and a
/// set must be able to offer a recipe that its base lists as `unavailable`.
pub const REPLACED_TABLES: [&str; 2] = ["from", "unavailable"];

/// The lists that a pin set adds to.
pub const APPENDED_LISTS: [&str; 3] = ["extra-patches", "skip-patches", "changelog"];

/// The keys by which `remove` finds a table in a list.
const NAMING_KEYS: [&str; 4] = ["name", "component", "to", "path"];

/// Where a file is wrong, and why.
type Mistake = (Range<usize>, String);

/// Merges for `uses`: tables are merged, lists are appended to, and other values are replaced.
pub fn overlay<'a>(base: &mut DeTable<'a>, top: DeTable<'a>) {
    merge(base, top, |_| true, |_| true);
}

/// Merges for `extends`: most tables are merged, and most other values are replaced.
pub fn extend<'a>(base: &mut DeTable<'a>, top: DeTable<'a>) {
    merge(base, top, |key| !REPLACED_TABLES.contains(&key), |key| APPENDED_LISTS.contains(&key));
}

/// Lays a recipe's keys over `base`: first its `remove`, then its `replace`, and then the rest.
pub fn recipe<'a>(base: &mut DeTable<'a>, mut top: DeTable<'a>) -> Result<(), Mistake> {
    let mut take =
        |name: &str| match top.remove(name).map(|value| (value.span(), value.into_inner())) {
            None => Ok(DeTable::new()),
            Some((_, DeValue::Table(keys))) => Ok(keys),
            Some((span, _)) => {
                Err((span, format!("`{name}` must be a table, as in `{name}.deb.depends = [...]`")))
            }
        };
    remove(base, &take("remove")?)?;
    merge(base, take("replace")?, |_| true, |_| false);
    overlay(base, top);
    Ok(())
}

fn merge<'a>(
    base: &mut DeTable<'a>,
    top: DeTable<'a>,
    merges_table: fn(&str) -> bool,
    appends_list: fn(&str) -> bool,
) {
    for (key, value) in top {
        let span = value.span();
        let name = key.get_ref().as_ref();
        match (base.get_mut(name).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(under)), DeValue::Table(over)) if merges_table(name) => {
                merge(under, over, merges_table, appends_list);
            }
            (Some(DeValue::Array(under)), DeValue::Array(over)) if appends_list(name) => {
                // An error in the list then points to the last file that added to it.
                let joined = under.iter().cloned().chain(over).collect();
                base.insert(key, Spanned::new(span, DeValue::Array(joined)));
            }
            (_, over) => drop(base.insert(key, Spanned::new(span, over))),
        }
    }
}

/// Something that is not inherited is an error, because it is probably misspelt.
fn remove(base: &mut DeTable, unwanted: &DeTable) -> Result<(), Mistake> {
    for (key, value) in unwanted {
        let name = key.get_ref().as_ref();
        match (base.get_mut(name).map(Spanned::get_mut), value.get_ref()) {
            (None, _) => return Err((key.span(), format!("no `{name}` is inherited"))),
            (_, DeValue::Boolean(true)) => drop(base.remove(name)),
            (Some(DeValue::Table(under)), DeValue::Table(inner)) => remove(under, inner)?,
            (Some(DeValue::Array(list)), DeValue::Array(items)) => {
                for item in items {
                    let text = item.get_ref().as_str();
                    let is_match =
                        |each: &Spanned<DeValue>| text.is_some() && name_of(each.get_ref()) == text;
                    if !list.iter().any(is_match) {
                        return Err((
                            item.span(),
                            format!("the inherited `{name}` has no such item"),
                        ));
                    }
                    *list = list.iter().filter(|each| !is_match(each)).cloned().collect();
                }
            }
            _ => {
                let cause =
                    "write `true` to remove a key, or a list of the items to remove from it";
                return Err((value.span(), cause.to_owned()));
            }
        }
    }
    Ok(())
}

fn name_of<'v>(item: &'v DeValue) -> Option<&'v str> {
    match item {
        DeValue::Table(keys) => {
            NAMING_KEYS.iter().find_map(|key| keys.get(*key))?.get_ref().as_str()
        }
        _ => item.as_str(),
    }
}
