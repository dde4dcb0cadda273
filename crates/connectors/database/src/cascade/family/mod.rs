//! One captured table, and those whose changes can cascade to it.

mod read;
mod recall;

use std::time::Instant;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take;
use tenon_core::{Error, Op, Result, RowsBuilder};

use super::graph::{Action, Graph};
use super::index::{Index, Trace};
use crate::{Point, Tracked};

/// An index may grow by this many entries, and by twice those that it was built with, before it is built again.
const SPARE_ENTRIES: usize = 4 << 20;

/// Takes rows that a cascade has changed. Those that it has deleted have only their key.
pub(crate) type Found<'a> = &'a mut dyn FnMut(Op, RecordBatch) -> Result<()>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Done,
    /// A sweep has yet to find some rows.
    Unfinished,
    /// A table has other columns by now.
    Redefined,
}

pub struct Watched<P: Point> {
    pub name: [String; 2],
    /// With just the columns of its keys. `None` if it lacks some here, or does not exist.
    pub tracked: Option<Tracked<P>>,
    /// Whether a delete of its rows cascades.
    pub deletes: bool,
    /// The places, among all its columns, of those whose change cascades.
    pub referenced: Vec<usize>,
    is_parent: bool,
    /// Its rows that the index has yet to see.
    rows: Option<RowsBuilder>,
    ops: Vec<Op>,
}

impl<P: Point> Watched<P> {
    pub fn is_parent(&self) -> bool {
        self.is_parent
    }
}

pub(crate) struct Family<P: Point> {
    pub watched: Vec<Watched<P>>,
    /// Whether there are cascades to follow before the next checkpoint.
    pub is_pending: bool,
    /// The last transaction that may have started one.
    pub last_cause: Option<P::Transaction>,
    graph: Graph,
    known: Option<Known<P>>,
    trace: Trace,
    /// New values of foreign keys, under which rows may have come that the target has never had.
    arrivals: Vec<RecordBatch>,
    next_sweep: Instant,
}

/// An index, and how far it can be trusted.
struct Known<P> {
    index: Index,
    /// For each edge, whether the target alone has given all its links.
    is_recalled: Vec<bool>,
    /// For each edge, whether a change along it can give the target a row under a key that it lacks.
    brings_rows: Vec<bool>,
    /// Whether the target's readers may have rows that it does not show.
    has_forgotten: bool,
    /// Whether some key's collation is one that Tenon cannot match.
    is_blind: bool,
    /// The end of the log just after the survey.
    surveyed_by: Option<P>,
    most_entries: usize,
}

impl<P: Point> Family<P> {
    pub fn new(graph: Graph, own: &Tracked<P>) -> Result<Self> {
        let watched = graph.names.iter().zip(&graph.definitions).enumerate().map(|(at, (name, definition))| {
            let columns = graph.columns_of(at).chain(own.table.key.iter().filter(|_| at == 0));
            let (table, definition) = match at {
                0 => (own.table.clone(), Some(&own.definition)),
                _ => (own.table.relative(name), definition.as_ref()),
            };
            let tracked = definition.and_then(|definition| own.narrowed(table, definition, Vec::from_iter(columns)));
            let referenced = graph.to(at).filter(|edge| edge.key.on_update != Action::None);
            let columns = || definition.iter().flat_map(|definition| &definition.columns);
            let referenced = referenced.flat_map(|edge| &edge.key.referenced);
            Watched {
                name: name.clone(),
                rows: tracked.as_ref().map(|tracked| RowsBuilder::new(tracked.schema.clone())),
                tracked,
                deletes: graph.to(at).any(|edge| edge.key.on_delete != Action::None),
                referenced: referenced.filter_map(|name| columns().position(|column| column.name == *name)).collect(),
                is_parent: graph.to(at).next().is_some(),
                ops: Vec::new(),
            }
        });
        Ok(Self {
            watched: watched.collect(),
            is_pending: false,
            last_cause: None,
            graph,
            known: None,
            trace: Trace::default(),
            arrivals: Vec::new(),
            next_sweep: Instant::now(),
        })
    }

    pub fn can_be_indexed(&self) -> bool {
        self.watched[0].tracked.is_some()
    }

    pub fn is_indexed(&self) -> bool {
        self.known.is_some()
    }

    pub fn is_bloated(&self) -> bool {
        self.known.as_ref().is_some_and(|known| known.index.size() > known.most_entries)
    }

    /// The next sweep surveys the tables again.
    pub fn forget_links(&mut self) {
        if let Some(known) = &mut self.known {
            known.surveyed_by = None;
        }
    }

    pub fn take(&mut self, at: usize, op: Op, decode: impl FnOnce(&mut RowsBuilder) -> Result<()>) -> Result<()> {
        let Watched { rows: Some(rows), ops, .. } = &mut self.watched[at] else { return Ok(()) };
        decode(rows).inspect_err(|_| rows.discard_row())?;
        rows.end_row();
        ops.push(op);
        // The two rows of an update stay together.
        if op != Op::Update && rows.is_full() { self.absorb() } else { Ok(()) }
    }

    /// Brings the index up to the log, and traces the cascades there. All links are made first, which only adds suspects.
    fn absorb(&mut self) -> Result<()> {
        let Self { watched, graph, known: Some(known), trace, arrivals, .. } = self else { return Ok(()) };
        let index = &mut known.index;
        let mut taken = Vec::new();
        for (at, Watched { rows, ops, .. }) in watched.iter_mut().enumerate() {
            let Some(rows) = rows.as_mut().filter(|rows| !rows.is_empty()) else { continue };
            let rows = rows.finish()?;
            let numbers = if at == 0 { index.hold(&rows, |row| ops[row])? } else { Vec::new() };
            index.link(graph, at, &rows, &numbers, |row| ops[row] == Op::Insert)?;
            taken.push((at, rows, std::mem::take(ops)));
        }
        for (parent, rows, ops) in taken {
            for (at, edge) in graph.edges.iter().enumerate().filter(|(_, edge)| edge.parent == parent) {
                let columns = edge.key.referenced.iter().filter_map(|name| rows.column_by_name(name));
                let differs =
                    |row: usize| columns.clone().any(|values| *values.slice(row, 1) != *values.slice(row + 1, 1));
                let keys = index.referenced(graph, at, &rows)?;
                let mut moved = Vec::new();
                for (row, key) in keys.iter().enumerate().filter_map(|(row, key)| Some((row, (*key)?))) {
                    match ops[row] {
                        Op::Delete if edge.key.on_delete != Action::None => index.delete(graph, at, key, trace),
                        Op::Update if edge.key.on_update != Action::None && row + 1 < ops.len() && differs(row) => {
                            index.rekey(graph, at, key, keys[row + 1], trace);
                            moved.extend(keys[row + 1].map(|_| row as u32 + 1));
                        }
                        _ => {}
                    }
                }
                if known.brings_rows[at] && edge.key.on_update == Action::Cascade && !moved.is_empty() {
                    let moved = UInt32Array::from(moved);
                    let values = columns.map(|values| take(values, &moved, None)).collect::<Result<Vec<_>, _>>()?;
                    arrivals.push(RecordBatch::try_from_iter(edge.key.columns.iter().zip(values))?);
                }
            }
        }
        Ok(())
    }
}

fn unindexed() -> Error {
    Error::failed("its cascades have no index").with_help("this is a bug in Tenon")
}
