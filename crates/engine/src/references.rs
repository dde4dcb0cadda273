//! One loader for each distinct reference, however many steps name it.

use std::sync::Arc;
use std::time::Instant;

use arrow_schema::{Schema, SchemaRef};
use tenon_core::settings::{JoinSettings, SourceTable};
use tenon_core::{Error, Reference, Result, Shape, Source, Stop, Wanted};
use tenon_join::Join;
use tenon_spec::{Loading, ReferenceSpec, Spec};

use crate::monitor::{Load, Meter, Monitor, ReferenceStatus};
use crate::rejects::Rejects;
use crate::slot::Slot;

use crate::{Connectors, live, refresh};

/// The two ways in which a reference is filled.
pub enum Connected {
    /// Read whole, again and again.
    Refreshed(Box<dyn Reference>),
    /// A stream of changes, with the table to read of it.
    Live(Box<dyn Source>, Box<SourceTable>),
}

enum Described {
    Refreshed(Box<dyn Reference>, SchemaRef),
    Live(Box<dyn Source>, Shape, Rejects),
}

pub struct Loaders(pub Vec<Loader>);

pub struct Loader {
    spec: ReferenceSpec,
    reference: Described,
    pub demand: Demand,
}

/// What the steps that share a reference need of it, and what it has given them.
pub struct Demand {
    pub wanted: Wanted,
    /// The strictest of the steps' settings.
    pub loading: Loading,
    pub users: Vec<(Arc<Join>, Arc<Slot>)>,
    pub name: String,
    pub meter: Meter<ReferenceStatus>,
    pub is_loaded: bool,
}

impl Loaders {
    /// Returns those that could be described, and the problems of the others.
    pub fn describe(spec: &Spec, connectors: &dyn Connectors, monitor: &Monitor, stop: &Stop) -> (Self, Vec<Error>) {
        let steps: Vec<_> =
            spec.tables.iter().flat_map(|table| &table.steps).filter(|step| step.mirror.is_none()).collect();
        let (mut loaders, mut problems) = (Vec::new(), Vec::new());
        for (number, first) in steps.iter().enumerate() {
            if steps[..number].iter().any(|earlier| earlier.reference == first.reference) {
                continue;
            }
            let (mut wanted, mut loading) = (tenon_join::wanted(&first.join), first.loading);
            for step in steps[number + 1..].iter().filter(|step| step.reference == first.reference) {
                wanted = wanted.and(tenon_join::wanted(&step.join));
                loading.min_rows = loading.min_rows.max(step.loading.min_rows);
                loading.max_rows = loading.max_rows.min(step.loading.max_rows);
                loading.refresh = loading.refresh.min(step.loading.refresh);
            }
            let described = connectors.reference(&first.reference, stop).and_then(|connected| match connected {
                Connected::Refreshed(mut reference) => {
                    reference.describe(&wanted).map(|schema| Described::Refreshed(reference, schema))
                }
                Connected::Live(mut source, table) => source.add_table(&table).map(|stream| {
                    Described::Live(source, stream.shape, Rejects::new(connectors.dead_letter(stop), None))
                }),
            });
            let name = first.join.table.value.clone();
            match described {
                Err(error) => problems.push(error.within(format_args!("reference {name}")).at(first.reference.span)),
                Ok(reference) => {
                    let refresh = matches!(reference, Described::Refreshed(..)).then_some(loading.refresh);
                    let meter = monitor.add_reference(ReferenceStatus {
                        name: name.clone(),
                        refresh,
                        load: Some(Load::default()),
                        ..Default::default()
                    });
                    let demand = Demand { wanted, loading, users: Vec::new(), name, meter, is_loaded: false };
                    loaders.push(Loader { spec: first.reference.value.clone(), reference, demand });
                }
            }
        }
        (Self(loaders), problems)
    }

    pub fn find(&mut self, spec: &ReferenceSpec) -> Option<&mut Loader> {
        self.0.iter_mut().find(|loader| loader.spec == *spec)
    }
}

impl Loader {
    /// Plans a join against this reference, and returns it with the slot that will be kept filled for it.
    pub fn serve(&mut self, settings: &JoinSettings, input: &Shape) -> Result<(Arc<Join>, Arc<Slot>)> {
        let join = match &self.reference {
            Described::Refreshed(_, schema) => Join::new(settings.clone(), input, schema)?,
            Described::Live(_, shape, _) => Join::live(settings.clone(), input, shape)?,
        };
        let user = (Arc::new(join), Slot::new(self.demand.meter.number));
        self.demand.users.push(user.clone());
        Ok(user)
    }

    /// As far as they are known.
    pub fn columns(&self) -> SchemaRef {
        match &self.reference {
            Described::Refreshed(_, schema) | Described::Live(_, Shape::Rows(schema), _) => schema.clone(),
            Described::Live(_, Shape::Documents, _) => Schema::empty().into(),
        }
    }

    /// Runs until it is stopped, or fails in a way that must stop the run.
    pub fn run(&mut self, stop: &Stop) -> Result<()> {
        if self.demand.meter.monitor.is_watched {
            let total = match &mut self.reference {
                Described::Refreshed(reference, _) => reference.estimate_rows(),
                Described::Live(source, ..) => source.estimate_rows(0, stop),
            };
            self.demand.meter.with(|reference| reference.load = Some(Load { rows: 0, total }));
        }
        let outcome = match &mut self.reference {
            Described::Refreshed(reference, schema) => refresh::run(reference.as_mut(), schema, &mut self.demand, stop),
            Described::Live(source, _, rejects) => live::run(source.as_mut(), &mut self.demand, rejects, stop),
        };
        outcome.map_err(|error| error.within(format_args!("reference {}", self.demand.name)))
    }
}

pub fn check_max_rows(loading: &Loading, rows: usize) -> Result<()> {
    match loading.max_rows {
        most if rows > most => Err(Error::failed(format!("it has more than {most} rows, which is its `maxRows`"))
            .with_help("narrow the reference, or raise `maxRows` if it fits in memory")),
        _ => Ok(()),
    }
}

pub fn check_min_rows(loading: &Loading, rows: usize) -> Result<()> {
    match loading.min_rows {
        least if rows < least => Err(Error::failed(format!("it has {rows} rows, and its `minRows` is {least}"))
            .with_help("check that the reference is complete")),
        _ => Ok(()),
    }
}

impl Demand {
    /// Counts rows toward the first load.
    pub fn record_read(&self, rows: usize) {
        self.meter.with(|reference| reference.load.iter_mut().for_each(|load| load.rows += rows as u64));
    }

    pub fn record_load(&mut self, rows: usize) {
        self.is_loaded = true;
        self.meter.with(|reference| {
            (reference.loads, reference.load, reference.updated) = (reference.loads + 1, None, Some(Instant::now()))
        });
        tracing::info!("reference {}: loaded {rows} rows", self.name);
    }
}
