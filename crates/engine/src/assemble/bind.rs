//! Binds a table's steps to its columns and to their references.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use tenon_core::collation::Collation;
use tenon_core::{Context, Error, JoinedStep, JoinedTable, Reference, Result, Shape, Stream};
use tenon_ops::{Binding, Line, Origin, ReferenceShape, ReferenceUse};
use tenon_plan::{Chain, TablePlan};

use super::assembler::{Assembler, Described};
use crate::reference::Feeder;
use crate::status::StepStatus;

/// A table's steps, as far as they could be bound.
pub struct Bound<'a> {
    pub chain: Chain,
    /// What comes out of the last, or would.
    pub output: Shape,
    pub steps: Vec<StepStatus>,
    pub followed: Vec<(Described<'a>, Feeder)>,
    /// By the step, all the columns of each reference that is not followed.
    pub references: Vec<(String, SchemaRef)>,
    pub as_sql: Option<Vec<JoinedStep>>,
}

/// What a step's reference is like.
#[derive(Default)]
struct Found<'a> {
    shape: Option<ReferenceShape>,
    collations: Vec<Option<Arc<Collation>>>,
    followed: Option<Described<'a>>,
    /// Set if the source's own server has it.
    table: Option<JoinedTable>,
}

impl<'a> Assembler<'a> {
    /// `None` if a reference could not be described, since later steps may need its columns.
    pub(super) fn bind(
        &mut self,
        table: &'a TablePlan,
        stream: &Stream,
        marks_ops: bool,
        problems: &mut Vec<Error>,
    ) -> Option<Bound<'a>> {
        let mut shape = stream.shape.clone();
        let mut operators = Vec::new();
        let mut steps = Vec::new();
        let mut followed_tables = Vec::new();
        let mut references = Vec::new();
        let mut as_sql = Vec::new();
        for (at, step) in table.steps.iter().enumerate() {
            let found = step.reference().map_or(Ok(Some(Found::default())), |used| self.find(table, at, used));
            let found = found.map_err(|error| problems.push(error)).ok()??;
            let loader = step.reference().and_then(|used| self.pipeline.loaders.find(used));
            let line = || loader.as_ref()?.line(&self.pipeline.halt);
            let is_searched = matches!(line(), Some(Line::Query(_)));
            let binding = Binding {
                source_table: &table.main.source.name,
                reference: found.shape.as_ref(),
                collations: &found.collations,
                line: &line,
                marks_ops,
                is_dry_run: self.purpose.is_dry_run(),
                ends: self.plan.ends(),
                overview: self.overview,
                stop: &self.pipeline.halt,
            };
            let Ok(operator) = step.bind(&shape, &binding).map_err(|error| problems.push(error)) else {
                shape = step.guess_output(&shape, &binding);
                continue;
            };
            shape = operator.output();
            if let (Some(used), Some(slot)) = (step.reference(), operator.slot()) {
                if let Some(ReferenceShape::Refreshed(all) | ReferenceShape::Live(Shape::Rows(all))) = &found.shape {
                    references.push((used.name.value.clone(), all.clone()));
                }
                let mut place = loader.map(|loader| {
                    loader.awaits_source =
                        is_searched && self.plan.source.kind.can.reread && !self.purpose.is_dry_run();
                    loader.serve(slot.clone())
                });
                if let (Some(followed), Some(ReferenceShape::Followed { columns, .. })) = (found.followed, found.shape)
                {
                    let feeder = Feeder::new(
                        used,
                        &followed.transfer.source.id,
                        at,
                        slot.clone(),
                        columns,
                        &self.pipeline.monitor,
                    );
                    place = Some(feeder.meter.number);
                    followed_tables.push((followed, feeder));
                }
                steps.extend(place.map(|reference| StepStatus {
                    name: used.name.value.clone(),
                    operator: at,
                    join_type: slot.settings().join_type.name(),
                    reference,
                    waiting: 0,
                }));
                as_sql.push(found.table.filter(|_| used.is_collated).and_then(|table| operator.as_sql(table)));
            }
            operators.push(operator);
        }
        Some(Bound {
            chain: Chain { selection: table.selection.clone(), ..Chain::new(stream.shape.clone(), operators) },
            output: shape,
            steps,
            followed: followed_tables,
            references,
            as_sql: as_sql
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .filter(|steps| !steps.is_empty() && table.selection.is_none()),
        })
    }

    /// `None` if its problems have been reported.
    fn find(&mut self, table: &'a TablePlan, step: usize, used: &ReferenceUse) -> Result<Option<Found<'a>>> {
        if let Origin::External(spec) = &*used.origin {
            let Some(loader) = self.pipeline.loaders.find(used) else { return Ok(None) };
            let shape = loader.shape();
            let collations = collations(used, &shape, loader.reference())?;
            let table = match (self.plan.source.spec.own_query(spec.as_ref()), &shape) {
                (Some(sql), ReferenceShape::Refreshed(schema)) => {
                    let columns = schema.fields().iter().map(|field| field.name().clone()).collect();
                    Some(JoinedTable::Query { sql: sql.to_owned(), columns })
                }
                _ => None,
            };
            return Ok(Some(Found { shape: Some(shape), collations, followed: None, table }));
        }
        let Some((_, mirror)) = table.mirrors.iter().find(|(at, _)| *at == step) else {
            return Ok(Some(Found::default()));
        };
        let followed = self.describe(mirror, None)?;
        let Stream { shape: Shape::Rows(columns), primary_key, .. } = &followed.stream else {
            return Ok(Some(Found::default()));
        };
        let shape = ReferenceShape::Followed { columns: columns.clone(), key: primary_key.clone() };
        let mut reference = self.pipeline.source.as_reference(followed.number, &self.pipeline.halt)?;
        let collations = collations(used, &shape, reference.as_mut().map(|reference| reference.as_mut() as _))?;
        let table = Some(JoinedTable::Followed(followed.number));
        Ok(Some(Found { shape: Some(shape), collations, followed: Some(followed), table }))
    }
}

/// A column that the reference lacks is left for the step to report.
fn collations(
    used: &ReferenceUse,
    shape: &ReferenceShape,
    reference: Option<&mut dyn Reference>,
) -> Result<Vec<Option<Arc<Collation>>>> {
    let (ReferenceShape::Refreshed(columns) | ReferenceShape::Followed { columns, .. }, Some(reference), true) =
        (shape, reference, used.is_collated)
    else {
        return Ok(Vec::new());
    };
    let collations = used.key.iter().map(|name| match columns.field_with_name(name) {
        Ok(field) if !field.data_type().is_integer() => {
            let collation = reference.collation(name).within(format_args!("reference {}: key `{name}`", used.name));
            collation.map_err(|error| error.at(name.span))
        }
        _ => Ok(None),
    });
    collations.collect()
}
