use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use tenon_core::settings::{Role, SourceTable, WriteMode};
use tenon_core::{Detail, Error, Name, RESYNC, Result, types};

use crate::{Definition, SourceColumn};

/// A captured table as the spec and the catalog had it at the start.
#[derive(Clone, Debug)]
pub struct Table {
    /// Its database or its schema, whichever the server has above tables.
    pub namespace: String,
    pub name: String,
    pub mode: WriteMode,
    /// The key that the pipeline goes by.
    pub key: Vec<String>,
    pub(crate) settings: SourceTable,
    pub(crate) at_start: Definition,
    field_of: fn(&SourceColumn) -> Result<Field>,
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.name)
    }
}

impl Table {
    /// Fails if the spec names a column that it lacks.
    pub fn new(
        [namespace, name]: [String; 2],
        settings: &SourceTable,
        definition: Definition,
        field_of: fn(&SourceColumn) -> Result<Field>,
    ) -> Result<Self> {
        let known = || definition.columns.iter().map(|column| column.name.as_str());
        let named = settings.primary_key.iter().chain(&settings.column_filter).flatten();
        let unknown = named.filter(|name: &&Name| !known().any(|known| known == name.value));
        Error::all(unknown.map(|name| types::no_such_column(known(), name, &format!("`{}`", settings.name))))?;
        let key = settings.declared_key().unwrap_or_else(|| definition.primary_key.clone());
        let mode = settings.write_mode(!key.is_empty());
        let mut settings = settings.clone();
        if settings.is_followed() {
            if key.is_empty() {
                return Err(Error::spec(
                    settings.name.span,
                    format!("`{}` has no primary key, so it cannot be followed", settings.name),
                )
                .with_help("give it one, or use a `query`"));
            }
            let names = key.iter().map(|name| Name { value: name.clone(), span: settings.name.span });
            settings.column_filter.iter_mut().for_each(|kept| kept.extend(names.clone()));
        }
        Ok(Self { namespace, name, mode, key, settings, at_start: definition, field_of })
    }

    pub fn is_followed(&self) -> bool {
        self.settings.is_followed()
    }

    /// Whether its first copy has to stand at an exact point of the log.
    pub fn needs_exact_point(&self) -> bool {
        self.mode == WriteMode::Append || self.settings.role == Role::Follows
    }

    pub fn split_name(name: &str) -> (&str, &str) {
        name.split_once('.').unwrap_or(("", name))
    }

    pub fn reports(&self, detail: Detail) -> bool {
        self.settings.details.contains(&detail)
    }

    /// Whether rows are upserted by the table's own primary key, which therefore must not change.
    fn relies_on_primary_key(&self) -> bool {
        self.mode == WriteMode::Upsert && self.settings.primary_key.is_none()
    }

    /// Fails if rows are upserted by a primary key that is no longer this one.
    pub fn check_primary_key(&self, now: &[String]) -> Result<()> {
        let folded = |key: &[String]| BTreeSet::from_iter(key.iter().map(|name| name.to_lowercase()));
        if !self.relies_on_primary_key() || folded(now) == folded(&self.key) {
            return Ok(());
        }
        let before = self.key.join(", ");
        let now = now.join(", ");
        Err(Error::failed(format!("its primary key has changed from [{before}] to [{now}]")).with_help(RESYNC))
    }

    /// Whether the pipeline goes by another key than the table's primary key.
    pub fn has_key_of_its_own(&self) -> bool {
        self.key != self.at_start.primary_key
    }

    /// The columns that were captured at the start.
    pub fn kept(&self) -> impl Iterator<Item = &SourceColumn> {
        self.at_start.columns.iter().filter(|column| self.settings.keeps(&column.name))
    }

    pub(crate) fn has_filter(&self) -> bool {
        self.settings.column_filter.is_some()
    }

    pub(crate) fn schema_of<'a>(&self, columns: impl Iterator<Item = &'a SourceColumn>) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::new(columns.map(self.field_of).collect::<Result<Vec<_>>>()?)))
    }

    /// A warning, unless one of these sets of columns makes the key unique.
    pub fn check_key_is_unique(&self, unique_keys: &[Vec<String>]) -> Option<Error> {
        let may_repeat = |key: &[String]| {
            !key.is_empty() && !unique_keys.iter().any(|unique| unique.iter().all(|column| key.contains(column)))
        };
        (self.mode == WriteMode::Upsert && may_repeat(&self.key)).then(|| {
            Error::spec(self.settings.name.span, format!("no unique index of {self} backs `primaryKey`"))
                .with_help("rows that share the key replace each other in the target")
        })
    }
}
