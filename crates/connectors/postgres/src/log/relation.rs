//! A table as the log describes it, and its rows as the changes of a captured one.

use std::collections::HashSet;
use std::ops::Range;

use tenon_core::settings::WriteMode;
use tenon_core::{Error, ErrorKind, Op, RESYNC, Result, RowsBuilder};
use tenon_database::{Changes, Hidden, Logged, SourceColumn, Tracked, Unfits};

use super::Lookups;
use crate::contents::FIRST_USER_OID;
use crate::lineage::{self, Described};
use crate::lsn::Lsn;
use crate::values::{RowDecoder, unknown_labels};
use crate::wire::quoted;

pub struct Relation {
    pub oid: u32,
    /// With its schema.
    pub name: String,
    pub has_full_identity: bool,
    pub columns: Vec<Described>,
    /// Whether each column is in the replica identity.
    pub identifies: Vec<bool>,
}

#[derive(Clone, PartialEq)]
pub enum Cell {
    Null,
    /// A value that is stored out of line, and that an update has left alone.
    Unchanged,
    /// Its place in the message.
    Text(Range<usize>),
}

/// One message about a row. `old` is empty if it has no word of the row before.
pub struct Change<'a> {
    pub op: Op,
    pub message: &'a [u8],
    pub old: &'a [Cell],
    pub new: &'a [Cell],
    pub logged: Logged<'a>,
    pub xid: u32,
}

impl Change<'_> {
    fn text(&self, cell: &Cell) -> Option<&[u8]> {
        if let Cell::Text(place) = cell { Some(&self.message[place.clone()]) } else { None }
    }
}

/// Reads a relation's rows for one captured table.
pub struct Captured {
    decoder: RowDecoder,
    /// The places in the relation of the captured columns, and of the key's.
    kept: Vec<usize>,
    key: Vec<usize>,
    /// Whether the table's rows are in several that inherit from it, across which nothing keeps a key unique.
    is_spread: bool,
    enums: Vec<Enum>,
}

/// A label that is added, used and renamed between two looks at the catalog shows only in the rows that had it.
struct Enum {
    place: usize,
    column: SourceColumn,
    labels: HashSet<Vec<u8>>,
}

/// Whether the relation is the table, or inherits from it.
pub fn is_of(tracked: &Tracked<Lsn>, oid: u32) -> bool {
    oid_of(tracked) == oid || heirs(tracked).any(|heir| heir == oid)
}

pub fn oid_of(tracked: &Tracked<Lsn>) -> u32 {
    lineage::first_origin(&tracked.definition).table[0]
}

pub fn heirs(tracked: &Tracked<Lsn>) -> impl Iterator<Item = u32> {
    let contents = tracked.definition.contents.iter().filter(|contents| contents.inherit);
    contents.flat_map(|contents| &contents.parts).map(|part| part.oid)
}

impl Relation {
    fn place(&self, column: &SourceColumn) -> Option<usize> {
        self.columns.iter().position(|(name, _)| *name == column.name)
    }

    /// Those of an heir's columns that are its parent's, if it has them all.
    fn inherited(&self, parent: &[SourceColumn]) -> Option<Vec<Described>> {
        parent
            .iter()
            .map(|column| Some(self.columns[self.place(column)?].clone()))
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
    }
}

impl Captured {
    /// Brings the table to the described columns.
    pub fn new(
        relation: &Relation,
        at: usize,
        xid: u32,
        lookups: &dyn Lookups,
        changes: &mut Changes<'_, Lsn>,
    ) -> Result<Self> {
        let tracked @ Tracked { table, definition, .. } = &changes.tables[at];
        let is_heir = oid_of(tracked) != relation.oid;
        let catalog = match lookups.definition(table) {
            // What it had before it was dropped is still worth delivering.
            Err(error) if error.kind() == ErrorKind::Failed && (is_heir || relation.name == table.to_string()) => {
                Vec::new()
            }
            catalog => catalog.and_then(|catalog| table.check(&catalog).map(|()| catalog.columns))?,
        };
        let untraced = || table.outgrow(format_args!("the columns that {} inherits cannot be traced", relation.name));
        let described = match is_heir {
            false => relation.columns.clone(),
            // If it has both the old columns and today's, it has the more.
            true => {
                let lists =
                    [&definition.columns, &catalog].into_iter().filter_map(|columns| relation.inherited(columns));
                lists.max_by_key(Vec::len).ok_or_else(untraced)?
            }
        };
        if let Some(change) = lineage::to_described(definition, &described, &catalog, xid, |id| lookups.type_name(id))?
        {
            changes.alter(at, change)?;
        }

        let tracked @ Tracked { table, definition: own, schema, .. } = &changes.tables[at];
        let places =
            |columns: &[usize]| Vec::from_iter(columns.iter().filter_map(|&at| relation.place(&own.columns[at])));
        let kept = || tracked.kept.iter().map(|&at| &own.columns[at]);
        let is_upsert = table.mode == WriteMode::Upsert;
        let mut enums = Vec::new();
        for (column, place) in kept().zip(places(&tracked.kept)) {
            if let (true, oid @ FIRST_USER_OID..) = (is_upsert, lineage::origin(column).type_id.0) {
                enums.push(Enum { place, column: column.clone(), labels: lookups.labels(oid)? });
            }
        }
        enums.retain(|found| !found.labels.is_empty());
        Ok(Self {
            decoder: RowDecoder::new(kept().map(|column| &column.declared_type), schema),
            kept: places(&tracked.kept),
            key: places(&tracked.key),
            is_spread: is_upsert && heirs(tracked).next().is_some(),
            enums,
        })
    }

