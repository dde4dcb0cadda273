//! Debezium's change envelope, with or without Kafka Connect's `schema` and `payload` around it.

use memchr::memmem;
use tenon_core::json::{Pointer, members};
use tenon_core::{Count, Error, Op, Result, text};

pub enum Envelope<'a> {
    Row(Op, &'a [u8]),
    KeyChange {
        before: &'a [u8],
        after: &'a [u8],
    },
    Truncate,
    /// With the reason to count it under.
    NoChange(Count),
}

/// The record must be valid JSON.
pub fn open<'a>(record: &'a [u8], key: &[Pointer]) -> Result<Envelope<'a>> {
    if record == b"null" {
        return Ok(Envelope::NoChange(Count::Tombstones));
    }
    let [mut op, mut before, mut after, mut payload] = [None; 4];
    for member in members(record) {
        let member = member?;
        for (name, value) in
            [("op", &mut op), ("before", &mut before), ("after", &mut after), ("payload", &mut payload)]
        {
            if member.is_named(name.as_bytes()) {
                *value = Some(member.value);
            }
        }
    }
    let image =
        |image: Option<&'a [u8]>, name: &str| match image {
            Some(row) if name == "after" && memmem::find(row, b"\"__debezium_unavailable_value\"").is_some() => {
                Err(Error::failed("Debezium left out a large value that did not change")
                    .with_help("set REPLICA IDENTITY FULL on its table"))
            }
            Some(row @ [b'{', ..]) => Ok(row),
            _ => Err(Error::failed(format!("the envelope has no row in `{name}`"))
                .with_help("have Debezium send whole rows")),
        };
    Ok(match (op, payload) {
        (None, Some(payload)) => open(payload, key)?,
        (Some(b"\"c\"" | b"\"r\""), _) => Envelope::Row(Op::Insert, image(after, "after")?),
        (Some(b"\"d\""), _) => Envelope::Row(Op::Delete, image(before, "before")?),
        (Some(b"\"u\""), _) => match (before, image(after, "after")?) {
            (Some(before), after) if moved(before, after, key) => Envelope::KeyChange { before, after },
            (_, after) => Envelope::Row(Op::Update, after),
        },
        (Some(b"\"t\""), _) => Envelope::Truncate,
        (Some(b"\"m\""), _) => Envelope::NoChange(Count::LogicalMessages),
        (Some(op), _) => return Err(Error::failed(format!("unknown `op` {}", text::excerpt(op)))),
        (None, None) => {
            return Err(Error::failed("this is not a Debezium envelope: it has no `op`")
                .with_help("for plain records, remove format: debezium"));
        }
    })
}

fn moved(before: &[u8], after: &[u8], key: &[Pointer]) -> bool {
    key.iter().any(|part| part.find(before).is_some_and(|old| old != b"null" && Some(old) != part.find(after)))
}
