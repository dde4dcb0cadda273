//! What a run delivered. Rows count once they are committed, so a replay does not count them twice.

use std::fmt;

use tenon_ops::Tally;

use super::{ReferenceStatus, Status, StepStatus, TargetStatus};

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for TargetStatus { name, steps, committed: counts, others, .. } in &self.targets {
            writeln!(f, "{name}: {} read, {} written", counts.read, counts.written())?;
            for StepStatus { name: step, operator, .. } in steps {
                let Tally { hits, misses, keyless, dropped, dropped_cold, resent } = counts.tally(*operator);
                let cold = if_any(dropped_cold, "dropped at cold start");
                let resent = if_any(resent, "resent");
                writeln!(f, "  {step}: {hits} hits, {misses} misses, {dropped} dropped{cold}{resent}")?;
                if keyless > 0 && hits == 0 && keyless == misses {
                    writeln!(f, "    warning: no event had a usable key; check the names in `on`")?;
                }
            }
            others.iter().try_for_each(|(reason, count)| writeln!(f, "  {count} {reason}"))?;
        }
        let references = self.references.iter().filter(|reference| !reference.is_followed);
        for ReferenceStatus { name, rows, loads, failed_refreshes, bad_records, late_records, .. } in references {
            let bad = if_any(*bad_records, "bad records") + &if_any(*late_records, "late records");
            writeln!(f, "reference {name}: {rows} rows, {loads} loads, {failed_refreshes} failed refreshes{bad}")?;
        }
        Ok(())
    }
}

fn if_any(count: u64, what: &str) -> String {
    if count > 0 { format!(", {count} {what}") } else { String::new() }
}
