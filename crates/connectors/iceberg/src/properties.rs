//! Iceberg's settings are maps of text, whether a spec, a catalog or a table has them.

use std::collections::HashMap;
use std::str::FromStr;

pub type Properties = HashMap<String, String>;

/// An empty value counts as absent.
pub trait Lookup {
    fn text(&self, name: &str) -> Option<&str>;

    /// For a setting that has several names.
    fn first_of(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.text(name))
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.text(name).map(|value| parse_flag(value).unwrap_or(false))
    }

    fn is_on(&self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.trim().parse().ok()
    }
}

impl Lookup for Properties {
    fn text(&self, name: &str) -> Option<&str> {
        self.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "1" | "on" => Some(true),
        "false" | "f" | "0" | "off" => Some(false),
        _ => None,
    }
}
