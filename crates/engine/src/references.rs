//! Loads each reference, again and again, and swaps in an image for every step that uses it.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat;
use tenon_core::{Backoff, Error, ErrorKind, Reference, Result, Stop, Wanted};
use tenon_join::{Image, Join};
use tenon_spec::{Loading, ReferenceSpec, Spec};

use crate::Connectors;
use crate::summary::ReferenceSummary;

/// Where one step finds its current image.
#[derive(Default)]
pub struct Slot {
    image: ArcSwapOption<Image>,
    waiting: (Mutex<()>, Condvar),
}

impl Slot {
    fn store(&self, image: Image) {
        self.image.store(Some(Arc::new(image)));
        let _held = self.waiting.0.lock();
        self.waiting.1.notify_all();
    }

    pub fn current(&self) -> Option<Arc<Image>> {
        self.image.load_full()
    }

    /// Waits for the first image, until the deadline if there is one.
    pub fn wait(&self, deadline: Option<Instant>, stop: &Stop) -> Result<Option<Arc<Image>>> {
        loop {
            let held = self.waiting.0.lock().unwrap_or_else(PoisonError::into_inner);
            let image = self.current();
            if image.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(image);
            }
            stop.check()?;
            drop(self.waiting.1.wait_timeout(held, Stop::POLL));
        }
    }
}

/// One for each distinct reference, however many steps name it.
pub struct Loaders(pub Vec<Loader>);

pub struct Loader {
    pub schema: SchemaRef,
    spec: ReferenceSpec,
    reference: Box<dyn Reference>,
    wanted: Wanted,
    /// The strictest of its steps' settings.
    loading: Loading,
    users: Vec<(Arc<Join>, Arc<Slot>)>,
    pub summary: ReferenceSummary,
}

impl Loaders {
    /// Returns those that could be described, and the problems of the others.
    pub fn describe(spec: &Spec, connectors: &dyn Connectors, stop: &Stop) -> (Self, Vec<Error>) {
        let steps: Vec<_> = spec.tables.iter().flat_map(|table| &table.steps).collect();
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
            let (name, mut reference) = (first.join.table.value.clone(), connectors.reference(&first.reference, stop));
            match reference.describe(&wanted) {
                Err(error) => problems.push(error.within(format_args!("reference {name}")).at(first.reference.span)),
                Ok(schema) => {
                    let (spec, summary) =
                        (first.reference.value.clone(), ReferenceSummary { name, ..Default::default() });
                    loaders.push(Loader { schema, spec, reference, wanted, loading, users: Vec::new(), summary });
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
    pub fn serve(&mut self, join: Arc<Join>) -> Arc<Slot> {
        let slot = Arc::new(Slot::default());
        self.users.push((join, slot.clone()));
        slot
    }

    /// Runs until it is stopped, or fails in a way that must stop the run.
    pub fn run(&mut self, stop: &Stop) -> Result<()> {
        let (mut backoff, name) = (Backoff::default(), format!("reference {}", self.summary.name));
        loop {
            let mut too_large = false;
            let wait = match self.load(&mut too_large, stop) {
                Ok(()) => {
                    tracing::info!("{name}: loaded {} rows", self.summary.rows);
                    backoff = Backoff::default();
                    self.loading.refresh
                }
                Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
                Err(error) if too_large || self.summary.loads == 0 => {
                    return Err(error.within(name).with_kind(ErrorKind::Failed));
                }
                Err(error) => {
                    self.summary.failed_refreshes += 1;
                    tracing::warn!("{name}: refresh failed, so the last load stays in use: {error}");
                    backoff.next_wait().min(self.loading.refresh)
                }
            };
            stop.sleep(wait)?;
        }
    }

    fn load(&mut self, too_large: &mut bool, stop: &Stop) -> Result<()> {
        let Loading { min_rows, max_rows, .. } = self.loading;
        let (mut batches, mut rows) = (Vec::new(), 0);
        self.reference.load(max_rows + 1, &mut |batch| {
            rows += batch.num_rows();
            *too_large = rows > max_rows;
            if *too_large {
                return Err(Error::failed(format!("it has more than {max_rows} rows, which is its `maxRows`"))
                    .with_help("narrow the reference, or raise `maxRows` if it fits in memory"));
            }
            let fields = batch.schema_ref().fields();
            let wanted: Vec<usize> = (0..fields.len()).filter(|&at| self.wanted.includes(fields[at].name())).collect();
            batches.push(batch.project(&wanted)?);
            stop.check()
        })?;
        if rows < min_rows {
            return Err(Error::failed(format!("it has {rows} rows, and its `minRows` is {min_rows}"))
                .with_help("check that the reference is complete"));
        }
        let reference = combine(batches, &self.schema)?;
        // All are built before any is swapped, so that a failed refresh changes no step.
        let images = self.users.iter().map(|(join, _)| Image::build(join, &reference)).collect::<Result<Vec<_>>>()?;
        self.users.iter().zip(images).for_each(|((_, slot), image)| slot.store(image));
        (self.summary.rows, self.summary.loads) = (rows, self.summary.loads + 1);
        Ok(())
    }
}

/// Frees each column's pieces as it goes, so that the rows are never held twice.
fn combine(mut batches: Vec<RecordBatch>, described: &SchemaRef) -> Result<RecordBatch> {
    if batches.len() <= 1 {
        return Ok(batches.pop().unwrap_or_else(|| RecordBatch::new_empty(described.clone())));
    }
    let schema = batches[0].schema();
    let columns = schema.fields().iter().map(|field| {
        let pieces: Vec<_> = batches.iter_mut().map(|batch| batch.remove_column(0)).collect();
        concat(&pieces.iter().map(|piece| piece as &dyn Array).collect::<Vec<_>>()).map_err(|error| {
            Error::from(error)
                .within(format_args!("column `{}`", field.name()))
                .with_help("a column may hold at most 2 GiB")
        })
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}
