//! The copy of a table, and the point at which the log takes over.
//!
//! **Upsert.** Each key range is read in a short transaction of its own, and the log is then replayed from before
//! the first. A row that changed meanwhile is in that replay, whose last word on each key is the true one. A row
//! that did not is the same whenever it was read. So no lock is needed, and a copy can be laid over older rows.
//!
//! **Append.** A replayed change would be a second row, so all readers share one snapshot at an exact point.
//!
//! **Followed tables** are read first, and in one exact snapshot with their leader. Their own replay starts from an
//! earlier point, as for an upsert, and has caught up before the leader's next transaction.
//!
//! Ranges are read in waves, one for each reader. A checkpoint follows a whole wave, so a resumed copy repeats nothing.

use std::thread;
use std::time::Instant;

use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Error, Event, Recopy, Reshape, Result, Stop};

use crate::bookmark::CopyProgress;
use crate::changes::Emit;
use crate::range::changed;
use crate::{Blame, Definition, End, Key, Point, Range, RangeReader, Server, Snapshot, Table, Tracked};

/// How a database's tables are copied.
#[derive(Clone, Copy, Debug)]
pub struct CopySettings {
    pub chunk_rows: u64,
    pub workers: usize,
}

/// A table of a group that goes to the copier.
pub(crate) enum Member<P: Point> {
    Uncopied(usize, Box<Table>),
    /// Its target holds rows that the log cannot bring up to date.
    Outgrown(usize, Box<Table>),
    Tracked(Box<Tracked<P>>),
}

impl<P: Point> Member<P> {
    pub fn number(&self) -> usize {
        match self {
            Self::Uncopied(number, _) | Self::Outgrown(number, _) => *number,
            Self::Tracked(tracked) => tracked.number,
        }
    }

    pub fn tracked(&self) -> Option<&Tracked<P>> {
        if let Self::Tracked(tracked) = self { Some(tracked) } else { None }
    }

    pub fn tracked_mut(&mut self) -> Option<&mut Tracked<P>> {
        if let Self::Tracked(tracked) = self { Some(tracked) } else { None }
    }

    pub fn table(&self) -> &Table {
        match self {
            Self::Uncopied(_, table) | Self::Outgrown(_, table) => table,
            Self::Tracked(tracked) => &tracked.table,
        }
    }
}

/// What a snapshot says of its table.
struct Start<P: Point> {
    point: P,
    landmark: Option<P::Landmark>,
    definition: Definition,
}

type Opened<S> = (Start<<S as Server>::Point>, Vec<<S as Server>::Reader>);

/// The details of every batch of a copy.
struct Marks {
    visible_by: Option<Instant>,
    recopy: Option<Recopy>,
}

pub(crate) struct Copier<'a, S> {
    pub server: &'a S,
    pub settings: CopySettings,
    pub emit: Emit<'a>,
    pub stop: &'a Stop,
}

impl<S> Clone for Copier<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Copier<'_, S> {}

