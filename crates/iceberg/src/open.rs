//! A table that this writer has taken up, and its commits.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, SnapshotReference, SnapshotRetention, TableMetadata};
use tenon_core::{Error, Position, Result};

use crate::catalog::{Table, retention_of_main};
use crate::changes::Changes;
use crate::evolution::Evolution;
use crate::ledger::{Delta, Ledger};
use crate::remote::{Outcome, Remote, recreated, shape};
use crate::{position, snapshot};

/// Another engine that keeps committing may win several races.
pub const RACES: u32 = 20;

pub struct Open {
    pub table: Table,
    /// As the table has it.
    pub position: Position,
    pub ledger: Ledger,
    pub changes: Changes,
    pub evolution: Evolution,
    /// Whether `evolution` and `changes` have been fitted to the pipeline's columns.
    pub is_fitted: bool,
    merges_manifests: bool,
    /// The settings of `main`, which every move of it has to repeat.
    pub retention: SnapshotRetention,
}

impl Open {
    /// What `earlier` knows of the same table is kept, so that only what has changed need be read.
    pub fn new(table: Table, position: Position, merges_manifests: bool, earlier: Option<Self>) -> Result<Self> {
        let (mut ledger, mut changes) = Default::default();
        if let Some(mut earlier) = earlier.filter(|earlier| earlier.table.metadata.uuid() == table.metadata.uuid()) {
            earlier.changes.discard(&table);
            (ledger, changes) = (std::mem::take(&mut earlier.ledger), std::mem::take(&mut earlier.changes));
        }
        let (evolution, retention) = (Evolution::of(&table.metadata), retention_of_main(&table.metadata)?);
        Ok(Self { table, position, ledger, changes, evolution, is_fitted: false, merges_manifests, retention })
    }

    /// Rows that await a resync may have had another key.
    pub fn catch_up(&mut self) -> Result<()> {
        let key = if self.position.progress.resync { &[][..] } else { &self.position.contract.primary_key };
        self.changes.catch_up(&self.table, &mut self.ledger, key)
    }

    /// Stores what has been written together with `next`, on top of whatever other engines have done.
    /// The files `in_use` are being compacted.
    pub fn commit(&mut self, remote: &Remote, next: Position, in_use: &HashSet<u32>) -> Result<()> {
        for _ in 0..RACES {
            let delta = self.changes.delta(&self.table, &self.ledger, in_use)?;
            if delta.is_empty() && !self.evolution.is_pending() && next == self.position {
                self.changes.committed(&self.table, &mut self.ledger, delta);
                return Ok(());
            }
            let was_offered = std::mem::replace(&mut self.changes.is_offered, true);
            match self.offer(remote, &delta, &next)? {
                Outcome::Landed(now) => {
                    self.changes.committed(&self.table, &mut self.ledger, delta);
                    return self.adopt(remote, now, next);
                }
                Outcome::Overtaken { now, is_sure } => {
                    self.changes.is_offered = was_offered || !is_sure;
                    self.rebase(remote, now)?;
                }
            }
        }
        Err(Error::transient("other engines kept committing to it"))
    }

    /// Makes one attempt. If it is sure to have lost, the files that were written for this attempt are removed.
    pub fn offer(&self, remote: &Remote, delta: &Delta, next: &Position) -> Result<Outcome> {
        let (base, encoded, mut written) = (&self.table.metadata, next.encode()?, Vec::new());
        let is_quiet = delta.is_empty()
            && !self.evolution.is_pending()
            && next.epochs == self.position.epochs
            && !next.progress.resync;
        let updates = match base.current_snapshot().filter(|last| is_quiet && position::is_ours(last)) {
            Some(last) => vec![position::update(encoded, last)],
            None => {
                let summary = (position::POSITION.to_owned(), encoded.clone());
                let snapshot::Written { snapshot, locations } = snapshot::write(
                    &self.table,
                    self.evolution.staged(),
                    &self.ledger.contents,
                    delta,
                    self.merges_manifests,
                    summary,
                )?;
                let (reference, properties) = (
                    SnapshotReference::new(snapshot.snapshot_id(), self.retention.clone()),
                    position::update(encoded, &snapshot),
                );
                written = locations;
                let moves = [
                    TableUpdate::AddSnapshot { snapshot },
                    TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference },
                    properties,
                ];
                self.evolution.updates().iter().cloned().chain(moves).collect()
            }
        };
        let outcome = remote.publish(base, &updates)?;
        if let Outcome::Overtaken { is_sure: true, .. } = outcome {
            let deletes = delta.added.iter().filter(|file| !file.is_data()).map(|file| file.path());
            HashSet::<&str>::from_iter(deletes.chain(written.iter().map(String::as_str)))
                .into_iter()
                .for_each(|path| self.table.storage.discard(path));
        }
        Ok(outcome)
    }

    /// Takes up the metadata that followed a commit of ours, which another engine may already have moved on.
    pub fn adopt(&mut self, remote: &Remote, now: TableMetadata, stored: Position) -> Result<()> {
        self.is_fitted &= shape(&now) == shape(self.evolution.staged());
        (self.evolution, self.position) = (Evolution::of(&Arc::new(now)), stored);
        // The index has moved past what the ledger knows, so they cannot be told apart from a rollback.
        self.move_to(remote, self.evolution.staged().clone())
            .inspect_err(|_| (self.ledger, self.changes) = Default::default())
    }

    /// Puts what is uncommitted on top of another engine's commit.
    pub fn rebase(&mut self, remote: &Remote, now: TableMetadata) -> Result<()> {
        let now = Arc::new(now);
        if now.uuid() != self.table.metadata.uuid() {
            return Err(recreated());
        }
        if shape(&now) != shape(&self.table.metadata) {
            let mut written =
                self.table.metadata.current_schema().as_struct().fields().iter().filter(|_| !self.changes.is_empty());
            if self.evolution.is_pending() || written.any(|field| now.current_schema().field_by_id(field.id).is_none())
            {
                return Err(Error::transient("another engine has changed the columns that were being written"));
            }
            (self.evolution, self.is_fitted) = (Evolution::of(&now), false);
        }
        self.retention = retention_of_main(&now)?;
        self.move_to(remote, now)
    }

    fn move_to(&mut self, remote: &Remote, metadata: Arc<TableMetadata>) -> Result<()> {
        let is_same_snapshot = metadata.current_snapshot_id() == self.table.metadata.current_snapshot_id();
        self.table.metadata = metadata;
        if remote.position(&self.table)? != self.position {
            return Err(Error::transient("its position was changed, by a rollback or by `tenon resync`"));
        }
        if is_same_snapshot { Ok(()) } else { self.catch_up() }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.changes.discard(&self.table);
    }
}
