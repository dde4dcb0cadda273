use tenon_core::catalog::Catalog;
use tenon_core::{Name, Result, types};

use super::holding::{Holding, Holdings};
use super::keys::conjuncts;
use super::query::{Query, Stage, UsedTable};
use crate::bind::{Binder, BoundTable, Tables};
use crate::expr::Expr;
use crate::functions::Library;
use crate::search::Search;
use crate::statement::{Statement, with_deep_stack};
use crate::types::Type;

impl Statement {
    pub fn bind(&self, catalog: &dyn Catalog, tables: &mut dyn Tables) -> Result<Query> {
        let mut binder = Binder {
            statement: self,
            library: Library::new(catalog)?,
            catalog: tables,
            tables: Vec::new(),
            untyped_equalities: Vec::new(),
            spellings: Default::default(),
            written: Vec::new(),
            named: Vec::new(),
            calls: None,
            depth: 0,
        };
        let (outputs, filters) = with_deep_stack(|| binder.whole())?;
        let holdings = Holdings {
            tables: binder.tables.iter().map(|_| Holding::default()).collect(),
            binder: &binder,
            searching: None,
        };
        Lowering {
            holdings,
            filters: conjuncts(&filters),
            raising: Vec::new(),
            stages: Vec::new(),
            computed: 0,
            joined: 1,
            is_determined: true,
        }
        .lower(outputs)
    }
}

pub(super) struct Lowering<'a> {
    pub holdings: Holdings<'a>,
    /// Those that have no stage yet.
    pub filters: Vec<Expr>,
    /// The conditions whose faults count, for a row that every join and every other condition has kept.
    pub raising: Vec<Expr>,
    pub stages: Vec<Stage>,
    computed: usize,
    /// A bit for each table so far.
    pub joined: u64,
    pub is_determined: bool,
}

impl Lowering<'_> {
    fn lower(mut self, outputs: Vec<(Name, Expr)>) -> Result<Query> {
        self.filter();
        for table in 1..self.holdings.tables.len() {
            for next in self.needed_before(table).into_iter().chain([table]) {
                if self.joined >> next & 1 == 0 {
                    self.join(next)?;
                    self.filter();
                }
            }
        }
        self.stages.extend(self.raising.drain(..).map(|condition| Stage::Filter { condition, raises: true }));
        let outputs = Vec::from_iter(outputs.into_iter().map(|(name, value)| {
            let value = self.holdings.in_batch(&value, None);
            let column = self.column_for(value, format!("column `{name}`"));
            (name, column)
        }));
        Ok(self.finish(outputs))
    }

    /// Adds a stage, unless the batch has the value already.
    pub(super) fn column_for(&mut self, value: Expr, purpose: String) -> String {
        if let Some(name) = value.as_column() {
            return name.to_owned();
        }
        self.computed += 1;
        let name = format!("#{}", self.computed);
        self.stages.push(Stage::Compute { name: name.clone(), value, purpose });
        name
    }

    /// Gives a stage to each condition whose tables have all been joined.
    fn filter(&mut self) {
        for condition in self.filters.extract_if(.., |condition| condition.tables & !self.joined == 0) {
            let condition = self.holdings.in_batch(&condition, None);
            self.raising.extend(condition.may_fail.then(|| condition.clone()));
            self.stages.push(Stage::Filter { condition, raises: false });
        }
    }

    fn finish(mut self, outputs: Vec<(Name, String)>) -> Query {
        let Holdings { binder, tables: mut holdings, .. } = self.holdings;
        let default = binder.library.default_text();
        let mut essence = binder.statement.words.clone();
        essence.extend(
            outputs.iter().filter(|_| binder.tables[0].relation.is_in_catalog).map(|(name, _)| name.value.clone()),
        );
        let zone = binder.library.uses_time_zone.get().then(|| binder.library.session.time_zone.clone());
        essence.extend(zone.clone());
        for (at, (BoundTable { relation, .. }, holding)) in binder.tables.iter().zip(&mut holdings).enumerate() {
            for column in relation.table.columns.iter().filter(|_| relation.is_in_catalog) {
                let name = column.field.name();
                let ty = Type::of(column, &default);
                if at > 0 && relation.table.primary_key.contains(name) {
                    holding.hold_as_it_is(&Expr::column(at, name, ty.clone()));
                }
                let collation = ty.text().map_or("", |text| &text.collation);
                essence.extend(
                    holding
                        .read
                        .contains(name)
                        .then(|| format!("{name} {} {collation}", types::name(column.field.data_type()))),
                );
            }
        }
        for stage in &mut self.stages {
            if let Stage::Join(join) = stage {
                let Holding { selected, searched, search, .. } = &holdings[join.table];
                join.selected = selected | searched;
                let search = search.clone().map(|own| Search { added: selected.clone(), ..own });
                join.search = search.map(Into::into);
                let written = binder.written.iter().filter(|(tables, _)| tables >> join.table & 1 == 1);
                let essence = written.map(|(_, text)| text.clone()).chain(zone.clone());
                join.derivation = holdings[join.table].derivation(essence.collect());
            }
        }
        let used = |(table, holding): (&BoundTable, Holding)| UsedTable {
            alias: table.alias.clone(),
            columns: holding.read,
            takes_all: table.takes_all,
        };
        let tables = binder.tables.iter().zip(holdings).map(used).collect();
        let is_determined = self.is_determined && !binder.library.is_judged_otherwise.get();
        Query { tables, stages: self.stages, outputs, essence, for_database: binder.for_database(), is_determined }
    }
}
