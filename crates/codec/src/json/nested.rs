//! A JSON value into a list, a map or a struct.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow_schema::DataType;
use tenon_core::json::{self, Member};
use tenon_core::{ColumnBuilder, Context, Error, Result, saved, text, types};

/// For unescaping, and for decoding.
pub type Scratch = [Vec<u8>; 2];

/// For JSON that nothing has checked yet, as in a cell of CSV.
pub fn push_text(text: &[u8], column: &mut ColumnBuilder, scratch: &mut Scratch) -> Result<()> {
    let text = text.trim_ascii();
    match json::value_end(text, 0) {
        Ok(end) if end == text.len() => push_value(text, column, scratch),
        _ => Err(misfit(text, column.data_type())),
    }
}

pub fn push_value(value: &[u8], column: &mut ColumnBuilder, scratch: &mut Scratch) -> Result<()> {
    let name_of = |member: &Member<'_>| format!("`{}`", text::excerpt(&member.plain_name()));
    match (column.data_type(), value.first()) {
        _ if value == b"null" => column.push(tenon_core::Value::Null),
        (DataType::List(_), Some(b'[')) => column.push_list(|items| {
            json::items(value).into_iter().flatten().try_for_each(|item| push_value(item, items, scratch))
        }),
        (DataType::Struct(_), Some(b'{')) => column.push_struct(|members| {
            json::members(value).flatten().try_for_each(|member| match members.named(&member.plain_name()) {
                Some(values) => {
                    push_value(member.value, values, scratch).map_err(|error| error.within(name_of(&member)))
                }
                None => Ok(()),
            })
        }),
        (DataType::Map(..), Some(b'{')) => column.push_map(|keys, values| {
            let members = Vec::from_iter(json::members(value).flatten());
            // Engines fail on a map that has a key twice.
            let identities = Vec::from_iter(members.iter().map(|member| identity(member, keys.data_type())));
            let last: HashMap<_, _> = identities.iter().zip(0..).collect();
            for (_, member) in members.iter().enumerate().filter(|(at, _)| last[&identities[*at]] == *at) {
                push_key(member, keys, scratch).within("a key")?;
                push_value(member.value, values, scratch).map_err(|error| error.within(name_of(member)))?;
            }
            Ok(())
        }),
        // `true` and `1234` happen to be base64.
        (DataType::Binary, first) if first != Some(&b'"') => Err(misfit(value, column.data_type())),
        (data_type, _) => {
            let [unescaped, decoded] = scratch;
            let text = json::text_of(value, unescaped);
            let parsed = text
                .and_then(|text| text::parse(text, data_type, decoded).or_else(|| saved::parse_time(text, data_type)));
            let parsed = parsed.ok_or_else(|| misfit(value, data_type))?;
            column.push(parsed)
        }
    }
}

/// `7` and `07` are one key of integers.
fn identity<'a>(member: &Member<'a>, of: &DataType) -> Cow<'a, [u8]> {
    let name = member.plain_name();
    let mut written = Vec::new();
    let mut scratch = Vec::new();
    match text::parse(&name, of, &mut scratch).filter(|_| *of != DataType::Utf8) {
        Some(key) => text::write_value(key, of, &mut written),
        None => return name,
    }
    written.into()
}

/// A nested key is written as its JSON, in quotes.
fn push_key(member: &Member<'_>, keys: &mut ColumnBuilder, scratch: &mut Scratch) -> Result<()> {
    match &*member.plain_name() {
        _ if !keys.data_type().is_nested() => push_value(member.name, keys, scratch),
        name if name.trim_ascii() == b"null" => Err(misfit(name, keys.data_type())),
        name => push_text(name, keys, scratch),
    }
}

#[cold]
fn misfit(value: &[u8], data_type: &DataType) -> Error {
    let help = match data_type {
        DataType::List(_) => "write a JSON array, or correct the type in `columns`",
        DataType::Struct(_) | DataType::Map(..) => "write a JSON object, or correct the type in `columns`",
        _ => "correct the value, or the type in `columns`",
    };
    Error::failed(format!("`{}` is not a {}", text::excerpt(value), types::name(data_type))).with_help(help)
}
