use std::sync::Arc;

use thousands::Separable;

/// What a target counts besides its rows, hits and misses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    BadRecords,
    CommentLines,
    /// Commits that had to be made again on top of another writer's.
    Conflicts,
    CopiesOfOthers,
    CutTimes,
    DeliveredFiles,
    EmptyRows,
    LogicalMessages,
    RepairedRows,
    /// Changes that show a topic not to be keyed by the primary key.
    StrayKeys,
    Tombstones,
    Truncations,
    UnheldValues,
}

/// Adds to one target's part of the status. The default counts nothing.
#[derive(Clone, Default)]
pub struct Counter(Option<Arc<dyn Fn(Count, u64) + Send + Sync>>);

impl Counter {
    pub fn new(add: impl Fn(Count, u64) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(add)))
    }

    pub fn add(&self, what: Count, count: u64) {
        if let (Some(add), 1..) = (&self.0, count) {
            add(what, count);
        }
    }
}

/// Ends a warning of `Count::StrayKeys`.
pub const KEY_BY_PRIMARY_KEY: &str =
    "so it is left to chance which of its changes wins (key the topic by the primary key)";

impl Count {
    /// As the summary has it, such as `1,200 rows repaired`.
    pub fn describe(self, count: u64) -> String {
        let (noun, rest) = match self {
            Self::BadRecords => ("bad record", " sent to the dead-letter queue"),
            Self::CommentLines => ("comment or footer line", " skipped"),
            Self::CutTimes => ("time", " cut to microseconds"),
            Self::Conflicts => ("commit conflict", ""),
            Self::CopiesOfOthers => ("message", " resent by other tables skipped"),
            Self::DeliveredFiles => ("file", " already delivered"),
            Self::EmptyRows => ("empty row", " skipped"),
            Self::LogicalMessages => ("logical message", " skipped"),
            Self::RepairedRows => ("row", " repaired"),
            Self::StrayKeys => ("change", " whose key is in several partitions"),
            Self::Tombstones => ("tombstone", " skipped"),
            Self::Truncations => ("truncation", ""),
            Self::UnheldValues => ("unfit value", " written as null"),
        };
        counted(count, noun) + rest
    }
}

/// Such as `1,200`.
pub fn separated(count: u64) -> String {
    count.separate_with_commas()
}

/// Such as `1 row` or `1,200 misses`. The noun must have a regular plural.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("sh") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", separated(count))
}
