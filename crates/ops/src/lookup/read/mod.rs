//! `enrich` in a spec.

mod columns;
mod keys;
mod loading;
mod named;
mod on_miss;

use std::sync::Arc;

use tenon_spec::{Composed, Ends, Form, Key, Section, Value, all};

use self::keys::{COMPARISONS, DUPLICATES, JOIN_TYPES, MERGES, ON_CHANGE, STEP};
use super::step::Enrich;
use super::{Duplicates, JoinSettings, JoinType, Merge, OnChange, Select};
use crate::{Origin, ReferenceUse, Step, StepKind, WindowUse};

pub use self::named::{NAMED_REFERENCE, NamedReference};

pub const ENRICH: StepKind =
    StepKind { keys: &[Key::new("enrich", Form::List(&Form::Section(STEP)), "Joins, in order.")], read };

fn read(table: &Section<'_>, ends: Ends<'_>) -> Option<Vec<Arc<dyn Step>>> {
    let listed = table.get("enrich").map_or(Some(Vec::new()), Value::list)?;
    let mut has_message_key = ends.source_cannot(|can| can.carry_messages).is_none();
    let steps = Vec::from_iter(listed.into_iter().map(|value| step(value, ends, &mut has_message_key)));
    let names = steps.iter().flatten().map(|step| &step.join.table);
    table.reader().report_repeats(names, "give each reference its own `table`");
    all(steps.into_iter().map(|step| Some(Arc::new(step?) as Arc<dyn Step>)))
}

/// `has_message_key` says whether events have one when they reach this step, and is set if it gives them one.
fn step(value: Value<'_>, ends: Ends<'_>, has_message_key: &mut bool) -> Option<Enrich> {
    let step = value.section(STEP)?;
    let table = step.read("table", Value::name);
    let origin = step.read("source", |source| {
        loading::origin(ends.connectors.section(source, Composed::Reference, &[tenon_spec::columns::KEY])?, ends)
    });
    if let Some(origin) = &origin {
        forbid_unsuited_keys(&step, origin, ends);
    }
    let on = columns::on(&step, origin.as_deref().map(Origin::is_topic), *has_message_key);
    let rekey = step.read("rekey", Value::flag)?;
    *has_message_key |= rekey;
    let within = step.read("within", Value::duration);
    let name = table.as_ref().map_or("", |table| table);
    let joiner = step.read("name", Value::text).unwrap_or_else(|| name.to_owned());
    let on_miss = on_miss::read(&step, name, &joiner, origin.as_deref(), ends);
    let join_type = step.read("joinType", |join_type| join_type.choice(&JOIN_TYPES));
    let merge = step.read("merge", |merge| merge.choice(&MERGES))?;
    let ignore_case = step.read("ignoreCase", Value::flag)?;
    let is_collated = step.read("compare", |compare| compare.choice(&COMPARISONS))?;
    let duplicates = duplicates(&step, join_type, origin.as_deref());
    let select = select(&step, join_type, merge);
    let renames = match (step.get("as"), &table) {
        (Some(value), Some(table)) if join_type.is_none_or(JoinType::projects) => {
            columns::renames(value, table, select.as_ref())
        }
        _ => Some(Vec::new()),
    };
    let loading = loading::loading(&step)?;
    let cold_start = loading::cold_start(&step, join_type)?;
    let on_change = step.read("onChange", |value| on_change(value, ends))?;

    let join = JoinSettings {
        table: table?,
        on: on?,
        select: select?,
        renames: renames?,
        join_type: join_type?,
        merge,
        ignore_case,
        duplicates,
        within,
        search: None,
        rekey,
        on_change,
        traced: Vec::new(),
    };
    let reference = ReferenceUse {
        name: join.table.clone(),
        origin: origin?,
        columns: join.reference_columns(),
        key: join.on.iter().map(|pair| pair.reference.clone()).collect(),
        is_collated,
        window: within.map(|within| WindowUse { lateness: within, is_history: false, is_by_message_time: true }.into()),
        loading,
        deriver: None,
    };
    Some(Enrich { join, reference, cold_start, on_miss: on_miss? })
}

fn forbid_unsuited_keys(step: &Section<'_>, origin: &Origin, ends: Ends<'_>) {
    match origin {
        Origin::Followed(..) => step.forbid(
            &["within", "refresh", "onColdStart", "bufferLimits"],
            "to a followed table, which keeps step with the events",
        ),
        _ if !origin.is_topic() => step.forbid(&["within"], "to a query or a file, whose rows have no time"),
        _ => {
            step.forbid(&["refresh"], "to a topic, which is followed live");
            if let Some(source) = ends.source_cannot(|can| can.tell_time) {
                step.forbid(&["within"], &format!("to {}, whose events have no time", source.called));
            }
        }
    }
}

fn select(step: &Section<'_>, join_type: Option<JoinType>, merge: Merge) -> Option<Select> {
    match join_type {
        Some(join_type) if !join_type.projects() => {
            step.forbid(&["select", "as", "merge"], &format!("to `{}`, which adds no columns", join_type.name()));
            Some(Select::Columns(Vec::new()))
        }
        None => step.read("select", columns::select),
        Some(_) if merge != Merge::Prefix => step.get("select").map_or(Some(Select::All), columns::select),
        Some(_) => columns::select(step.require("select", "list the columns to add, or write select: [\"*\"]")?),
    }
}

fn duplicates(step: &Section<'_>, join_type: Option<JoinType>, origin: Option<&Origin>) -> Duplicates {
    if let Some(join_type) = join_type.filter(|join_type| !join_type.projects()) {
        step.forbid(&["duplicates"], &format!("to `{}`, for which any row of a key will do", join_type.name()));
    }
    let default = if origin.is_some_and(Origin::is_topic) { Duplicates::Last } else { Duplicates::Fail };
    step.read("duplicates", |duplicates| duplicates.choice(&DUPLICATES)).unwrap_or(default)
}

fn on_change(value: Value<'_>, ends: Ends<'_>) -> Option<OnChange> {
    let choice = value.choice(&ON_CHANGE)?;
    if choice == OnChange::Repair && ends.sink_cannot(|can| can.revisit).is_some() {
        let sinks = ends.connectors.sinks_that(|can| can.revisit);
        let message = format!("`repair` reads rows back from their target, which must be in {sinks}");
        return value.refuse(message, "remove `onChange`");
    }
    Some(choice)
}
