//! One loader for each distinct reference, however many steps name it.

use std::sync::Arc;
use std::time::Duration;

use arrow_schema::SchemaRef;
use tenon_core::{Context, Error, Reference, Result, Shape, Source, Stop};
use tenon_ops::lookup::Slot;
use tenon_ops::{Line, Origin, ReferenceShape, ReferenceUse};
use tenon_spec::{Connected, Overview};

use super::demand::Demand;
use super::{live, refresh};
use crate::patience::Patience;
use crate::rejects::Rejects;
use crate::status::{Load, Meter, Monitor, ReferenceStatus};

enum Described {
    Refreshed(Box<dyn Reference>, SchemaRef),
    Live(Box<dyn Source>, Shape, Rejects),
}

#[derive(Default)]
pub struct Loaders(pub Vec<Loader>);

pub struct Loader {
    /// The first that it serves.
    used: ReferenceUse,
    reference: Described,
    demand: Demand,
    /// Whether its first load begins only once the source has. All of a first copy or a backlog is then older than that,
    /// and no key that misses there has to be asked for.
    pub awaits_source: bool,
}

impl Loaders {
    /// Returns those that could be described, and the problems of the others.
    pub fn describe(
        uses: &[&ReferenceUse],
        overview: &Overview,
        rejects: &dyn Fn() -> Rejects,
        monitor: &Monitor,
        patience: &Patience,
        stop: &Stop,
    ) -> (Self, Vec<Error>) {
        let mut loaders = Vec::new();
        let mut problems = Vec::new();
        for (number, first) in uses.iter().enumerate() {
            let Origin::External(spec) = &*first.origin else { continue };
            let is_same = |other: &&&ReferenceUse| other.shares_with(first);
            if uses[..number].iter().any(|earlier| is_same(&earlier)) {
                continue;
            }
            let mut wanted = first.wanted();
            let mut loading = first.loading;
            for other in uses[number + 1..].iter().filter(is_same) {
                wanted = wanted.and(other.wanted());
                loading.min_rows = loading.min_rows.max(other.loading.min_rows);
                loading.max_rows = loading.max_rows.min(other.loading.max_rows);
                loading.refresh = loading.refresh.min(other.loading.refresh);
            }
            let name = first.name.value.clone();
            let describe = || match spec.connect(overview, stop)? {
                Connected::Refreshed(mut reference) => {
                    reference.describe(&wanted, loading.max_rows).map(|schema| Described::Refreshed(reference, schema))
                }
                Connected::Live(mut source, mut table) => {
                    live::narrow(&mut table, &Vec::from_iter(uses.iter().filter(is_same).copied()), &wanted);
                    source.add_table(&table).map(|stream| Described::Live(source, stream.shape, rejects()))
                }
            };
            match patience.retry(|| describe().within(format_args!("reference {name}"))) {
                Err(error) => problems.push(error.at(first.origin.span)),
                Ok(reference) => {
                    let meter = monitor.add_reference(ReferenceStatus {
                        name: name.clone(),
                        refresh: matches!(reference, Described::Refreshed(..)).then_some(loading.refresh),
                        load: Some(Load::default()),
                        ..Default::default()
                    });
                    let demand = Demand {
                        wanted,
                        loading,
                        slots: Vec::new(),
                        name,
                        meter,
                        is_loaded: false,
                        patience: patience.clone(),
                    };
                    loaders.push(Loader { used: (*first).clone(), reference, demand, awaits_source: false });
                }
            }
        }
        (Self(loaders), problems)
    }

    pub fn find(&mut self, used: &ReferenceUse) -> Option<&mut Loader> {
        self.0.iter_mut().find(|loader| loader.used.shares_with(used))
    }
}

fn count_late(meter: &Meter<ReferenceStatus>, count: u64) {
    let first = meter.with(|reference| {
        reference.late_records += count;
        (reference.late_records == count).then(|| reference.name.clone())
    });
    if let Some(name) = first {
        tracing::warn!(
            reference = name,
            "reference {name}: records or events are later than its `lateness`, and lose their matches (raise it)"
        );
    }
}

impl Loader {
    pub fn shape(&self) -> ReferenceShape {
        match &self.reference {
            Described::Refreshed(_, schema) => ReferenceShape::Refreshed(schema.clone()),
            Described::Live(_, shape, _) => ReferenceShape::Live(shape.clone()),
        }
    }

    /// Set if it is read whole.
    pub fn reference(&mut self) -> Option<&mut dyn Reference> {
        if let Described::Refreshed(reference, _) = &mut self.reference { Some(reference.as_mut()) } else { None }
    }

    pub fn line(&self, stop: &Stop) -> Option<Line> {
        match &self.reference {
            Described::Refreshed(reference, _) => reference.finder().map(Line::Query),
            Described::Live(source, ..) => source.end_gauge(stop).map(Line::Topic),
        }
    }

    /// Keeps the slot filled from now on. Returns the reference's place in the status.
    pub fn serve(&mut self, slot: Arc<Slot>) -> usize {
        if let Some(window) = slot.window() {
            let meter = self.demand.meter.clone();
            window.on_late.get_or_init(|| Box::new(move |count| count_late(&meter, count)));
        }
        self.demand.slots.push(slot);
        self.demand.meter.number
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
        while self.awaits_source && !self.demand.meter.monitor.lock().has_source_begun {
            stop.sleep(Duration::from_millis(1))?;
        }
        let outcome = match &mut self.reference {
            Described::Refreshed(reference, schema) => refresh::run(reference.as_mut(), schema, &mut self.demand, stop),
            Described::Live(source, _, rejects) => live::run(source.as_mut(), &mut self.demand, rejects, stop),
        };
        outcome.within(format_args!("reference {}", self.demand.name))
    }
}
