use std::collections::BTreeMap;
use std::fmt;

use tenon_join::Tally;

/// What a run delivered. Rows count once they are committed, so a replay does not count them twice.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub targets: Vec<TargetSummary>,
    pub references: Vec<ReferenceSummary>,
}

#[derive(Clone, Debug, Default)]
pub struct TargetSummary {
    pub name: String,
    pub steps: Vec<String>,
    pub counts: Counts,
    /// What was left out or set aside, by reason.
    pub others: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub read: u64,
    /// One for each step.
    pub tallies: Vec<Tally>,
}

#[derive(Clone, Debug, Default)]
pub struct ReferenceSummary {
    pub name: String,
    pub rows: usize,
    pub loads: u64,
    pub failed_refreshes: u64,
    pub bad_records: u64,
}

impl Counts {
    pub fn written(&self) -> u64 {
        self.read - self.tallies.iter().map(|tally| tally.dropped + tally.dropped_cold + tally.resent).sum::<u64>()
    }

    pub fn add(&mut self, more: &Self) {
        self.read += more.read;
        self.tallies.resize(self.tallies.len().max(more.tallies.len()), Tally::default());
        for (total, more) in self.tallies.iter_mut().zip(&more.tallies) {
            total.hits += more.hits;
            total.misses += more.misses;
            total.keyless += more.keyless;
            total.dropped += more.dropped;
            total.dropped_cold += more.dropped_cold;
            total.resent += more.resent;
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for TargetSummary { name, steps, counts, others } in &self.targets {
            writeln!(f, "{name}: {} read, {} written", counts.read, counts.written())?;
            for (number, step) in steps.iter().enumerate() {
                let Tally { hits, misses, keyless, dropped, dropped_cold, resent } =
                    counts.tallies.get(number).copied().unwrap_or_default();
                let (cold, resent) = (if_any(dropped_cold, "dropped at cold start"), if_any(resent, "resent"));
                writeln!(f, "  {step}: {hits} hits, {misses} misses, {dropped} dropped{cold}{resent}")?;
                if keyless > 0 && hits == 0 && keyless == misses {
                    writeln!(f, "    warning: no event had a usable key; check the names in `on`")?;
                }
            }
            others.iter().try_for_each(|(reason, count)| writeln!(f, "  {count} {reason}"))?;
        }
        for ReferenceSummary { name, rows, loads, failed_refreshes, bad_records } in &self.references {
            let bad = if_any(*bad_records, "bad records");
            writeln!(f, "reference {name}: {rows} rows, {loads} loads, {failed_refreshes} failed refreshes{bad}")?;
        }
        Ok(())
    }
}

fn if_any(count: u64, what: &str) -> String {
    if count > 0 { format!(", {count} {what}") } else { String::new() }
}
