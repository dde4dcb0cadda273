//! A target while one attempt writes to it.

use std::time::Duration;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{Field, FieldRef, SchemaRef};
use tenon_core::settings::WriteMode;
use tenon_core::{
    Batch, Boundary, Change, Commit, Count, Effort, Event, KEY_BY_PRIMARY_KEY, Maintain, Mend, Progress, Replay,
    Reshape, Result, Revisit, Search, Writer,
};

use crate::live_rows::read_live;
use crate::maintenance::Maintainer;
use crate::open::Open;
use crate::remote::Remote;
use crate::revisit::Finder;
use crate::schema::stored_type;
use crate::schema::{Columns, spellings};
use crate::settings::PartitionField;
use crate::writer::RowWriter;

const DEFAULT_FILE_BYTES: usize = 256 << 20;
const IDLE_INTERVAL: Duration = Duration::from_secs(5);

/// What outlasts an attempt, besides the open table.
pub struct Lasting {
    pub remote: Remote,
    pub target_file_size: Option<usize>,
    pub partition_by: Option<Vec<PartitionField>>,
    pub columns: SchemaRef,
    pub maintainer: Option<Maintainer>,
    pub finder: Finder,
    pub has_warned: bool,
}

pub struct Session<'a> {
    lasting: &'a mut Lasting,
    open: &'a mut Open,
    /// Set while a copy replaces the rows, to the last progress that was held back.
    replacing: Option<Progress>,
    is_guest: bool,
}

impl<'a> Session<'a> {
    pub fn new(lasting: &'a mut Lasting, open: &'a mut Open) -> Self {
        Self { lasting, open, replacing: None, is_guest: false }
    }

    pub fn into_guest(mut self) -> Self {
        self.is_guest = true;
        self
    }

    fn target_bytes(&self) -> usize {
        let own = || self.open.table.metadata.properties().get("write.target-file-size-bytes")?.parse().ok();
        self.lasting.target_file_size.or_else(own).unwrap_or(DEFAULT_FILE_BYTES)
    }

    /// Brings the schema and the partitioning, which the next commit stores, to the columns that follow.
    fn fit(&mut self, change: &Reshape) -> Result<()> {
        let target_bytes = self.target_bytes();
        let Self { lasting, open, replacing, .. } = self;
        let contract = &lasting.remote.target.contract;
        let partition_by = lasting.partition_by.as_deref();
        match replacing {
            Some(_) if !open.is_fitted => {
                open.evolution.start_afresh(&change.schema, &contract.primary_key, partition_by)?
            }
            _ => {
                let is_blank = open.position.progress.is_nothing() && open.changes.is_empty();
                let has_history = contract.write_mode == WriteMode::Append && !is_blank;
                open.evolution.follow(change, &lasting.remote.target, has_history, partition_by)?
            }
        }
        let staged = open.evolution.staged();
        let schema = staged.current_schema();
        let columns = Columns::named(schema, change.schema.fields().iter().map(|field| field.name()))?;
        let writer = RowWriter::new(&open.table, schema, staged.default_partition_spec(), columns, target_bytes)?;
        let key = contract.primary_key.iter().map(|name| change.schema.index_of(name)).collect::<Result<_, _>>()?;
        lasting.columns = change.schema.clone();
        open.is_fitted = true;
        open.changes.set_writer(writer, key)
    }

    /// Not done on opening, since a database first says which columns it had at the position.
    fn fit_once(&mut self) -> Result<()> {
        if self.open.is_fitted { Ok(()) } else { self.fit(&Reshape::to(self.lasting.columns.clone())) }
    }

    fn store(&mut self, progress: &Progress) -> Result<Commit> {
        self.fit_once()?;
        let in_use = self.lasting.maintainer.as_ref().map(Maintainer::files_in_use).unwrap_or_default();
        self.open.commit(&self.lasting.remote, progress, &in_use)?;
        self.replacing = None;
        self.report_counts();
        Ok(Commit::Stored)
    }