    pub fn deliver(
        &mut self,
        relation: &Relation,
        change: &Change<'_>,
        at: usize,
        lookups: &dyn Lookups,
        changes: &mut Changes<'_, Lsn>,
    ) -> Result<()> {
        let Change { op, old, new, .. } = *change;
        let table = &changes.tables[at].table;
        let lacks_key = op != Op::Insert && self.key.iter().any(|&column| !relation.identifies[column]);
        // A partition may have less of an identity than its parent says, and then a changed key goes unreported.
        let is_unreported =
            op == Op::Update && relation.has_full_identity && old.is_empty() && table.has_key_of_its_own();
        let is_missing = |&column: &usize| op == Op::Update && new[column] == Cell::Unchanged;
        // The row as it is now will do only where later changes replace it.
        let lacks_value = table.mode == WriteMode::Append && self.kept.iter().any(is_missing);
        if lacks_key || is_unreported || lacks_value || self.key.iter().any(is_missing) {
            return Err(lacks_identity(&changes.tables[at]));
        }
        if op != Op::Delete {
            self.check_labels(change, at, lookups, changes)?;
        }
        let keeps_key = || self.key.iter().all(|&column| change.text(&old[column]) == change.text(&new[column]));
        let rows: &[(Op, &[Cell])] = match op {
            Op::Delete => &[(op, old)],
            _ if old.is_empty() || keeps_key() => &[(op, new)],
            _ => &[(Op::Delete, old), (Op::Insert, new)],
        };
        if rows[0].0 == Op::Update && relation.has_full_identity && !old.is_empty() {
            changes.push_old(at, |rows, unfit| {
                self.decoder.push(rows, unfit, |column| Ok(change.text(&old[self.kept[column]])))
            })?;
        }
        for &(op, row) in rows {
            // Another heir may have the key, so a delete may be no delete, and an insert may be a second row.
            let is_doubted = self.is_spread && op != Op::Update;
            let is_wanted = |column: &usize| match op {
                Op::Delete => is_doubted,
                _ => row[self.kept[*column]] == Cell::Unchanged,
            };
            let wanted = Vec::from_iter((0..self.kept.len()).filter(is_wanted));
            let decode = |rows: &mut RowsBuilder, unfit: &mut Unfits| {
                self.decoder.push(rows, unfit, |column| Ok(change.text(&row[self.kept[column]])))
            };
            match wanted.is_empty() && !is_doubted {
                true if op == Op::Delete && self.kept.iter().any(is_missing) => {
                    changes.push_moved(at, change.logged, decode)?
                }
                true => changes.push(at, op, change.logged, decode)?,
                false => changes.push_partial(at, op, change.logged, (wanted, change.xid), decode)?,
            }
        }
        Ok(())
    }

    fn check_labels(
        &mut self,
        change: &Change<'_>,
        at: usize,
        lookups: &dyn Lookups,
        changes: &mut Changes<'_, Lsn>,
    ) -> Result<()> {
        for Enum { place, column, labels } in &mut self.enums {
            let Some(text) = change.text(&change.new[*place]) else { continue };
            let unknown = unknown_labels(text, &column.declared_type, labels);
            if unknown.is_empty() {
                continue;
            }
            labels.extend(lookups.labels(lineage::origin(column).type_id.0)?);
            if unknown.iter().any(|label| !labels.contains(label)) {
                let hidden = if self.key.contains(place) { Hidden::Removals } else { Hidden::Additions };
                changes.owe(at, hidden, "an enum's label has been renamed");
                labels.extend(unknown);
            }
        }
        Ok(())
    }
}

fn lacks_identity(tracked: &Tracked<Lsn>) -> Error {
    let statement = format!("ALTER TABLE {} REPLICA IDENTITY FULL;", quoted(&tracked.table));
    Error::failed("the log leaves a value out of a change, since the replica identity does not cover it")
        .with_help(format!("run: {statement} and the same for each partition; then {RESYNC}"))
}
