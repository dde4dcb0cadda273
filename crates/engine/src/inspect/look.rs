//! Compares one target with its source, joined now.
//!
//! The source is read before the target, so a row that is on its way looks like a difference. Those are looked at again,
//! once the pipeline has had time to deliver them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tenon_core::{Details, ErrorKind, Result, Scan, text};

use super::expected::Expected;
use super::groups::Groups;
use super::layout::{Layout, STORED, Sides, Verdict};
use crate::Pipeline;

const SAMPLES: usize = 5;
/// More differences than this are not remembered, so a second look is at the whole table.
const MOST_SUSPECTS: usize = 100_000;

#[derive(Default)]
pub struct Difference {
    pub rows: u64,
    /// Keys, each with the columns that differ.
    pub samples: Vec<(String, Vec<String>)>,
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

pub struct Look<'a> {
    pub pipeline: &'a mut Pipeline,
    pub table: usize,
    pub layout: &'a Layout,
    pub name: &'a str,
    pub sink: &'a dyn Scan,
    pub is_strict: bool,
    /// Until the database has turned out unable to run the joins.
    pub asks_database: bool,
}

#[derive(Default)]
pub struct Findings {
    pub found: BTreeMap<Verdict, Difference>,
    /// The faults by their keys, up to one too many.
    pub suspects: HashMap<Vec<u8>, Suspect>,
}

pub struct Suspect {
    /// Of the source's side and of the target's.
    pub digests: [u64; 2],
    /// How many rows of the key the target has.
    pub copies: u32,
}

impl Findings {
    pub fn faults(&self, is_strict: bool) -> u64 {
        self.found.iter().filter(|(verdict, _)| verdict.is_fault(is_strict)).map(|(_, fault)| fault.rows).sum()
    }

    fn add(&mut self, layout: &Layout, is_strict: bool, key: &[u8], row: &Sides) {
        let Some((verdict, columns)) = layout.judge(row) else { return };
        if verdict.is_fault(is_strict) && self.suspects.len() <= MOST_SUSPECTS {
            self.suspects.insert(key.to_vec(), Suspect { digests: layout.digests(row), copies: row.copies });
        }
        self.found.entry(verdict).or_default().add(layout, key, &columns);
    }
}

impl Look<'_> {
    /// `settle` is the time between looks. With none, there is only one.
    pub fn until_settled(&mut self, settle: Duration) -> Result<Findings> {
        let mut findings = self.at_all()?;
        if !settle.is_zero() && findings.suspects.len() > MOST_SUSPECTS {
            self.wait(&findings, settle)?;
            findings = self.at_all()?;
        }
        if settle.is_zero() || findings.suspects.is_empty() || findings.suspects.len() > MOST_SUSPECTS {
            return Ok(findings);
        }

        self.wait(&findings, settle)?;
        let Self { layout, is_strict, .. } = *self;
        let suspects = std::mem::take(&mut findings.suspects);
        findings.found.retain(|verdict, _| !verdict.is_fault(is_strict));
        let is_moving = |key: &[u8], row: &Sides| {
            row.copies <= 1 && suspects[key].digests.iter().zip(layout.digests(row)).all(|(then, now)| *then != now)
        };
        self.once(&|key| suspects.contains_key(key), &mut |key, row| match layout.judge(&row) {
            Some((verdict, _)) if verdict.is_fault(is_strict) && is_moving(key, &row) => {
                findings.found.entry(Verdict::Changing).or_default().add(layout, key, &[])
            }
            _ => findings.add(layout, is_strict, key, &row),
        })?;
        Ok(findings)
    }

    fn at_all(&mut self) -> Result<Findings> {
        let Self { layout, is_strict, .. } = *self;
        let mut findings = Findings::default();
        self.once(&|_| true, &mut |key, row| findings.add(layout, is_strict, key, &row))?;
        Ok(findings)
    }

    fn wait(&self, findings: &Findings, settle: Duration) -> Result<()> {
        let faults = findings.faults(self.is_strict);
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
        let mut take = |expected: Expected<'_>| match expected {
            Expected::Rows(rows, details, kind) => {
                layout.reduce(
                    rows,
                    details,
                    kind,
                    |_, key, record| if is_wanted(key) { groups.push(key, record) } else { Ok(()) },
                )
            }
            Expected::Truncated => {
                groups = Groups::default();
                Ok(())
            }
        };
        if self.asks_database {
            // The join would not show that a key has two rows.
            self.pipeline.load_references(self.table)?;
            self.asks_database = match self.pipeline.join_in_database(self.table, &mut take) {
                Err(error) if error.kind() != ErrorKind::Stopped => {
                    // A server's own message can quote what the query hides.
                    let why = if error.code().is_some() { "it answered with an error" } else { error.message() };
                    tracing::info!(target = self.name, "{}: the database did not run the join: {why}", self.name);
                    take(Expected::Truncated).map(|()| false)
                }
                answered => answered,
            }?;
        }
        if !self.asks_database {
            self.pipeline.join_here(self.table, &mut take)?;
        }
        let mut take_stored = |rows| take(Expected::Rows(&rows, &Details::default(), &|_| STORED));
        self.sink.scan(self.name, Some(&layout.schema), &mut take_stored)?;
        groups.fold(Sides::add, on_key)
    }
}
