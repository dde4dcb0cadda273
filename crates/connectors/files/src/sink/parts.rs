//! The target of an endless source: `orders.jsonl` becomes `orders-000001.jsonl`, `orders-000002.jsonl`, ...
//!
//! A commit seals the draft, replaces the ledger, and renames the draft. The ledger is the commit point:
//! after a crash, a draft that it counts is renamed, and any other is overwritten.

use std::fs::File;
use std::path::PathBuf;

use tenon_core::{
    Batch, Boundary, Change, Commit, Contract, Error, Fenced, Holding, Opened, Position, Progress, Result, Resync,
    Share, Target, Writer,
};

use super::draft::{Draft, check_place, lock};
use super::encoder::Encoding;
use super::ledger::Ledger;

pub struct Parts {
    path: PathBuf,
    encoding: Encoding,
    ledger: Ledger,
    draft: Option<Draft>,
    lock: Option<File>,
}

impl Parts {
    pub fn new(path: PathBuf, encoding: Encoding, contract: Contract) -> Self {
        Self { path, encoding, ledger: Ledger { parts: 0, position: Position::new(contract) }, draft: None, lock: None }
    }

    fn next_part(&self) -> PathBuf {
        Ledger::part(&self.path, self.ledger.parts + 1)
    }

    /// `adopt` brings the stored position under this pipeline's contract.
    fn read_ledger(&mut self, adopt: fn(Position, &Contract) -> Result<Position>) -> Result<()> {
        let Ledger { parts, position } = &mut self.ledger;
        (*parts, position.progress) = match Ledger::read(&self.path)? {
            None => (0, Progress::default()),
            Some(stored) => (stored.parts, adopt(stored.position, &position.contract)?.progress),
        };
        let next = self.next_part();
        if next.exists() {
            return Err(Error::failed(format!(
                "{} exists, and {} does not account for it",
                next.display(),
                Ledger::path(&self.path).display()
            ))
            .with_help("restore the position file, or move the parts away to start over"));
        }
        Ok(())
    }

    fn draft(&mut self, first: Option<&Batch>) -> Result<&mut Draft> {
        let draft = self.draft.take().map_or_else(|| Draft::create(&self.next_part(), &self.encoding, first), Ok)?;
        Ok(self.draft.insert(draft))
    }

    fn seal_draft(&mut self) -> Result<()> {
        if let Some(mut draft) = self.draft.take() {
            draft.seal()?;
            self.ledger.parts += 1;
        }
        Ok(())
    }

    fn take_over(&mut self, adopt: fn(Position, &Contract) -> Result<Position>) -> Result<()> {
        self.draft = None;
        if self.lock.is_none() {
            self.lock = Some(lock(&Ledger::lock_path(&self.path))?);
        }
        self.read_ledger(adopt)?;
        self.ledger.publish(&self.path)
    }

    fn store(&mut self, progress: &Progress) -> Result<()> {
        self.seal_draft()?;
        self.ledger.position.progress = progress.clone();
        self.ledger.write(&self.path)?;
        self.ledger.publish(&self.path)
    }
}

impl Target for Parts {
    fn check(&mut self) -> Result<Option<Holding>> {
        check_place(&self.path)?;
        self.read_ledger(Position::continued_under)?;
        let progress = self.ledger.position.progress.clone();
        Ok((!progress.resync).then_some(Holding { progress, ..Default::default() }))
    }

    fn fence(&mut self, _: Option<&Share>) -> Result<Fenced<'_>> {
        Ok(Fenced::new(|| {
            self.take_over(Position::continued_under)?;
            Ok(Opened { progress: Some(self.ledger.position.progress.clone()), writer: Box::new(self) })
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
