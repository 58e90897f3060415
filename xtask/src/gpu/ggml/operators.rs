//! Reads the output of ggml's `test-backend-ops`, and chooses which of its cases to run.
//!
//! It has thousands of cases, and a few of them would take hours under emulation. Each is described
//! as `OPERATOR(name=value,…)`, and that text is all that the choice depends on.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;
use itertools::Itertools;

use crate::sys::pattern;

pattern!(PARAMETER = r"(\w+)=(\[[^\]]*\]|[^,]*)");
pattern!(NUMBER = r"\d+(\.\d+)?");

/// The parameters that do not affect a case's cost: they position it in a tensor, or scale its
/// values.
const NOT_SIZES: [&str; 5] = ["permute", "per", "k_v", "n_ctx", "mode"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{operator}({parameters})")]
pub struct Case {
    pub operator: String,
    pub parameters: String,
}

/// A line of `--output csv`.
pub struct Row {
    pub case: Case,
    pub is_supported: bool,
    /// The program's error message, if the case ran and failed.
    pub failure: Option<String>,
}

/// Picks the CSV rows out of everything that the program printed.
pub fn rows(output: &str) -> Vec<Row> {
    let mut columns = csv::StringRecord::new();
    let mut rows = Vec::new();
    for line in output.lines() {
        // The size of a numerical error is printed before the row, on the same line.
        let Some((said, row)) = line.find('"').map(|start| line.split_at(start)) else { continue };
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(row.as_bytes());
        let Some(Ok(fields)) = reader.records().next() else { continue };
        if fields.iter().any(|field| field == "op_name") {
            columns = fields;
            continue;
        }
        let field = |name| fields.get(columns.iter().position(|column| column == name)?);
        let [Some(operator), Some(parameters), Some(supported), Some(error)] =
            ["op_name", "op_params", "supported", "error_message"].map(field)
        else {
            continue;
        };
        // In a list of what is supported, the message is "yes" or "no".
        let has_failed =
            supported == "1" && field("test_mode") == Some("test") && !error.is_empty();
        rows.push(Row {
            case: Case { operator: operator.to_owned(), parameters: parameters.to_owned() },
            is_supported: supported == "1",
            failure: has_failed.then(|| format!("{said}{error}")),
        });
    }
    rows
}

impl Case {
    fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        PARAMETER.captures_iter(&self.parameters).map(|found| {
            let (_, [name, value]) = found.extract();
            (name, value)
        })
    }

    pub fn types(&self) -> impl Iterator<Item = &str> {
        let types = self.values().filter(|(name, _)| name.to_lowercase().contains("type"));
        types.map(|(_, value)| value)
    }

    /// Its operator and data types, such as `MUL_MAT q4_0 f32`.
    pub fn pair(&self) -> String {
        [self.operator.as_str()].into_iter().chain(self.types()).join(" ")
    }

    /// The product of the case's sizes. This is rough, but orders the cases of one operator well.
    fn cost(&self) -> u128 {
        let sizes = self
            .values()
            .filter(|(name, _)| !name.to_lowercase().contains("type") && !NOT_SIZES.contains(name));
        let numbers = sizes.flat_map(|(_, value)| NUMBER.find_iter(value));
        let whole = numbers.filter_map(|number| number.as_str().parse::<u128>().ok());
        whole.fold(1, |product, size| product.saturating_mul(size.max(1)))
    }

    /// Describes the case by the recipe's `vary` rules, which list what a backend's choice of
    /// kernel may depend on. `n` gives the value of that parameter, `n>1` whether it is over 1, and
    /// `n%4` whether 4 divides it. For a list, the last two use its first number.
    fn variant<'a>(&self, rules: impl Iterator<Item = &'a String>) -> Vec<String> {
        let describe = |rule: &String| {
            let (name, test) = rule.split_at(rule.find(['>', '%']).unwrap_or(rule.len()));
            let value =
                self.values().find(|(each, _)| *each == name).map_or("", |(_, value)| value);
            let number = |text| NUMBER.find(text)?.as_str().parse::<u64>().ok();
            match number(value).zip(number(test)) {
                Some((value, limit)) if test.starts_with('>') => (value > limit).to_string(),
                Some((value, divisor)) => value.is_multiple_of(divisor).to_string(),
                None => value.to_owned(),
            }
        };
        rules.map(describe).collect()
    }
}

