//! Gathers changes into a batch.

use tenon_core::json::{self, Pointer};
use tenon_core::settings::Column;
use tenon_core::{Batch, Detail, Error, Op, Result};

use super::key::{Key, KeyDecoder};
use crate::envelope::debezium::{Change, PHYSICAL_TABLE, no_row};
use crate::envelope::is_placeholder;
use crate::json::ObjectDecoder;
use crate::reader::Selection;
use crate::typed::{Datum, Scratch, Wire};

/// The values that fill gaps are long, and count toward no batch's size.
const MOST_GAPS: usize = 1024;

/// What a change comes with.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub key: Option<&'a [u8]>,
    /// As its `Layout` has them.
    pub places: &'a [Option<usize>],
}

#[derive(Clone, Copy)]
enum Pile {
    Batch,
    OldRows,
    /// The second half of a key change is tried first, so that a bad record adds nothing.
    Trial,
}

pub struct Changes {
    /// By `Pile`.
    decoders: [ObjectDecoder; 3],
    pub selection: Selection,
    pub keys: KeyDecoder,
    primary_key: Vec<(String, Pointer)>,
    /// The rows that have an old row, that are of a snapshot, and that lack values.
    updates: Vec<usize>,
    copied: Vec<usize>,
    gaps: Vec<(usize, Vec<u8>)>,
    object: Vec<u8>,
    scratch: Scratch,
}

impl Changes {
    pub fn new(declared: Option<&[Column]>, selection: Selection, keys: KeyDecoder) -> Self {
        let decoder = |_| match &selection.described {
            Some(described) => ObjectDecoder::described(described, &selection),
            None => ObjectDecoder::new(declared, &selection),
        };
        Self {
            decoders: std::array::from_fn(decoder),
            primary_key: selection.key_places(declared),
            selection,
            keys,
            updates: Vec::new(),
            copied: Vec::new(),
            gaps: Vec::new(),
            object: Vec::new(),
            scratch: Scratch::default(),
        }
    }

    #[inline]
    pub fn batch(&mut self) -> &mut ObjectDecoder {
        &mut self.decoders[Pile::Batch as usize]
    }

    pub fn gathered(&self) -> &ObjectDecoder {
        &self.decoders[Pile::Batch as usize]
    }

    pub fn is_full(&self) -> bool {
        self.gathered().is_full() || self.gaps.len() >= MOST_GAPS
    }

    pub fn doubt_quotes(&mut self, doubts: bool) {
        self.decoders.iter_mut().for_each(|decoder| decoder.doubt_quotes(doubts));
    }

    /// Returns how many rows it added, which is none if it fails. `may_lack_values` if Debezium has written it.
    pub fn push(&mut self, change: Change<'_>, message: Message<'_>, may_lack_values: bool) -> Result<usize> {
        let first = self.gathered().len();
        let left_out = match change {
            Change::Insert { row, is_copied: false } | Change::Update { after: row, .. } if may_lack_values => {
                self.placeholders(row)?
            }
            _ => Vec::new(),
        };
        let gaps = self.gaps_of(&left_out)?;
        match change {
            Change::Insert { row, is_copied } => {
                self.push_row(Pile::Batch, Op::Insert, row, &left_out, message)?;
                self.copied.extend(is_copied.then_some(first));
            }
            Change::Update { before: Some(before), after } if self.has_moved(before, after) => {
                self.push_row(Pile::Trial, Op::Insert, after, &left_out, message)?;
                self.decoders[Pile::Trial as usize].finish()?;
                self.push_old(Pile::Batch, Some(before), message)?;
                self.push_row(Pile::Batch, Op::Insert, after, &left_out, message)?;
            }
            Change::Update { before, after } => {
                self.push_row(Pile::Batch, Op::Update, after, &left_out, message)?;
                if self.selection.wants_old_rows && self.push_old(Pile::OldRows, before, message).is_ok() {
                    self.updates.push(first);
                }
            }
            Change::Delete(before) => self.push_old(Pile::Batch, before, message)?,
            Change::Truncate | Change::Nothing(_) => {}
        }
        let rows = self.gathered().len();
        self.gaps.extend((!gaps.is_empty()).then(|| (rows - 1, gaps)));
        Ok(rows - first)
    }

    /// A delete of which only the message key is known.
    pub fn push_tombstone(&mut self, key: Option<&[u8]>) -> Result<()> {
        self.push_key(Pile::Batch, key)
    }

    /// The parts of a change's key, as they were written.
    pub fn key_parts(&mut self, row: Option<Datum<'_>>, key: Option<&[u8]>) -> Vec<Vec<u8>> {
        let fields = match key.map(|key| self.keys.decode(key)) {
            Some(Ok(Key::Fields(object))) => object,
            _ => b"{}",
        };
        if self.primary_key.is_empty() {
            return json::members(fields).flatten().map(|field| field.value.to_vec()).collect();
        }
        let part = |place: &Pointer| place.find(fields).or_else(|| Some(row?.find(place)?.bytes));
        self.primary_key.iter().map(|(_, place)| part(place).unwrap_or_default().to_vec()).collect()
    }

    fn has_moved(&self, before: Datum<'_>, after: Datum<'_>) -> bool {
        let differs =
            |place| before.find(place).is_some_and(|old| after.find(place).is_none_or(|new| new.bytes != old.bytes));
        self.primary_key.iter().any(|(_, place)| differs(place))
    }

