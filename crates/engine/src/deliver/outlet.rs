//! One target during an attempt: what it has been given, and what it has committed.

use std::time::{Duration, Instant};

use tenon_core::{
    BadRecord, Batch, Boundary, Change, Commit, Count, Effort, Error, Message, Progress, Result, Stop, TargetPlan,
    Writer, counted, declared,
};
use tenon_plan::Chain;

use super::keeper::Keeper;
use super::pace::Pace;
use super::unchanged::Incomplete;
use crate::message::Note;
use crate::reference::Feeder;
use crate::rejects::Rejects;
use crate::repair::{Filters, Repairer};
use crate::status::{Counts, Meter, TargetStatus};

const LOG_INTERVAL: Duration = Duration::from_secs(1);

pub struct TableOutlets<'a> {
    pub main: Outlet<'a>,
    pub mirrors: Vec<Outlet<'a>>,
}

impl<'a> TableOutlets<'a> {
    pub fn get(&mut self, mirror: Option<usize>) -> &mut Outlet<'a> {
        mirror.map_or(&mut self.main, |mirror| &mut self.mirrors[mirror])
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Outlet<'a>> {
        [&mut self.main].into_iter().chain(&mut self.mirrors)
    }
}

pub struct Outlet<'a> {
    pub writer: Box<dyn Writer + 'a>,
    pub plan: &'a TargetPlan,
    /// Its table's id, and the source's number for that.
    pub id: &'a str,
    pub number: usize,
    meter: &'a Meter<TargetStatus>,
    /// Set if it is a mirror.
    pub feeder: Option<&'a Feeder>,
    pub repairer: Option<&'a mut Repairer>,
    pub keeper: Keeper,
    pub incomplete: Incomplete,
    /// Set while everything written lies before a checkpoint.
    pub checkpoint: Option<Progress>,
    is_committed: bool,
    pub has_changes: bool,
    /// Whether the target has no position yet. Its first is stored at once, since "latest" moves on.
    pub is_new: bool,
    uncommitted: Counts,
    /// Changes committed since the last line of the log, and when that was.
    unlogged: u64,
    last_log: Option<Instant>,
    pub last_commit: Instant,
    commit_time: Duration,
    repair_time: Duration,
}

