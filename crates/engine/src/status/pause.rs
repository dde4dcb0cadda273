use std::time::Instant;

use tenon_core::Error;

/// Where a table has met its fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Before any row was read, so its error quotes none.
    Setup,
    Source,
    Join,
    BadRecord,
    Target,
}

#[derive(Clone, Debug)]
pub struct Pause {
    pub trouble: Trouble,
    pub error: Error,
    pub since: Instant,
    pub next_try: Instant,
    /// Whether it has a position, from which it needs the log.
    pub holds_log: bool,
    /// Whether the next attempt is to take it up again.
    pub(crate) is_due: bool,
    pub(crate) is_announced: bool,
    /// Whether its target awaited a resync when it was last looked at.
    pub(crate) awaited_resync: Option<bool>,
}

/// How often a table has been paused with no long run in between.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Setbacks {
    pub count: u32,
    pub resumed: Option<Instant>,
}
