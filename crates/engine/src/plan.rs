//! From a spec to a pipeline that is ready to run. Planning reads schemas and changes nothing.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tenon_core::settings::WriteMode;
use tenon_core::{Contract, DeadLetter, Error, Outbox, Result, Shape, Sink, Source, Stop, Stream, Target};

use tenon_join::Join;
use tenon_spec::{DeadLetterSpec, ReferenceSpec, Retry, SinkSpec, Spec, TableSpec};

use crate::chain::Chain;
use crate::checks::{check_key, check_repair, needs_columns};
use crate::follow::Feeder;
use crate::infer;
use crate::metadata::Annotator;
use crate::monitor::{Monitor, TargetStatus};
use crate::references::{Connected, Loaders};
use crate::rejects::Rejects;
use crate::repair::Repairer;
use crate::step::Step;

/// Builds the connectors that a spec names, so that the engine need not know any.
pub trait Connectors {
    fn source(&self, stop: &Stop) -> Result<Box<dyn Source>>;

    fn reference(&self, reference: &ReferenceSpec, stop: &Stop) -> Result<Connected>;

    fn sink(&self, table: &TableSpec, target: Target, stop: &Stop) -> Result<Box<dyn Sink>>;

    /// A topic for the notifications of a step with this reference.
    fn outbox(&self, topic: &str, reference: &ReferenceSpec, stop: &Stop) -> Option<Box<dyn Outbox>>;

    /// Whether the table's sink records each operation by itself, and so needs no `_op`.
    fn records_operations(&self, table: &TableSpec) -> bool;

    fn dead_letter(&self, stop: &Stop) -> Option<Box<dyn DeadLetter>>;
}

pub struct Pipeline {
    pub targets: Vec<Target>,
    pub warnings: Vec<Error>,
    pub(crate) source: Box<dyn Source>,
    pub(crate) chains: Vec<Chain>,
    pub(crate) sinks: Vec<Box<dyn Sink>>,
    /// What each table reads, if the source is Kafka.
    pub(crate) topics: Vec<Vec<String>>,
    pub(crate) repairers: Vec<Option<Repairer>>,
    pub(crate) loaders: Loaders,
    pub(crate) reference_failure: Arc<OnceLock<Error>>,
    pub(crate) monitor: Monitor,
    pub(crate) rejects: Rejects,
    pub(crate) commit_interval: Duration,
    pub(crate) replayable: bool,
    /// Raised by the caller's stop, by a failure, and at the end.
    pub(crate) halt: Stop,
}

type OnSink<'a> = &'a mut dyn FnMut(&mut dyn Sink) -> Result<()>;

impl Pipeline {
    /// Fails with every problem that it can find.
    pub fn plan(spec: &Spec, connectors: &dyn Connectors, monitor: &Monitor) -> Result<Self> {
        Self::assemble(spec, connectors, monitor, &mut |sink| sink.check())
    }

    /// Has the next run copy one target afresh. Returns false if every run does, since it keeps no position.
    pub fn request_resync(spec: &Spec, target: &str, connectors: &dyn Connectors) -> Result<bool> {
        let tables = spec.tables.iter().filter(|table| table.target.value == target).cloned().collect();
        let mut is_marked = false;
        let mark = &mut |sink: &mut dyn Sink| sink.request_resync().map(|marked| is_marked |= marked);
        Self::assemble(&Spec { tables, ..spec.clone() }, connectors, &Monitor::default(), mark)?;
        Ok(is_marked)
    }

    fn assemble(spec: &Spec, connectors: &dyn Connectors, monitor: &Monitor, on_sink: OnSink<'_>) -> Result<Self> {
        let halt = monitor.stop.child();
        let source = connectors.source(&halt).map_err(|error| error.at(spec.source.span));
        let (loaders, mut problems) = Loaders::describe(spec, connectors, monitor, &halt);
        let source = match source {
            Ok(source) => source,
            Err(error) => return Err(error.and(problems)),
        };
        let topic_in_transaction =
            spec.sink.cluster().and(spec.dead_letter.as_ref()).and_then(DeadLetterSpec::topic).cloned();
        let mut pipeline = Self {
            targets: Vec::new(),
            warnings: spec.warnings.clone(),
            source,
            chains: Vec::new(),
            sinks: Vec::new(),
            topics: Vec::new(),
            repairers: Vec::new(),
            loaders,
            reference_failure: Arc::default(),
            monitor: monitor.clone(),
            rejects: Rejects::new(connectors.dead_letter(&halt), topic_in_transaction),
            commit_interval: spec.commit_interval,
            replayable: true,
            halt,
        };
        problems
            .extend(spec.tables.iter().filter_map(|table| pipeline.add_table(spec, table, connectors, on_sink).err()));
        Error::all(problems).map(|()| pipeline)
    }