impl<'a> Outlet<'a> {
    pub fn new(
        writer: Box<dyn Writer + 'a>,
        plan: &'a TargetPlan,
        (id, number): (&'a str, usize),
        meter: &'a Meter<TargetStatus>,
        keeper: Keeper,
    ) -> Self {
        Self {
            writer,
            plan,
            id,
            number,
            meter,
            feeder: None,
            repairer: None,
            keeper,
            incomplete: Incomplete::default(),
            checkpoint: None,
            is_committed: true,
            has_changes: false,
            is_new: true,
            uncommitted: Counts::default(),
            unlogged: 0,
            last_log: None,
            last_commit: Instant::now(),
            commit_time: Duration::ZERO,
            repair_time: Duration::ZERO,
        }
    }

    pub fn carry_on(&mut self, held: &Progress) {
        self.is_new = false;
        // A source whose columns change has yet to say which it had there.
        self.checkpoint = self.plan.contract.table.is_none().then(|| held.clone());
    }

    /// The writer, for something that no checkpoint covers yet.
    fn changing(&mut self) -> &mut (dyn Writer + 'a) {
        self.checkpoint = None;
        self.has_changes = true;
        self.writer.as_mut()
    }

    pub fn write(&mut self, change: Change<'_>) -> Result<()> {
        self.changing().write(change)
    }

    pub fn publish(&mut self, message: &Message) -> Result<()> {
        declared(self.changing().as_publish())?.publish(message)
    }

    pub fn write_batch(&mut self, batch: &Batch, counts: &Counts, messages: &[Message]) -> Result<()> {
        self.uncommitted.add(counts);
        self.meter.with(|target| {
            target.joined.add(counts);
            target.uncommitted = self.uncommitted.read;
        });
        if let Some(repairer) = &mut self.repairer {
            repairer.is_blank = false;
        }
        messages.iter().try_for_each(|message| self.publish(message))?;
        let is_put_off = batch.is_empty() || self.incomplete.holds(batch);
        let writer = self.changing();
        if is_put_off { Ok(()) } else { writer.write(Change::Rows(batch)) }
    }

    /// Writes the batches that wait for old values. Returns the updates that have none.
    pub fn write_incomplete(&mut self) -> Result<Vec<BadRecord>> {
        if self.incomplete.is_empty() {
            return Ok(Vec::new());
        }
        let target = declared(self.writer.as_revisit())?;
        let (batches, orphans) = std::mem::take(&mut self.incomplete).fill(target, &self.plan.contract.primary_key)?;
        batches.iter().try_for_each(|batch| self.writer.write(Change::Rows(batch))).map(|()| orphans)
    }

    /// Takes back the count of a row that was given to the writer, and has turned out to be a bad record.
    pub fn uncount(&mut self) {
        self.uncommitted.refused += 1;
    }

    pub fn note(&mut self, note: Note) -> Result<()> {
        if let Note::Reshaped(chain) = &note {
            self.keeper.chain = Some(Chain::clone(chain));
        }
        self.repairer.as_mut().map_or(Ok(()), |repairer| repairer.take(note))
    }

    /// An edit moves no position, so it leaves the target at any checkpoint that it stood at.
    pub fn edit(&mut self, stop: &Stop) -> Result<()> {
        if self.keeper.edit(self.writer.as_mut(), self.plan, stop)? {
            self.has_changes = true;
            self.is_committed = false;
        }
        Ok(())
    }

    pub fn read_landed(&mut self, stop: &Stop) -> Result<()> {
        if self.uncommitted.read > 0 {
            return Err(Error::transient("a snapshot began before the changes ahead of it were committed"));
        }
        self.keeper.read_landed(self.writer.as_mut(), self.plan, stop)
    }

    pub fn set_aside(&mut self, record: BadRecord, rejects: &Rejects) -> Result<()> {
        match &rejects.topic_in_transaction {
            Some(topic) => self.publish(&record.to_message(topic))?,
            None => rejects.set_aside(record)?,
        }
        self.plan.counter.add(Count::BadRecords, 1);
        Ok(())
    }

    /// Takes rows that have not been joined, since that depends on what the target had for them. Returns the bad ones.
    pub fn write_recopied(&mut self, batch: Batch, mut counts: Counts, stop: &Stop) -> Result<Vec<BadRecord>> {
        let (batch, outcomes) = self.keeper.rejoin(batch, stop)?;
        counts.tallies = outcomes.iter().map(|outcome| outcome.tally).collect();
        self.write_batch(&batch, &counts, &[])?;
        let dropped = Filters::of(declared(self.keeper.chain.as_ref())?).dropped_keys(0, &batch, &outcomes)?;
        dropped.map_or(Ok(()), |keys| self.note(Note::Dropped(keys)))?;
        Ok(outcomes.into_iter().flat_map(|outcome| outcome.rejected).map(|(_, record)| record).collect())
    }

    pub fn reach(&mut self, checkpoint: Progress) {
        self.keeper.reach(&checkpoint);
        self.checkpoint = Some(checkpoint);
        self.is_committed = false;
    }

    pub fn is_settled(&self) -> bool {
        self.is_committed
            && self.checkpoint.is_some()
            && !self.repairer.as_ref().is_some_and(|repairer| repairer.leaves_keys_to_the_log())
    }

    /// How long after the last commit the next is due, if one could be made.
    pub fn wait(&self, Pace { interval, quiet_interval, .. }: Pace) -> Option<Duration> {
        let checkpoint = self.checkpoint.as_ref()?;
        match self {
            _ if self.repairer.as_ref().is_some_and(|repairer| repairer.is_due(checkpoint)) => Some(interval),
            Self { is_committed: true, .. } => None,
            Self { has_changes: true, feeder: None, .. } => Some(interval),
            Self { has_changes: true, .. } | Self { is_new: true, .. } => Some(Duration::ZERO),
            _ => Some(quiet_interval),
        }
    }

    /// Comes just before a commit, and leaves the target at its checkpoint unless it fails.
    pub fn repair(&mut self, rejects: &Rejects, stop: &Stop) -> Result<()> {
        let Some(progress) = self.checkpoint.take() else { return Ok(()) };
        self.edit(stop)?;
        let started = Instant::now();
        let repair = |repairer: &mut &mut Repairer| repairer.run(self.writer.as_mut(), &progress, stop);
        for record in self.repairer.as_mut().map(repair).transpose()?.unwrap_or_default() {
            self.set_aside(record, rejects)?;
        }
        self.repair_time = started.elapsed();
        self.checkpoint = Some(progress);
        Ok(())
    }

    /// Returns the progress that it has stored, unless the writer holds that back.
    pub fn commit(&mut self, stop: &Stop) -> Result<Option<&Progress>> {
        let Some(progress) = self.checkpoint.take() else { return Ok(None) };
        self.edit(stop)?;
        let name = &self.plan.name;
        let started = Instant::now();
        let unrepaired = self.repairer.as_ref().is_some_and(|repairer| repairer.has_to_be_remembered());
        let stored = Progress { columns: self.keeper.origins(), unrepaired, ..progress.clone() };
        let answer = self.writer.commit(Boundary::Checkpoint(&stored))?;
        tracing::debug!(target = name, read = self.uncommitted.read, ?answer, "offered a commit");
        if answer != Commit::Stored {
            return Ok(None);
        }
        self.commit_time = started.elapsed() + std::mem::take(&mut self.repair_time);
        self.meter.with(|target| {
            target.commits += 1;
            target.is_copy_resumable = target.copy.is_some() && progress.bookmark.is_copying();
            target.commit_time += self.commit_time;
        });
        self.record_commit();
        if let Some(rows @ 1..) = self.repairer.as_mut().map(|repairer| repairer.committed(&progress)) {
            let seconds = self.commit_time.as_secs_f64();
            tracing::info!(
                target = name,
                rows,
                seconds,
                "{name}: repaired {} in {:.1?}",
                counted(rows, "row"),
                self.commit_time
            );
            self.plan.counter.add(Count::RepairedRows, rows);
        }
        self.is_committed = true;
        self.has_changes = false;
        self.is_new = false;
        self.last_commit = Instant::now();
        Ok(Some(self.checkpoint.insert(progress)))
    }

    /// Publishes what the writer held back until its source had ended.
    pub fn complete(&mut self) -> Result<()> {
        let started = Instant::now();
        if self.writer.commit(Boundary::End)? == Commit::Stored {
            self.commit_time = started.elapsed();
            self.record_commit();
        }
        Ok(())
    }

    pub fn maintain(&mut self, effort: Effort) -> Result<()> {
        self.writer.as_maintain().map_or(Ok(()), |target| target.maintain(effort))
    }

    fn record_commit(&mut self) {
        let counts = std::mem::take(&mut self.uncommitted);
        self.unlogged += counts.written();
        self.meter.with(|target| {
            target.committed.add(&counts);
            target.backlog.commit(counts.read);
            target.uncommitted = 0;
            target.last_commit = Some(Instant::now());
        });
        self.log_commits();
    }

    /// What is still uncommitted will be read again.
    pub fn close(&mut self) {
        self.meter.with(|target| {
            target.backlog.abandon();
            for step in &mut target.steps {
                step.waiting = 0;
            }
            target.uncommitted = 0;
            target.copy = None;
            target.is_copy_resumable = false;
        });
    }

    pub fn warn_of_uncommitted(&self) {
        if let changes @ 1.. = self.uncommitted.read {
            let name = &self.plan.name;
            tracing::warn!(
                target = name,
                changes,
                "{name}: stopped part way, so its last {changes} changes were not delivered and will be read again"
            );
        }
    }

    pub fn log_commits(&mut self) {
        if self.unlogged > 0 && self.last_log.is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            let name = &self.plan.name;
            let changes = std::mem::take(&mut self.unlogged);
            let seconds = self.commit_time.as_secs_f64();
            tracing::info!(
                target = name,
                changes,
                seconds,
                "{name}: committed {} in {:.1?}",
                counted(changes, "change"),
                self.commit_time
            );
            self.last_log = Some(Instant::now());
        }
    }
}
