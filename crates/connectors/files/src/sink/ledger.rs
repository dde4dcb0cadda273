//! What is stored beside a target's parts: how many there are, and their position.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tenon_core::{Context, Error, Position, Result, durable};

use super::draft::Draft;
use crate::naming::without_compression;

const SUFFIX: &str = "position";

/// The position's format version covers this wrapper too.
#[derive(Serialize, Deserialize)]
struct Stored {
    parts: u64,
    position: serde_json::Value,
}

/// Its functions take the target's path as a spec has it, such as `orders.jsonl`.
pub struct Ledger {
    pub parts: u64,
    pub position: Position,
}

impl Ledger {
    pub fn path(target: &Path) -> PathBuf {
        durable::hidden_beside(target, SUFFIX)
    }

    pub fn lock_path(target: &Path) -> PathBuf {
        durable::hidden_beside(target, "lock")
    }

    /// Set if this is the path of a ledger.
    pub fn target_of(path: &Path) -> Option<PathBuf> {
        let name = path.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(SUFFIX)?.strip_suffix('.')?;
        Some(path.with_file_name(name))
    }

    pub fn part(target: &Path, number: u64) -> PathBuf {
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        let (stem, extension) = name.split_at(without_compression(&name).rfind('.').unwrap_or(name.len()));
        target.with_file_name(format!("{stem}-{number:06}{extension}"))
    }

    pub fn read(target: &Path) -> Result<Option<Self>> {
        let path = Self::path(target);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let Stored { parts, position } = serde_json::from_slice(&text).map_err(Error::failed).within(path.display())?;
        Ok(Some(Self { parts, position: Position::decode(&position.to_string()).within(path.display())? }))
    }

    pub fn write(&self, target: &Path) -> Result<()> {
        let position = serde_json::from_str(&self.position.encode()?).map_err(Error::failed)?;
        let text = serde_json::to_vec(&Stored { parts: self.parts, position }).map_err(Error::failed)?;
        Ok(durable::replace(&Self::path(target), &text)?)
    }

    /// Renames the drafts that it counts: oldest first, so that a crash leaves drafts only at the end.
    pub fn publish(&self, target: &Path) -> Result<()> {
        let unpublished = (1..=self.parts).rev().map(|number| Self::part(target, number));
        let unpublished: Vec<_> = unpublished.take_while(|part| Draft::path_for(part).exists()).collect();
        Ok(unpublished.iter().rev().try_for_each(|part| durable::rename(&Draft::path_for(part), part))?)
    }
}
