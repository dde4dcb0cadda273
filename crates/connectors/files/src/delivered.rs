//! The files that a target holds: this source's part of a position. It is a stored format.
//!
//! A few are listed by name. More go into a log of 22 characters each, which grows at its end, so that
//! a sink finds the log of an earlier position at its start.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Seek};

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_core::{Error, Progress, Result, Stop};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

const MOST_NAMED: usize = 32;
const ENTRY_CHARACTERS: usize = 22;
const FORGOTTEN: u64 = 0;
/// The log is written afresh when it has more entries than this for each file.
const MOST_ENTRIES_A_FILE: usize = 4;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Bookmark {
    /// The hash of each file in hexadecimal, by its name under the folder.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, String>,
    /// For each file, the base64 of the 64-bit XXH3 of its name and the lower half of its hash, big-endian.
    #[serde(skip_serializing_if = "Option::is_none")]
    file_log: Option<Value>,
}

#[derive(Default)]
pub struct Delivered {
    /// Counts only while it has every file.
    named: BTreeMap<String, String>,
    /// The digests of names, each with its hash or `FORGOTTEN`. A name's last entry counts.
    log: Vec<(u64, u64)>,
    /// What the log comes to.
    hashes: HashMap<u64, u64>,
    /// Whether the sink no longer has the log of this position, so that nothing is known.
    pub is_lost: bool,
}

fn digest(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

impl Delivered {
    pub fn read(progress: &Progress) -> Result<Self> {
        let damaged = || Error::failed("the stored position is damaged: its list of files cannot be read");
        let Bookmark { files, file_log } = progress.bookmark.read()?;
        let mut delivered =
            Self { is_lost: file_log.as_ref().is_some_and(|log| !log.is_string()), ..Default::default() };
        for (name, hash) in files {
            delivered.add(&name, u128::from_str_radix(&hash, 16).map_err(|_| damaged())?);
        }
        for entry in file_log.as_ref().and_then(Value::as_str).unwrap_or_default().as_bytes().chunks(ENTRY_CHARACTERS) {
            let bytes = BASE64.decode(entry).ok().and_then(|bytes| bytes.try_into().ok()).ok_or_else(damaged)?;
            let both = u128::from_be_bytes(bytes);
            delivered.add_digests((both >> 64) as u64, both as u64);
        }
        Ok(delivered)
    }

    pub fn progress(&self) -> Result<Progress> {
        let entry =
            |&(name, hash): &(u64, u64)| BASE64.encode((u128::from(name) << 64 | u128::from(hash)).to_be_bytes());
        Progress::at(&match self.is_named() {
            true => Bookmark { files: self.named.clone(), file_log: None },
            false => {
                Bookmark { file_log: Some(String::from_iter(self.log.iter().map(entry)).into()), ..Default::default() }
            }
        })
    }

    fn is_named(&self) -> bool {
        self.named.len() == self.hashes.len()
    }

    pub fn stored_bytes(&self) -> u64 {
        (self.log.len() * ENTRY_CHARACTERS) as u64
    }

    /// `None` for a file that it does not hold.
    pub fn is_unchanged(&self, name: &str, hash: u128) -> Option<bool> {
        self.hashes.get(&digest(name)).map(|held| *held == hash as u64)
    }

    pub fn has_others_than(&self, names: &[String]) -> bool {
        self.is_lost || names.iter().filter(|name| self.hashes.contains_key(&digest(name))).count() < self.hashes.len()
    }

    pub fn add(&mut self, name: &str, hash: u128) {
        if self.is_named() && self.named.len() < MOST_NAMED {
            self.named.insert(name.to_owned(), format!("{hash:032x}"));
        } else {
            self.named.clear();
        }
        self.add_digests(digest(name), hash as u64);
    }

    fn add_digests(&mut self, name: u64, hash: u64) {
        self.log.push((name, hash));
        match hash {
            FORGOTTEN => self.hashes.remove(&name),
            _ => self.hashes.insert(name, hash),
        };
    }

    pub fn forget<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        let held = self.hashes.len();
        for name in names {
            self.named.remove(name);
            if self.hashes.contains_key(&digest(name)) {
                self.add_digests(digest(name), FORGOTTEN);
            }
        }
        if self.log.len() > MOST_ENTRIES_A_FILE * held {
            self.log = Vec::from_iter(self.hashes.iter().map(|(name, hash)| (*name, *hash)));
            self.log.sort_unstable();
        }
    }
}

/// XXH3, 128 bits, of the bytes on disk.
pub fn hash_of(file: &mut File, stop: &Stop) -> Result<u128> {
    file.rewind()?;
    let mut hasher = Xxh3::new();
    let mut buffer = vec![0; file.metadata()?.len().clamp(1 << 10, 256 << 10) as usize];
    loop {
        stop.check()?;
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.digest128()),
            read => hasher.update(&buffer[..read]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(delivered: &Delivered) -> Value {
        delivered.progress().unwrap().bookmark.read().unwrap()
    }

    #[test]
    fn many_files_by_name_become_a_log_that_only_grows() {
        let by_name = BTreeMap::from_iter((0..40).map(|n| (format!("{n}.csv"), format!("{:032x}", u128::MAX - n))));
        let mut delivered = Delivered::read(&Progress::at(&serde_json::json!({"files": by_name})).unwrap()).unwrap();
        let before = stored(&delivered);
        assert_eq!(&before["fileLog"].as_str().unwrap()[..ENTRY_CHARACTERS], "pUAltpRo8BX//////////w");

        delivered.add("00.csv", 7);
        assert!(stored(&delivered)["fileLog"].as_str().unwrap().starts_with(before["fileLog"].as_str().unwrap()));
        let again = Delivered::read(&delivered.progress().unwrap()).unwrap();
        let mut changed = Delivered::read(&again.progress().unwrap()).unwrap();
        changed.forget(["39.csv"].into_iter());
        assert!(stored(&changed)["fileLog"].as_str().unwrap().starts_with(stored(&again)["fileLog"].as_str().unwrap()));
        assert_eq!(Delivered::read(&changed.progress().unwrap()).unwrap().is_unchanged("39.csv", 7), None);
        let asked = [("39.csv", u128::MAX - 39), ("00.csv", 7), ("1.csv", 7), ("40.csv", 7)];
        assert_eq!(
            asked.map(|(name, hash)| again.is_unchanged(name, hash)),
            [Some(true), Some(true), Some(false), None]
        );
    }
}
