//! An entry of `tables` that stands for all the tables whose names match it.

use glob::MatchOptions;
use tenon_core::{Error, Name, Result, TableName};
use tenon_spec::{SCHEMA_PLACEHOLDER, SinkSpec, TABLE_PLACEHOLDER};

use crate::TablePlan;

#[derive(Clone)]
pub struct Pattern {
    /// What each of its tables gets, but for the names.
    pub template: TablePlan,
    taken: Glob,
    excluded: Vec<Glob>,
}

/// The two parts match apart, so `*` never reaches across the dot.
#[derive(Clone)]
struct Glob {
    written: Name,
    schema: Option<glob::Pattern>,
    table: glob::Pattern,
}

pub(crate) fn has_wildcards(name: &str) -> bool {
    name.contains(['*', '?'])
}

/// A name as a part of a pattern that matches only it.
pub fn escape(name: &str) -> String {
    glob::Pattern::escape(name)
}

pub(crate) fn has_placeholders(target: &str) -> bool {
    target.contains(SCHEMA_PLACEHOLDER) || target.contains(TABLE_PLACEHOLDER)
}

/// A name that has the text of a placeholder keeps it.
pub(crate) fn fill(target: &str, names: [&str; 2], sink: &dyn SinkSpec) -> String {
    let [schema, table] = names.map(|name| sink.fit_name(name));
    Vec::from_iter(target.split(TABLE_PLACEHOLDER).map(|part| part.replace(SCHEMA_PLACEHOLDER, &schema))).join(&table)
}

impl Glob {
    fn new(written: &Name) -> Result<Self> {
        let part = |text: &str| {
            glob::Pattern::new(text).map_err(|error| {
                Error::spec(written.span, format!("this is not a pattern: {}", error.msg))
                    .with_help("`*` stands for any characters, `?` for one, and `[ab]` for one of these")
            })
        };
        let (schema, table) =
            written.split_once('.').map_or((None, &***written), |(schema, table)| (Some(schema), table));
        Ok(Self { written: written.clone(), schema: schema.map(part).transpose()?, table: part(table)? })
    }

    fn matches(&self, [schema, table]: &TableName, case_sensitive: bool) -> bool {
        let options = MatchOptions { case_sensitive, ..MatchOptions::new() };
        self.schema.as_ref().is_none_or(|own| own.matches_with(schema, options))
            && self.table.matches_with(table, options)
    }
}

impl Pattern {
    pub(crate) fn new(mut template: TablePlan, excluded: &[Name]) -> Result<Self> {
        let target = &template.main.target;
        if !target.contains(TABLE_PLACEHOLDER) {
            return Err(Error::spec(target.span, "a pattern has many tables, and this names one target")
                .with_help(format!("put {TABLE_PLACEHOLDER} in it, as in \"bronze.{TABLE_PLACEHOLDER}\"")));
        }
        template.main.source.is_matched = true;
        let excluded = excluded.iter().map(Glob::new).collect::<Result<_>>()?;
        Ok(Self { taken: Glob::new(&template.main.source.name)?, excluded, template })
    }

    /// Set if all its tables are in one.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.taken.schema.as_ref().map(glob::Pattern::as_str).filter(|schema| escape(schema) == *schema)
    }

    /// What is to be left out is so in any letter case.
    pub(crate) fn takes(&self, table: &TableName) -> bool {
        self.taken.matches(table, true) && !self.excluded.iter().any(|excluded| excluded.matches(table, false))
    }

    pub(crate) fn table(&self, [schema, name]: &TableName, sink: &dyn SinkSpec) -> TablePlan {
        let mut table = self.template.clone();
        table.main.source.name.value = format!("{schema}.{name}");
        table.main.target.value = fill(&table.main.target, [schema, name], sink);
        table
    }

    /// Of the names that match nothing, as a mistyped one would.
    pub(crate) fn warnings(&self, listed: &[TableName]) -> Vec<Error> {
        let is_idle =
            |glob: &&Glob| !has_wildcards(&glob.written) && !listed.iter().any(|table| glob.matches(table, false));
        let unused = self.excluded.iter().filter(is_idle).map(|Glob { written, .. }| {
            Error::spec(written.span, format!("there is no table `{written}` to leave out"))
                .with_help("check its spelling")
        });
        let is_empty = !listed.iter().any(|table| self.takes(table));
        is_empty.then(|| self.matches_nothing()).into_iter().chain(unused).collect()
    }

    pub fn matches_nothing(&self) -> Error {
        let written = &self.taken.written;
        Error::spec(written.span, format!("no table matches `{written}`"))
            .with_help("check its spelling and letter case, and that the user may read the tables")
    }
}
