//! Lets the source read what each upsert target holds, under the names that the source has for its columns.

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use tenon_core::settings::WriteMode;
use tenon_core::{Context, Data, Event, Recall, Replay, Result, Source, Start, Stop};

use super::outlet::TableOutlets;

pub fn offer_rows(
    tables: &mut [TableOutlets<'_>],
    starts: &[Start],
    source: &mut dyn Source,
    stop: &Stop,
) -> Result<()> {
    for outlet in tables.iter_mut().flat_map(TableOutlets::all) {
        let start = &starts[outlet.number];
        let (WriteMode::Upsert, Some(held), Some(rows)) = (start.mode, start.held(), outlet.writer.as_replay()) else {
            continue;
        };
        let chain = outlet.keeper.chain.as_ref();
        let steps = || chain.iter().flat_map(|chain| chain.lineage.all());
        let selection = chain.and_then(|chain| chain.selection.as_deref());
        let mut shown = Shown { rows, outputs: selection.map(|selection| &selection.outputs[..]) };
        let mut recall = Recall {
            held,
            rows: &mut shown,
            written: steps().flat_map(|step| step.writes.clone()).collect(),
            hidden: Vec::new(),
            regains_rows: false,
            drops_rows: steps().any(|step| step.drops_rows),
        };
        if let Some((chain, selection)) = chain.zip(selection) {
            let read = chain.input.columns().into_iter().flat_map(|schema| schema.fields()).map(|field| field.name());
            recall.hidden = read.filter(|name| selection.visible_as(name).is_none()).cloned().collect();
            recall.regains_rows = selection.traces.is_some();
        } else if let Some(feeder) = outlet.feeder.filter(|feeder| feeder.deriver.is_some()) {
            recall.hidden = feeder.hidden_columns();
            recall.drops_rows = true;
        }
        source
            .recall(outlet.number, recall, stop)
            .within(&outlet.plan.name)
            .map_err(|error| error.of_table(outlet.id))?;
    }
    Ok(())
}

struct Shown<'a> {
    rows: &'a mut dyn Replay,
    /// Set for a query: each column of the target, with the one that it shows.
    outputs: Option<&'a [(String, String)]>,
}

impl Replay for Shown<'_> {
    fn replay(&mut self, wanted: &SchemaRef, on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let Some(outputs) = self.outputs else { return self.rows.replay(wanted, on_event) };
        let shown = Vec::from_iter(wanted.fields().iter().filter_map(|field| {
            let (name, inner) = outputs.iter().find(|(_, inner)| inner == field.name())?;
            Some((inner, field.as_ref().clone().with_name(name)))
        }));
        let schema = Schema::new(Vec::from_iter(shown.iter().map(|(_, field)| field.clone())));
        self.rows.replay(&schema.into(), &mut |mut event| {
            if let Event::Changes(batch) = &mut event {
                let rows = batch.rows()?;
                let columns = shown
                    .iter()
                    .filter_map(|(inner, field)| Some((inner, rows.column_by_name(field.name())?.clone(), true)));
                batch.data =
                    Data::Rows(crate::convert::rows_as(&RecordBatch::try_from_iter_with_nullable(columns)?, wanted)?);
            }
            on_event(event)
        })
    }

    fn has_forgotten(&mut self) -> Result<bool> {
        self.rows.has_forgotten()
    }
}
