//! Moves each group of tables between two threads: one copies, and the other follows the log for all the rest.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, mpsc};
use std::thread;
use std::time::Instant;

use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{
    Acknowledge, Batch, Context, Edits, Error, Event, Feed, Gauge, JoinedStep, Progress, Reference, Reread, Reshape,
    Result, Shape, Source, Start, Stop, Stream, now_micros,
};

use crate::changes::{Backlog, Emit};
use crate::copy::{Copier, Member};
use crate::follow::Follower;
use crate::range::changed;
use crate::reread::Rereader;
use crate::{Changes, CopySettings, End, Point, Range, RangeReader, Server, Table, Tracked, group, joined};

pub struct DatabaseSource<S: Server> {
    server: Arc<RwLock<S>>,
    copy: CopySettings,
    /// Whether to stop on catching up.
    once: bool,
    tables: Vec<Table>,
    /// For the next run, if it was marked ahead of that.
    backlog: Option<Backlog<S::Point>>,
}

impl<S: Server> DatabaseSource<S> {
    pub fn new(server: S, copy: CopySettings, once: bool) -> Self {
        Self { server: Arc::new(server.into()), copy, once, tables: Vec::new(), backlog: None }
    }

    fn server(&self) -> RwLockReadGuard<'_, S> {
        self.server.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn backlog_now(&self, stop: &Stop) -> Result<Backlog<S::Point>> {
        Ok(Backlog { end: self.server().now(stop)?, micros: now_micros(), measured: Instant::now() })
    }

    /// `None` for each table of a group that needs a first copy.
    fn resume(&self, group: std::ops::Range<usize>, starts: &[Start]) -> Result<Vec<Option<Tracked<S::Point>>>> {
        let mut resumed: Vec<Option<Tracked<S::Point>>> = Vec::new();
        for at in group {
            let table = &self.tables[at];
            let stored = starts[at].progress.as_ref().filter(|_| !matches!(resumed.first(), Some(None)));
            let mut tracked = stored.map_or(Ok(None), |stored| Tracked::resume(at, table, stored)).within(table)?;
            if let (Some(tracked), Some(stored), Some(columns)) = (&mut tracked, stored, &starts[at].sends_all_again) {
                tracked.owe_all_for(columns, !Tracked::<S::Point>::edits(table, stored)?.is_empty());
            }
            if let Some(Some(leader)) = resumed.first() {
                check_mirror(leader, table, tracked.as_ref())?;
            }
            resumed.push(tracked);
        }
        Ok(resumed)
    }

    fn capture(
        &self,
        mut following: Vec<Tracked<S::Point>>,
        mut waiting: Vec<Vec<Member<S::Point>>>,
        backlog: &Backlog<S::Point>,
        emit: Emit<'_>,
        stop: &Stop,
    ) -> Result<()> {
        let copy_stop = stop.child();
        let finished = AtomicUsize::new(0);
        let server = &*self.server();
        let copier = Copier { server, settings: self.copy, emit, stop: &copy_stop };
        thread::scope(|scope| {
            let (jobs, queue) = mpsc::channel();
            let (results, copied) = mpsc::channel();
            let finished = &finished;
            let copier = &copier;
            let copying = scope.spawn(move || {
                for job in queue {
                    let copied = copier.stop.check().and_then(|()| copier.run(job));
                    let has_failed = copied.is_err();
                    finished.fetch_add(1, Ordering::SeqCst);
                    if results.send(copied).is_err() || has_failed {
                        return;
                    }
                }
            });
            let mut sent = 0;
            let mut received = 0;
            let mut alternate = || loop {
                while let Some(due) = group::due_for_copy(&following) {
                    waiting.push(following.drain(due).map(|tracked| Member::Tracked(tracked.into())).collect());
                }
                sent += waiting.len();
                // A copier that has ended has left its error among the results.
                waiting.drain(..).for_each(|job| drop(jobs.send(job)));
                let has_result = || finished.load(Ordering::SeqCst) > received || copying.is_finished();
                // A run that is to end has no hurry, and reads the log once.
                if has_result() || following.is_empty() || (self.once && received < sent) {
                    following.extend(copied.recv().map_err(|_| Error::failed("the copy ended early"))??);
                    received += 1;
                    continue;
                }
                // Taken after the copies, so that the replay covers whatever changed under them.
                let until = self.once.then(|| server.now(stop)).transpose()?;
                let Some(mut changes) = Changes::new(&mut following, emit) else { continue };
                changes.backlog = Some(backlog);
                if Follower::new(server, changes, until, &has_result, stop).run()? || stop.is_raised() {
                    return Ok(());
                }
            };
            let outcome = alternate();
            copy_stop.raise();
            outcome
        })
    }
}

