//! Lays a folder's policy file over the built-in one, so that a copy which an earlier `init` wrote
//! does not turn off what has been added since.

use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

/// For each list of tables, the keys that tell its entries apart. For any other, that is `name`.
const IDENTITIES: [(&str, &[&str]); 6] = [
    ("families", &["target"]),
    ("host", &["sonames"]),
    ("opens", &["caller", "library"]),
    ("files", &["needs"]),
    ("drivers", &["programs"]),
    ("lines", &["from", "nightly"]),
];
/// It lists what a repository has, and not what is true of the world.
const REPLACED_LIST: &str = "runners";

/// `own` wins, and gains each key, list entry and key of an entry that only `built_in` has.
pub fn lay_over<'a>(built_in: &mut DeTable<'a>, mut own: DeTable<'a>) {
    for (key, value) in std::mem::take(built_in) {
        let name = key.get_ref().to_string();
        match (own.get_mut(name.as_str()).map(Spanned::get_mut), value.get_ref()) {
            (Some(DeValue::Array(list)), DeValue::Array(more)) if name != REPLACED_LIST => {
                complete_list(&name, list, more)
            }
            _ => complete_key(&mut own, &key, &value),
        }
    }
    *built_in = own;
}

fn complete_list<'a>(name: &str, own: &mut DeArray<'a>, built_in: &DeArray<'a>) {
    let identity = IDENTITIES.iter().find(|(list, _)| *list == name);
    let keys = identity.map_or(&["name"][..], |(_, keys)| keys);
    for entry in built_in.iter() {
        let twin = own.iter_mut().find(|other| is_same(other.get_ref(), entry.get_ref(), keys));
        match (twin.map(Spanned::get_mut), entry.get_ref()) {
            // What an entry does say stands as it is, so that a family can be given fewer ISAs.
            (Some(DeValue::Table(own)), DeValue::Table(more)) => {
                for (key, value) in more {
                    own.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
            (Some(_), _) => {}
            (None, _) => own.push(entry.clone()),
        }
    }
}

fn complete_table<'a>(own: &mut DeTable<'a>, built_in: &DeTable<'a>) {
    for (key, value) in built_in {
        complete_key(own, key, value);
    }
}

fn complete_key<'a>(
    own: &mut DeTable<'a>,
    key: &Spanned<std::borrow::Cow<'a, str>>,
    value: &Spanned<DeValue<'a>>,
) {
    match (own.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut), value.get_ref()) {
        (Some(DeValue::Table(own)), DeValue::Table(more)) => complete_table(own, more),
        (Some(_), _) => {}
        (None, _) => drop(own.insert(key.clone(), value.clone())),
    }
}

/// Tables are the same if their `keys` are, and lists if they have an item in common.
fn is_same(one: &DeValue, other: &DeValue, keys: &[&str]) -> bool {
    match (one, other) {
        (DeValue::String(one), DeValue::String(other)) => one == other,
        (DeValue::Boolean(one), DeValue::Boolean(other)) => one == other,
        (DeValue::Array(one), DeValue::Array(other)) => one
            .iter()
            .any(|item| other.iter().any(|each| is_same(item.get_ref(), each.get_ref(), keys))),
        (DeValue::Table(one), DeValue::Table(other)) => {
            keys.iter().all(|key| match (one.get(*key), other.get(*key)) {
                (Some(one), Some(other)) => is_same(one.get_ref(), other.get_ref(), keys),
                (one, other) => one.is_none() && other.is_none(),
            })
        }
        _ => false,
    }
}
