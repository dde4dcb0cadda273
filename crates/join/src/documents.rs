//! The join over JSON documents: one scan for the keys, then a splice of bytes.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, UInt32Array};
use arrow_schema::{DataType, Fields};
use tenon_core::json::{self, DocumentsBuilder, Member, RowEncoder};
use tenon_core::settings::Merge;
use tenon_core::{ColumnBuilder, Result, Value};

use crate::Join;
use crate::image::Payload;
use crate::key::Misfit;
use crate::plan::EventKey;
use crate::step::wrong_shape;

pub struct Scan {
    pub keys: Vec<ArrayRef>,
    /// Whether each document already has a member with the name of a selected column.
    pub clashes: Vec<bool>,
}

pub fn scan(join: &Join, documents: &BinaryArray) -> Result<Scan> {
    let pointers = join.keys.iter().map(|key| match &key.event {
        EventKey::Member(pointer) => Ok(pointer),
        EventKey::Column(_) => Err(wrong_shape()),
    });
    let pointers = pointers.collect::<Result<Vec<_>>>()?;
    let mut values = vec![vec![None; documents.len()]; pointers.len()];
    let mut clashes = vec![false; documents.len()];
    for (event, clash) in clashes.iter_mut().enumerate() {
        for member in json::members(documents.value(event)) {
            let member = member?;
            for (pointer, values) in pointers.iter().zip(&mut values) {
                if pointer.starts_at(&member) {
                    values[event] = pointer.descend(member.value);
                }
            }
            *clash |= join.selected.iter().any(|selected| member.is_named(selected.name.as_bytes()));
        }
    }
    let keys =
        join.keys.iter().zip(values).map(|(key, values)| key.form.parse_all(values.into_iter(), true, Misfit::Miss));
    Ok(Scan { keys: keys.collect::<Result<_>>()?, clashes })
}

/// Each row of the selected columns as members without braces.
pub fn render_members(join: &Join, columns: &[ArrayRef], rows: usize) -> Result<BinaryArray> {
    let fields: Fields = join.selected.iter().map(|column| column.reference.clone().with_name(&column.name)).collect();
    let encoder = RowEncoder::new(&fields, columns)?;
    let mut rendered = DocumentsBuilder::with_capacity(0);
    for row in 0..rows {
        let start = rendered.bytes.len();
        // Unprefixed, an absent member must not overwrite the event's with null.
        let present = |&column: &usize| join.settings.merge == Merge::Prefix || !encoder.is_absent(column, row);
        for column in (0..columns.len()).filter(present) {
            if rendered.bytes.len() > start {
                rendered.bytes.push(b',');
            }
            encoder.write_member(column, row, &mut rendered.bytes);
        }
        rendered.end_document();
    }
    rendered.bytes.shrink_to_fit();
    rendered.finish()
}

/// What a miss adds: nulls under `prefix`, and otherwise nothing.
fn members_of_a_miss(join: &Join) -> Vec<u8> {
    let mut members = Vec::new();
    for selected in join.selected.iter().filter(|_| join.settings.merge == Merge::Prefix) {
        json::write_string(selected.name.as_bytes(), &mut members);
        members.extend_from_slice(b":null,");
    }
    members.pop();
    members
}

/// Without `clashes`, any document may have one.
pub fn splice(
    join: &Join,
    documents: &BinaryArray,
    payload: Option<&Payload>,
    matches: &UInt32Array,
    clashes: Option<&[bool]>,
) -> Result<BinaryArray> {
    let missed = members_of_a_miss(join);
    let additions = matches.iter().map(|row| match (row, payload) {
        (Some(row), Some(Payload::Members(members))) => members.value(row as usize),
        _ => &missed,
    });
    // Gathered in a loop of their own, so that the cache misses overlap.
    let additions: Vec<&[u8]> = additions.collect();
    let added_bytes: usize = additions.iter().map(|added| added.len() + 1).sum();

    let mut output = DocumentsBuilder::with_capacity(documents.value_data().len() + added_bytes);
    for (event, added) in additions.into_iter().enumerate() {
        let document = documents.value(event);
        if added.is_empty() {
            output.bytes.extend_from_slice(document);
        } else if clashes.is_none_or(|clashes| clashes[event]) {
            merge_clashing(document, added, join.settings.merge == Merge::Stream, &mut output)?;
        } else {
            output.reopen(document);
            output.start_member();
            output.bytes.extend_from_slice(added);
            output.bytes.push(b'}');
        }
        output.end_document();
    }
    output.finish()
}

fn merge_clashing(document: &[u8], added: &[u8], stream_wins: bool, output: &mut DocumentsBuilder) -> Result<()> {
    let added = [b"{", added, b"}"].concat();
    let own = json::members(document).collect::<Result<Vec<_>, _>>()?;
    let added = json::members(&added).collect::<Result<Vec<_>, _>>()?;
    let mut scratch = Vec::new();
    let mut namesake = |member: &Member<'_>, among: &[Member<'_>]| {
        let name = json::text_of(member.name, &mut scratch)?;
        among.iter().position(|other| other.is_named(name))
    };
    output.bytes.push(b'{');
    let mut write = |name: &[u8], value: &[u8]| {
        output.start_member();
        [name, b":", value].iter().for_each(|part| output.bytes.extend_from_slice(part));
    };
    for member in &own {
        let winner = namesake(member, &added).filter(|_| !stream_wins).map_or(member, |at| &added[at]);
        write(member.name, winner.value);
    }
    added.iter().filter(|member| namesake(member, &own).is_none()).for_each(|member| write(member.name, member.value));
    output.bytes.push(b'}');
    Ok(())
}

/// JSON values as a text column: strings lose their quotes, and anything else stays as it was written.
pub fn json_to_text(column: &ArrayRef) -> Result<ArrayRef> {
    let (mut text, mut scratch) = (ColumnBuilder::new(&DataType::Utf8), Vec::new());
    for value in column.as_string::<i32>() {
        text.push(match value.map(str::as_bytes) {
            None | Some(b"null") => Value::Null,
            Some(value) => Value::Bytes(json::text_of(value, &mut scratch).unwrap_or(value)),
        })?;
    }
    text.finish()
}
