//! A database as the engine sees it.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Instant;

use tenon_core::catalog::Catalog;
use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{
    Acknowledge, Edits, Error, Event, Feed, Gauge, JoinedStep, Progress, Recall, Reference, Reread, Reshape, Result,
    Shape, Source, Start, Stop, Stream, now_micros,
};

use crate::capture::Capture;
use crate::cascade::Cascades;
use crate::changes::Backlog;
use crate::copy::Member;
use crate::live::Live;
use crate::present::Present;
use crate::range::changed;
use crate::reread::Rereader;
use crate::{Blame, CopySettings, End, Point, Range, RangeReader, Server, Table, Tracked, group, held_point, joined};

pub struct DatabaseSource<S: Server> {
    server: Arc<RwLock<S>>,
    copy: CopySettings,
    /// Whether to stop on catching up.
    once: bool,
    tables: Vec<Table>,
    /// For the next run, if it was marked ahead of that.
    backlog: Option<Backlog<S::Point>>,
    cascades: Cascades<S::Point>,
    /// Whether its targets keep positions.
    is_resumable: bool,
}

impl<S: Server> DatabaseSource<S> {
    pub fn new(server: S, copy: CopySettings, once: bool) -> Self {
        let server = Arc::new(server.into());
        Self {
            server,
            copy,
            once,
            tables: Vec::new(),
            backlog: None,
            cascades: Cascades::default(),
            is_resumable: true,
        }
    }

    fn server(&self) -> RwLockReadGuard<'_, S> {
        self.server.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn server_mut(&self) -> RwLockWriteGuard<'_, S> {
        self.server.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn backlog_now(&self, stop: &Stop) -> Result<Backlog<S::Point>> {
        Ok(Backlog { end: self.server().now(stop)?, micros: now_micros(), measured: Instant::now() })
    }

    /// If the leader is to be copied, so are all.
    fn resume(&self, group: std::ops::Range<usize>, starts: &[Start]) -> Result<Vec<Member<S::Point>>> {
        let mut members: Vec<Member<S::Point>> = Vec::new();
        for at in group {
            let table = &self.tables[at];
            let is_outgrown = table.is_outgrown() || starts[at].is_outgrown;
            let leader = members.first().map(Member::tracked);
            let stored = starts[at].progress.as_ref().filter(|_| !is_outgrown && !matches!(leader, Some(None)));
            let tracked = stored.map_or(Ok(None), |stored| Tracked::resume(at, table, stored)).blame(table)?;
            let member = match tracked.zip(stored) {
                None if is_outgrown => Member::Outgrown(at, table.clone().into()),
                None => Member::Uncopied(at, table.clone().into()),
                Some((tracked, stored)) if tracked.has_outgrown(stored)? => Member::Outgrown(at, table.clone().into()),
                Some((mut tracked, stored)) => {
                    if let Some(columns) = &starts[at].sends_all_again {
                        tracked.owe_all_for(columns, !Tracked::<S::Point>::edits(table, stored)?.is_empty());
                    }
                    Member::Tracked(tracked.into())
                }
            };
            if let Some(Some(leader)) = leader {
                check_mirror(leader, table, member.tracked())?;
            }
            members.push(member);
        }
        Ok(members)
    }
}

