//! The keys of a step of `enrich`.

use tenon_spec::{Composed, Form, Key};

use crate::lookup::{Duplicates, JoinType, Merge, OnChange};

/// Row numbers are 32 bits wide.
pub const MOST_ROWS: u64 = 2_000_000_000;

pub const STEP: &[Key] = &[
    Key::new("table", Form::Text, "The step's name, and the prefix of its columns.")
        .required("name the reference; the name prefixes its columns"),
    Key::new("source", Form::Composed(Composed::Reference), "The reference.")
        .required("add source: {uri: ..., query: ...}"),
    Key::new("on", Form::Map(&Form::Text), "{event_column: reference_column}. $key is a message's key."),
    Key::new("select", Form::Names, "The columns to add, or [\"*\"]."),
    Key::new("as", Form::Map(&Form::Text), "{table.column: new_name}"),
    Key::new("joinType", Form::Choice(&JOIN_TYPES), "What becomes of a miss.")
        .required("there is no default: choose left, inner, left semi or left anti"),
    Key::new("maxRows", Form::Count(1, MOST_ROWS), "More rows stop the run.").or("5000000"),
    Key::new("minRows", Form::Count(0, MOST_ROWS), "Fewer rows fail a load.").or("0"),
    Key::new("refresh", Form::millis_or_more(1), "From one load of a query or a file to the next.").or("5m"),
    Key::new("onColdStart", Form::Choice(&COLD_STARTS), "For events before the first load.").or("buffer"),
    Key::new("bufferLimits", Form::Section(BUFFER_LIMITS), "Limits of onColdStart: buffer."),
    Key::new("merge", Form::Choice(&MERGES), "Prefix the names, or say who wins a clash.").or("prefix"),
    Key::new("ignoreCase", Form::Flag, "Compare text keys case-folded.").or("false"),
    Key::new("compare", Form::Choice(&COMPARISONS), "Compare text keys as the reference's database does, or exactly.")
        .or("collation"),
    Key::new("duplicates", Form::Choice(&DUPLICATES), "Which of a key's rows to use, if they disagree.")
        .or_else("last for a topic; otherwise the run stops"),
    Key::new("onMiss", Form::Section(ON_MISS), "Lookups, notifications and retries."),
    Key::new("name", Form::Text, "The joiner's name in notifications.").or_else("`table`"),
    Key::new("within", Form::ANY_DURATION, "The greatest time between an event and its match in a topic."),
    Key::new("rekey", Form::Flag, "Make the lookup key the message key.").or("false"),
    Key::new("onChange", Form::Choice(&ON_CHANGE), "Whether delivered rows follow the reference.").or("ignore"),
];

pub const BUFFER_LIMITS: &[Key] = &[
    Key::new("maxEvents", Form::Count(0, u64::MAX), "Has no effect, since the stream waits as a whole."),
    Key::new("maxWait", Form::ANY_DURATION, "The longest wait for the first load.").or_else("no limit"),
];

pub const ON_MISS: &[Key] = &[
    Key::new("lookup", Form::Flag, "Make sure of a miss: ask a query's database, or catch up with a topic.").or("true"),
    Key::new("notify", Form::Text, "A topic for notifications, or true for __enricher_queryable.").or("false"),
    Key::new("retry", Form::Choice(&RETRIES), "Send the event round again, or have it wait in place."),
    Key::new("interval", Form::millis_or_more(10), "For resend: the time between an event's passes.").or("1s"),
    Key::new("maxWait", Form::ANY_DURATION, "How long an event is retried. `hold` needs it."),
];

pub const JOIN_TYPES: [(&str, JoinType); 5] = [
    ("left", JoinType::Left),
    ("left outer", JoinType::Left),
    ("inner", JoinType::Inner),
    ("left semi", JoinType::Semi),
    ("left anti", JoinType::Anti),
];
pub const MERGES: [(&str, Merge); 3] = [("prefix", Merge::Prefix), ("stream", Merge::Stream), ("table", Merge::Table)];
pub const ON_CHANGE: [(&str, OnChange); 2] = [("ignore", OnChange::Ignore), ("repair", OnChange::Repair)];
pub const DUPLICATES: [(&str, Duplicates); 2] = [("first", Duplicates::First), ("last", Duplicates::Last)];
/// Each with whether the reference is asked for its collations.
pub const COMPARISONS: [(&str, bool); 2] = [("collation", true), ("bytes", false)];
pub const COLD_STARTS: [(&str, Policy); 3] =
    [("buffer", Policy::Buffer), ("pass", Policy::Pass), ("drop", Policy::Drop)];
/// Each with whether the event waits in place.
pub const RETRIES: [(&str, bool); 2] = [("resend", false), ("hold", true)];

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Buffer,
    Pass,
    Drop,
}
