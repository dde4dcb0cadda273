use std::sync::LazyLock;

use arrow_schema::SchemaRef;
use memchr::memmem::Finder;
use tenon_core::settings::Column;
use tenon_core::{Batch, Count, Error, Op, Result, json};

use super::changes::{Changes, Message};
use super::key::KeyDecoder;
use super::layout::{Layout, rows_of};
use super::members::Members;
use super::parts::{Decoded, Record, RecordFormat};
use crate::envelope::debezium::{Change, DELETED};
use crate::envelope::{Envelope, Tables};
use crate::frame::Opener;
use crate::reader::{Selection, Tombstones};
use crate::typed::{Datum, Schema};

static MAY_BE_FLATTENED: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(DELETED));

pub struct RecordDecoder {
    format: RecordFormat,
    declared: Option<Vec<Column>>,
    opener: Opener<Layout>,
    changes: Changes,
    /// For each topic.
    tables: Vec<Tables>,
    table_name: Vec<u8>,
    /// Kept if the columns are declared.
    members: Members,
}

impl RecordDecoder {
    pub fn new(format: RecordFormat, declared: Option<&[Column]>, selection: &Selection) -> Self {
        let mut opener = Opener::new(format.registry.clone());
        opener.unwraps = format.envelope == Envelope::Debezium || !selection.looks_into_wrapper(declared);
        let changes = Changes::new(declared, selection.clone(), KeyDecoder::new(format.registry.clone()));
        let declared = declared.map(<[Column]>::to_vec);
        Self {
            format,
            declared,
            opener,
            changes,
            tables: Vec::new(),
            table_name: Vec::new(),
            members: Members::default(),
        }
    }

    /// Takes the columns that a record has asked for, between two batches.
    pub fn adopt(&mut self, columns: SchemaRef) {
        let selection = Selection { described: Some(columns), ..self.changes.selection.clone() };
        self.changes = Changes::new(None, selection, KeyDecoder::new(self.format.registry.clone()));
        self.opener.forget();
    }

