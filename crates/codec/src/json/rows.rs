//! The members of JSON objects into typed columns.

use arrow_schema::{DataType, SchemaRef};
use tenon_core::json::{self, Member, Pointer};
use tenon_core::settings::{Column, ColumnFormat};
use tenon_core::{Context, Error, Result, RowsBuilder, text};

use super::{nested, records_help};
use crate::reader::Selection;
use crate::typed::{Datum, Scratch};
use crate::values::{ambiguous, cut_key, may_be_base64, missing_key, mistyped, pointer_of, value_of};

pub struct Rows {
    pub rows: RowsBuilder,
    /// Each with its place in an object, and whether it must not be null.
    pub columns: Vec<(Column, Pointer, bool)>,
    /// For each column, the JSON that the file's path gives it.
    from_folders: Vec<Option<Vec<u8>>>,
    /// The places of the declared columns, kept or not, if the objects are a file's.
    declared: Vec<Pointer>,
    /// Where in the current object each column's member lies.
    found: Vec<Option<std::ops::Range<usize>>>,
    /// Whether each column has been in any object. Empty until the first.
    seen: Vec<bool>,
    scratch: nested::Scratch,
    /// Whether a number in quotes may be Connect's bytes of a decimal.
    pub doubts_quotes: bool,
    /// Whether the object is a message's key, which may have been written out by its own schema.
    pub is_key: bool,
}

impl Rows {
    pub fn new(schema: SchemaRef, columns: &[Column], declared: Vec<Pointer>, selection: &Selection) -> Self {
        let from_folder =
            |column: &Column| Some(selection.folders.iter().find(|folder| folder.is_read_by(column))?.as_json());
        Self {
            from_folders: columns.iter().map(from_folder).collect(),
            declared,
            found: vec![None; schema.fields().len()],
            rows: RowsBuilder::new(schema),
            columns: columns
                .iter()
                .map(|column| (column.clone(), pointer_of(column), selection.requires(&column.name)))
                .collect(),
            seen: Vec::new(),
            scratch: Default::default(),
            doubts_quotes: false,
            is_key: false,
        }
    }

    pub fn names_never_seen(&self) -> Vec<&str> {
        let Self { columns, seen, from_folders, .. } = self;
        let unseen = (0..seen.len()).filter(|&at| !seen[at] && from_folders[at].is_none()).map(|at| &columns[at].0);
        unseen.map(|column| column.from.as_deref().unwrap_or(&column.name)).collect()
    }

    #[inline]
    pub fn push_typed(&mut self, record: Datum<'_>, places: &[Option<usize>], scratch: &mut Scratch) -> Result<()> {
        let Self { rows, columns, found, .. } = self;
        found.fill(None);
        record.each_field(|_, member, value| {
            let place = member.and_then(|member| *places.get(member)?).filter(|at| found[*at].is_none());
            let Some((at, value)) = place.zip(value) else { return Ok(()) };
            found[at] = Some(0..0);
            let (column, _, is_required) = &columns[at];
            value.push_to(&mut rows.columns[at], scratch).within(format_args!("column `{}`", column.name))?;
            if *is_required && rows.columns[at].cut_times() > 0 { Err(cut_key(&column.name)) } else { Ok(()) }
        })?;
        for (at, (column, _, is_required)) in columns.iter().enumerate().filter(|(at, _)| found[*at].is_none()) {
            if *is_required {
                return Err(missing_key(column));
            }
            rows.columns[at].push_null();
        }
        rows.end_row();
        Ok(())
    }

    pub fn push(&mut self, object: &[u8], needs_a_column: bool) -> Result<()> {
        self.found.fill(None);
        let mut members = json::members(object);
        while let Some(member) = members.next().transpose()? {
            let end = members.offset();
            for ((_, pointer, _), found) in self.columns.iter().zip(&mut self.found) {
                if pointer.starts_at(&member) {
                    *found = Some(end - member.value.len()..end);
                }
            }
        }
        members.finish()?;

        if needs_a_column && self.found.iter().all(Option::is_none) {
            self.check_for_declared(object)?;
        }

        let places = self.columns.iter().zip(&self.found).zip(&self.from_folders);
        for ((((column, pointer, required), found), from_folder), values) in places.zip(&mut self.rows.columns) {
            match found.clone().map_or(from_folder.as_deref(), |member| pointer.descend(&object[member])) {
                None | Some(b"null") if *required => return Err(missing_key(column)),
                None | Some(b"null") => values.push_null(),
                // `true` and `1234` happen to be base64.
                Some(value) if column.data_type == DataType::Binary && value[0] != b'"' => {
                    return Err(mistyped(value, column));
                }
                Some(value) if column.data_type.is_nested() => nested::push_value(value, values, &mut self.scratch)
                    .within(format_args!("column `{}`", column.name))?,
                Some(value) => {
                    let [unescaped, scratch] = &mut self.scratch;
                    let text = json::text_of(value, unescaped).ok_or_else(|| mistyped(value, column))?;
                    let is_quoted = value[0] == b'"';
                    let parsed = match &column.format {
                        None if self.doubts_quotes
                            && is_quoted
                            && column.data_type.is_numeric()
                            && may_be_base64(text) =>
                        {
                            return Err(ambiguous(text, column));
                        }
                        Some(ColumnFormat::Base64) if !is_quoted => text::parse(text, &column.data_type, scratch),
                        Some(ColumnFormat::Epoch(_)) if self.is_key && text::parse_integer(text).is_none() => {
                            text::parse(text, &column.data_type, scratch)
                        }
                        _ => value_of(text, column, scratch),
                    };
                    values.push(parsed.ok_or_else(|| mistyped(text, column))?)?;
                }
            }
            if *required && values.cut_times() > 0 {
                return Err(cut_key(&column.name));
            }
        }
        self.seen.resize(self.found.len(), false);
        self.seen.iter_mut().zip(&self.found).for_each(|(seen, found)| *seen |= found.is_some());
        self.rows.end_row();
        Ok(())
    }

    /// A row of nothing but nulls would hide a wrong layout or spelling.
    #[cold]
    fn check_for_declared(&self, object: &[u8]) -> Result<()> {
        let is_declared = |member: Member<'_>| self.declared.iter().any(|pointer| pointer.starts_at(&member));
        if self.declared.is_empty() || json::members(object).flatten().any(is_declared) {
            return Ok(());
        }
        let help = records_help(object)
            .unwrap_or_else(|| "names match exactly: correct `columns`, or give each its `from`; `json.records` points to records that lie deeper".to_owned());
        Err(Error::failed("the record has none of the declared columns").with_help(help))
    }
}
