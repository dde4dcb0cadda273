//! What a run delivered. Rows count once they are committed, so a replay does not count them twice.

use std::fmt;

use tenon_join::Tally;

use crate::monitor::{ReferenceStatus, Status, StepStatus, TargetStatus};

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub read: u64,
    /// One for each step.
    pub tallies: Vec<Tally>,
}

impl Counts {
    pub fn written(&self) -> u64 {
        self.read - self.tallies.iter().map(|tally| tally.dropped + tally.dropped_cold + tally.resent).sum::<u64>()
    }

    pub fn tally(&self, step: usize) -> Tally {
        self.tallies.get(step).copied().unwrap_or_default()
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

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for TargetStatus { name, steps, committed: counts, others, .. } in &self.targets {
            writeln!(f, "{name}: {} read, {} written", counts.read, counts.written())?;
            for (number, StepStatus { name: step, .. }) in steps.iter().enumerate() {
                let Tally { hits, misses, keyless, dropped, dropped_cold, resent } = counts.tally(number);
                let (cold, resent) = (if_any(dropped_cold, "dropped at cold start"), if_any(resent, "resent"));
                writeln!(f, "  {step}: {hits} hits, {misses} misses, {dropped} dropped{cold}{resent}")?;
                if keyless > 0 && hits == 0 && keyless == misses {
                    writeln!(f, "    warning: no event had a usable key; check the names in `on`")?;
                }
            }
            others.iter().try_for_each(|(reason, count)| writeln!(f, "  {count} {reason}"))?;
        }
        let references = self.references.iter().filter(|reference| !reference.is_followed);
        for ReferenceStatus { name, rows, loads, failed_refreshes, bad_records, .. } in references {
            let bad = if_any(*bad_records, "bad records");
            writeln!(f, "reference {name}: {rows} rows, {loads} loads, {failed_refreshes} failed refreshes{bad}")?;
        }
        Ok(())
    }
}

fn if_any(count: u64, what: &str) -> String {
    if count > 0 { format!(", {count} {what}") } else { String::new() }
}