    /// The members that stand in for their values.
    fn placeholders(&mut self, row: Datum<'_>) -> Result<Vec<Vec<u8>>> {
        let mut found = Vec::new();
        row.each_field(|name, _, value| {
            if value.is_some_and(|value| is_placeholder(value, &mut self.object, &mut self.scratch)) {
                found.push(name.to_vec());
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// As `Detail::Unchanged` has them. Fails if a value is needed before the target can supply it, or if it cannot.
    fn gaps_of(&self, members: &[Vec<u8>]) -> Result<Vec<u8>> {
        let Selection { allows_gaps, key, lookups, .. } = &self.selection;
        let can_wait = |column: &&str| *allows_gaps && !key.iter().chain(lookups).any(|needed| needed == column);
        let mut gaps = Vec::new();
        for member in members {
            let Some(columns) = self.gathered().columns_from(member).filter(|columns| columns.iter().all(can_wait))
            else {
                let member = String::from_utf8_lossy(member);
                return Err(Error::failed(format!("Debezium left out `{member}`, a large value that did not change"))
                    .with_help("set REPLICA IDENTITY FULL on its table, or leave it out with `columnFilter`"));
            };
            gaps.extend(columns.iter().flat_map(|column| column.bytes().chain([0])));
        }
        Ok(gaps)
    }

    #[inline]
    fn push_row(
        &mut self,
        pile: Pile,
        op: Op,
        row: Datum<'_>,
        left_out: &[Vec<u8>],
        message: Message<'_>,
    ) -> Result<()> {
        let Self { decoders, primary_key, keys, object, scratch, .. } = self;
        let decoder = &mut decoders[pile as usize];
        let names_table = primary_key.iter().any(|(_, place)| place.first() == PHYSICAL_TABLE);
        if !row.is_object() {
            return Err(Error::failed("the value is not a record of fields").with_help("write one record for each row"));
        }
        if left_out.is_empty() && !names_table {
            if row.of.wire == Wire::Any {
                return decoder.push(op, row.bytes);
            }
            if !message.places.is_empty() {
                return decoder.push_typed(op, row, message.places, scratch);
            }
        }
        object.clear();
        let is_wanted = |name: &[u8]| decoder.reads(name) && !left_out.iter().any(|member| member == name);
        row.write_object(&is_wanted, object, scratch)?;
        if let Some(key) = message.key.filter(|_| names_table)
            && let Key::Fields(fields) = keys.decode(key)?
            && let Some(table) = Pointer::member(PHYSICAL_TABLE).find(fields)
        {
            add_member(object, PHYSICAL_TABLE, table);
        }
        decoder.push(op, object)
    }

    /// A database may give only the key of an old row, and Debezium then fills the rest with zeros and empty text, or
    /// sends no row. The key alone will do.
    fn push_old(&mut self, pile: Pile, row: Option<Datum<'_>>, message: Message<'_>) -> Result<()> {
        let whole = row.map(|row| self.push_row(pile, Op::Delete, row, &[], message));
        let whole = whole.unwrap_or_else(|| Err(no_row("before")));
        if whole.is_ok() || self.push_key_of_row(pile, row).is_some() {
            return Ok(());
        }
        match self.push_key(pile, message.key) {
            Err(error) if error.is_of_a_record() => whole,
            outcome => outcome,
        }
    }

    fn push_key_of_row(&mut self, pile: Pile, row: Option<Datum<'_>>) -> Option<()> {
        let mut object = b"{}".to_vec();
        for (name, place) in &self.primary_key {
            self.object.clear();
            row?.find(place)?.write_json(&mut self.object, &mut self.scratch).ok()?;
            add_member(&mut object, name, &self.object);
        }
        self.primary_key.first().and_then(|_| self.decoders[pile as usize].push_key(Op::Delete, &object).ok())
    }

    fn push_key(&mut self, pile: Pile, key: Option<&[u8]>) -> Result<()> {
        let unknown = || {
            Error::failed("the key of this tombstone does not say which row to delete")
                .with_help("key the topic by the primary key: its value, or a record of its columns")
        };
        let raw = key.ok_or_else(unknown)?;
        let decoder = &mut self.decoders[pile as usize];
        // Only Connect's JSON has decimals in base64.
        if raw.first() != Some(&b'{') {
            decoder.doubt_quotes(false);
        }
        let mut object = b"{}".to_vec();
        match (self.keys.decode(raw)?, &self.primary_key[..]) {
            (Key::Fields(fields), []) => return decoder.push(Op::Delete, fields),
            (Key::Fields(fields), parts) => {
                for (name, place) in parts {
                    let value = Pointer::member(name).find(fields).or(place.find(fields));
                    add_member(&mut object, name, value.ok_or_else(unknown)?);
                }
            }
            (Key::Text(text), [(name, _)]) => {
                let mut value = Vec::new();
                json::write_string(std::str::from_utf8(text).map_err(|_| unknown())?.as_bytes(), &mut value);
                add_member(&mut object, name, &value);
            }
            _ => return Err(unknown()),
        }
        decoder.push_key(Op::Delete, &object)
    }

    pub fn finish(&mut self) -> Result<Option<Batch>> {
        let Some(mut batch) = self.batch().finish()? else { return Ok(None) };
        if let Some(old) = self.decoders[Pile::OldRows as usize].finish()? {
            batch.set_old_rows(&std::mem::take(&mut self.updates), &old.data)?;
        }
        let rows = batch.len();
        batch.details.set_sparse(Detail::IsCopied, rows, self.copied.drain(..).map(|row| (row, [])));
        batch.details.set_sparse(Detail::Unchanged, rows, self.gaps.drain(..));
        Ok(Some(batch))
    }
}

fn add_member(object: &mut Vec<u8>, name: &str, value: &[u8]) {
    object.pop();
    object.extend((object.len() > 1).then_some(b','));
    json::write_string(name.as_bytes(), object);
    object.push(b':');
    object.extend_from_slice(value);
    object.push(b'}');
}
