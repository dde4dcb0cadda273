//! Turns the messages of `pgoutput`, version 1, into the captured tables' changes.

use std::collections::HashMap;

use tenon_core::{Error, ErrorKind, Op, Result};
use tenon_database::{Blame, Changes, Hidden, Logged};

use super::Lookups;
use super::relation::{self, Captured, Cell, Change, Relation};
use crate::lsn::{Landmark, Lsn};
use crate::wire::{Body, malformed};

/// Postgres counts from 2000.
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;

/// The captured tables that a relation's rows are of. Each gets its reader with the first change that its target lacks.
type Tables = Vec<(usize, Option<Captured>)>;

pub struct Decoder<'a> {
    lookups: &'a dyn Lookups,
    history: Option<Landmark>,
    open: Option<Transaction>,
    relations: HashMap<u32, (Relation, Tables)>,
    /// The relations that have been described since the last change. A partition is, before its first, beside its root.
    described: Vec<u32>,
    old: Vec<Cell>,
    new: Vec<Cell>,
}

pub struct Transaction {
    pub commit: Lsn,
    /// `commit` as text.
    position: String,
    pub micros: i64,
    xid: u32,
}

impl Transaction {
    /// From what follows the `B` of its first message.
    pub fn read(mut body: Body<'_>) -> Result<Self> {
        let commit = Lsn(body.u64()?);
        let micros = (body.u64()? as i64).saturating_add(EPOCH_MICROS);
        Ok(Self { commit, position: commit.to_string(), micros, xid: body.u32()? })
    }
}

impl<'a> Decoder<'a> {
    pub fn new(history: Option<Landmark>, lookups: &'a dyn Lookups) -> Self {
        let relations = HashMap::new();
        Self { lookups, history, open: None, relations, described: Vec::new(), old: Vec::new(), new: Vec::new() }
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
            b'B' if self.open.is_none() => self.open = Some(Transaction::read(body)?),
            b'C' => {
                let _flags = body.u8()?;
                let _commit = body.u64()?;
                let end = Lsn(body.u64()?);
                let Transaction { commit, micros, .. } = self.open.take().ok_or_else(malformed)?;
                changes.landmark =
                    self.history.map(|same| Landmark { after: commit, committed_at: Some(micros), ..same });
                changes.advance(|seen| *seen = end.max(*seen));
            }
            b'R' => self.describe(body, changes)?,
            b'I' => self.change(Op::Insert, body, changes)?,
            b'U' => self.change(Op::Update, body, changes)?,
            b'D' => self.change(Op::Delete, body, changes)?,
            b'T' => self.truncate(body, changes)?,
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
        let tables = (0..changes.tables.len()).filter(|&at| relation::is_of(&changes.tables[at], oid));
        let mut relation = Relation { oid, name, has_full_identity, columns: Vec::new(), identifies: Vec::new() };
        for _ in 0..body.u16()? {
            relation.identifies.push(body.u8()? & 1 == 1);
            relation.columns.push((body.name()?, (body.u32()?, body.u32()? as i32)));
        }
        self.relations.insert(oid, (relation, tables.map(|at| (at, None)).collect()));
        self.described.push(oid);
        Ok(())
    }

    fn truncate(&mut self, mut body: Body<'_>, changes: &mut Changes<'_, Lsn>) -> Result<()> {
        let count = body.u32()?;
        let _options = body.u8()?;
        let emptied = (0..count).map(|_| body.u32()).collect::<Result<Vec<_>>>()?;
        let open = self.open.as_ref().ok_or_else(malformed)?;
        self.described.clear();
        for at in 0..changes.tables.len() {
            let tracked = &changes.tables[at];
            let is_emptied = Vec::from_iter(
                [relation::oid_of(tracked)]
                    .into_iter()
                    .chain(relation::heirs(tracked))
                    .map(|oid| emptied.contains(&oid)),
            );
            match (is_emptied.contains(&true) && tracked.held <= open.commit, is_emptied.contains(&false)) {
                (false, _) => {}
                (true, false) => changes.truncate(at)?,
                (true, true) => {
                    changes.owe(at, Hidden::Removals, "some of the tables that hold its rows were truncated")
                }
            }
        }
        Ok(())
    }

    fn change(&mut self, op: Op, mut body: Body<'_>, changes: &mut Changes<'_, Lsn>) -> Result<()> {
        let message = body.0;
        let open = self.open.as_ref().ok_or_else(malformed)?;
        let (relation, tables) = self.relations.get_mut(&body.u32()?).ok_or_else(malformed)?;
        for partition in self.described.drain(..).filter(|oid| *oid != relation.oid) {
            for &(at, _) in tables.iter() {
                // One that went before the table's position is no news.
                if changes.tables[at].held <= open.commit {
                    changes.tables[at].note_partition(partition);
                }
            }
        }
        if tables.is_empty() {
            return Ok(());
        }
        let old = &mut self.old;
        let new = &mut self.new;
        old.clear();
        if op != Op::Insert && matches!(body.0, [b'K' | b'O', ..]) {
            read_tuple(&mut body, message.len(), relation.columns.len(), old)?;
        }
        match op {
            Op::Delete if old.is_empty() => return Err(malformed()),
            Op::Delete => {}
            _ => read_tuple(&mut body, message.len(), relation.columns.len(), new)?,
        }
        // An unchanged value is in the old row, if the replica identity has put it there.
        for (new, old) in new.iter_mut().zip(&*old).filter(|(new, old)| **new == Cell::Unchanged && **old != Cell::Null)
        {
            *new = old.clone();
        }
        let logged = Logged { micros: open.micros, position: &open.position };
        let change = Change { op, message, old, new, logged, xid: open.xid };
        for (at, captured) in tables.iter_mut() {
            let at = *at;
            if changes.tables[at].held > open.commit {
                continue;
            }
            let mut deliver = || {
                let captured = match captured {
                    Some(captured) => captured,
                    None => captured.insert(Captured::new(relation, at, open.xid, self.lookups, changes)?),
                };
                captured.deliver(relation, &change, at, self.lookups, changes)
            };
            deliver().blame(&changes.tables[at].table)?;
        }
        Ok(())
    }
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
