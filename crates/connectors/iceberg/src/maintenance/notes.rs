//! The notes by which the files of expired snapshots are deleted later, by this run or another.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use tenon_core::{Error, ErrorKind, Result};

use crate::catalog::Table;
use crate::in_parallel;
use crate::storage::{file_name, local_path};

pub const VERSION: u32 = 1;

/// Written before the expiry, so it counts only if its snapshots are gone. A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    pub version: u32,
    pub table: String,
    /// When, in milliseconds since 1970.
    pub expired_at: i64,
    /// Each with its manifest list.
    pub snapshots: Vec<(i64, String)>,
    /// The lists of the snapshots that stayed, but for ours on `main` that can only have lost files of these.
    pub stayed: Vec<String>,
}

pub fn folder(table: &Table) -> String {
    table.own_folder("metadata/tenon-expired")
}

/// A table bucket may refuse to store a note, and a catalog's signer to list them. So this run's are kept here too.
#[derive(Default)]
pub struct Notes {
    by_location: Mutex<BTreeMap<String, Note>>,
    has_warned: AtomicBool,
}

impl Notes {
    fn own(&self) -> MutexGuard<'_, BTreeMap<String, Note>> {
        self.by_location.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unless_refused<T: Default>(&self, location: &str, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Failed && local_path(location).is_none() => {
                if !self.has_warned.swap(true, Ordering::Relaxed) {
                    tracing::warn!(
                        "the store takes no notes of expiries, so files that await deletion when this run ends are left \
                         to its own clean-up: {}",
                        error.message()
                    );
                }
                Ok(T::default())
            }
            outcome => outcome,
        }
    }

    pub fn write(&self, table: &Table, note: Note) -> Result<()> {
        let location = format!("{}/{:015}-{}.json", folder(table), note.expired_at, table.new_file_id());
        let json = serde_json::to_vec(&note).map_err(Error::failed)?;
        self.unless_refused(&location, table.storage.write(&location, &json))?;
        self.own().insert(location, note);
        Ok(())
    }

    /// This table's, oldest first, each with its location. Those that `is_wanted` refuses by their time are not read.
    pub fn read(&self, table: &Table, mut is_wanted: impl FnMut(i64) -> bool) -> Result<Vec<(String, Note)>> {
        let folder = folder(table);
        let stored = self.unless_refused(&folder, table.storage.list(&folder))?;
        let mut locations = BTreeSet::from_iter(stored.into_iter().map(|(location, _)| location));
        locations.extend(self.own().keys().cloned());
        let time = |location: &str| file_name(location).split('-').next()?.parse().ok();
        locations.retain(|location| table.wrote(location) && time(location).is_some_and(&mut is_wanted));
        let read = in_parallel(Vec::from_iter(locations), |location| {
            let own = self.own().get(&location).cloned();
            let note = match own {
                Some(own) => Some(own),
                // One that a crash cut short was never followed by its expiry.
                None => table.storage.read_if_present(&location)?.and_then(|json| serde_json::from_slice(&json).ok()),
            };
            let is_readable = |note: &Note| note.version == VERSION && note.table == table.metadata.uuid().to_string();
            Ok(note.filter(is_readable).map(|note| (location, note)))
        })?;
        Ok(read.into_iter().flatten().collect())
    }

    pub fn remove(&self, table: &Table, location: &str) -> Result<()> {
        self.unless_refused(location, table.storage.delete(location))?;
        self.own().remove(location);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_of_format_1_is_read_and_written_to_the_letter() {
        let json = r#"{"version":1,"table":"u","expiredAt":7,"snapshots":[[1,"/1.avro"]],"stayed":["/2.avro"]}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Note>(json).unwrap()).unwrap(), json);
    }
}
