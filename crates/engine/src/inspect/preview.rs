//! Joins the first rows of each table, and looks into those that miss.

use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Context, Error, ErrorKind, Event, Result};
use tenon_join::{Lookup, Miss, Tally};
use tenon_spec::Spec;

use super::inspect;
use crate::Connectors;
use crate::chain::Chain;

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

pub fn preview(spec: &Spec, connectors: &dyn Connectors, sample: usize) -> Result<Vec<Preview>> {
    inspect(spec, connectors, |pipeline, table| {
        let chain = &pipeline.chains[table];
        let steps = chain.steps.iter().map(|step| StepPreview { name: step.status().name, ..Default::default() });
        let (source, target) = (chain.table.clone(), pipeline.targets[table].name.clone());
        let mut preview = Preview { source, target, steps: steps.collect(), ..Default::default() };
        let scanned = pipeline.scan(table, |chain, event| {
            match event {
                Event::Changes(batch) => {
                    preview.add(chain, batch.slice(0, batch.len().min(sample - preview.sampled))?)?
                }
                Event::Rejected(record) => preview.bad_records.push(record.error.within(record.position)),
                _ => {}
            }
            if preview.sampled.max(preview.bad_records.len()) == sample { Err(Error::stopped()) } else { Ok(()) }
        });
        match scanned {
            Err(error) if error.kind() != ErrorKind::Stopped || pipeline.halt.is_raised() => Err(error),
            _ => Ok(preview),
        }
    })
}

impl Preview {
    fn add(&mut self, chain: &Chain, mut batch: Batch) -> Result<()> {
        self.sampled += batch.len();
        for (step, found) in chain.steps.iter().zip(&mut self.steps) {
            let content = step.slot.current().ok_or_else(Error::stopped)?;
            let look_up = |lookup: Lookup<'_>| {
                let matches = step.join.probe(&batch, lookup)?;
                found.misses.extend(step.join.explain_misses(&batch, &matches, lookup)?);
                Ok::<_, Error>(matches)
            };
            let matches = content.with_lookup(|image| Lookup::Live(image), look_up).within(step)?;
            // Under upsert a dropped row would stay, as a delete.
            batch = step.join.merge(batch, matches, None, WriteMode::Append, &mut found.tally).within(step)?;
        }
        chain.annotator.annotate(&mut batch)?;
        self.output.push(batch);
        Ok(())
    }
}
