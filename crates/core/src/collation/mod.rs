//! Which texts a database takes to be equal.
//!
//! A collation turns a text into a key, and two texts are equal exactly when their keys are. Keys are for hashing: they
//! do not sort as the texts do, and are never stored.

mod weights;

use std::collections::HashMap;
use std::fmt;

pub use self::weights::{Levels, Weights};
use crate::{Error, ErrorKind, text};

pub struct Collation {
    /// As its database spells it.
    pub name: String,
    pub rule: Rule,
}

pub enum Rule {
    /// Spaces at the end mean nothing.
    Padded,
    /// Only A to Z have another case.
    AsciiCase,
    /// The texts are numbers, and compare by value.
    Numeric,
    /// Each letter compares as its lower case. With `has_final_sigma`, that of Σ depends on its place in the word.
    Lowercase {
        letters: HashMap<char, String>,
        has_final_sigma: bool,
    },
    Weights(Weights),
}

impl fmt::Debug for Collation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Collation {
    pub fn new(name: impl Into<String>, rule: Rule) -> Self {
        Self { name: name.into(), rule }
    }

    /// The refusal of one that no rule fits.
    pub fn unmatched(name: &str) -> Error {
        Error::new(ErrorKind::Spec, format!("its database compares it under {name}, which Tenon cannot match"))
            .with_help("set compare: bytes on the step if the keys are always spelled alike, or give the column another collation")
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.rule, Rule::Numeric)
    }

    pub fn ignores_case(&self) -> bool {
        self.key(b"a") == self.key(b"A")
    }

    pub fn key(&self, text: &[u8]) -> Vec<u8> {
        let mut key = Vec::new();
        self.write_key(text, &mut key);
        key
    }

    /// Appends to `key`.
    #[inline]
    pub fn write_key(&self, text: &[u8], key: &mut Vec<u8>) {
        match &self.rule {
            Rule::Padded => {
                let length = text.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1);
                key.extend_from_slice(&text[..length]);
            }
            Rule::AsciiCase => key.extend(text.iter().map(u8::to_ascii_lowercase)),
            Rule::Numeric if text::write_shortest_number(text.trim_ascii(), key) => {}
            Rule::Numeric => key.extend_from_slice(text),
            Rule::Lowercase { letters, has_final_sigma } => write_lowercase(text, letters, *has_final_sigma, key),
            Rule::Weights(weights) => weights.write_key(text, key),
        }
    }
}

fn write_lowercase(text: &[u8], letters: &HashMap<char, String>, has_final_sigma: bool, key: &mut Vec<u8>) {
    // Turkish is the one language in which an ASCII letter has another lower case.
    if text.is_ascii() && letters.get(&'I').is_some_and(|lower| lower == "i") {
        return key.extend(text.iter().map(u8::to_ascii_lowercase));
    }
    let mut text = String::from_utf8_lossy(text);
    if has_final_sigma && text.contains('Σ') {
        text = text.to_lowercase().into();
    }
    for letter in text.chars() {
        let mut itself = [0; 4];
        let lower = letters.get(&letter).map_or_else(|| &*letter.encode_utf8(&mut itself), String::as_str);
        key.extend_from_slice(lower.as_bytes());
    }
}
