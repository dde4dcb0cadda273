//! Which tables a plan has, and under which ids.

use std::collections::{BTreeSet, HashMap, HashSet};

use tenon_core::{Directory, Result, Stop, TableName};
use tenon_spec::Ends;

use crate::mirror::add_mirrors;
use crate::{Plan, TablePlan};

/// Positions are stored under the ids: `pipeline/target/source`, with `#2` and so on for a repeat.
pub fn name_tables(pipeline: &str, tables: &mut [TablePlan], ends: Ends<'_>) {
    let mut counts = HashMap::new();
    for table in tables {
        let main = &mut table.main;
        let id = format!("{pipeline}/{}/{}", main.target, main.source.name);
        let count = counts.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
        main.source.id = if *count == 1 { id } else { format!("{id}#{count}") };
        table.mirrors.clear();
        add_mirrors(pipeline, table, ends);
    }
}

impl Plan {
    /// With the tables that its patterns take now. `directory` is a connection to keep for the next time.
    pub fn expanded(&self, directory: &mut Option<Box<dyn Directory>>, stop: &Stop) -> Result<Self> {
        let mut connected = directory.take();
        if connected.is_none() && !self.patterns.is_empty() {
            connected = self.source.spec.directory(stop).map_err(|error| error.at(self.source.span))?;
        }
        let Some(mut connected) = connected else { return Ok(self.clone()) };
        let mut listed = BTreeSet::new();
        for namespace in BTreeSet::from_iter(self.patterns.iter().map(|pattern| pattern.namespace())) {
            listed.extend(connected.tables(namespace)?);
        }
        *directory = Some(connected);
        Ok(self.with_tables(&Vec::from_iter(listed)))
    }

    /// An entry that names a table wins over any pattern, and an earlier pattern over a later one.
    fn with_tables(&self, listed: &[TableName]) -> Self {
        let mut tables = Vec::from_iter(self.named().cloned());
        let named: HashSet<_> = self.named().map(|table| &table.main.source.name.value).collect();
        for table in listed.iter().filter(|table| !named.contains(&table.join("."))) {
            let pattern = self.patterns.iter().find(|pattern| pattern.takes(table));
            tables.extend(pattern.map(|pattern| pattern.table(table, self.sink.spec.as_ref())));
        }
        name_tables(&self.name, &mut tables, self.ends());
        let mut warnings = self.warnings.clone();
        warnings.extend(self.patterns.iter().flat_map(|pattern| pattern.warnings(listed)));
        Self { tables, warnings, ..self.clone() }
    }

    /// Whether a pattern would write this table to this target, if there were such a table.
    pub fn would_write(&self, table: &str, target: &str) -> bool {
        let (schema, name) = table.split_once('.').unwrap_or_default();
        let table = [schema.to_owned(), name.to_owned()];
        let pattern = self.patterns.iter().find(|pattern| pattern.takes(&table));
        pattern.is_some_and(|pattern| pattern.table(&table, self.sink.spec.as_ref()).main.target.value == target)
    }

    /// The same spec under another `pipeline`.
    pub fn renamed(&self, name: &str) -> Self {
        let mut tables = self.tables.clone();
        name_tables(name, &mut tables, self.ends());
        Self { name: name.to_owned(), tables, ..self.clone() }
    }
}
