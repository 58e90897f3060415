//! The expressions of GitHub Actions, from "Evaluate expressions in workflows and actions".

use std::iter::Peekable;
use std::vec::IntoIter;

use regex::{Captures, Regex};
use serde_json::{Value, json};

/// Replaces each `${{ … }}`. Text that is one expression keeps that expression's type.
pub fn expand(text: &str, context: &Value) -> Value {
    static MARKED: std::sync::LazyLock<Regex> =
        std::sync::LazyLock::new(|| Regex::new(r"(?s)\$\{\{(.*?)\}\}").unwrap());
    match MARKED.captures(text).filter(|found| found[0] == *text.trim()) {
        Some(whole) => evaluate(&whole[1], context),
        None => json!(
            MARKED.replace_all(text, |found: &Captures| as_text(&evaluate(&found[1], context)))
        ),
    }
}

pub fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn is_true(value: &Value) -> bool {
    ![json!(null), json!(false), json!(0), json!("")].contains(value)
}

fn evaluate(text: &str, context: &Value) -> Value {
    static TOKEN: std::sync::LazyLock<Regex> =
        std::sync::LazyLock::new(|| Regex::new(r"'[^']*'|[\w-]+|&&|\|\||[=!]=|\S").unwrap());
    let tokens = Vec::from_iter(TOKEN.find_iter(text).map(|found| found.as_str()));
    let mut parser = Parser { tokens: tokens.into_iter().peekable(), context };
    let value = parser.any();
    assert_eq!(parser.tokens.next(), None, "{text}");
    value
}

struct Parser<'a> {
    tokens: Peekable<IntoIter<&'a str>>,
    context: &'a Value,
}

impl Parser<'_> {
    fn takes(&mut self, token: &str) -> bool {
        self.tokens.next_if_eq(&token).is_some()
    }

    fn any(&mut self) -> Value {
        let left = self.all();
        let right = self.takes("||").then(|| self.any());
        right.filter(|_| !is_true(&left)).unwrap_or(left)
    }

    fn all(&mut self) -> Value {
        let left = self.comparison();
        let right = self.takes("&&").then(|| self.all());
        right.filter(|_| is_true(&left)).unwrap_or(left)
    }

    fn comparison(&mut self) -> Value {
        let left = self.operand();
        match self.tokens.next_if(|token| ["==", "!="].contains(token)) {
            Some(operator) => json!((left == self.operand()) == (operator == "==")),
            None => left,
        }
    }

    fn operand(&mut self) -> Value {
        let mut value = match self.tokens.next().unwrap() {
            "!" => return json!(!is_true(&self.operand())),
            "(" => self.arguments().remove(0),
            quoted if quoted.starts_with('\'') => json!(quoted.trim_matches('\'')),
            name if self.takes("(") => match (name, &self.arguments()[..]) {
                ("cancelled", []) => json!(false),
                ("fromJSON", [text]) => as_text(text).parse().unwrap_or_default(),
                ("format", [text, first]) => json!(as_text(text).replace("{0}", &as_text(first))),
                other => panic!("{other:?}"),
            },
            name => name.parse().unwrap_or_else(|_| self.context[name].clone()),
        };
        loop {
            value = match self.tokens.next_if(|token| [".", "["].contains(token)) {
                Some(".") => value[self.tokens.next().unwrap()].clone(),
                Some(_) => {
                    let index = self.any().as_u64().unwrap() as usize;
                    assert!(self.takes("]"));
                    value[index].clone()
                }
                None => return value,
            };
        }
    }

    fn arguments(&mut self) -> Vec<Value> {
        let mut values = Vec::new();
        while !self.takes(")") {
            values.push(self.any());
            self.takes(",");
        }
        values
    }
}
