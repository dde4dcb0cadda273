use std::cmp::Reverse;
use std::collections::HashMap;

use tenon_core::text::excerpt;
use tenon_core::{Batch, Data, Op, Result, counted};
use tenon_engine::{Cause, Inspected, Miss, Preview, StepPreview};
use tenon_plan::Plan;

use crate::display::{self, percent, print, printable};

const MISSES_SHOWN: usize = 5;
const BAD_RECORDS_SHOWN: usize = 3;

pub fn preview(plan: &Plan, shown: usize, sample: usize) -> Result<()> {
    let Inspected { results: previews, left_out } = tenon_engine::preview(plan, sample.max(shown))?;
    let texts = previews.iter().map(|preview| describe(preview, shown)).collect::<Result<Vec<_>>>()?;
    print(texts.join("\n").as_bytes()).and(left_out)
}

fn describe(preview: &Preview, shown: usize) -> Result<String> {
    let Preview { source, target, sampled, output, steps, bad_records } = preview;
    let mut text = printable(&format!("{source} -> {target}: {} sampled", counted(*sampled as u64, "change"))) + "\n";
    text += &rows(output, shown)?;
    text.extend(steps.iter().map(step));
    if !bad_records.is_empty() {
        text += &format!("{}:\n", counted(bad_records.len() as u64, "bad record"));
        text.extend(
            bad_records.iter().take(BAD_RECORDS_SHOWN).map(|error| format!("  {}\n", printable(&error.to_string()))),
        );
    }
    Ok(text)
}

/// Deletes are left out, since they have nothing joined to them.
fn rows(output: &[Batch], mut left: usize) -> Result<String> {
    let mut tabular = Vec::new();
    let mut lines = String::new();
    for batch in output {
        let kept = batch.clone().filter(&batch.ops.iter().map(|op| Some(*op != Op::Delete)).collect())?;
        let shown = kept.slice(0, kept.len().min(left))?;
        left -= shown.len();
        match shown.data {
            Data::Rows(rows) => tabular.extend((rows.num_rows() > 0).then_some(rows)),
            Data::Documents(documents) => lines.extend(
                documents.iter().flatten().map(|document| printable(&String::from_utf8_lossy(document)) + "\n"),
            ),
        }
    }
    Ok(tabular.first().map_or(lines, |first| display::table(first.schema_ref(), &tabular)))
}

fn step(StepPreview { name, tally, misses }: &StepPreview) -> String {
    let looked_up = tally.hits + tally.misses;
    if looked_up == 0 {
        return printable(&format!("{name}: nothing to look up")) + "\n";
    }
    let dropped = if tally.dropped > 0 { format!(", {} dropped", tally.dropped) } else { String::new() };
    let mut text =
        printable(&format!("{name}: {} hit, {} of {looked_up}{dropped}", percent(tally.hits, looked_up), tally.hits))
            + "\n";

    let mut distinct = HashMap::<_, (&Miss, u64)>::new();
    misses.iter().for_each(|miss| distinct.entry(&miss.key).or_insert((miss, 0)).1 += 1);
    let mut distinct = Vec::from_iter(distinct.into_values());
    distinct.sort_by_key(|&(miss, count)| (miss.cause.is_none(), Reverse(count), &miss.key));
    for &(miss, count) in distinct.iter().take(MISSES_SHOWN) {
        let times = if count > 1 { format!(" ({count} times)") } else { String::new() };
        text += &match &miss.key {
            Some(key) => {
                let cause = miss.cause.as_ref().map(explain).unwrap_or_default();
                format!("  missed `{}`{times}{cause}\n", excerpt(key))
            }
            None => format!("  missed with a null or absent key{times}\n"),
        };
    }
    match distinct.len().saturating_sub(MISSES_SHOWN) {
        0 => text,
        more => text + &format!("  and {}\n", counted(more as u64, "more key")),
    }
}

fn explain(cause: &Cause) -> String {
    match cause {
        Cause::Case(theirs) => format!(": the reference has `{theirs}`, in another case; add ignoreCase: true"),
        Cause::Padding(theirs) => {
            format!(": the reference has `{theirs}`, with other padding; trim the one that has spaces")
        }
        Cause::CaseAndPadding(theirs) => {
            format!(": the reference has `{theirs}`, in another case and with other padding")
        }
        Cause::Number(theirs) => {
            format!(": the reference has `{theirs}`, and they are compared as text; give both a type, such as long")
        }
        Cause::Type(name) => format!(": it is not of the key's type, {name}"),
    }
}
