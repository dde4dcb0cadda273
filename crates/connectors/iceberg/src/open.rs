//! A table that this writer has taken up, and its commits.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, Operation, SnapshotReference, SnapshotRetention, TableMetadata};
use tenon_core::{Error, Position, Progress, Result};

use crate::catalog::{References, Table, references};
use crate::changes::Changes;
use crate::evolution::Evolution;
use crate::ledger::{Delta, Ledger};
use crate::position::Encoded;
use crate::remote::{Outcome, Remote, recreated, shape};
use crate::{position, snapshot, write_settings};

/// Another worker or engine that keeps committing may win several races.
pub const RACES: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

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
    /// As the table was last read, so `main` may have moved on. Every move of it has to repeat its settings.
    pub references: References,
    /// When the table was last read or written.
    pub seen_at: Instant,
    /// These two, since they were last taken.
    pub conflicts: u64,
    pub stray_keys: u64,
}

impl Open {
    /// What `earlier` knows of the same table is kept, so that only what has changed need be read.
    pub fn new(table: Table, position: Position, merges_manifests: bool, earlier: Option<Self>) -> Result<Self> {
        let (mut ledger, mut changes) = Default::default();
        if let Some(mut earlier) = earlier.filter(|earlier| earlier.table.metadata.uuid() == table.metadata.uuid()) {
            earlier.changes.discard(&table);
            (ledger, changes) = (std::mem::take(&mut earlier.ledger), std::mem::take(&mut earlier.changes));
        }
        let evolution = Evolution::of(&table.metadata);
        let references = references(&table.metadata)?;
        Ok(Self {
            table,
            position,
            ledger,
            changes,
            evolution,
            is_fitted: false,
            merges_manifests,
            references,
            seen_at: Instant::now(),
            conflicts: 0,
            stray_keys: 0,
        })
    }

    /// Rows that await a resync may have had another key.
    pub fn catch_up(&mut self) -> Result<()> {
        let key = if self.position.progress.resync { &[][..] } else { &self.position.contract.primary_key };
        self.changes.catch_up(&self.table, &mut self.ledger, key)
    }

    pub fn has_peers(&self) -> bool {
        self.position.workers.len() > 1
    }

    /// Takes up what other workers have committed, since a commit that lacks it is sure to lose.
    pub fn refresh(&mut self, remote: &Remote) -> Result<()> {
        if self.has_peers() { self.reload(remote) } else { Ok(()) }
    }

    pub fn reload(&mut self, remote: &Remote) -> Result<()> {
        if let Some(now) = remote.load()? {
            self.seen_at = Instant::now();
            if now.metadata != self.table.metadata {
                self.changes.close_files()?;
                self.rebase(remote, Arc::unwrap_or_clone(now.metadata))?;
            }
        }
        Ok(())
    }

    /// After a lost race that took since `began`. Workers that all tried again at once would lose together.
    pub fn give_way(&mut self, remote: &Remote, now: TableMetadata, began: Instant) -> Result<()> {
        self.conflicts += 1;
        let pause = began.elapsed().min(LONGEST_PAUSE).mul_f64(fastrand::f64());
        self.rebase(remote, now)?;
        if self.has_peers() {
            std::thread::sleep(pause);
        }
        Ok(())
    }

    /// Stores what has been written together with `progress`, on top of whatever others have done.
    /// The files `in_use` are being compacted.
    pub fn commit(&mut self, remote: &Remote, progress: &Progress, in_use: &HashSet<u32>) -> Result<()> {
        self.changes.close_files()?;
        for _ in 0..RACES {
            let began = Instant::now();
            self.refresh(remote)?;
            let delta = self.changes.delta(&self.table, &self.ledger, in_use)?;
            let mut next = self.position.clone();
            next.progress.advance(progress);
            if delta.is_empty() && !self.evolution.is_pending() && next == self.position {
                self.changes.committed(&self.table, &mut self.ledger, delta);
                return Ok(());
            }
            remote.epoch.iter().for_each(|epoch| _ = next.claim(epoch));
            let was_offered = std::mem::replace(&mut self.changes.is_offered, true);
            match self.offer(remote, &delta, Some(&next))? {
                Outcome::Landed(now) => {
                    self.changes.committed(&self.table, &mut self.ledger, delta);
                    return self.adopt(remote, now, next);
                }
                Outcome::Overtaken { now, is_sure } => {
                    self.changes.is_offered = was_offered || !is_sure;
                    self.give_way(remote, now, began)?;
                }
            }
        }
        Err(Error::transient("other writers kept committing to it"))
    }

