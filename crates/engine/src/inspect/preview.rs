//! Joins the first rows of each table, and looks into those that miss.

use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Error, ErrorKind, Event, Result, Stop};
use tenon_ops::{Miss, Pass, Tally, View};
use tenon_plan::{Chain, Plan};

use super::scan::{Inspected, inspect};
use crate::assemble::Purpose;
use crate::table::Table;

#[derive(Default)]
pub struct Preview {
    pub source: String,
    pub target: String,
    pub sampled: usize,
    /// What the joins made of the sample.
    pub output: Vec<Batch>,
    pub steps: Vec<StepPreview>,
    /// With its place.
    pub bad_records: Vec<Error>,
}

#[derive(Default)]
pub struct StepPreview {
    pub name: String,
    pub tally: Tally,
    pub misses: Vec<Miss>,
}

pub fn preview(plan: &Plan, sample: usize) -> Result<Inspected<Preview>> {
    inspect(plan, Purpose::Inspect(None), |pipeline, table| {
        let Table { output, chain, .. } = &pipeline.tables[table];
        let names = chain.slots().map(|(_, slot)| slot.settings().table.value.clone());
        let mut preview = Preview {
            source: output.sources[0].clone(),
            target: output.plan.name.clone(),
            steps: names.map(|name| StepPreview { name, ..Default::default() }).collect(),
            ..Default::default()
        };
        let scanned = pipeline.scan(table, |chain, event| {
            match event {
                Event::Changes(batch) => {
                    preview.add(chain, batch.slice(0, batch.len().min(sample - preview.sampled))?)?
                }
                Event::Rejected(record) => preview.bad_records.push(record.error.within(record.position)),
                _ => {}
            }
            if preview.sampled.max(preview.bad_records.len()) >= sample { Err(Error::stopped()) } else { Ok(()) }
        });
        match scanned {
            Err(error) if error.kind() != ErrorKind::Stopped || pipeline.halt.is_raised() => Err(error),
            _ => Ok(preview),
        }
    })
}

impl Preview {
    fn add(&mut self, chain: &Chain, batch: Batch) -> Result<()> {
        self.sampled += batch.len();
        // Under upsert a dropped row would stay, as a delete.
        let pass =
            Pass { view: View::AsOfEvent, mode: WriteMode::Append, explains_misses: true, stop: &Stop::default() };
        let (joined, mut outcomes) = chain.run(batch, pass)?;
        for ((at, _), step) in chain.slots().zip(&mut self.steps) {
            step.tally += outcomes[at].tally;
            step.misses.append(&mut outcomes[at].misses);
        }
        let rejected = outcomes.into_iter().flat_map(|outcome| outcome.rejected);
        self.bad_records.extend(rejected.map(|(_, record)| record.error.within(record.position)));
        self.output.push(joined);
        Ok(())
    }
}
