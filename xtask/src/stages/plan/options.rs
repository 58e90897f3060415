//! CMake options, as the text that CMake is given.

use std::collections::BTreeMap;

use crate::formats::plan::BuildPlan;
use crate::formats::recipe::{OptionValue, Options, Places};
use crate::formats::types::{Name, Values};
use crate::sys::Result;

pub fn options(
    written: &Options,
    values: &Values,
    places: &Places,
    table: &str,
) -> Result<BTreeMap<Name, String>> {
    let values = &values.clone().deferring([BuildPlan::SOURCE]);
    let resolve = |(name, value): (&Name, &OptionValue)| {
        let value = match value {
            OptionValue::Switch(true) => "ON".to_owned(),
            OptionValue::Switch(false) => "OFF".to_owned(),
            OptionValue::Number(number) => number.to_string(),
            OptionValue::Text(text) => text
                .fill(values)
                .map_err(|cause| places.error(&format!("{table}.{name}"), cause))?,
        };
        Ok((name.clone(), value))
    };
    written.iter().map(resolve).collect()
}
