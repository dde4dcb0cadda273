//! The keys that say where a step's reference comes from, and when it is there.

use std::time::Duration;

use tenon_core::Located;
use tenon_spec::{Ends, Section, Value, columns};

use super::keys::{BUFFER_LIMITS, COLD_STARTS, MOST_ROWS, Policy};
use crate::lookup::JoinType;
use crate::lookup::settings::ColdStart;
use crate::{Loading, Origin};

pub fn origin(source: Section<'_>, ends: Ends<'_>) -> Option<Located<Origin>> {
    let Some(table) = source.get("follow") else {
        let Located { value, span } = ends.connectors.read_reference(source)?;
        return Some(Located { value: Origin::External(value), span });
    };
    source.forbid_all_but(&["follow", "columns"], "beside `follow`, which reads the pipeline's own source");
    if ends.source_cannot(|can| can.follow).is_some() {
        return table.refuse(
            "`follow` reads the pipeline's own log, and this source is not a database",
            "use a `query`, or a topic that has the table's changes",
        );
    }
    let name = ends.source.map_or_else(|| table.name(), |source| source.spec.table_names(table)?.pop())?;
    let overrides = source.read("columns", columns::read_overrides).unwrap_or_default();
    Some(Located { value: Origin::Followed(name, overrides), span: table.span() })
}

pub fn loading(step: &Section<'_>) -> Option<Loading> {
    let max_rows = step.read("maxRows", Value::count).unwrap_or(MOST_ROWS);
    let min_rows = step.read("minRows", |rows| rows.count_within(0..=max_rows))?;
    let refresh = step.read("refresh", Value::duration)?;
    Some(Loading { min_rows: min_rows as usize, max_rows: max_rows as usize, refresh })
}

pub fn cold_start(step: &Section<'_>, join_type: Option<JoinType>) -> Option<ColdStart> {
    let limits = step.read("bufferLimits", |limits| limits.section(BUFFER_LIMITS));
    let limit = |key| limits.as_ref()?.get(key);
    // Checked and then unused: the stream waits as a whole, so there is no queue to bound.
    limit("maxEvents").and_then(Value::count);
    let max_wait = limit("maxWait").and_then(Value::duration);

    let policy = step.read("onColdStart", |policy| policy.choice(&COLD_STARTS))?;
    let cold_start = match policy {
        Policy::Buffer => max_wait.map_or(ColdStart::Wait, ColdStart::WaitAtMost),
        Policy::Pass => ColdStart::WaitAtMost(Duration::ZERO),
        Policy::Drop => ColdStart::Drop,
    };
    let loss = match (cold_start, join_type) {
        (ColdStart::Drop, _) | (ColdStart::WaitAtMost(_), Some(JoinType::Inner | JoinType::Semi)) => "are lost",
        (ColdStart::WaitAtMost(_), Some(JoinType::Anti)) => "are kept even if they would have matched",
        _ => return Some(cold_start),
    };
    if let Some(cause) = if policy == Policy::Buffer { limit("maxWait") } else { step.get("onColdStart") } {
        let message = format!("rows that arrive before the reference has loaded {loss}");
        cause.reader.warn(cause.span(), message, "onColdStart: buffer with no `maxWait` loses nothing");
    }
    Some(cold_start)
}