    fn report_counts(&mut self) {
        let target = &self.lasting.remote.target;
        if self.open.stray_keys > 0 && !std::mem::replace(&mut self.lasting.has_warned, true) {
            let name = &target.name;
            tracing::warn!(target = name, "{name}: two workers have written one primary key, {KEY_BY_PRIMARY_KEY}");
        }
        target.counter.add(Count::Conflicts, std::mem::take(&mut self.open.conflicts));
        target.counter.add(Count::StrayKeys, std::mem::take(&mut self.open.stray_keys));
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.report_counts();
    }
}

impl Writer for Session<'_> {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(batch) => {
                self.fit_once()?;
                let Open { changes, ledger, .. } = self.open;
                changes.write(ledger, batch.rows()?.columns(), &batch.ops)?;
            }
            Change::Truncate if self.lasting.remote.target.contract.write_mode == WriteMode::Append => {}
            Change::Truncate => self.open.changes.truncate(&self.open.table),
            Change::Reshape(change) => self.fit(change)?,
            Change::Replace => {
                self.open.changes.truncate(&self.open.table);
                self.open.is_fitted = false;
                self.replacing = Some(Progress::default());
            }
        }
        Ok(())
    }

    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit> {
        match (boundary, self.replacing.clone()) {
            _ if self.is_guest => self.open.commit_as_guest(&self.lasting.remote).map(|()| Commit::Stored),
            (Boundary::Checkpoint(progress), Some(_))
                if progress.bookmark.is_copying() || !self.lasting.remote.target.endless =>
            {
                self.replacing = Some(progress.clone());
                Ok(Commit::HeldBack)
            }
            (Boundary::Checkpoint(progress), _) => self.store(progress),
            (Boundary::End, Some(held_back)) => self.store(&held_back),
            (Boundary::End, None) => Ok(Commit::Needless),
        }
    }

    fn as_replay(&mut self) -> Option<&mut dyn Replay> {
        Some(self)
    }

    fn as_revisit(&mut self) -> Option<&mut dyn Revisit> {
        Some(self)
    }

    fn as_maintain(&mut self) -> Option<&mut dyn Maintain> {
        Some(self)
    }
}

impl Replay for Session<'_> {
    fn replay(&mut self, wanted: &SchemaRef, on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let Open { table, ledger, .. } = self.open;
        read_live(table, ledger, Some(wanted), &mut |rows| on_event(Event::Changes(Batch::inserts(rows)))).map(drop)
    }
}

impl Revisit for Session<'_> {
    fn revisit(&mut self, searches: Option<&[Search<'_>]>, mend: Mend<'_>) -> Result<()> {
        self.fit_once()?;
        self.lasting.finder.revisit(self.open, &self.lasting.columns, searches, mend)
    }

    fn other_columns(&mut self, own: &SchemaRef) -> Result<Vec<FieldRef>> {
        self.fit_once()?;
        let schema = self.open.evolution.staged().current_schema();
        let own = spellings(schema, own.fields().iter().map(|field| field.name()));
        let others = schema.as_struct().fields().iter().filter(|field| !own.contains_key(&field.id));
        Ok(others.filter_map(|field| Some(Field::new(&field.name, stored_type(field).ok()?, true).into())).collect())
    }

    fn lacks(&mut self, rows: &RecordBatch) -> Result<BooleanArray> {
        self.fit_once()?;
        let Open { changes, ledger, .. } = self.open;
        changes.lacks(ledger, rows.columns())
    }
}

impl Maintain for Session<'_> {
    fn maintain(&mut self, effort: Effort) -> Result<()> {
        let target_bytes = self.target_bytes();
        let Self { lasting: Lasting { remote, maintainer, .. }, open, .. } = self;
        // A worker with nothing to write must still learn of a resync, and the leader of the others' files.
        if remote.share.is_some() && open.seen_at.elapsed() > IDLE_INTERVAL {
            open.reload(remote)?;
        }
        let is_ours = remote.epoch.as_ref().is_some_and(|epoch| open.position.is_claimed_by(epoch))
            && remote.share.as_ref().is_none_or(|share| share.leads);
        let is_settled = open.changes.is_empty() && !open.evolution.is_pending() && !open.position.progress.resync;
        match maintainer {
            Some(maintainer) if is_ours && is_settled => {
                maintainer.run(remote, open, target_bytes, effort == Effort::AllThatIsDue)
            }
            _ => Ok(()),
        }
    }
}
