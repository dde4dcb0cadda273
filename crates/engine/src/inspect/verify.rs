//! Compares each upsert target with its source, and fixes it on request.

use std::collections::BTreeMap;
use std::time::Duration;

use tenon_core::settings::WriteMode;
use tenon_core::{Context, Edits, Error, Result, Scan, TargetPlan};
use tenon_plan::Plan;

use super::layout::{Layout, Verdict};
use super::look::{Difference, Findings, Look};
use super::scan::{Inspected, inspect};
use crate::assemble::Purpose;
use crate::table::Table;

#[derive(Clone, Copy)]
pub struct Verification<'a> {
    /// `None` for all.
    pub target: Option<&'a str>,
    /// The time that a running pipeline gets to deliver the rows that differ.
    pub settle: Duration,
    /// Whether a row must equal the join in its point-in-time columns too.
    pub is_strict: bool,
    pub fixes: bool,
}

#[derive(Default)]
pub struct Comparison {
    pub target: String,
    pub key: Vec<String>,
    /// `None` for an append target.
    pub found: Option<BTreeMap<Verdict, Difference>>,
    /// Whether a step drops rows for good, so that one that qualifies only now is missing too.
    pub drops_rows: bool,
    /// Those that no run has made yet.
    pub edits: Edits,
    /// The target's columns that the spec does not have.
    pub foreign_columns: Vec<String>,
    pub is_joined_by_database: bool,
    pub fixed: u64,
}

pub fn verify(plan: &Plan, sink: &dyn Scan, asked: Verification<'_>) -> Result<Inspected<Comparison>> {
    inspect(plan, Purpose::Verify(asked.target), |pipeline, table| {
        let Table { output, chain, .. } = &pipeline.tables[table];
        let TargetPlan { name, contract, endless, shape, .. } = output.plan.clone();
        let mut comparison = Comparison { target: name.clone(), key: contract.primary_key, ..Default::default() };
        if contract.write_mode == WriteMode::Append {
            return Ok(comparison);
        }
        comparison.drops_rows = !chain.lineage.that(|one| one.drops_rows && !one.is_repaired).is_empty();
        if let Some(selection) = &chain.selection {
            comparison.drops_rows = selection.historic.iter().any(|&at| chain.lineage.of(at).drops_rows);
        }
        if output.is_of_former_query() {
            let error = Error::failed(format!("{name} holds the result of an earlier query"));
            return Err(error.with_help("run the pipeline, which replaces its rows or asks for `tenon resync`"));
        }
        let edits = output.editor.foreseen(pipeline.source.as_ref(), output.number).within(&name)?;
        let is_edited =
            |column: &String| edits.dropped.contains(column) || edits.renamed.iter().any(|(from, _)| from == column);
        let columns = output.editor.holding.iter().flat_map(|holding| &holding.columns);
        comparison.foreign_columns =
            columns.filter(|name| !shape.has_column(name) && !is_edited(name)).cloned().collect();

        let layout = &Layout::new(chain, &comparison.key)?;
        let mut look =
            Look { pipeline, table, name: &name, layout, sink, is_strict: asked.is_strict, asks_database: true };
        let settle = if endless { asked.settle } else { Duration::ZERO };
        let mut findings = look.until_settled(settle).within(&name)?;
        if asked.fixes && edits.is_empty() {
            findings = fix_all(&mut look, findings, settle, &mut comparison.fixed).within(&name)?;
        }
        Ok(Comparison { found: Some(findings.found), edits, is_joined_by_database: look.asks_database, ..comparison })
    })
}

/// A look remembers only so many faults, and a key that has two rows loses one before the other is looked at.
fn fix_all(look: &mut Look<'_>, mut findings: Findings, settle: Duration, fixed: &mut u64) -> Result<Findings> {
    let mut vain_rounds = 0;
    while !findings.suspects.is_empty() && vain_rounds < 2 {
        let before = findings.faults(look.is_strict);
        *fixed += look.fix(&findings.suspects)?;
        findings = look.until_settled(settle)?;
        vain_rounds += u32::from(findings.faults(look.is_strict) >= before);
    }
    Ok(findings)
}
