//! Turns rows events into the captured tables' changes, and into word of the tables whose changes cascade to those.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use tenon_core::{Detail, ErrorKind, Op, Result};
use tenon_database::{Blame, Changes, Logged, Unfits, Watched};

use super::event::{Change, mapped_name};
use super::layout::{Image, Layout};
use super::transaction::Transaction;
use super::{Lookups, mariadb};
use crate::Dialect;
use crate::point::{Commit, Offset, Point};
use crate::wire::{Cursor, malformed};

pub struct RowsEvent<'a> {
    pub id: u64,
    pub change: Change,
    pub is_compressed: bool,
    pub body: Cursor<'a>,
}

/// A captured table, or one of those that it watches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Reading {
    at: usize,
    watched: Option<usize>,
}

struct Mapped {
    /// The bytes of the event that it was read from, which nearly always repeat, and the columns that it was read for.
    source: (Vec<u8>, Option<SchemaRef>),
    /// `None` for a watched table whose columns were others than they are today.
    layout: Option<Layout>,
}

pub struct RowReader<'a> {
    dialect: Dialect,
    lookups: &'a dyn Lookups,
    /// What lies behind each id of this transaction.
    table_ids: HashMap<u64, Vec<Reading>>,
    mapped: HashMap<Reading, Mapped>,
    inflated: Vec<u8>,
}

impl<'a> RowReader<'a> {
    pub fn new(dialect: Dialect, lookups: &'a dyn Lookups) -> Self {
        Self { dialect, lookups, table_ids: HashMap::new(), mapped: HashMap::new(), inflated: Vec::new() }
    }

    pub fn end_transaction(&mut self) {
        self.table_ids.clear();
    }

    /// After a change of its columns.
    pub fn forget(&mut self, at: usize) {
        self.mapped.retain(|reading, _| reading.at != at);
    }

    pub fn map(
        &mut self,
        id: u64,
        mut body: Cursor<'_>,
        open: &Transaction,
        changes: &Changes<'_, Point>,
    ) -> Result<()> {
        let (database, name) = mapped_name(&mut body)?;
        let mut readings = Vec::new();
        for at in 0..changes.tables.len() {
            if self.dialect.is_table(&changes.tables[at].table, &database, &name) {
                readings.push(Reading { at, watched: None });
            }
            let is_it = |watched: &Watched<Point>| {
                (watched.is_parent() || changes.watches_all_rows(at))
                    && self.dialect.is_named(&watched.name, &database, &name)
            };
            readings.extend(
                changes.watched(at).iter().position(is_it).map(|watched| Reading { at, watched: Some(watched) }),
            );
        }
        readings.retain(|reading| open.is_wanted_by(&changes.tables[reading.at]));
        for &reading @ Reading { at, watched } in &readings {
            let own = &changes.tables[at];
            let tracked = watched.map_or(Some(own), |watched| changes.watched(at)[watched].tracked.as_ref());
            let schema = tracked.map(|tracked| &tracked.schema);
            let is_known = |Mapped { source, .. }: &Mapped| {
                source.0 == body.0 && source.1.as_ref().map(Arc::as_ptr) == schema.map(Arc::as_ptr)
            };
            if self.mapped.get(&reading).is_some_and(is_known) {
                continue;
            }
            let layout = match tracked.map(|tracked| Layout::new(tracked, body, self.dialect, self.lookups)).transpose()
            {
                Err(error) if error.kind() == ErrorKind::Failed && watched.is_some() => None,
                // If the catalog is as it was, a copy would only come upon the same again.
                Err(error) if error.kind() == ErrorKind::Failed && self.lookups.has_changed(own)? => {
                    return Err(own.table.outgrow(error.message()).blame(&own.table));
                }
                layout => layout.blame(&own.table)?,
            };
            self.mapped.insert(reading, Mapped { source: (body.0.to_vec(), schema.cloned()), layout });
        }
        self.table_ids.insert(id, readings);
        Ok(())
    }

