//! Moves each table between two threads: one copies, and the other follows the log for all the rest.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use tenon_core::settings::{CopySettings, SourceTable};
use tenon_core::{Acknowledge, Context, Error, Event, Feed, Reshape, Result, Shape, Source, Start, Stop, Stream};

use crate::changes::Emit;
use crate::copy::{Copier, Job};
use crate::{Changes, Follower, Server, Table, Tracked};

pub struct DatabaseSource<S> {
    server: S,
    copy: CopySettings,
    /// Whether to stop on catching up.
    once: bool,
    tables: Vec<Table>,
}

impl<S: Server> DatabaseSource<S> {
    pub fn new(server: S, copy: CopySettings, once: bool) -> Self {
        Self { server, copy, once, tables: Vec::new() }
    }

    fn capture(
        &self,
        mut following: Vec<Tracked<S::Point>>,
        first: Vec<usize>,
        emit: Emit<'_>,
        stop: &Stop,
    ) -> Result<()> {
        let (copy_stop, finished) = (stop.child(), AtomicUsize::new(0));
        let copier = Copier { server: &self.server, settings: self.copy, emit, stop: &copy_stop };
        thread::scope(|scope| {
            let ((jobs, queue), (results, copied)) = (mpsc::channel(), mpsc::channel());
            let (finished, copier) = (&finished, &copier);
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
            let mut waiting =
                Vec::from_iter(first.into_iter().map(|at| Job::First(at, self.tables[at].clone().into())));
            let (mut sent, mut received) = (0, 0);
            let mut alternate = || loop {
                waiting.extend(
                    following.extract_if(.., |tracked| tracked.is_ready_to_copy()).map(|owed| Job::Owed(owed.into())),
                );
                sent += waiting.len();
                // A copier that has ended has left its error among the results.
                waiting.drain(..).for_each(|job| drop(jobs.send(job)));
                let has_result = || finished.load(Ordering::SeqCst) > received || copying.is_finished();
                // A run that is to end has no hurry, and reads the log once.
                if has_result() || following.is_empty() || (self.once && received < sent) {
                    following.push(copied.recv().map_err(|_| Error::failed("the copy ended early"))??);
                    received += 1;
                    continue;
                }
                // Taken after the copies, so that the replay covers whatever changed under them.
                let until = self.once.then(|| self.server.now(stop)).transpose()?;
                let Some(changes) = Changes::new(&mut following, emit) else { continue };
                if Follower::new(&self.server, changes, until, &has_result, stop).run()? || stop.is_raised() {
                    return Ok(());
                }
            };
            let outcome = alternate();
            copy_stop.raise();
            outcome
        })
    }
}

impl<S: Server> Source for DatabaseSource<S> {
    fn add_table(&mut self, settings: &SourceTable) -> Result<Stream> {
        let (table, warnings) = self.server.describe(settings)?;
        let shape = Shape::Rows(table.schema_of(table.kept())?);
        let primary_key = table.key.clone();
        self.tables.push(table);
        Ok(Stream { shape, primary_key, has_changes: true, endless: true, replayable: true, warnings })
    }

    fn run(&mut self, starts: &[Start], feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        let resumed = self.tables.iter().zip(starts).enumerate().map(|(number, (table, start))| {
            start.progress.as_ref().map_or(Ok(None), |stored| Tracked::resume(number, table, stored)).within(table)
        });
        let resumed = resumed.collect::<Result<Vec<Option<Tracked<S::Point>>>>>()?;
        let held = resumed.iter().map(|tracked| tracked.as_ref().map(|tracked| &tracked.held));
        self.server.prepare(&Vec::from_iter(self.tables.iter().zip(held)), stop)?;

        let first = (0..resumed.len()).filter(|&at| resumed[at].is_none()).collect();
        let following = Vec::from_iter(resumed.into_iter().flatten());
        for tracked in &following {
            feed.send(tracked.number, Event::Reshape(Reshape::to(tracked.schema.clone())))?;
        }
        let feed = Mutex::new(feed);
        self.capture(
            following,
            first,
            &|table, event| feed.lock().unwrap_or_else(PoisonError::into_inner).send(table, event),
            stop,
        )
    }

    fn acknowledger(&mut self) -> Result<Option<Acknowledge>> {
        Ok(self.server.acknowledger())
    }
}