    fn add_table(
        &mut self,
        spec: &Spec,
        table: &TableSpec,
        connectors: &dyn Connectors,
        on_sink: OnSink<'_>,
    ) -> Result<()> {
        let (number, stream) = (self.chains.len(), self.describe(table)?);
        let mode = table.source.write_mode(!stream.primary_key.is_empty());
        let (mut shape, mut steps, mut mirrors, mut problems) =
            (stream.shape.clone(), Vec::new(), Vec::new(), Vec::new());
        for (at, step) in table.steps.iter().enumerate() {
            // A reference that could not be described has been reported, and later steps may need its columns.
            let (columns, served) = match (&step.mirror, self.loaders.find(&step.reference)) {
                (None, None) => return Error::all(problems),
                (None, Some(loader)) => (loader.columns(), loader.serve(&step.join, &shape)),
                (Some(mirror), _) => {
                    let followed = self.describe(mirror).map_err(|error| error.and(problems.clone()))?;
                    let Shape::Rows(columns) = followed.shape.clone() else {
                        return Err(Error::failed("a table sent documents"));
                    };
                    let served = Join::followed(step.join.clone(), &shape, &columns, &followed.primary_key)
                        .map(Arc::new)
                        .map(|join| {
                            let feeder =
                                Feeder::new(number, at, join.clone(), columns.clone(), step.loading, &self.monitor);
                            let slot = feeder.slot.clone();
                            mirrors.push((mirror, followed, feeder));
                            (join, slot)
                        });
                    (columns, served)
                }
            };
            match served {
                Ok((join, slot)) => {
                    shape = join.output();
                    self.warnings.extend(join.warnings().iter().cloned());
                    steps.push(Step::new(join, slot, step, self.outbox(spec, step, connectors)));
                }
                Err(error) => {
                    problems.push(error);
                    if let Shape::Rows(schema) = &shape {
                        shape = Shape::Rows(tenon_join::guess_output(&step.join, schema, &columns));
                    }
                }
            }
        }
        problems.extend(check_repair(table, mode).err());
        problems.extend(check_key(table, &stream, mode, &steps).err());
        if shape == Shape::Documents && matches!(*spec.sink, SinkSpec::Iceberg { .. }) {
            problems.push(needs_columns(table, infer::columns_block(&table.source, connectors, &self.halt)));
        }
        Error::all(problems)?;

        self.add_target(spec, table, stream, steps, connectors, on_sink)?;
        for (mirror, followed, mut feeder) in mirrors {
            feeder.stage =
                self.chains[number].stages.iter().position(|steps| steps.contains(&feeder.step)).unwrap_or(0);
            self.add_target(spec, mirror, followed, Vec::new(), connectors, on_sink)?.feeder = Some(feeder);
        }
        Ok(())
    }

    fn describe(&mut self, table: &TableSpec) -> Result<Stream> {
        let stream = self.source.add_table(&table.source).map_err(|error| error.at(table.source.name.span))?;
        self.replayable &= stream.replayable;
        self.warnings.extend(stream.warnings.iter().cloned());
        Ok(stream)
    }

    /// The sink's transaction takes notifications, unless the event has to wait for their answer.
    fn outbox(&self, spec: &Spec, step: &tenon_spec::Step, connectors: &dyn Connectors) -> Option<Box<dyn Outbox>> {
        let sends_itself = spec.sink.cluster().is_none() || matches!(step.on_miss.retry, Some(Retry::Hold { .. }));
        let notify = step.on_miss.notify.as_ref().filter(|_| sends_itself)?;
        connectors.outbox(&notify.topic, &step.reference, &self.halt)
    }

    fn add_target(
        &mut self,
        spec: &Spec,
        table: &TableSpec,
        stream: Stream,
        steps: Vec<Step>,
        connectors: &dyn Connectors,
        on_sink: OnSink<'_>,
    ) -> Result<&mut Chain> {
        let mode = table.source.write_mode(!stream.primary_key.is_empty());
        let shape = steps.last().map_or_else(|| stream.shape.clone(), |step| step.join.output());
        let marks_ops = mode == WriteMode::Append && stream.has_changes && !connectors.records_operations(table);
        let annotator = Annotator::new(table, shape, marks_ops)?;
        let contract = Contract {
            pipeline: spec.name.clone(),
            table: spec.source.is_database().then(|| table.source.name.value.clone()),
            write_mode: mode,
            primary_key: if mode == WriteMode::Upsert { stream.primary_key.clone() } else { Vec::new() },
            joins: table.steps.iter().map(|step| step.join.signature()).collect(),
        };
        let (name, shape) = (table.target.value.clone(), annotator.output.clone());
        let is_kept = |name: &String| !matches!(&shape, Shape::Rows(schema) if schema.column_with_name(name).is_none());
        let key = if stream.primary_key.iter().all(is_kept) { stream.primary_key } else { Vec::new() };
        let changing_columns = match &stream.shape {
            Shape::Rows(schema) if spec.source.is_database() => schema.fields().len(),
            _ => 0,
        };
        let (endless, create) = (stream.endless, table.create);
        let target = Target { name, shape, contract, changing_columns, key, marks_ops, endless, create };
        let sink = connectors.sink(table, target.clone(), &self.halt);
        let checked = sink.and_then(|mut sink| on_sink(sink.as_mut()).map(|()| sink));
        self.sinks.push(checked.map_err(|error| error.within(&table.target).at(table.target.span))?);
        let (number, source) = (self.chains.len(), table.source.name.value.clone());
        self.monitor.lock().targets.push(TargetStatus {
            name: target.name.clone(),
            source: source.clone(),
            steps: steps.iter().map(Step::status).collect(),
            ..Default::default()
        });
        self.topics.push(table.source.topics().map(|topic| topic.value.clone()).collect());
        let chain = Chain::new(source, stream.shape, steps, mode, annotator, self.monitor.target(number));
        self.repairers.push(chain.is_repaired().then(|| Repairer::new(chain.clone(), self.source.rereader(number))));
        self.targets.push(target);
        self.chains.push(chain);
        Ok(&mut self.chains[number])
    }
}