    /// It adds nothing if it fails. The error says whether it `is_of_a_record`.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) -> Result<Decoded> {
        let Some(value) = record.value else { return self.push_tombstone(record) };
        let Self { format, declared, opener, changes, members, .. } = self;
        let selection = &changes.selection;
        let prepare = |schema: Schema| {
            if declared.is_some() {
                let own = schema.members(rows_of(&schema, format.envelope)[0]);
                members.note_names(own.iter().map(|member| member.name.as_bytes()), changes.gathered());
            }
            Layout::new(schema, format.envelope, declared.as_deref(), selection)
        };
        let (layout, body) = opener.open(value, format.codec, prepare)?;
        if layout.as_ref().is_some_and(|layout| layout.keeps_wrapper) {
            return changes.batch().push(Op::Insert, value.trim_ascii()).map(|()| Decoded::Changes(1));
        }
        let is_plain = layout.is_none()
            && format.envelope == Envelope::None
            && selection.described.is_none()
            && !((selection.is_keyed || declared.is_some()) && MAY_BE_FLATTENED.find(body).is_some())
            && (body != b"null" || body.len() == value.len());
        if is_plain {
            return changes.batch().push_record(body).map(|()| Decoded::Changes(1));
        }
        let outcome = self.push_change(record, layout.as_deref(), body);
        self.changes.doubt_quotes(false);
        outcome
    }

    fn push_change(&mut self, record: Record<'_>, layout: Option<&Layout>, body: &[u8]) -> Result<Decoded> {
        let Selection { is_keyed, described, .. } = &self.changes.selection;
        if let Some(wider) = layout.and_then(|layout| layout.wider.clone()) {
            return Ok(Decoded::NewColumns(wider));
        }
        let schema = layout.map_or(Schema::untyped(), |layout| &layout.schema);
        let Some(whole) = Datum::whole(schema, body)? else { return self.push_tombstone(record) };
        if layout.is_none() && !whole.is_object() {
            json::members(body).finish()?;
        }
        if layout.is_none() && described.is_some() {
            return Err(Error::failed("this record has no schema, and the columns come from that of the others")
                .with_help("declare `columns`"));
        }
        let (change, source) = match self.format.envelope {
            Envelope::Debezium => Change::open(whole)?,
            Envelope::None => (Change::flattened(whole, *is_keyed), None),
        };
        let is_debezium = self.format.envelope == Envelope::Debezium
            || layout.map_or_else(
                || whole.fields([DELETED])[0].is_some(),
                |_| schema.member(schema.root, DELETED).is_some(),
            );
        if let Some(source) = source.filter(|_| !matches!(change, Change::Nothing(_))) {
            self.check_table(source, change, record)?;
        }
        if let Change::Insert { row, .. } | Change::Update { after: row, .. } = change
            && layout.is_none()
            && self.declared.is_some()
        {
            self.members.note_row(row, self.changes.gathered());
        }
        self.changes.doubt_quotes(layout.is_none() && is_debezium);
        let message = Message { key: record.key, places: layout.map_or(&[], |layout| &layout.places) };
        match change {
            Change::Truncate => Ok(Decoded::Truncate),
            Change::Nothing(reason) => Ok(Decoded::Nothing(reason)),
            _ => self.changes.push(change, message, is_debezium).map(Decoded::Changes),
        }
    }

    /// Rows that are only added cannot meet under a key. Even so, a file of several tables is a dump of several topics.
    fn check_table(&mut self, source: Datum<'_>, change: Change<'_>, record: Record<'_>) -> Result<()> {
        let Selection { is_keyed, assume_unique, file, .. } = &self.changes.selection;
        if *assume_unique || (!is_keyed && file.is_empty()) {
            return Ok(());
        }
        let parts = source.fields(["db", "schema", "table"]);
        self.table_name.clear();
        for part in parts[if *is_keyed { 0 } else { 2 }..].iter().filter_map(|part| (*part)?.word()) {
            self.table_name.extend((!self.table_name.is_empty()).then_some(b'.'));
            self.table_name.extend_from_slice(part);
        }
        if parts[2].is_none() {
            return Ok(());
        }
        self.tables.resize_with(self.tables.len().max(record.topic + 1), Tables::default);
        self.tables[record.topic].admit(&self.table_name, || self.changes.key_parts(change.row(), record.key))
    }

    fn push_tombstone(&mut self, Record { key, topic, .. }: Record<'_>) -> Result<Decoded> {
        let Selection { tombstones, key: primary_key, .. } = &self.changes.selection;
        let names_row = self.format.envelope == Envelope::Debezium || !primary_key.is_empty();
        match tombstones {
            Tombstones::Skip => return Ok(Decoded::Nothing(Count::Tombstones)),
            _ if self.mixes_tables(topic) => {
                return Err(Error::failed(
                    "the topic has the changes of several tables, and a tombstone does not say whose it is",
                )
                .with_help("keep each table apart; if no two share a key, set assumeUnique: true"));
            }
            Tombstones::DeleteRow => self.changes.push_tombstone(key)?,
            Tombstones::Pass => match names_row.then(|| self.changes.push_tombstone(key)) {
                Some(Ok(())) => {}
                Some(Err(error)) if !error.is_of_a_record() => return Err(error),
                _ => self.changes.batch().push(Op::Delete, b"{}")?,
            },
        }
        Ok(Decoded::Changes(1))
    }

    /// Whether it has refused a change in this topic as being another table's.
    pub fn mixes_tables(&self, topic: usize) -> bool {
        self.tables.get(topic).is_some_and(|tables| tables.are_mixed)
    }

    /// Whether the change that it added last is a delete.
    pub fn ends_in_a_delete(&self) -> bool {
        self.changes.gathered().last_op() == Some(Op::Delete)
    }

    /// The declared columns that no record has had, if there has been a record.
    pub fn names_never_seen(&self) -> Vec<&str> {
        if self.declared.is_some() { self.changes.gathered().names_never_seen() } else { Vec::new() }
    }

    /// In the batch that `finish` would give.
    pub fn cut_times(&self) -> u64 {
        self.changes.gathered().cut_times()
    }

    pub fn is_full(&self) -> bool {
        self.changes.is_full()
    }

    pub fn finish(&mut self) -> Result<Option<Batch>> {
        self.changes.finish()
    }
}