impl<S: Server + 'static> Source for DatabaseSource<S> {
    fn add_table(&mut self, settings: &SourceTable) -> Result<Stream> {
        let (table, warnings) = self.server_mut().describe(settings)?;
        let shape = Shape::Rows(table.schema_of(table.kept())?);
        let primary_key = table.key.clone();
        self.tables.push(table);
        Ok(Stream {
            shape,
            primary_key,
            has_changes: true,
            endless: true,
            replayable: true,
            gains_columns: false,
            retention: None,
            warnings,
        })
    }

    fn keep_tables(&mut self, ascending: &[usize]) {
        self.tables = ascending.iter().map(|&number| self.tables[number].clone()).collect();
        self.cascades = Cascades::default();
    }

    fn hold_log_for(&mut self, paused: &[Option<Progress>]) {
        let point = |held: &Option<Progress>| held_point(held.as_ref()?).ok()?;
        self.server_mut().hold_log_for(paused.iter().map(point).collect());
    }

    fn run(&mut self, starts: &[Start], feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        self.is_resumable = starts.iter().any(|start| start.progress.is_some());
        let groups = group::ranges(self.tables.iter()).into_iter().map(|group| self.resume(group, starts));
        let mut groups = groups.collect::<Result<Vec<_>>>()?;
        let held = groups.iter_mut().flatten().map(Member::tracked_mut);
        self.server_mut().prepare(&mut Vec::from_iter(self.tables.iter().zip(held)), stop)?;
        let backlog = self.backlog.take().map_or_else(|| self.backlog_now(stop), Ok)?;

        for tracked in groups.iter().flatten().filter_map(Member::tracked) {
            feed.send(tracked.number, Event::Reshape(Reshape::to(tracked.schema.clone())))?;
        }
        let (following, waiting): (Vec<_>, _) =
            groups.into_iter().partition(|group| group.iter().all(|member| member.tracked().is_some()));
        let following = following.iter().flatten().filter_map(|member| member.tracked().cloned()).collect();
        let mut cascades = std::mem::take(&mut self.cascades);
        let Self { copy: settings, once, .. } = *self;
        let backlog = &backlog;
        let outcome = Capture {
            server: &*self.server(),
            settings,
            once,
            backlog,
            cascades: &mut cascades,
            following,
            waiting,
            stop,
        }
        .run(feed);
        // Their indexes are ahead of what the targets have committed.
        (0..self.tables.len()).for_each(|number| cascades.forget(number));
        self.cascades = cascades;
        outcome
    }

    fn check(&mut self, is_held: bool, stop: &Stop) -> Result<Vec<Error>> {
        let upserts = self.tables.iter().filter(|table| S::HIDES_CASCADES && table.mode == WriteMode::Upsert);
        let problems = upserts.filter_map(|table| {
            Live::new(&*self.server(), stop)
                .graph(table)
                .blame(table)
                .err()
                .map(|error| error.at(table.settings.name.span))
        });
        let problems = Vec::from_iter(problems);
        let advice = self.server_mut().check(is_held, stop).map_err(|error| error.and(problems.clone()))?;
        Error::all(problems).map(|()| advice)
    }

    fn recall(&mut self, number: usize, recall: Recall<'_>, stop: &Stop) -> Result<()> {
        // If it cannot be resumed, the run says why.
        let tracked = Tracked::resume(number, &self.tables[number], recall.held).ok().flatten();
        let Some(tracked) = tracked.filter(|_| S::HIDES_CASCADES) else { return Ok(()) };
        let mut server = self.server.write().unwrap_or_else(PoisonError::into_inner);
        let outcome = self.cascades.recall(tracked, recall, &Live::new(&*server, stop));
        // The last attempt's server may be gone for good.
        outcome.inspect_err(|_| server.start_afresh())
    }

    fn close(&mut self) -> Option<String> {
        self.server_mut().close(self.is_resumable)
    }

    fn mark_backlog(&mut self, stop: &Stop) -> Result<()> {
        self.backlog = Some(self.backlog_now(stop)?);
        Ok(())
    }

    fn scan(&mut self, number: usize, _: WriteMode, feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        let table = &self.tables[number];
        let schema = &table.schema_of(table.kept())?;
        let (_, mut reader) = self.server().reader(table, stop)?;
        let range = Range { table, schema, order: &[], after: None, end: End::OfTable, among: &[], between: None };
        let read = reader.read(&range, &mut |rows, unfit| match rows.schema_ref() == schema {
            true => stop.check().and_then(|()| unfit.send(table, rows, |_| (), |event| feed.send(number, event))),
            false => Err(changed()),
        });
        read.map(drop).blame(table)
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
        Tracked::<S::Point>::edits(&self.tables[table], held).blame(&self.tables[table])
    }

    fn as_reference(&self, table: usize, stop: &Stop) -> Result<Option<Box<dyn Reference>>> {
        let server = self.server();
        Ok(Some(server.query(&joined::select_all(&*server, &self.tables[table], stop)?, stop)))
    }

    fn joined(&self, table: usize, steps: &[JoinedStep], stop: &Stop) -> Result<Option<Box<dyn Reference>>> {
        let server = self.server();
        Ok(joined::statement(&*server, &self.tables, table, steps, stop)?.map(|sql| server.query(&sql, stop)))
    }

    fn catalog(&self, stop: &Stop) -> Result<Option<Box<dyn Catalog>>> {
        self.server().catalog(stop).map(Some)
    }

    fn answer(&self, tables: &[usize], sql: &str, stop: &Stop) -> Option<Box<dyn Reference>> {
        tables.iter().all(|&at| joined::is_read_alike::<S>(&self.tables[at])).then(|| self.server().query(sql, stop))
    }

    fn rereader(&self, table: usize) -> Option<Box<dyn Reread>> {
        Some(Box::new(Rereader { server: self.server.clone(), table: self.tables.get(table)?.clone() }))
    }
}

fn check_mirror<P: Point>(leader: &Tracked<P>, table: &Table, mirror: Option<&Tracked<P>>) -> Result<()> {
    match mirror {
        None => {
            tracing::info!(%table, "{table}: its mirror is missing or outdated, and is filled from the table as it is now")
        }
        Some(mirror) if table.settings.keeps_history && !mirror.is_ahead && !leader.held.covers(&mirror.held) => {
            let message = format!("its mirror is newer than the target of {}, as after a rollback", leader.table);
            return Err(Error::failed(message).blame(table).with_help(
                "roll the mirror back at least as far, or drop it to have the changes since joined to the table as it is now",
            ));
        }
        Some(_) => {}
    }
    Ok(())
}
