use std::fmt;
use std::sync::Arc;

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

/// As the summary has it, after the number.
impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BadRecords => "bad records sent to the dead letter",
            Self::CommentLines => "comment and footer lines skipped",
            Self::CutTimes => "times cut to microseconds",
            Self::Conflicts => "commit conflicts",
            Self::CopiesOfOthers => "copies resent by others skipped",
            Self::DeliveredFiles => "files already delivered",
            Self::EmptyRows => "empty rows skipped",
            Self::LogicalMessages => "logical messages skipped",
            Self::RepairedRows => "rows repaired",
            Self::StrayKeys => "changes whose key is in several partitions",
            Self::Tombstones => "tombstones skipped",
            Self::Truncations => "truncations",
            Self::UnheldValues => "values that their type cannot hold written as null",
        })
    }
}
