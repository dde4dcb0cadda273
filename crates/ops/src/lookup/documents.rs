//! The join over JSON documents: one scan for the keys, then a splice of bytes.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, UInt32Array};
use arrow_schema::{DataType, Fields};
use tenon_core::json::{self, DocumentsBuilder, Member, Outline, Pointer, RowEncoder};
use tenon_core::{ColumnBuilder, Result};

use super::join::EventKey;
use super::{Join, Merge};

pub struct Scan<'a> {
    /// For each key of the join that is a member, its value in each document.
    pub values: Vec<Vec<Option<&'a [u8]>>>,
    /// Whether each document may already have a member that a match would add.
    pub clashes: Vec<bool>,
}

/// `None` if the join needs nothing from inside the documents.
pub fn scan<'a>(join: &Join, documents: &'a BinaryArray, outline: Option<Outline<'_>>) -> Result<Option<Scan<'a>>> {
    if join.selected.is_empty() && !join.keys.iter().any(|key| matches!(key.event, EventKey::Member(_))) {
        return Ok(None);
    }
    let mut values = vec![vec![None; documents.len()]; join.keys.len()];
    let mut clashes = vec![join.takes_whole_documents; documents.len()];
    if let Some(outline) = &outline {
        let clash = join.selected.iter().any(|selected| outline.values_of(&selected.name, documents).is_some());
        outline.documents().for_each(|event| clashes[event] |= clash);
        for (key, values) in join.keys.iter().zip(&mut values) {
            if let EventKey::Member(pointer) = &key.event
                && let Some(value_in) = outline.values_of(pointer.first(), documents)
            {
                outline.documents().for_each(|event| values[event] = pointer.descend(value_in(event)));
            }
        }
    }
    let is_unknown = |event: usize| outline.as_ref().is_none_or(|outline| !outline.covers(event));
    for (event, clash) in clashes.iter_mut().enumerate().filter(|(event, _)| is_unknown(*event)) {
        for member in json::members(documents.value(event)) {
            let member = member?;
            for (key, values) in join.keys.iter().zip(&mut values) {
                if let EventKey::Member(pointer) = &key.event
                    && pointer.starts_at(&member)
                {
                    values[event] = pointer.descend(member.value);
                }
            }
            *clash |= join.selected.iter().any(|selected| member.is_named(selected.name.as_bytes()));
        }
    }
    Ok(Some(Scan { values, clashes }))
}

/// One member of each document, as JSON.
pub fn member_column(documents: &BinaryArray, path: &str) -> Result<ArrayRef> {
    let pointer = Pointer::new(path);
    let mut column = ColumnBuilder::new(&DataType::Utf8);
    documents.iter().flatten().try_for_each(|document| column.push(pointer.find(document).into()))?;
    column.finish()
}

/// Each row of the selected columns as an object.
pub fn render(join: &Join, columns: &[ArrayRef], rows: usize) -> Result<BinaryArray> {
    let fields: Fields = join.selected.iter().map(|column| column.reference.clone().with_name(&column.name)).collect();
    let encoder = RowEncoder::new(&fields, columns)?;
    let mut rendered = DocumentsBuilder::with_capacity(0);
    for row in 0..rows {
        rendered.bytes.push(b'{');
        // Unprefixed, an absent member must not overwrite the event's with null.
        let present = |&column: &usize| join.settings.merge == Merge::Prefix || !encoder.is_absent(column, row);
        for column in (0..columns.len()).filter(present) {
            rendered.start_member();
            encoder.write_member(column, row, &mut rendered.bytes);
        }
        rendered.close();
    }
    rendered.bytes.shrink_to_fit();
    rendered.finish()
}

/// Whole documents with each member under its name in the output.
pub fn rename_members(join: &Join, documents: &BinaryArray) -> Result<BinaryArray> {
    if join.settings.merge != Merge::Prefix && join.settings.renames.is_empty() {
        return Ok(documents.clone());
    }
    let mut prefix = Vec::new();
    json::write_string(join.settings.output_name("").as_bytes(), &mut prefix);
    prefix.pop();
    let mut renamed = DocumentsBuilder::with_capacity(documents.value_data().len());
    for document in documents.iter().flatten() {
        renamed.bytes.push(b'{');
        for member in json::members(document).flatten() {
            renamed.start_member();
            match join.settings.renames.iter().find(|(from, _)| member.is_named(from.as_bytes())) {
                Some((_, to)) => json::write_string(to.as_bytes(), &mut renamed.bytes),
                None => renamed.extend([&prefix, &member.name[1..]]),
            }
            renamed.extend([b":", member.value]);
        }
        renamed.close();
    }
    renamed.finish()
}

