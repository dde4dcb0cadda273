//! The target of an endless source: `orders.jsonl` becomes `orders-000001.jsonl`, `orders-000002.jsonl`, ...
//!
//! A commit seals the draft, replaces the ledger, and renames the draft. The ledger is the commit point:
//! after a crash, a draft that it counts is renamed, and any other is overwritten.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tenon_core::{
    Batch, Boundary, Change, Commit, Context, Contract, Error, Fenced, Holding, Opened, Position, Progress, Result,
    Resync, Share, Target, Writer, durable,
};

use super::draft::{Draft, check_place, lock};
use super::encoder::Encoding;
use crate::naming::without_compression;

/// Stored beside the parts. The position's format version covers this wrapper too.
#[derive(Serialize, Deserialize)]
struct Ledger {
    parts: u64,
    position: serde_json::Value,
}

pub struct Parts {
    path: PathBuf,
    encoding: Encoding,
    position: Position,
    parts: u64,
    draft: Option<Draft>,
    lock: Option<File>,
}

impl Parts {
    pub fn new(path: PathBuf, encoding: Encoding, contract: Contract) -> Self {
        Self { path, encoding, position: Position::new(contract), parts: 0, draft: None, lock: None }
    }

    fn part(&self, number: u64) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let (stem, extension) = name.split_at(without_compression(&name).rfind('.').unwrap_or(name.len()));
        self.path.with_file_name(format!("{stem}-{number:06}{extension}"))
    }

    fn ledger_path(&self) -> PathBuf {
        durable::hidden_beside(&self.path, "position")
    }

    /// `adopt` brings the stored position under this pipeline's contract.
    fn read_ledger(&mut self, adopt: fn(Position, &Contract) -> Result<Position>) -> Result<()> {
        let path = self.ledger_path();
        (self.parts, self.position.progress) = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => (0, Progress::default()),
            text => {
                let ledger: Ledger = serde_json::from_slice(&text?).map_err(Error::failed).within(path.display())?;
                let stored = Position::decode(&ledger.position.to_string()).within(path.display())?;
                (ledger.parts, adopt(stored, &self.position.contract)?.progress)
            }
        };
        let next = self.part(self.parts + 1);
        if next.exists() {
            return Err(Error::failed(format!(
                "{} exists, and {} does not account for it",
                next.display(),
                path.display()
            ))
            .with_help("restore the position file, or move the parts away to start over"));
        }
        Ok(())
    }

    fn draft(&mut self, first: Option<&Batch>) -> Result<&mut Draft> {
        let draft =
            self.draft.take().map_or_else(|| Draft::create(&self.part(self.parts + 1), &self.encoding, first), Ok)?;
        Ok(self.draft.insert(draft))
    }

    fn seal_draft(&mut self) -> Result<()> {
        if let Some(mut draft) = self.draft.take() {
            draft.seal()?;
            self.parts += 1;
        }
        Ok(())
    }

    /// Oldest first, so that a crash leaves drafts only at the end.
    fn publish(&self) -> Result<()> {
        let unpublished = (1..=self.parts).rev().map(|number| self.part(number));
        let unpublished: Vec<_> = unpublished.take_while(|part| Draft::path_for(part).exists()).collect();
        Ok(unpublished.iter().rev().try_for_each(|part| durable::rename(&Draft::path_for(part), part))?)
    }

    fn take_over(&mut self, adopt: fn(Position, &Contract) -> Result<Position>) -> Result<()> {
        self.draft = None;
        if self.lock.is_none() {
            self.lock = Some(lock(&durable::hidden_beside(&self.path, "lock"))?);
        }
        self.read_ledger(adopt)?;
        self.publish()
    }

    fn store(&mut self, progress: &Progress) -> Result<()> {
        self.seal_draft()?;
        self.position.progress = progress.clone();
        let position = serde_json::from_str(&self.position.encode()?).map_err(Error::failed)?;
        let ledger = serde_json::to_vec(&Ledger { parts: self.parts, position }).map_err(Error::failed)?;
        durable::replace(&self.ledger_path(), &ledger)?;
        self.publish()
    }
}

impl Target for Parts {
    fn check(&mut self) -> Result<Option<Holding>> {
        check_place(&self.path)?;
        self.read_ledger(Position::continued_under)?;
        let progress = self.position.progress.clone();
        Ok((!progress.resync).then_some(Holding { progress, ..Default::default() }))
    }

    fn fence(&mut self, _: Option<&Share>) -> Result<Fenced<'_>> {
        Ok(Fenced::new(|| {
            self.take_over(Position::continued_under)?;
            Ok(Opened { progress: Some(self.position.progress.clone()), writer: Box::new(self) })
        }))
    }

    fn request_resync(&mut self) -> Result<Resync> {
        self.take_over(Position::into_resync)?;
        self.store(&Progress::resync()).map(|()| Resync::Requested)
    }
}

impl Writer for &mut Parts {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(batch) => self.draft(Some(batch))?.write(batch),
            Change::Truncate | Change::Replace if self.encoding.is_enveloped() => self.draft(None)?.truncate(),
            Change::Truncate | Change::Replace => Ok(()),
            Change::Reshape(change) => match self.encoding.reshape(&change.schema)? {
                true => self.seal_draft(),
                false => Ok(()),
            },
        }
    }

    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit> {
        match boundary {
            Boundary::Checkpoint(progress) => self.store(progress).map(|()| Commit::Stored),
            Boundary::End => Ok(Commit::Needless),
        }
    }
}
