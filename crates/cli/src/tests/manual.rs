//! The manual's tables of keys, against those that the readers use.

use tenon_spec::{Absent, Form, Key};

use crate::connectors::CONNECTORS;

const MANUAL: &str = include_str!("../../../../docs/spec.md");

struct Row {
    heading: &'static str,
    /// Each with the sections around it, as far as the heading does not say them.
    keys: Vec<&'static str>,
    default: String,
    whole: String,
}

impl Row {
    fn is_about(&self, path: &[&str], key: &Key) -> bool {
        // An entry of `references` shares the connectors' keys with a step's `source`.
        let is_shared = path.first() == Some(&"references") && self.heading != "`references`";
        let path = &if is_shared { [&["enrich", "source"], &path[1..]].concat() } else { path.to_vec() };
        let full = [path, &[key.name][..]].concat().join(".");
        self.keys.iter().any(|written| match self.heading {
            "Top level" => full == *written,
            "File options" | "Kafka options" => {
                path.iter().any(|section| ["source", "sink"].contains(section))
                    && full.ends_with(&format!(".{written}"))
            }
            heading => {
                let section = heading.trim_matches('`').trim_end_matches("[]").to_lowercase();
                format!(".{full}").ends_with(&format!(".{section}.{written}"))
            }
        })
    }
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    let mut heading = "";
    let mut header = Vec::new();
    for line in MANUAL.lines() {
        heading = line.strip_prefix("## ").unwrap_or(heading);
        let cells = Vec::from_iter(line.trim_matches('|').split('|').map(str::trim));
        match cells[0] {
            _ if !line.starts_with('|') => header.clear(),
            "key" => header = cells,
            keys if keys.starts_with('`') && !header.is_empty() => {
                let default = header.iter().position(|name| *name == "default").map_or("", |at| cells[at]);
                let keys = keys.split('`').skip(1).step_by(2).collect();
                rows.push(Row { heading, keys, default: default.replace(',', ""), whole: line.replace(',', "") });
            }
            _ => {}
        }
    }
    rows
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric()).any(|found| found == word)
}

#[test]
fn each_key_is_in_the_manual_with_its_default_and_its_limit() {
    let rows = rows();
    let is_listed = |path: &[&str], key: &Key| {
        rows.iter().filter(|row| row.is_about(path, key)).any(|row| {
            let has_default = match key.absent {
                Absent::Is(default) => has_word(&row.default, default),
                Absent::Required(_) => has_word(&row.default, "required"),
                Absent::Nothing | Absent::Derived(_) => true,
            };
            match key.form {
                Form::Count(1.., most) => has_default && has_word(&row.whole, &most.to_string()),
                _ => has_default,
            }
        })
    };
    let keys = tenon_plan::grammar(CONNECTORS).keys();
    // A section may be shown by its keys alone.
    let is_shown = |path: &[&str], key: &Key| {
        let has_keys = keys.iter().any(|(inner, _)| inner.split_last() == Some((&key.name, path)));
        is_listed(path, key) || (has_keys && !matches!(key.absent, Absent::Is(_)))
    };
    let lacking = keys.iter().filter(|(path, key)| !is_shown(path, key));
    assert_eq!(Vec::from_iter(lacking.map(|(path, key)| format!("{}.{}", path.join("."), key.name))), [""; 0]);
}

#[test]
fn the_manual_has_no_key_that_nothing_reads() {
    let keys = tenon_plan::grammar(CONNECTORS).keys();
    let rows = rows();
    assert!(rows.len() > 50);
    for row in rows {
        for written in &row.keys {
            let alone = Row { keys: vec![written], default: String::new(), whole: String::new(), ..row };
            assert!(keys.iter().any(|(path, key)| alone.is_about(path, key)), "{written} under {}", row.heading);
        }
    }
}
