//! Keeps the changes of two tables from meeting under one key, where a delete in one would remove the other's row.
//!
//! Remembering every key would cost too much. Instead, two tables are apart as long as some part of the key has had one
//! value in the first, and another in the second.

use tenon_core::{Error, Result, text};

#[derive(Default)]
pub struct Tables {
    known: Vec<Table>,
    /// Whether it has refused a change.
    pub are_mixed: bool,
}

struct Table {
    name: Vec<u8>,
    /// Each part of the key, unless it has varied.
    constants: Vec<Option<Vec<u8>>>,
}

impl Tables {
    /// Fails if the change may share its key with one of another table. `key` gives its parts.
    pub fn admit(&mut self, name: &[u8], key: impl FnOnce() -> Vec<Vec<u8>>) -> Result<()> {
        let own = self.known.iter().position(|table| table.name == name);
        if own.is_some() && self.known.len() == 1 && self.known[0].constants.iter().all(Option::is_none) {
            return Ok(());
        }
        // A lone part that never varies would leave each table one row.
        let parts = Some(key()).filter(|parts| parts.len() > 1).unwrap_or_default();
        let parts = Vec::from_iter(parts.into_iter().map(Some));
        let constants = match own {
            Some(at) => Vec::from_iter(
                parts
                    .iter()
                    .zip(&self.known[at].constants)
                    .map(|(part, known)| known.clone().filter(|_| known == part)),
            ),
            None => parts.clone(),
        };
        // The first table gives way only for a key that another may really have.
        let judged = if own == Some(0) { &parts } else { &constants };
        let is_apart = |other: &Table| {
            judged
                .iter()
                .zip(&other.constants)
                .any(|(ours, theirs)| ours.is_some() && theirs.is_some() && ours != theirs)
        };
        if let Some(other) = self.known.iter().find(|other| other.name != name && !is_apart(other)) {
            self.are_mixed = true;
            let [this, other] = [name, &other.name].map(text::excerpt);
            return Err(Error::failed(format!("this change is of the table {this}, and an earlier one was of {other}"))
                .with_help("keep each table apart, or add a column that tells them apart to `primaryKey`; if no two share a key, set assumeUnique: true"));
        }
        match own {
            Some(at) => self.known[at].constants = constants,
            None => self.known.push(Table { name: name.to_vec(), constants }),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(changes: &[(&str, &[&str])]) -> Vec<bool> {
        let mut tables = Tables::default();
        let mut admit = |name: &str, key: &[&str]| {
            tables.admit(name.as_bytes(), || key.iter().map(|part| part.as_bytes().to_vec()).collect()).is_ok()
        };
        changes.iter().map(|(name, key)| admit(name, key)).collect()
    }

    #[test]
    fn tables_mix_only_while_a_part_of_the_key_tells_them_apart() {
        assert_eq!(admitted(&[("eu", &["1"]), ("us", &["2"]), ("eu", &["2"])]), [true, false, true]);
        let by_region: [(_, &[_]); 4] =
            [("eu", &["e", "1"]), ("us", &["u", "1"]), ("eu", &["e", "2"]), ("us", &["e", "2"])];
        assert_eq!(admitted(&by_region), [true, true, true, false]);
        let by_chance: [(_, &[_]); 5] =
            [("eu", &["1", "1"]), ("us", &["5", "1"]), ("eu", &["2", "1"]), ("us", &["6", "1"]), ("eu", &["5", "1"])];
        assert_eq!(admitted(&by_chance), [true, true, true, false, false]);
    }
}
