//! Brings together the records of each key, however many keys there are, in bounded memory.
//!
//! Records go to scratch files by the hash of their key, and each file is then read into a map. One that has too many
//! keys for that is divided again.

use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};

use foldhash::quality::RandomState;
use tenon_core::{Context, Result};

const FILES: usize = if cfg!(test) { 3 } else { 32 };
const MAP_BYTES: usize = if cfg!(test) { 1000 } else { 32 << 20 };
/// What an entry of the map costs besides its key and values.
const ENTRY_BYTES: usize = 160;

#[derive(Default)]
pub struct Groups {
    files: HashMap<usize, BufWriter<File>, RandomState>,
    hasher: RandomState,
}

impl Groups {
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let number = self.hasher.hash_one(key) as usize % FILES;
        let mut write = || -> std::io::Result<()> {
            let file = match self.files.entry(number) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(new) => new.insert(BufWriter::with_capacity(64 << 10, tempfile::tempfile()?)),
            };
            [key, value].iter().try_for_each(|part| {
                file.write_all(&(part.len() as u32).to_le_bytes()).and_then(|()| file.write_all(part))
            })
        };
        write().within("a scratch file under TMPDIR")
    }

    /// Folds each key's values in the order in which they came, and hands over the result. `T` may keep two of them.
    pub fn fold<T: Default>(self, add: fn(&mut T, &[u8]), on_key: &mut dyn FnMut(&[u8], T)) -> Result<()> {
        for file in self.files.into_values() {
            let mut file = BufReader::new(file.into_inner().map_err(|error| error.into_error())?);
            let mut map = HashMap::<Box<[u8]>, T, RandomState>::default();
            let mut bytes = 0;
            let fits = read(&mut file, |key, value| {
                let folded = map.entry(key.into()).or_insert_with(|| {
                    bytes += key.len() + 2 * value.len() + ENTRY_BYTES;
                    T::default()
                });
                add(folded, value);
                Ok(bytes <= MAP_BYTES || map.len() == 1)
            })?;
            if fits {
                map.into_iter().for_each(|(key, folded)| on_key(&key, folded));
            } else {
                drop(map);
                let mut finer = Self::default();
                read(&mut file, |key, value| finer.push(key, value).map(|()| true))?;
                finer.fold(add, on_key)?;
            }
        }
        Ok(())
    }
}

/// From the start, for as long as `on_record` says true. Returns whether that was to the end.
fn read(file: &mut BufReader<File>, mut on_record: impl FnMut(&[u8], &[u8]) -> Result<bool>) -> Result<bool> {
    file.rewind()?;
    let mut parts = [Vec::new(), Vec::new()];
    while !file.fill_buf()?.is_empty() {
        for part in &mut parts {
            let mut length = [0; 4];
            file.read_exact(&mut length)?;
            part.resize(u32::from_le_bytes(length) as usize, 0);
            file.read_exact(part)?;
        }
        if !on_record(&parts[0], &parts[1])? {
            return Ok(false);
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_key_gets_its_values_in_order_though_the_files_are_divided_again() {
        let mut groups = Groups::default();
        let mut model = BTreeMap::<_, Vec<u8>>::new();
        let mut found = BTreeMap::new();
        for turn in 0..2000u32 {
            let key = "k".repeat(turn as usize % 3 * 600) + &(turn * turn % 97).to_string();
            let value = turn.to_le_bytes();
            groups.push(key.as_bytes(), &value).unwrap();
            model.entry(key.into_bytes()).or_default().extend(value);
        }
        groups
            .fold(Vec::extend_from_slice, &mut |key, values| assert!(found.insert(key.to_vec(), values).is_none()))
            .unwrap();
        assert_eq!(found, model);
    }
}
