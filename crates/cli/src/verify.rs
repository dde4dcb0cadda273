use std::time::Duration;

use tenon_core::{Error, Result, counted, ignore_stop};
use tenon_engine::{Comparison, Difference, Inspected, Verdict, Verification};
use tenon_plan::Plan;

use crate::check::describe_edits;
use crate::display::{print, printable};
use crate::show::{find_target, scanner};

pub fn verify(plan: &Plan, only: Option<&str>, settle: Option<Duration>, is_strict: bool, fixes: bool) -> Result<()> {
    let sink = scanner(plan, "verify")?;
    let only = only.map(|name| find_target(plan, name)).transpose()?;
    let settle = settle.unwrap_or(plan.commit_interval * 2 + Duration::from_secs(2));
    let Inspected { results: comparisons, left_out } =
        tenon_engine::verify(plan, sink, Verification { target: only, settle, is_strict, fixes })?;
    // The exit status must say what was found, even to a reader that has left.
    ignore_stop(print(
        comparisons.iter().map(|comparison| describe(comparison, is_strict)).collect::<String>().as_bytes(),
    ))?;

    if left_out.is_ok() && comparisons.iter().all(|comparison| comparison.found.is_none()) {
        let mut targets = plan.tables.iter().map(|table| &table.main.target);
        let first = targets.find(|target| only.is_none_or(|only| target.value == only));
        return Err(Error::spec(
            first.map_or(plan.sink.span, |target| target.span),
            "`verify` compares upsert targets, and there is none",
        )
        .with_help("an append target is a history, which the source does not have"));
    }
    let differing = comparisons.iter().filter(|comparison| is_faulty(comparison, is_strict)).map(
        |Comparison { target, edits, .. }| {
            Error::failed(format!("{target} differs from its source")).with_help(match edits.is_empty() {
                true => format!(
                    "let a pipeline that is behind catch up; otherwise run this again with --fix added, or run `tenon resync SPEC {target}`"
                ),
                false => "run the pipeline, which brings its columns to the spec".to_owned(),
            })
        },
    );
    Error::all(differing.chain(left_out.err()))
}

fn is_faulty(comparison: &Comparison, is_strict: bool) -> bool {
    !comparison.edits.is_empty() || comparison.found.iter().flatten().any(|(verdict, _)| verdict.is_fault(is_strict))
}

fn describe(comparison @ Comparison { target, key, found, drops_rows, .. }: &Comparison, is_strict: bool) -> String {
    let Some(found) = found else { return format!("{target}: skipped, since it is only appended to\n") };
    let equal = counted(found.get(&Verdict::Equal).map_or(0, |equal| equal.rows), "row");
    let outcome = match found.contains_key(&Verdict::Unchecked) || found.contains_key(&Verdict::Changing) {
        _ if is_faulty(comparison, is_strict) => "differs",
        true => "partly checked",
        false => "ok",
    };
    let mut text = String::new();
    if comparison.fixed > 0 {
        text += &format!("{target}: fixed {}\n", counted(comparison.fixed, "row"));
    }
    text += &format!("{target}: {outcome}, {equal} equal\n");
    for (verdict, Difference { rows, samples }) in found {
        let what = match verdict {
            Verdict::Equal => continue,
            Verdict::Missing if *drops_rows => "missing from the target, or dropped by a join that would now keep them",
            Verdict::Missing => "missing from the target",
            Verdict::Extra => "extra in the target",
            Verdict::Differing => "differing",
            Verdict::NotJoined => "not joined to a reference row that is there now",
            Verdict::Unchecked => "unchecked, since a reference may have changed after they were joined",
            Verdict::Changing => "changing too often to compare",
        };
        text += &format!("  {} {what}\n", counted(*rows, "row"));
        let mut samples = Vec::from_iter(samples);
        samples.sort_by_key(|(key, _)| (key.len(), key));
        for (value, columns) in samples {
            let columns = if columns.is_empty() { String::new() } else { format!(": {}", columns.join(", ")) };
            text += &(printable(&format!("    {} = {value}{columns}", key.join(", "))) + "\n");
        }
    }
    text += &describe_edits(&comparison.edits);
    if !comparison.foreign_columns.is_empty() {
        let columns = comparison.foreign_columns.join(", ");
        text += &(printable(&format!("  columns that the spec lacks, and so unchecked: {columns}")) + "\n");
    }
    if comparison.is_joined_by_database {
        text += "  joined by the database\n";
    }
    text
}