    pub fn has_use_for(&self, id: u64) -> Result<bool> {
        Ok(!self.table_ids.get(&id).ok_or_else(malformed)?.is_empty())
    }

    pub fn read(
        &mut self,
        event: &RowsEvent<'_>,
        open: &Transaction,
        end: &Offset,
        changes: &mut Changes<'_, Point>,
    ) -> Result<()> {
        let RowsEvent { id, change, is_compressed, .. } = *event;
        let commit = || Commit { id: open.id.clone(), micros: open.time, offset: end.clone() };
        for reading @ &Reading { at, watched } in self.table_ids.get(&id).ok_or_else(malformed)? {
            if watched.is_some() && change == Change::Insert && !changes.watches_all_rows(at) {
                continue;
            }
            let mut body = event.body;
            let layout = self.mapped.get_mut(reading).ok_or_else(malformed)?.layout.as_mut();
            let layout = layout.map(|layout| layout.check_whole_rows(&mut body, change).map(|()| layout));
            let mut decode = |layout: Result<&mut Layout>| {
                let layout = layout?;
                let rows = if is_compressed { Cursor(mariadb::inflate(body.0, &mut self.inflated)?) } else { body };
                match watched {
                    None => push_rows(layout, change, rows, open, at, changes),
                    Some(watched) => watch_rows(layout, change, rows, (at, watched), &commit, changes),
                }
            };
            match layout.filter(|layout| layout.is_ok() || watched.is_none()) {
                Some(layout) => decode(layout).blame(&changes.tables[at].table)?,
                None => changes.lose_track(at, &commit()),
            }
        }
        Ok(())
    }
}

fn push_rows(
    layout: &mut Layout,
    change: Change,
    body: Cursor<'_>,
    open: &Transaction,
    at: usize,
    changes: &mut Changes<'_, Point>,
) -> Result<()> {
    let position = if changes.tables[at].table.reports(Detail::Position) { open.id.to_string() } else { String::new() };
    let logged = Logged { micros: open.time, position: &position };
    layout.each_row(change, body, |layout, first, second| {
        let rows: &[(Op, &Image<'_>)] = match second {
            None => &[(if change == Change::Insert { Op::Insert } else { Op::Delete }, first)],
            Some(second) if first.differs_in(second, &changes.tables[at].key) => {
                &[(Op::Delete, first), (Op::Insert, second)]
            }
            Some(second) => {
                changes.push_old(at, |rows, unfit| layout.push(first, rows, unfit))?;
                &[(Op::Update, second)]
            }
        };
        rows.iter()
            .try_for_each(|(op, image)| changes.push(at, *op, logged, |rows, unfit| layout.push(image, rows, unfit)))
    })
}

fn watch_rows(
    layout: &mut Layout,
    change: Change,
    body: Cursor<'_>,
    (at, number): (usize, usize),
    commit: &dyn Fn() -> Commit,
    changes: &mut Changes<'_, Point>,
) -> Result<()> {
    let mut is_expected = false;
    layout.each_row(change, body, |layout, first, second| {
        let Watched { tracked: Some(tracked), deletes, referenced, .. } = &changes.watched(at)[number] else {
            return Ok(());
        };
        let (rows, cascades): (&[(Op, &Image<'_>)], _) = match second {
            None if change == Change::Insert => (&[(Op::Insert, first)], false),
            None => (&[(Op::Delete, first)], *deletes),
            Some(second) if !first.differs_in(second, &tracked.kept) => return Ok(()),
            Some(second) => (&[(Op::Update, first), (Op::Insert, second)], first.differs_in(second, referenced)),
        };
        if cascades && !std::mem::replace(&mut is_expected, true) {
            changes.expect_cascade(at, &commit())?;
        }
        let wanted = if changes.watches_all_rows(at) { rows } else { &[] };
        wanted.iter().try_for_each(|(op, image)| {
            changes.watch(at, number, *op, |rows| layout.push(image, rows, &mut Unfits::default()))
        })
    })
}