impl<S: Server> Copier<'_, S> {
    /// Copies those of a group that need it. If the leader is uncopied, all must be.
    pub fn run(&self, mut group: Vec<Member<S::Point>>) -> Result<Vec<Tracked<S::Point>>> {
        let leader = group.remove(0);
        if !matches!(leader, Member::Tracked(_)) && !group.is_empty() {
            return self.copy_together(leader, group);
        }
        let followed = group.into_iter().map(|member| self.copy_alone(member)).collect::<Result<Vec<_>>>()?;
        let leader = match leader {
            Member::Tracked(leader) if followed.iter().any(|followed| !followed.held.covers(&leader.held)) => *leader,
            Member::Tracked(leader) if leader.is_ready_to_copy() && !followed.is_empty() => {
                // Its target is read back for the copy, and cannot commit until this follows its mirrors' events.
                (self.emit)(leader.number, leader.checkpoint()?)?;
                self.copy_alone(Member::Tracked(leader))?
            }
            leader => self.copy_alone(leader)?,
        };
        Ok([leader].into_iter().chain(followed).collect())
    }

    fn copy_alone(&self, member: Member<S::Point>) -> Result<Tracked<S::Point>> {
        let member = match member {
            Member::Tracked(tracked) if tracked.is_outdated() => {
                let owed = tracked.copy.clone().unwrap_or_default();
                let table = tracked.table.clone();
                if let Some(only) = owed.only {
                    return self.copy_columns(*tracked, only).blame(&table);
                }
                if !owed.waits {
                    tracing::warn!(%table, "{table}: its rows were replaced in a way that the log does not show, so the changes that are waiting will see it as it is now");
                }
                Member::Uncopied(tracked.number, table.into())
            }
            Member::Tracked(tracked) if !tracked.is_ready_to_copy() => return Ok(*tracked),
            member => member,
        };
        let table = member.table().clone();
        let workers = if table.is_followed() { 1 } else { self.settings.workers };
        let (start, mut readers) = self.snapshot(&table, &[], workers)?;
        self.copy(member, start, &mut readers, Instant::now()).blame(&table).inspect(|_| self.give_back(readers))
    }

    /// The rows have been sent, so a connection that fails here is only not used again.
    fn give_back(&self, readers: Vec<S::Reader>) {
        for mut reader in readers {
            if reader.release().is_ok() {
                self.server.give_back(reader);
            }
        }
    }

    fn snapshot(&self, table: &Table, beside: &[&Table], readers: usize) -> Result<Opened<S>> {
        let Snapshot { point, landmark, definition, readers } =
            self.server.snapshot(table, beside, readers, self.stop).blame(table)?;
        table.check(&definition).blame(table)?;
        Ok((Start { point, landmark, definition }, readers))
    }

    /// Lays some columns of a followed table, as they are now, over its rows as they are at its position.
    fn copy_columns(&self, mut tracked: Tracked<S::Point>, only: Vec<String>) -> Result<Tracked<S::Point>> {
        let table = &tracked.table;
        tracing::info!(%table, "{table}: snapshotting the columns [{}]", only.join(", "));
        let (definition, mut reader) = self.server.reader(table, self.stop)?;
        let now = Tracked::new(tracked.number, table.clone(), tracked.held.clone(), definition)?;
        check_has_columns(&now)?;
        let range =
            Range { table, schema: &now.schema, order: &[], after: None, end: End::OfTable, among: &[], between: None };
        self.read(
            tracked.number,
            &mut reader,
            &range,
            &Marks { visible_by: None, recopy: Some(Recopy::Columns(only.into())) },
        )?;
        tracked.copy = None;
        (self.emit)(tracked.number, tracked.checkpoint()?).map(|()| tracked)
    }

    fn copy_together(
        &self,
        leader: Member<S::Point>,
        followed: Vec<Member<S::Point>>,
    ) -> Result<Vec<Tracked<S::Point>>> {
        let table = leader.table().clone();
        let beside = Vec::from_iter(followed.iter().map(|member| member.table().clone()));
        let starts = beside.iter().map(|table| {
            let (start, readers) = self.snapshot(table, &[], 1)?;
            self.give_back(readers);
            Ok(start)
        });
        let starts = starts.collect::<Result<Vec<_>>>()?;
        let (start, mut readers) = self.snapshot(&table, &Vec::from_iter(&beside), self.settings.workers)?;
        let began = Instant::now();
        let mut group = Vec::new();
        for ((member, start), table) in followed.into_iter().zip(starts).zip(&beside) {
            group.push(self.copy(member, start, &mut readers[..1], began).blame(table)?);
        }
        if table.mode == WriteMode::Upsert {
            readers.iter_mut().try_for_each(RangeReader::release).blame(&table)?;
        }
        group.insert(0, self.copy(leader, start, &mut readers, began).blame(&table)?);
        self.give_back(readers);
        Ok(group)
    }

    /// Checks the table against the snapshot, and tells its target what is coming.
    fn begin(&self, member: Member<S::Point>, start: Start<S::Point>) -> Result<Tracked<S::Point>> {
        let Start { point, landmark, definition } = start;
        let is_outgrown = matches!(member, Member::Outgrown(..));
        match member {
            Member::Tracked(tracked) if !point.covers(&tracked.held) => {
                Err(Error::transient("the server does not show yet what its log has sent"))
            }
            Member::Tracked(tracked) if !S::agree(&tracked.definition, &definition) => Err(changed()),
            Member::Tracked(mut tracked) => {
                if tracked.copy.as_ref().is_some_and(|owed| owed.replaces) {
                    (self.emit)(tracked.number, Event::Replace)?;
                    tracked.owes_sweep = false;
                }
                Ok(*tracked)
            }
            Member::Uncopied(number, table) | Member::Outgrown(number, table) => {
                let mut tracked = Tracked::new(number, *table, point, definition)?;
                tracked.landmark = landmark;
                tracked.copy = is_outgrown.then(CopyProgress::default);
                if tracked.table.is_followed() {
                    check_has_columns(&tracked)?;
                }
                if tracked.table.is_followed() || is_outgrown {
                    (self.emit)(number, Event::Replace)?;
                }
                // The target may have been created with the columns that the table had at the start.
                let dropped = tracked.missing_columns().map(str::to_owned).collect();
                (self.emit)(number, Event::Reshape(Reshape { dropped, ..Reshape::to(tracked.schema.clone()) }))
                    .map(|()| tracked)
            }
        }
    }

    fn copy(
        &self,
        member: Member<S::Point>,
        start: Start<S::Point>,
        readers: &mut [S::Reader],
        began: Instant,
    ) -> Result<Tracked<S::Point>> {
        let table = &member.table().clone();
        let sorting = start.definition.order.clone();
        // A followed table is of no use in part, so it is read as one range.
        let order = Vec::from_iter(sorting.iter().filter(|_| !table.is_followed()).map(|(name, _)| name.clone()));
        // A key says how far a copy has come only under the same collation.
        let key =
            Vec::from_iter(sorting.iter().map(|(name, collation)| format!("{name} {collation}").trim_end().to_owned()));
        let mut tracked = self.begin(member, start)?;
        tracked.is_ahead = table.is_followed();
        let owed = tracked.copy.take();
        let how = owed.as_ref().map_or("", |owed| {
            if owed.after.is_empty() { " again (automatic resync)" } else { ", from where it stopped" }
        });
        tracing::info!(%table, "{table}: snapshotting{how}");
        let again = owed.as_ref().is_some_and(|owed| owed.again || owed.after.is_empty());
        // A row that is newer than the snapshot comes again from the log.
        let marks = Marks { visible_by: Some(began), recopy: again.then_some(Recopy::Rows) };

        let columns = owed.as_ref().and_then(|owed| owed.columns.clone());
        let mut after = owed.filter(|owed| owed.key == key && !owed.after.is_empty()).map(|owed| owed.after);
        loop {
            let range = Range {
                table,
                schema: &tracked.schema,
                order: &order,
                after,
                end: End::OfTable,
                among: &[],
                between: None,
            };
            let wave = self.read_wave(tracked.number, range, readers, &marks);
            // A range that failed, or was read under other columns, is tried again once the log has explained why.
            if table.mode == WriteMode::Upsert {
                let now =
                    if wave.is_ok() { readers[0].definition(table) } else { self.server.definition(table, self.stop) };
                if now.as_ref().is_ok_and(|now| now.order != sorting || !S::agree(&tracked.definition, now)) {
                    return Err(changed());
                }
                after = wave.and_then(|last| now.map(|_| last))?;
            } else {
                after = wave?;
            }
            tracked.copy = after.clone().map(|after| CopyProgress {
                key: key.clone(),
                after,
                again,
                columns: columns.clone(),
                ..Default::default()
            });
            if after.is_none() || table.mode == WriteMode::Upsert {
                (self.emit)(tracked.number, tracked.checkpoint()?)?;
            }
            if after.is_none() {
                table.mark_copied();
                tracked.copied_until =
                    (table.mode == WriteMode::Upsert).then(|| self.server.now(self.stop)).transpose()?;
                return Ok(tracked);
            }
        }
    }

    /// Returns the last key, unless the table has ended.
    fn read_wave(
        &self,
        number: usize,
        mut range: Range<'_>,
        readers: &mut [S::Reader],
        marks: &Marks,
    ) -> Result<Option<Key>> {
        let rows = self.settings.chunk_rows;
        let count = readers.len();
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for (at, reader) in readers.iter_mut().enumerate() {
                // The last range finds its own end, so a lone reader scans the table once.
                range.end = match at + 1 == count {
                    _ if range.order.is_empty() => End::OfTable,
                    true => End::AfterRows(rows),
                    false => reader.key_at(&range, rows)?.map_or(End::OfTable, End::At),
                };
                let own = range.clone();
                threads.push(scope.spawn(move || self.read(number, reader, &own, marks)));
                let End::At(key) = &range.end else { break };
                range.after = Some(key.clone());
            }
            let ends = threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok(ends.collect::<Result<Vec<_>>>()?.pop().flatten())
        })
    }

    fn read(&self, number: usize, reader: &mut S::Reader, range: &Range<'_>, marks: &Marks) -> Result<Option<Key>> {
        reader.read(range, &mut |rows, unfit| {
            self.stop.check()?;
            if rows.schema_ref() != range.schema {
                return Err(Error::failed("the server sent other types than its catalog has"));
            }
            let mark = |batch: &mut Batch| {
                batch.details.visible_by = marks.visible_by;
                batch.details.recopy.clone_from(&marks.recopy);
            };
            unfit.send(range.table, rows, mark, |event| (self.emit)(number, event))
        })
    }
}

fn check_has_columns<P: Point>(followed: &Tracked<P>) -> Result<()> {
    followed.missing_columns().next().map_or(Ok(()), |name| {
        Err(Error::failed(format!("`{name}`, which a step takes from it, was dropped or renamed"))
            .with_help("correct the spec, and start again"))
    })
}
