//! Compares each upsert target with its source, joined now.
//!
//! The source is read before the target, so a row that is on its way looks like a difference. Those are looked at again,
//! once the pipeline has had time to deliver them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Context, Data, Event, Op, Result, Scan, Stop, TargetPlan, text};
use tenon_ops::{Pass, View};
use tenon_plan::Plan;

use super::groups::Groups;
use super::layout::{DELETED, DROPPED, JOINED, Layout, STORED, Sides, Verdict};
use super::scan::inspect;
use crate::Pipeline;
use crate::rejects::Rejects;
use crate::table::Table;

const SAMPLES: usize = 5;
/// More differences than this are not remembered, so a second look is at the whole table.
const MOST_SUSPECTS: usize = 100_000;

#[derive(Default)]
pub struct Difference {
    pub rows: u64,
    /// Keys, each with the columns that differ.
    pub samples: Vec<(String, Vec<String>)>,
}

pub struct Comparison {
    pub target: String,
    pub key: Vec<String>,
    /// `None` for an append target.
    pub found: Option<BTreeMap<Verdict, Difference>>,
    /// Whether a step drops rows for good, so that one that qualifies only now is missing too.
    pub drops_rows: bool,
}

impl Difference {
    fn add(&mut self, layout: &Layout, key: &[u8], columns: &[usize]) {
        self.rows += 1;
        if self.samples.len() < SAMPLES {
            let names = columns.iter().map(|&at| layout.schema.field(at).name().clone());
            self.samples.push((text::excerpt(key), names.collect()));
        }
    }
}

/// Compares one target, or all. `settle` is the time between looks. With none, there is only one.
pub fn verify(plan: &Plan, target: Option<&str>, sink: &dyn Scan, settle: Duration) -> Result<Vec<Comparison>> {
    inspect(plan, target, |pipeline, table| {
        let Table { output, chain, .. } = &pipeline.tables[table];
        let TargetPlan { name, contract, endless, .. } = output.plan.clone();
        let drops_rows = !chain.lineage.that(|one| one.drops_rows && !one.is_repaired).is_empty();
        let mut found = None;
        if contract.write_mode == WriteMode::Upsert {
            let layout = Layout::new(chain, &contract.primary_key)?;
            let look = Look { pipeline, table, name: &name, layout: &layout, sink };
            found = Some(look.until_settled(if endless { settle } else { Duration::ZERO }).within(&name)?);
        }
        Ok(Comparison { target: name, key: contract.primary_key, found, drops_rows })
    })
}

struct Look<'a> {
    pipeline: &'a mut Pipeline,
    table: usize,
    layout: &'a Layout,
    name: &'a str,
    sink: &'a dyn Scan,
}

/// Of a look at the whole table.
#[derive(Default)]
struct Findings {
    found: BTreeMap<Verdict, Difference>,
    /// The keys of the faults, up to one too many, each with the digests of its two sides.
    suspects: HashMap<Vec<u8>, [u64; 2]>,
}

impl Look<'_> {
    fn until_settled(mut self, settle: Duration) -> Result<BTreeMap<Verdict, Difference>> {
        let mut findings = self.at_all()?;
        if !settle.is_zero() && findings.suspects.len() > MOST_SUSPECTS {
            self.wait(&findings.found, settle)?;
            findings = self.at_all()?;
        }
        let Findings { mut found, suspects } = findings;
        if settle.is_zero() || suspects.is_empty() || suspects.len() > MOST_SUSPECTS {
            return Ok(found);
        }

        self.wait(&found, settle)?;
        found.retain(|verdict, _| !verdict.is_fault());
        let layout = self.layout;
        let is_moving = |key: &[u8], row: &Sides| {
            row.copies <= 1 && suspects[key].iter().zip(layout.digests(row)).all(|(then, now)| *then != now)
        };
        self.once(&|key| suspects.contains_key(key), &mut |key, row| match layout.judge(&row) {
            Some((verdict, _)) if verdict.is_fault() && is_moving(key, &row) => {
                found.entry(Verdict::Changing).or_default().add(layout, key, &[])
            }
            Some((verdict, columns)) => found.entry(verdict).or_default().add(layout, key, &columns),
            None => {}
        })?;
        Ok(found)
    }

    fn at_all(&mut self) -> Result<Findings> {
        let layout = self.layout;
        let mut findings = Findings::default();
        self.once(&|_| true, &mut |key, row| {
            let Some((verdict, columns)) = layout.judge(&row) else { return };
            if verdict.is_fault() && findings.suspects.len() <= MOST_SUSPECTS {
                findings.suspects.insert(key.to_vec(), layout.digests(&row));
            }
            findings.found.entry(verdict).or_default().add(layout, key, &columns);
        })?;
        Ok(findings)
    }

    fn wait(&self, found: &BTreeMap<Verdict, Difference>, settle: Duration) -> Result<()> {
        let faults: u64 = found.iter().filter(|(verdict, _)| verdict.is_fault()).map(|(_, fault)| fault.rows).sum();
        tracing::info!(
            target = self.name,
            "{}: {faults} of its rows may be on their way; looking again in {settle:.1?} (--settle 0s does not wait)",
            self.name
        );
        self.pipeline.halt.sleep(settle)
    }

    fn once(&mut self, is_wanted: &(dyn Fn(&[u8]) -> bool + Sync), on_key: &mut dyn FnMut(&[u8], Sides)) -> Result<()> {
        let layout = self.layout;
        let mut groups = Groups::default();
        let keep = |groups: &mut Groups, key: &[u8], record: &[u8]| {
            if is_wanted(key) { groups.push(key, record) } else { Ok(()) }
        };
        let stops_at_bad_records = self.pipeline.rejects.stops_the_run();
        self.pipeline.scan(self.table, |chain, event| match event {
            Event::Changes(batch) => {
                let before = batch.ops.clone();
                let (joined, _) = chain.run(batch, Pass::new(View::AsOfEvent, WriteMode::Upsert, &Stop::default()))?;
                let Batch { data: Data::Rows(rows), ops, .. } = joined else { return Ok(()) };
                let kind = |row: usize| match (before[row], ops[row]) {
                    (Op::Delete, _) => DELETED,
                    (_, Op::Delete) => DROPPED,
                    _ => JOINED,
                };
                layout.reduce(&rows, kind, |key, record| keep(&mut groups, key, record))
            }
            Event::Truncate => {
                groups = Groups::default();
                Ok(())
            }
            Event::Rejected(record) if stops_at_bad_records => Rejects::default().set_aside(record),
            _ => Ok(()),
        })?;
        self.sink.scan(self.name, &mut |rows| {
            layout.reduce(&rows, |_| STORED, |key, record| keep(&mut groups, key, record))
        })?;
        groups.fold(Sides::add, on_key)
    }
}
