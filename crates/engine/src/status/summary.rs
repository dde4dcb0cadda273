//! What a run delivered. Rows count once they are committed, so a replay does not count them twice.

use std::fmt;

use tenon_core::{counted, separated};
use tenon_ops::Tally;

use super::{ReferenceStatus, Status, StepStatus, TargetStatus};

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for TargetStatus { name, steps, committed: counts, others, pause, .. } in &self.targets {
            let state = if pause.is_some() { ", paused" } else { "" };
            writeln!(f, "{name}: {} read, {} written{state}", separated(counts.read), separated(counts.written()))?;
            for StepStatus { name: step, operator, .. } in steps {
                let Tally { hits, misses, keyless, dropped, dropped_cold, resent } = counts.tally(*operator);
                let mut parts =
                    vec![counted(hits, "hit"), counted(misses, "miss"), format!("{} dropped", separated(dropped))];
                parts.extend((dropped_cold > 0).then(|| format!("{} dropped at cold start", separated(dropped_cold))));
                parts.extend((resent > 0).then(|| format!("{} resent", separated(resent))));
                writeln!(f, "  {step}: {}", parts.join(", "))?;
                if keyless > 0 && hits == 0 && keyless == misses {
                    writeln!(f, "    warning: no event had a usable key; check the names in `on`")?;
                }
            }
            for (what, count) in others {
                writeln!(f, "  {}", what.describe(*count))?;
            }
        }
        let references = self.references.iter().filter(|reference| !reference.is_followed);
        for &ReferenceStatus { ref name, rows, loads, failed_refreshes, bad_records, late_records, .. } in references {
            let mut parts =
                vec![counted(rows as u64, "row"), counted(loads, "load"), counted(failed_refreshes, "failed refresh")];
            parts.extend((bad_records > 0).then(|| counted(bad_records, "bad record")));
            parts.extend((late_records > 0).then(|| counted(late_records, "late record")));
            writeln!(f, "reference {name}: {}", parts.join(", "))?;
        }
        Ok(())
    }
}
