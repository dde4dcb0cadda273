//! Turns the messages of `pgoutput`, version 1, into the captured tables' changes.

use std::collections::HashMap;
use std::ops::Range;

use tenon_core::{Context, Error, ErrorKind, Op, RESYNC, Result};
use tenon_database::{Changes, Tracked};

use super::Lookups;
use crate::lineage::{self, Described};
use crate::lsn::Lsn;
use crate::values::RowDecoder;
use crate::wire::{Body, malformed, quoted};

/// Postgres counts from 2000.
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;

pub struct Decoder<'a> {
    lookups: &'a dyn Lookups,
    open: Option<Transaction>,
    relations: HashMap<u32, Relation>,
    old: Vec<Cell>,
    new: Vec<Cell>,
}

struct Transaction {
    commit: Lsn,
    /// `commit` as text.
    position: String,
    micros: i64,
    xid: u32,
}

/// A table as the log last described it.
struct Relation {
    /// With its schema.
    name: String,
    has_full_identity: bool,
    columns: Vec<Described>,
    /// Whether each column is in the replica identity.
    identifies: Vec<bool>,
    /// The captured tables that it is. Each gets its decoder with the first change that its target lacks.
    tables: Vec<(usize, Option<Captured>)>,
}

/// The decoder of the captured columns, and their places.
type Captured = (RowDecoder, Vec<usize>);

#[derive(Clone, PartialEq)]
enum Cell {
    Null,
    /// A value that is stored out of line, and that an update has left alone.
    Unchanged,
    /// Its place in the message.
    Text(Range<usize>),
}

impl<'a> Decoder<'a> {
    pub fn new(lookups: &'a dyn Lookups) -> Self {
        Self { lookups, open: None, relations: HashMap::new(), old: Vec::new(), new: Vec::new() }
    }

    pub fn is_between_transactions(&self) -> bool {
        self.open.is_none()
    }

    pub fn decode(&mut self, message: Body<'_>, changes: &mut Changes<'_, Lsn>) -> Result<()> {
        self.dispatch(message, changes).map_err(|error| match &self.open {
            Some(open) if error.kind() == ErrorKind::Failed => {
                error.within(format_args!("the transaction at {}", open.commit))
            }
            _ => error,
        })
    }

    fn dispatch(&mut self, mut body: Body<'_>, changes: &mut Changes<'_, Lsn>) -> Result<()> {
        match body.u8()? {
            b'B' if self.open.is_none() => {
                let commit = Lsn(body.u64()?);
                let since_epoch = body.u64()? as i64;
                let xid = body.u32()?;
                let micros = since_epoch.saturating_add(EPOCH_MICROS);
                self.open = Some(Transaction { commit, position: commit.to_string(), micros, xid });
            }
            b'C' => {
                let _flags = body.u8()?;
                let _commit = body.u64()?;
                let end = Lsn(body.u64()?);
                self.open.take().ok_or_else(malformed)?;
                changes.advance(|seen| *seen = end.max(*seen));
            }
            b'R' => self.describe(body, changes)?,
            b'I' => self.change(Op::Insert, body, changes)?,
            b'U' => self.change(Op::Update, body, changes)?,
            b'D' => self.change(Op::Delete, body, changes)?,
            b'T' => {
                let count = body.u32()?;
                let _options = body.u8()?;
                let open = self.open.as_ref().ok_or_else(malformed)?;
                for _ in 0..count {
                    for &(at, _) in &self.relations.get(&body.u32()?).ok_or_else(malformed)?.tables {
                        if changes.tables[at].held <= open.commit {
                            changes.truncate(at)?;
                        }
                    }
                }
            }
            // A transaction's origin, a type's name, and a message for other readers.
            b'O' | b'Y' | b'M' => {}
            other => {
                return Err(Error::failed(format!(
                    "the log has a message of type {other}, which Tenon does not handle"
                )));
            }
        }
        Ok(())
    }

    fn describe(&mut self, mut body: Body<'_>, changes: &Changes<'_, Lsn>) -> Result<()> {
        let oid = body.u32()?;
        let name = format!("{}.{}", body.name()?, body.name()?);
        let has_full_identity = body.u8()? == b'f';
        let is_it = |tracked: &Tracked<Lsn>| {
            tracked.definition.columns.first().is_some_and(|column| lineage::origin(column).table[0] == oid)
        };
        let tables = (0..changes.tables.len()).filter(|&at| is_it(&changes.tables[at])).map(|at| (at, None)).collect();
        let mut relation = Relation { name, has_full_identity, columns: Vec::new(), identifies: Vec::new(), tables };
        for _ in 0..body.u16()? {
            relation.identifies.push(body.u8()? & 1 == 1);
            relation.columns.push((body.name()?, (body.u32()?, body.u32()? as i32)));
        }
        self.relations.insert(oid, relation);
        Ok(())
    }