    /// Stores what has been written as another engine would, unless the table has moved on.
    pub fn commit_as_guest(&mut self, remote: &Remote) -> Result<()> {
        if self.evolution.is_pending() {
            return Err(
                Error::failed("its columns are not yet those of the pipeline").with_help("run the pipeline first")
            );
        }
        let delta = self.changes.delta(&self.table, &self.ledger, &HashSet::new())?;
        if delta.is_empty() {
            return Ok(());
        }
        self.changes.is_offered = true;
        match self.offer(remote, &delta, None)? {
            Outcome::Landed(_) => {
                self.changes.committed(&self.table, &mut self.ledger, delta);
                Ok(())
            }
            Outcome::Overtaken { is_sure, .. } => {
                self.changes.is_offered = !is_sure;
                Err(Error::transient("another writer has committed meanwhile"))
            }
        }
    }

    /// Makes one attempt, with a position unless it is a guest's. If it is sure to have lost, the files that were written for this attempt are removed.
    pub fn offer(&self, remote: &Remote, delta: &Delta, next: Option<&Position>) -> Result<Outcome> {
        let base = &self.table.metadata;
        let encoded = next.map(|next| Encoded::new(next, base)).transpose()?;
        let mut written = Vec::new();
        // A commit that leaves `main` where it is conflicts with none, so another worker's next could undo it.
        let is_quiet = delta.is_empty()
            && remote.share.is_none()
            && !self.evolution.is_pending()
            && next.is_some_and(|next| next.epochs == self.position.epochs && !next.progress.resync);
        let updates = match (base.current_snapshot().filter(|last| is_quiet && position::is_ours(last)), encoded) {
            (Some(last), Some(encoded)) => vec![encoded.update(last)],
            (_, encoded) => {
                let summary = encoded.as_ref().map(Encoded::summary).unwrap_or_default();
                let snapshot::Written { snapshot, locations } = snapshot::write(
                    &self.table,
                    self.evolution.staged(),
                    &self.ledger.contents,
                    delta,
                    self.merges_manifests,
                    summary,
                )?;
                let retention = self.references.get(MAIN_BRANCH).map(|main| main.retention.clone());
                let retention = retention.unwrap_or(SnapshotRetention::branch(None, None, None));
                let reference = SnapshotReference::new(snapshot.snapshot_id(), retention);
                let properties = encoded.map(|encoded| encoded.update(&snapshot));
                written = locations;
                let moves = [
                    TableUpdate::AddSnapshot { snapshot },
                    TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference },
                ];
                self.evolution.updates().iter().cloned().chain(moves).chain(properties).collect()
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

    /// Puts what is uncommitted on top of another writer's commit.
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
        self.references = references(&now)?;
        self.move_to(remote, now)
    }

    fn move_to(&mut self, remote: &Remote, metadata: Arc<TableMetadata>) -> Result<()> {
        let before = std::mem::replace(&mut self.table.metadata, metadata);
        self.is_fitted &= write_settings::are_alike(&before, &self.table.metadata);
        let position = remote.position(&self.table)?;
        remote.check_continues(&self.position, &position)?;
        (self.position, self.seen_at) = (position, Instant::now());
        if self.table.metadata.current_snapshot_id() != before.current_snapshot_id() {
            self.catch_up()?;
            self.count_stray_keys(before.last_sequence_number());
        }
        Ok(())
    }

    /// Those that this worker and another have both written since the sequence number `after`.
    fn count_stray_keys(&mut self, after: i64) {
        let clashes = std::mem::take(&mut self.changes.clashes);
        let by_peers = self.table.metadata.snapshots().filter(|snapshot| {
            snapshot.sequence_number() > after
                && position::is_ours(snapshot)
                && snapshot.summary().operation != Operation::Replace
        });
        self.stray_keys += by_peers.filter_map(|snapshot| clashes.get(&snapshot.sequence_number())).sum::<u64>();
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.changes.discard(&self.table);
    }
}
