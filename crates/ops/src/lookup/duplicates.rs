//! What to say of rows that share a key and disagree.

use arrow_array::ArrayRef;
use arrow_schema::Field;
use tenon_core::{Error, Result, text};

use super::Join;

impl Join {
    /// The key of a reference's row, as its columns have it.
    pub(super) fn key_of_row(&self, column: impl Fn(&Field) -> Result<ArrayRef>, row: usize) -> Result<String> {
        let parts = self.keys.iter().map(|key| {
            let value = text::cell(&column(&key.reference)?, row);
            Ok(format!("{} = {}", key.reference.name(), text::excerpt(value.as_bytes())))
        });
        Ok(parts.collect::<Result<Vec<_>>>()?.join(", "))
    }

    /// The same for an event's key, from `key_texts`.
    pub(super) fn key_of_event(&self, written: &[u8]) -> String {
        let names = Vec::from_iter(self.keys.iter().map(|key| key.reference.name().as_str()));
        format!("{} = {}", names.join(", "), text::excerpt(written))
    }

    pub(super) fn duplicate(&self, key: &str) -> Error {
        let mut collations = self.keys.iter().filter_map(|key| key.form.collation());
        let under = collations.find(|collation| !collation.is_numeric());
        let under = under.map_or(String::new(), |collation| format!(" under {}", collation.name));
        Error::failed(format!("duplicate key: more than one row has {key}{under}, and their selected values differ"))
            .with_help("keep one row a key, add columns to `on`, or choose one with duplicates: first or last")
    }
}