/// Whether this is a valid `vary` rule.
pub fn is_rule(rule: &str) -> bool {
    pattern!(RULE = r"^\w+([>%]\d{1,9})?$");
    RULE.is_match(rule)
}

/// Chooses the cheapest case for each combination of operator, types and variant. The result is in
/// the order of `supported`.
pub fn choose(supported: &[Case], vary: &BTreeMap<String, Vec<String>>) -> Vec<Case> {
    let kind = |case: &&Case| {
        let rules = ["*", &case.operator].into_iter().filter_map(|key| vary.get(key)).flatten();
        (case.pair(), case.variant(rules))
    };
    let cheapest = supported.iter().sorted_by_cached_key(|case| case.cost()).unique_by(kind);
    let mut chosen: BTreeSet<_> = cheapest.collect();
    supported.iter().filter(|case| chosen.remove(case)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases(texts: &[&str]) -> Vec<Case> {
        let case = |text: &&str| {
            let (operator, parameters) = text.split_once(' ').unwrap();
            Case { operator: operator.to_owned(), parameters: parameters.to_owned() }
        };
        texts.iter().map(case).collect()
    }

    #[test]
    fn each_pair_and_each_variant_gets_its_cheapest_case() {
        let all = cases(&[
            "ADD type=f32,ne=[4096,512,1,1]",
            "ADD type=f32,ne=[8,5,1,1]",
            "ADD type=f32,ne=[7,5,1,1]",
            "ADD type=f16,ne=[4096,512,1,1]",
            "MUL_MAT type_a=q4_0,type_b=f32,m=16,n=9,k=256",
            "MUL_MAT type_a=q4_0,type_b=f32,m=16,n=1,k=256",
            "MUL_MAT type_a=q4_0,type_b=f32,m=16,n=2,k=256",
            "MUL_MAT type_a=q4_0,type_b=f32,m=16,n=1,k=256",
        ]);
        let chosen = |rules: &[(&str, &str)]| {
            let vary = rules.iter().map(|(name, rule)| (name.to_string(), vec![rule.to_string()]));
            let chosen = choose(&all, &vary.collect());
            chosen
                .iter()
                .map(|case| all.iter().position(|each| each == case).unwrap())
                .collect::<Vec<_>>()
        };
        assert_eq!(chosen(&[]), [2, 3, 5]);
        assert_eq!(chosen(&[("ADD", "ne%4"), ("MUL_MAT", "n>1")]), [1, 2, 3, 5, 6]);
        assert_eq!(chosen(&[("*", "ne%4")]), [1, 2, 3, 5]);
        assert_eq!(chosen(&[("MUL_MAT", "n")]), [2, 3, 4, 5, 6]);
        assert_eq!(all[4].pair(), "MUL_MAT q4_0 f32");
    }

    #[test]
    fn rows_are_found_among_log_lines() {
        let output = r#"ggml_opencl: device: "a GPU"
"backend_name","op_name","op_params","test_mode","supported","error_message","backend_reg_name"
"GPU0","ADD","type=f32,ne=[1,2]","test","1","",""
[MUL] ERR = 0.25 > 0.01 "GPU0","MUL","type=f32","test","1","test failed",""
"GPU0","DIV","type=f16","test","0","not supported",""
"GPU0","SUB","type=f32","support","1","yes","GPU"
"GPU0","SQR","ty"#;
        let describe = |row: Row| format!("{} {} {:?}", row.case, row.is_supported, row.failure);
        assert_eq!(
            rows(output).into_iter().map(describe).collect::<Vec<_>>(),
            [
                "ADD(type=f32,ne=[1,2]) true None",
                r#"MUL(type=f32) true Some("[MUL] ERR = 0.25 > 0.01 test failed")"#,
                "DIV(type=f16) false None",
                "SUB(type=f32) true None",
            ]
        );
    }
}
