//! `onChange`: which steps are joined again, and what rules that out.

use tenon_core::settings::{JoinType, MESSAGE_KEY, Merge, OnChange};

use super::Ends;
use crate::reader::{Reader, Section};
use crate::{ColdStart, SinkSpec, Step};

pub fn read(step: &Section<'_>, ends: Ends<'_>) -> OnChange {
    let Some(value) = step.get("onChange") else { return OnChange::Ignore };
    let choice = value.choice(&[("ignore", OnChange::Ignore), ("repair", OnChange::Repair)]);
    if choice == Some(OnChange::Repair) && ends.sink.is_some_and(|sink| !matches!(sink, SinkSpec::Iceberg { .. })) {
        let (message, help) =
            ("`repair` reads rows back from their target, which must be in Iceberg", "remove `onChange`");
        return value.refuse(message, help).unwrap_or(OnChange::Ignore);
    }
    choice.unwrap_or(OnChange::Ignore)
}

/// Passes a repair on to the steps that look up what it changes, and checks all that it reaches.
pub fn spread(reader: &Reader<'_>, steps: &mut [Step], ends: Ends<'_>) {
    let is_reached = |step: &Step| step.join.on_change != OnChange::Ignore;
    for at in 0..steps.len() {
        let (earlier, later) = steps.split_at_mut(at);
        let feeds =
            |earlier: &Step, name: &str| earlier.join.may_add(name) || (name == MESSAGE_KEY && earlier.join.rekey);
        let is_changed = |name: &str| earlier.iter().any(|earlier| is_reached(earlier) && feeds(earlier, name));
        if !is_reached(&later[0]) && later[0].join.on.iter().any(|pair| is_changed(&pair.event)) {
            later[0].join.on_change = OnChange::Inherit;
        }
    }
    if steps.iter().any(is_reached) {
        for step @ Step { join, .. } in &*steps {
            if let Some((obstacle, help)) = obstacle(step, ends) {
                let subject = match join.on_change {
                    OnChange::Repair => "`repair` cannot be used here",
                    OnChange::Inherit => "this step looks up a column that is repaired, and cannot be repaired itself",
                    OnChange::Ignore => "this step cannot stand beside one that is repaired",
                };
                reader.report(join.table.span, format!("{subject}: {obstacle}"), help);
            }
        }
    }
}

fn obstacle(Step { join, cold_start, .. }: &Step, ends: Ends<'_>) -> Option<(String, &'static str)> {
    let is_reached = join.on_change != OnChange::Ignore;
    if join.merge == Merge::Table || (is_reached && join.merge == Merge::Stream) {
        return Some(("after its `merge`, the target does not show where a value came from".into(), "remove `merge`"));
    }
    if !is_reached {
        return None;
    }
    if *cold_start == ColdStart::Drop {
        return Some(("rows that are dropped at a cold start would never come back".into(), "use onColdStart: pass"));
    }
    if join.within.is_some() {
        return Some(("`within` needs the time of an event, which the target does not keep".into(), "remove `within`"));
    }
    if join.on.iter().any(|pair| pair.event.value == MESSAGE_KEY) {
        return Some(("the message key is not a column of the target".into(), "name a column in `on`"));
    }
    (join.join_type != JoinType::Left && ends.source.is_some_and(|source| !source.is_database())).then(|| {
        let why = "only a database can give them again when they begin to qualify";
        (format!("`{}` drops rows, and {why}", join.join_type.name()), "use joinType: left, and filter when you query")
    })
}
