//! How often one table does what it does unasked. The more tables there are, the less often, so that the idle ones
//! together cost the same however many they are.

use std::time::Duration;

use tenon_core::Stop;

/// A target that has no new rows stores its progress once in this many commit intervals.
const QUIET_INTERVALS: u32 = 6;
/// Each table beyond these adds a second to that, so the sink gets about one such commit a second.
const FEW_TABLES: usize = 10;
const TICK_FOR_EACH_TABLE: Duration = Duration::from_millis(20);
const LONGEST_TICK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Pace {
    /// Between commits of rows.
    pub interval: Duration,
    /// Between commits of nothing but progress.
    pub quiet_interval: Duration,
    /// Between looks at maintenance.
    pub tick: Duration,
}

impl Pace {
    pub fn of(table: usize, tables: usize, interval: Duration) -> Self {
        let spread = 0.5 + table as f64 / tables as f64;
        let added = Duration::from_secs(tables.saturating_sub(FEW_TABLES) as u64).mul_f64(spread);
        Self {
            interval,
            quiet_interval: interval * QUIET_INTERVALS + added,
            tick: (TICK_FOR_EACH_TABLE * tables as u32).min(LONGEST_TICK).saturating_sub(Stop::POLL),
        }
    }
}
