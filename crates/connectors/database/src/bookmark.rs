//! A table's part of its target's position. This is a stored format.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tenon_core::{Error, Origins, Progress, RESYNC, Result};

use crate::{Contents, Point, SourceColumn};

#[derive(Serialize, Deserialize)]
pub(crate) struct Bookmark<Log, Landmark> {
    pub log: Option<Log>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landmark: Option<Landmark>,
    /// Present while a copy is owed or under way. `log` is no later than its next range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyProgress>,
    /// The table's columns at `log`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schema: Vec<SourceColumn>,
    /// The character set that the table gives to new columns, at `log`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    /// Of a followed table: whether `log` is where a copy left it, which may be ahead of the table that follows it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ahead: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<Contents>,
    /// Whether the table may have had a foreign key that cascades, at `log`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cascades: bool,
    /// Whether the target's keys have to be compared with the table's, for a cascade that could not be traced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sweep: bool,
}

/// The default is a copy that has not begun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CopyProgress {
    /// The columns that order the copy, each with its collation if it has one.
    pub key: Vec<String>,
    /// The last key copied, in the source's own encoding.
    pub after: Vec<String>,
    /// Whether the target's rows go when it begins.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaces: bool,
    /// Whether the target has had the rows before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub again: bool,
    /// The target's columns, if an edit of the spec is why the rows are sent again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Origins>,
    /// Of a followed table: whether its rows can be trusted until the log has been caught up with.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waits: bool,
    /// Of a followed table: the only columns that it is for, if the others are as the log has left them.
    #[serde(skip)]
    pub only: Option<Vec<String>>,
}

/// The point in the log that a target holds, if any.
pub fn held_point<P: Point>(progress: &Progress) -> Result<Option<P>> {
    read::<P>(progress)?.log.map(P::load).transpose()
}

pub(crate) fn read<P: Point>(progress: &Progress) -> Result<Bookmark<P::Stored, P::Landmark>> {
    progress.bookmark.read().map_err(|damaged| match progress.bookmark.read::<Bookmark<IgnoredAny, IgnoredAny>>() {
        Ok(_) => Error::failed("its target was filled from another kind of database").with_help(RESYNC),
        Err(_) => damaged,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn what_a_table_is_owed_is_read_and_written_to_the_letter() {
        let stored = concat!(
            r#"{"log":1,"landmark":2,"schema":[{"name":"v","type":"time","asText":true}],"contents":{"parts":"#,
            r#"[{"oid":16401,"file":16409,"joined":752}],"inherit":true,"labels":{"16390":[-7,3]},"publication":740},"#,
            r#""cascades":true,"sweep":true}"#,
        );
        let bookmark: Bookmark<Value, Value> = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&bookmark).unwrap(), stored);
    }
}
