//! Describes the tables that queries name, so that those can be resolved into steps.

use tenon_core::catalog::Catalog;
use tenon_core::{Error, Result, Shape, Source, Stop, Stream, Wanted};
use tenon_plan::{Plan, Surroundings, TablePlan};
use tenon_spec::{Connected, Overview, ReferenceSpec};

use crate::infer;
use crate::patience::Patience;

/// A table that has its steps, and its stream if the source has had to take that on already.
pub type Resolved = (TablePlan, Option<Stream>);

pub struct Resolver<'a> {
    pub plan: &'a Plan,
    pub overview: &'a Overview,
    pub patience: &'a Patience,
    pub halt: &'a Stop,
}

impl Resolver<'_> {
    /// With the problems of those that are left out. `source` is `None` if it could not be reached.
    pub fn resolve<'t>(
        &self,
        tables: impl Iterator<Item = &'t TablePlan> + Clone,
        source: Option<&mut dyn Source>,
    ) -> (Vec<Resolved>, Vec<Error>) {
        let Some(source) = source.filter(|_| tables.clone().any(|table| table.query.is_some())) else {
            return (
                tables.filter(|table| table.query.is_none()).map(|table| (table.clone(), None)).collect(),
                Vec::new(),
            );
        };
        let catalog = match source.catalog(self.halt) {
            Ok(catalog) => catalog,
            Err(error) => return (Vec::new(), vec![error.at(self.plan.source.span)]),
        };
        let mut problems = Vec::new();
        let resolved = tables.filter_map(|table| {
            self.table(table, source, catalog.as_deref())
                .map_err(|error| problems.push(error.of_table(table.id())))
                .ok()
        });
        (resolved.collect(), problems)
    }

    /// Only a database can describe a table apart from taking it on, and it has to be told which columns are read.
    fn table(&self, table: &TablePlan, source: &mut dyn Source, catalog: Option<&dyn Catalog>) -> Result<Resolved> {
        let own = &table.main.source;
        let stream =
            catalog.is_none().then(|| source.add_table(own)).transpose().map_err(|error| error.at(own.name.span))?;
        if table.query.is_some() && stream.as_ref().is_some_and(|stream| stream.shape == Shape::Documents) {
            return Err(infer::needs_columns(self.plan, table, self.overview, self.halt));
        }
        let describe = |spec: &dyn ReferenceSpec| self.patience.retry(|| self.describe(spec));
        let resolved = tenon_plan::resolve(
            self.plan,
            table,
            Surroundings { catalog, stream: stream.as_ref(), describe: &describe },
        )?;
        Ok((resolved, stream))
    }

    fn describe(&self, spec: &dyn ReferenceSpec) -> Result<(Shape, bool)> {
        match spec.connect(self.overview, self.halt)? {
            Connected::Refreshed(mut reference) => {
                let columns = reference.describe(&Wanted::All, usize::MAX)?;
                Ok((Shape::Rows(columns), reference.finder().is_some()))
            }
            Connected::Live(mut source, table) => Ok((source.add_table(&table)?.shape, false)),
        }
    }
}
