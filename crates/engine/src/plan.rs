//! From a spec to a pipeline that is ready to run. Planning reads schemas and changes nothing.

use std::sync::Arc;
use std::time::Duration;

use tenon_core::settings::{Name, WriteMode};
use tenon_core::{
    Contract, DeadLetter, Error, Keys, Reference, Result, Shape, Sink, Source, Span, Stop, Stream, Target, types,
};
use tenon_join::Join;
use tenon_spec::{ReferenceSpec, SourceSpec, Spec, TableSpec};

use crate::enrich::{Chain, Step};
use crate::references::Loaders;

/// Builds the connectors that a spec names, so that the engine need not know any.
pub trait Connectors {
    fn source(&self, stop: &Stop) -> Result<Box<dyn Source>>;

    fn reference(&self, reference: &ReferenceSpec, stop: &Stop) -> Box<dyn Reference>;

    fn sink(&self, table: &TableSpec, target: Target) -> Result<Box<dyn Sink>>;

    /// Whether the table's sink records each operation by itself, and so needs no `_op`.
    fn records_operations(&self, table: &TableSpec) -> bool;

    fn dead_letter(&self) -> Option<Box<dyn DeadLetter>>;
}

pub struct Pipeline {
    pub targets: Vec<Target>,
    pub warnings: Vec<Error>,
    pub(crate) source: Box<dyn Source>,
    pub(crate) chains: Vec<Chain>,
    pub(crate) sinks: Vec<Box<dyn Sink>>,
    pub(crate) loaders: Loaders,
    pub(crate) dead_letter: Option<Box<dyn DeadLetter>>,
    pub(crate) commit_interval: Duration,
    pub(crate) replayable: bool,
    /// Raised by the caller's stop, by a failure, and at the end.
    pub(crate) halt: Stop,
}

impl Pipeline {
    /// Fails with every problem that it can find.
    pub fn plan(spec: &Spec, connectors: &dyn Connectors, stop: &Stop) -> Result<Self> {
        let halt = stop.child();
        let source = connectors.source(&halt).map_err(|error| at(error, spec.source.span));
        let (loaders, mut problems) = Loaders::describe(spec, connectors, &halt);
        let source = match source {
            Ok(source) => source,
            Err(error) => return Err(error.and(problems)),
        };
        let mut pipeline = Self {
            targets: Vec::new(),
            warnings: spec.warnings.clone(),
            source,
            chains: Vec::new(),
            sinks: Vec::new(),
            loaders,
            dead_letter: connectors.dead_letter(),
            commit_interval: spec.commit_interval,
            replayable: true,
            halt,
        };
        problems.extend(spec.tables.iter().filter_map(|table| pipeline.add_table(spec, table, connectors).err()));
        Error::all(problems).map(|()| pipeline)
    }

    fn add_table(&mut self, spec: &Spec, table: &TableSpec, connectors: &dyn Connectors) -> Result<()> {
        let stream = self.source.add_table(&table.source).map_err(|error| at(error, table.source.name.span))?;
        let mode = table.source.write_mode(!stream.primary_key.is_empty());
        self.replayable &= stream.replayable;
        self.warnings.extend(stream.warnings.iter().cloned());

        let (mut shape, mut steps, mut problems) = (stream.shape.clone(), Vec::new(), Vec::new());
        for step in &table.steps {
            // A reference that could not be described has been reported, and later steps may need its columns.
            let Some(loader) = self.loaders.find(&step.reference) else { return Error::all(problems) };
            match Join::new(step.join.clone(), &shape, &loader.schema) {
                Ok(join) => {
                    shape = join.output();
                    self.warnings.extend(join.warnings().iter().cloned());
                    let join = Arc::new(join);
                    steps.push(Step::new(join.clone(), loader.serve(join), step.cold_start));
                }
                Err(error) => {
                    problems.push(error);
                    if let Shape::Rows(schema) = &shape {
                        shape = Shape::Rows(tenon_join::guess_output(&step.join, schema, &loader.schema));
                    }
                }
            }
        }
        problems.extend(check_key(table, &stream, mode, &steps).err());
        Error::all(problems)?;

        let adds_op = mode == WriteMode::Append && stream.has_changes && !connectors.records_operations(table);
        let chain = Chain::new(steps, mode, shape, adds_op).map_err(|error| error.at(table.source.name.span))?;
        let contract = Contract {
            pipeline: spec.name.clone(),
            table: matches!(*spec.source, SourceSpec::Mysql { .. }).then(|| table.source.name.value.clone()),
            write_mode: mode,
            primary_key: if mode == WriteMode::Upsert { stream.primary_key } else { Vec::new() },
            joins: table.steps.iter().map(|step| step.join.signature()).collect(),
        };
        let name = table.target.value.clone();
        let target =
            Target { name, shape: chain.output.clone(), contract, endless: stream.endless, create: table.create };
        let checked = connectors.sink(table, target.clone()).and_then(|mut sink| sink.check().map(|()| sink));
        self.sinks.push(checked.map_err(|error| at(error.within(&table.target), table.target.span))?);
        self.chains.push(chain);
        self.targets.push(target);
        Ok(())
    }
}

/// Points each of the problems at the spec.
fn at(problems: Error, span: Span) -> Error {
    let mut problems = problems.into_list().into_iter().map(|problem| problem.at(span));
    problems.next().map_or_else(Error::stopped, |first| first.and(problems))
}

fn check_key(table: &TableSpec, stream: &Stream, mode: WriteMode, steps: &[Step]) -> Result<()> {
    let (source, Shape::Rows(schema), WriteMode::Upsert) = (&table.source, &stream.shape, mode) else { return Ok(()) };
    if stream.primary_key.is_empty() {
        let span = source.write_mode.as_ref().map_or(source.name.span, |mode| mode.span);
        return Err(Error::spec(span, format!("an upsert needs a key, and `{}` has none", source.name))
            .with_help("set `primaryKey`, or use writeMode: append"));
    }
    let check = |(part, name): (usize, &String)| {
        let span = source.primary_key.as_ref().map_or(source.name.span, |declared| declared[part].span);
        if !source.keeps(name) {
            return Err(
                Error::spec(span, format!("`columnFilter` leaves out the key's column `{name}`")).with_help("add it")
            );
        }
        let column = types::find_column(schema, &Name { value: name.clone(), span }, &format!("`{}`", source.name))?;
        let data_type = schema.field(column).data_type();
        if !Keys::supports(data_type) {
            return Err(Error::spec(span, format!("`{name}` is a {}, which cannot be a key", types::name(data_type)))
                .with_help("choose another `primaryKey`, or use writeMode: append"));
        }
        match steps.iter().find(|step| step.join.overwrites(name)) {
            None => Ok(()),
            Some(step) => Err(Error::spec(
                step.join.settings().table.span,
                format!("the merge would replace the key's column `{name}`"),
            )
            .with_help("leave it out of `select`, or rename it with `as`")),
        }
    };
    Error::all(stream.primary_key.iter().enumerate().filter_map(|part| check(part).err()))
}
