//! `columns` may leave a member out on purpose, but not one that came after it was written.

use tenon_core::json;

use crate::json::ObjectDecoder;
use crate::reader::warn_once;
use crate::typed::Datum;

/// As many as a table can have columns.
const MOST: usize = 4096;

/// The members that the records have had.
#[derive(Default)]
pub struct Members(Vec<Vec<u8>>);

impl Members {
    pub fn note_names<'a>(&mut self, names: impl IntoIterator<Item = &'a [u8]>, decoder: &ObjectDecoder) {
        let is_first = self.0.is_empty();
        for (at, name) in names.into_iter().enumerate() {
            let is_known =
                self.0.get(at).is_some_and(|known| known == name) || self.0.iter().any(|known| known == name);
            if is_known || self.0.len() == MOST {
                continue;
            }
            self.0.push(name.to_vec());
            if !is_first && !decoder.reads(name) {
                let name = String::from_utf8_lossy(name);
                warn_once(format!("the records have gained `{name}`, which `columns` leaves out"));
            }
        }
    }

    /// For a row that has no schema.
    pub fn note_row(&mut self, row: Datum<'_>, decoder: &ObjectDecoder) {
        let quoted = json::members(row.bytes).flatten().map(|member| member.name);
        self.note_names(quoted.map(|name| &name[1..name.len() - 1]), decoder);
    }
}