/// What a miss adds: nulls under `prefix`, and otherwise nothing.
fn object_of_a_miss(join: &Join) -> Vec<u8> {
    let mut object = DocumentsBuilder::with_capacity(0);
    object.bytes.push(b'{');
    for selected in join.selected.iter().filter(|_| join.settings.merge == Merge::Prefix) {
        object.start_member();
        json::write_string(selected.name.as_bytes(), &mut object.bytes);
        object.extend([b":null"]);
    }
    object.close();
    object.bytes
}

/// Adds to each document the members of its row of `objects`. Without `clashes`, any document may have one.
pub fn splice(
    join: &Join,
    documents: &BinaryArray,
    objects: Option<&ArrayRef>,
    matches: &UInt32Array,
    clashes: Option<&[bool]>,
    outline: Option<Outline<'_>>,
) -> Result<BinaryArray> {
    let missed = object_of_a_miss(join);
    let objects = objects.map(|objects| objects.as_binary::<i32>());
    // Found, and then touched, in loops of their own, so that the cache misses overlap.
    let additions: Vec<&[u8]> = matches
        .iter()
        .map(|row| row.zip(objects).map_or(&missed[..], |(row, objects)| objects.value(row as usize)))
        .collect();
    std::hint::black_box(additions.iter().fold(0, |all, added| all ^ added[0] ^ added[added.len() - 1]));
    let added_bytes: usize = additions.iter().map(|added| added.len()).sum();

    let mut output = DocumentsBuilder::with_capacity(documents.value_data().len() + added_bytes);
    let mut merger = Merger { stream_wins: join.settings.merge == Merge::Stream, own: Vec::new(), added: Vec::new() };
    let outline = outline.filter(|_| merger.stream_wins).map(|outline| (outline.names(), outline));
    for (event, added) in additions.into_iter().enumerate() {
        let document = documents.value(event);
        if added.len() == "{}".len() {
            output.extend([document]);
        } else if clashes.is_none_or(|clashes| clashes[event]) {
            match outline.as_ref().filter(|(_, outline)| outline.covers(event)) {
                Some((own, _)) => add_missing(document, own, added, &mut output),
                None => merger.merge(document, added, &mut output),
            }
        } else {
            output.reopen(document);
            output.start_member();
            output.extend([&added[1..]]);
        }
        output.end_document();
    }
    output.finish()
}

/// The merge in which the stream wins, for a document whose names are known without a scan.
#[inline]
fn add_missing(document: &[u8], own: &[&[u8]], added: &[u8], output: &mut DocumentsBuilder) {
    output.reopen(document);
    for member in json::members(added).flatten().filter(|member| !own.iter().any(|name| member.is_named(name))) {
        output.push_member(member.name, member.value);
    }
    output.bytes.push(b'}');
}

/// Merges member by member. The event's members keep their order, and new ones follow.
struct Merger<'a> {
    stream_wins: bool,
    own: Vec<Member<'a>>,
    added: Vec<Member<'a>>,
}

impl<'a> Merger<'a> {
    fn merge(&mut self, document: &'a [u8], added: &'a [u8], output: &mut DocumentsBuilder) {
        for (members, object) in [(&mut self.own, document), (&mut self.added, added)] {
            members.clear();
            members.extend(json::members(object).flatten());
        }
        let own = Names::new(&self.own);
        let added = Names::new(&self.added);
        if self.stream_wins {
            output.reopen(document);
        } else {
            output.bytes.push(b'{');
            self.own
                .iter()
                .for_each(|member| output.push_member(member.name, added.find(member).unwrap_or(member).value));
        }
        self.added
            .iter()
            .filter(|member| own.find(member).is_none())
            .for_each(|member| output.push_member(member.name, member.value));
        output.bytes.push(b'}');
    }
}

/// Finds the last member of a name: by a scan if there are few, and by a hash before the merge could go quadratic.
enum Names<'m, 'a> {
    Few(&'m [Member<'a>]),
    Many(HashMap<Cow<'a, [u8]>, &'m Member<'a>>),
}

impl<'m, 'a> Names<'m, 'a> {
    fn new(members: &'m [Member<'a>]) -> Self {
        if members.len() <= 32 {
            Self::Few(members)
        } else {
            Self::Many(members.iter().map(|member| (member.plain_name(), member)).collect())
        }
    }

    #[inline]
    fn find(&self, namesake: &Member<'a>) -> Option<&'m Member<'a>> {
        let name = namesake.plain_name();
        match self {
            Self::Few(members) => members.iter().rev().find(|member| member.is_named(&name)),
            Self::Many(members) => members.get(&name).copied(),
        }
    }
}
