//! Which values have stood beside a foreign key's, by digests.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use arrow_array::RecordBatch;
use foldhash::quality::RandomState;
use tenon_core::Result;
use tenon_core::collation::Collation;
use tenon_core::text::TextColumn;

const END: u32 = u32::MAX;

/// Nothing is ever taken out, since a row that was read ahead of the log can still be there at the log's time.
#[derive(Default)]
pub struct Links {
    newest: HashMap<u64, u32, RandomState>,
    /// Each value, and the place of the one before it under the same digest.
    values: Vec<u64>,
    earlier: Vec<u32>,
}

impl Links {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn add(&mut self, digest: u64, value: u64) {
        self.earlier.push(self.newest.insert(digest, self.values.len() as u32).unwrap_or(END));
        self.values.push(value);
    }

    pub fn get(&self, digest: u64) -> impl Iterator<Item = u64> {
        let earlier = |place: &u32| Some(self.earlier[*place as usize]).filter(|place| *place != END);
        std::iter::successors(self.newest.get(&digest).copied(), earlier).map(|place| self.values[place as usize])
    }

    /// After a key has changed.
    pub fn copy(&mut self, from: u64, to: u64) {
        let there: HashSet<u64> = self.get(to).collect();
        for value in Vec::from_iter(self.get(from).filter(|value| !there.contains(value))) {
            self.add(to, value);
        }
    }
}

/// Gives values that the server takes for one key the same digest.
#[derive(Default)]
pub struct Digester {
    pub hasher: RandomState,
    /// For each column, unless it compares by its bytes.
    pub collations: Vec<Option<Arc<Collation>>>,
}

impl Digester {
    /// For each row, unless a column is null there. `None` if the rows lack one of the columns.
    pub fn digests(&self, rows: &RecordBatch, names: &[String]) -> Result<Option<Vec<Option<u64>>>> {
        let Some(columns) = names.iter().map(|name| rows.column_by_name(name)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let texts = columns.iter().map(|column| TextColumn::new(column)).collect::<Result<Vec<_>>>()?;
        let mut text = Vec::new();
        let mut key = Vec::new();
        let digest = |row: usize| {
            let mut hasher = self.hasher.build_hasher();
            for (at, column) in columns.iter().enumerate() {
                text.clear();
                key.clear();
                column.is_valid(row).then(|| texts[at].write(row, &mut text))?;
                // A CHAR can refer to a VARCHAR, and has lost its spaces.
                let text = text.trim_ascii_end();
                match self.collations.get(at) {
                    Some(Some(collation)) => collation.write_key(text, &mut key),
                    _ => key.extend_from_slice(text),
                }
                hasher.write(&key);
                hasher.write_usize(key.len());
            }
            Some(hasher.finish())
        };
        Ok(Some((0..rows.num_rows()).map(digest).collect()))
    }
}