    fn change(&mut self, op: Op, mut body: Body<'_>, changes: &mut Changes<'_, Lsn>) -> Result<()> {
        let message = body.0;
        let open = self.open.as_ref().ok_or_else(malformed)?;
        let Relation { name, has_full_identity, columns, identifies, tables } =
            self.relations.get_mut(&body.u32()?).ok_or_else(malformed)?;
        if tables.is_empty() {
            return Ok(());
        }
        let old = &mut self.old;
        let new = &mut self.new;
        old.clear();
        if op != Op::Insert && matches!(body.0, [b'K' | b'O', ..]) {
            read_tuple(&mut body, message.len(), columns.len(), old)?;
        }
        match op {
            Op::Delete if old.is_empty() => return Err(malformed()),
            Op::Delete => {}
            _ => read_tuple(&mut body, message.len(), columns.len(), new)?,
        }
        // An unchanged value is in the old row, if the replica identity has put it there.
        for (new, old) in new.iter_mut().zip(&*old).filter(|(new, old)| **new == Cell::Unchanged && **old != Cell::Null)
        {
            *new = old.clone();
        }
        let text = |cell: &Cell| if let Cell::Text(place) = cell { Some(&message[place.clone()]) } else { None };

        for (at, decoder) in tables.iter_mut() {
            let at = *at;
            if changes.tables[at].held > open.commit {
                continue;
            }
            let mut deliver = || {
                let (decoder, kept) = match decoder {
                    Some(decoder) => decoder,
                    None => decoder.insert(take_up(name, columns, at, open.xid, self.lookups, changes)?),
                };
                let key = &changes.tables[at].key;
                let lacks_key = op != Op::Insert && key.iter().any(|&column| identifies.get(column) != Some(&true));
                // A partition may have less of an identity than its parent says, and then a changed key goes unreported.
                let is_unreported = op == Op::Update
                    && *has_full_identity
                    && old.is_empty()
                    && changes.tables[at].table.has_key_of_its_own();
                if lacks_key
                    || is_unreported
                    || (op != Op::Delete && kept.iter().any(|&column| new[column] == Cell::Unchanged))
                {
                    return Err(lacks_identity(&changes.tables[at]));
                }
                let rows: &[(Op, &[Cell])] = match op {
                    Op::Delete => &[(op, old)],
                    _ if old.is_empty() || key.iter().all(|&column| text(&old[column]) == text(&new[column])) => {
                        &[(op, new)]
                    }
                    _ => &[(Op::Delete, old), (Op::Insert, new)],
                };
                rows.iter().try_for_each(|(op, row)| {
                    changes.push(at, *op, (open.micros, &open.position), |rows| {
                        decoder.push(rows, |column| Ok(text(&row[kept[column]])))
                    })
                })
            };
            deliver().within(&changes.tables[at].table)?;
        }
        Ok(())
    }
}

/// Brings the table to the described columns.
fn take_up(
    name: &str,
    columns: &[Described],
    at: usize,
    xid: u32,
    lookups: &dyn Lookups,
    changes: &mut Changes<'_, Lsn>,
) -> Result<Captured> {
    let Tracked { table, definition, .. } = &changes.tables[at];
    let catalog = match lookups.definition(table) {
        // What it had before it was dropped is still worth delivering.
        Err(error) if error.kind() == ErrorKind::Failed && name == table.to_string() => Vec::new(),
        catalog => {
            catalog.and_then(|catalog| table.check_primary_key(&catalog.primary_key).map(|()| catalog.columns))?
        }
    };
    if let Some(alteration) = lineage::to_described(definition, columns, &catalog, xid, |id| lookups.type_name(id))? {
        changes.alter(at, alteration)?;
    }
    let Tracked { definition, kept, .. } = &changes.tables[at];
    Ok((RowDecoder::new(kept.iter().map(|&column| &definition.columns[column].declared_type)), kept.clone()))
}

fn lacks_identity(tracked: &Tracked<Lsn>) -> Error {
    let statement = format!("ALTER TABLE {} REPLICA IDENTITY FULL;", quoted(&tracked.table));
    Error::failed("the log leaves a value out of a change, since the replica identity does not cover it")
        .with_help(format!("run: {statement} and the same for each partition; then {RESYNC}"))
}

fn read_tuple(body: &mut Body<'_>, message_length: usize, width: usize, cells: &mut Vec<Cell>) -> Result<()> {
    let _kind = body.u8()?;
    let count = body.u16()?;
    if usize::from(count) != width {
        return Err(malformed());
    }
    cells.clear();
    for _ in 0..count {
        cells.push(match body.u8()? {
            b'n' => Cell::Null,
            b'u' => Cell::Unchanged,
            b't' => {
                let length = body.value()?.ok_or_else(malformed)?.len();
                let end = message_length - body.0.len();
                Cell::Text(end - length..end)
            }
            _ => return Err(malformed()),
        });
    }
    Ok(())
}