impl<S: Server + 'static> Source for DatabaseSource<S> {
    fn add_table(&mut self, settings: &SourceTable) -> Result<Stream> {
        let (table, warnings) = self.server.write().unwrap_or_else(PoisonError::into_inner).describe(settings)?;
        let shape = Shape::Rows(table.schema_of(table.kept())?);
        let primary_key = table.key.clone();
        self.tables.push(table);
        Ok(Stream { shape, primary_key, has_changes: true, endless: true, replayable: true, warnings })
    }

    fn run(&mut self, starts: &[Start], feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        let groups = group::ranges(self.tables.iter());
        let mut resumed = Vec::new();
        for group in &groups {
            resumed.extend(self.resume(group.clone(), starts)?);
        }
        let held = resumed.iter().map(|tracked| tracked.as_ref().map(|tracked| &tracked.held));
        let held = Vec::from_iter(self.tables.iter().zip(held));
        self.server.write().unwrap_or_else(PoisonError::into_inner).prepare(&held, stop)?;
        let backlog = self.backlog.take().map_or_else(|| self.backlog_now(stop), Ok)?;

        for tracked in resumed.iter().flatten() {
            feed.send(tracked.number, Event::Reshape(Reshape::to(tracked.schema.clone())))?;
        }
        let mut following = Vec::new();
        let mut waiting = Vec::new();
        for group in groups {
            if resumed[group.clone()].iter().all(Option::is_some) {
                following.extend(group.filter_map(|at| resumed[at].take()));
            } else {
                let member = |at: usize| match resumed[at].take() {
                    Some(tracked) => Member::Tracked(tracked.into()),
                    None => Member::Uncopied(at, self.tables[at].clone().into()),
                };
                waiting.push(group.map(member).collect());
            }
        }
        let feed = Mutex::new(feed);
        self.capture(
            following,
            waiting,
            &backlog,
            &|table, event| feed.lock().unwrap_or_else(PoisonError::into_inner).send(table, event),
            stop,
        )
    }

    fn mark_backlog(&mut self, stop: &Stop) -> Result<()> {
        self.backlog = Some(self.backlog_now(stop)?);
        Ok(())
    }

    fn scan(&mut self, number: usize, _: WriteMode, feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        let table = &self.tables[number];
        let schema = &table.schema_of(table.kept())?;
        let (_, mut reader) = self.server().reader(table, stop)?;
        let range = Range { table, schema, order: &[], after: None, end: End::OfTable, among: &[] };
        let read = reader.read(&range, &mut |rows| match rows.schema_ref() == schema {
            true => stop.check().and_then(|()| feed.send(number, Event::Changes(Batch::inserts(rows)))),
            false => Err(changed()),
        });
        read.map(drop).within(table)
    }

    fn estimate_rows(&mut self, table: usize, stop: &Stop) -> Option<u64> {
        self.server().estimate_rows(&self.tables[table], stop)
    }

    fn retained_log(&self) -> Option<Gauge> {
        self.server().retained_log()
    }

    fn acknowledger(&mut self) -> Result<Option<Acknowledge>> {
        Ok(self.server().acknowledger())
    }

    fn edits(&self, table: usize, held: &Progress) -> Result<Edits> {
        Tracked::<S::Point>::edits(&self.tables[table], held).within(&self.tables[table])
    }

    fn as_reference(&self, table: usize, stop: &Stop) -> Result<Option<Box<dyn Reference>>> {
        let server = self.server();
        Ok(Some(server.query(&joined::select_all(&*server, &self.tables[table], stop)?, stop)))
    }

    fn joined(&self, table: usize, steps: &[JoinedStep], stop: &Stop) -> Result<Option<Box<dyn Reference>>> {
        let server = self.server();
        Ok(joined::statement(&*server, &self.tables, table, steps, stop)?.map(|sql| server.query(&sql, stop)))
    }

    fn rereader(&self, table: usize) -> Option<Box<dyn Reread>> {
        Some(Box::new(Rereader { server: self.server.clone(), table: self.tables.get(table)?.clone() }))
    }
}

fn check_mirror<P: Point>(leader: &Tracked<P>, table: &Table, mirror: Option<&Tracked<P>>) -> Result<()> {
    match mirror {
        None => {
            tracing::info!(%table, "{table}: its mirror is missing, so its history begins with the table as it is now")
        }
        Some(mirror) if table.settings.keeps_history && !mirror.is_ahead && !leader.held.covers(&mirror.held) => {
            let message =
                format!("{table}: its mirror is newer than the target of {}, as after a rollback", leader.table);
            return Err(Error::failed(message).with_help(
                "roll the mirror back at least as far, or drop it to have the changes since joined to the table as it is now",
            ));
        }
        Some(_) => {}
    }
    Ok(())
}
