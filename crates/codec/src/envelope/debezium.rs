//! Debezium's change event, and the rows that `ExtractNewRecordState` flattens it into.

use tenon_core::{Count, Error, Result, Value, text};

use crate::typed::{Datum, Scratch};

/// In a flattened row, whether it is a delete.
pub const DELETED: &str = "__deleted";
/// In the key of a topic that several tables are routed to, which table the row is of.
pub const PHYSICAL_TABLE: &str = "__dbz__physicalTableIdentifier";

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Insert {
        row: Datum<'a>,
        is_copied: bool,
    },
    Update {
        before: Option<Datum<'a>>,
        after: Datum<'a>,
    },
    Delete(Option<Datum<'a>>),
    Truncate,
    /// With the reason to count it under.
    Nothing(Count),
}

impl<'a> Change<'a> {
    /// With the envelope's `source`.
    pub fn open(envelope: Datum<'a>) -> Result<(Self, Option<Datum<'a>>)> {
        let [op, before, after, source, flag, payload] =
            envelope.fields(["op", "before", "after", "source", DELETED, "payload"]);
        let before = before.filter(Datum::is_object);
        let after = || after.filter(Datum::is_object).ok_or_else(|| no_row("after"));
        let change = match (op.map(|op| op.word().unwrap_or(op.bytes)), payload) {
            (None, _) if flag.is_some() => Self::flattened(envelope, true),
            (Some(op @ (b"c" | b"r")), _) => Self::Insert { row: after()?, is_copied: op == b"r" },
            (Some(b"u"), _) => Self::Update { before, after: after()? },
            (Some(b"d"), _) => Self::Delete(before),
            (Some(b"t"), _) => Self::Truncate,
            (Some(b"m"), _) => Self::Nothing(Count::LogicalMessages),
            (Some(op), _) => return Err(Error::failed(format!("unknown `op` \"{}\"", text::excerpt(op)))),
            (None, Some(payload)) => return Self::open(payload),
            (None, None) => {
                return Err(Error::failed("this is not a Debezium envelope: it has no `op`")
                    .with_help("for plain records, remove format: debezium"));
            }
        };
        Ok((change, source))
    }

    pub fn flattened(row: Datum<'a>, deletes: bool) -> Self {
        let is_set = |flag: Datum<'_>| {
            flag.word().unwrap_or(flag.bytes) == b"true"
                || flag.value(&mut Scratch::default()) == Some(Value::Bool(true))
        };
        match deletes && row.fields([DELETED])[0].is_some_and(is_set) {
            true => Self::Delete(Some(row)),
            false => Self::Insert { row, is_copied: false },
        }
    }

    pub fn row(self) -> Option<Datum<'a>> {
        match self {
            Self::Insert { row, .. } | Self::Update { after: row, .. } => Some(row),
            Self::Delete(row) => row,
            Self::Truncate | Self::Nothing(_) => None,
        }
    }
}

pub fn no_row(image: &str) -> Error {
    Error::failed(format!("the envelope has no row in `{image}`")).with_help("have Debezium send whole rows")
}
