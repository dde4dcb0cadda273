use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_schema::{Field, Schema, SchemaRef};
use tenon_core::settings::{Remedy, Role, SourceTable, WriteMode};
use tenon_core::{Detail, Error, ErrorKind, Name, RESYNC, Result, types};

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
    pub settings: SourceTable,
    pub(crate) at_start: Definition,
    field_of: fn(&SourceColumn) -> Result<Field>,
    /// Set, for all its clones, while its target is to be replaced.
    is_outgrown: Arc<AtomicBool>,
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
        let named = named.chain(settings.overrides.iter().map(|given| &given.name));
        let unknown =
            named.filter(|name| !known().any(|known| known == name.value) && !definition.unlogged.contains(name));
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
        Ok(Self { namespace, name, mode, key, settings, at_start: definition, field_of, is_outgrown: Arc::default() })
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

    /// Whether the pipeline can go on under this primary key.
    pub fn accepts_primary_key(&self, now: &[String]) -> bool {
        let folded = |key: &[String]| BTreeSet::from_iter(key.iter().map(|name| name.to_lowercase()));
        !self.relies_on_primary_key() || folded(now) == folded(&self.key)
    }

    /// Fails with every reason why the table, as its catalog has it now, cannot be captured as the spec asks.
    pub fn check(&self, now: &Definition) -> Result<()> {
        self.check_is_as_bound(now)?;
        let is_unique = |unique: &Vec<String>| unique.iter().all(|column| self.key.contains(column));
        let may_repeat = self.mode == WriteMode::Upsert
            && self.settings.primary_key.is_some()
            && !self.settings.assume_unique
            && !now.unique_keys.iter().any(is_unique);
        let repeats = may_repeat.then(|| {
            Error::failed(format!("no unique index of {self} backs `primaryKey`, so rows that share it would be lost"))
                .with_help("create one, choose another key, or set `assumeUnique: true` if no two rows ever share it")
        });
        let unlogged = now.unlogged.iter().filter(|name| self.keeps(name)).map(|name| {
            Error::failed(format!("`{name}` of {self} is generated, and the log does not carry it"))
                .with_help("leave it out with `columnFilter`, or of a followed table with `select`")
        });
        Error::all(repeats.into_iter().chain(unlogged))
    }

    /// Has the pipeline bound anew if the table no longer has the key, or the types, that its steps rely on.
    pub(crate) fn check_is_as_bound(&self, now: &Definition) -> Result<()> {
        if !self.accepts_primary_key(&now.primary_key) {
            let change = format!(
                "its primary key has changed from [{}] to [{}]",
                self.key.join(", "),
                now.primary_key.join(", ")
            );
            return Err(match now.primary_key.is_empty() {
                true => Error::failed(change).with_help(format!("give it one, or set `primaryKey` and {RESYNC}")),
                false => Error::new(ErrorKind::Replan, change),
            });
        }
        let names = |of: &Definition| {
            BTreeSet::from_iter(of.columns.iter().map(|column| column.name.clone()).filter(|name| self.keeps(name)))
        };
        if self.settings.is_queried && names(now) != names(&self.at_start) {
            return Err(Error::new(ErrorKind::Replan, "the columns that its query reads have changed"));
        }
        match self.retyped_since_binding(now) {
            Some(name) => Err(Error::new(ErrorKind::Replan, format!("`{name}` has changed its type"))),
            None => Ok(()),
        }
    }

    /// A column that steps rely on, and that has another type here than they were bound to.
    pub(crate) fn retyped_since_binding<'a>(&self, other: &'a Definition) -> Option<&'a str> {
        let is_retyped = |column: &&SourceColumn| {
            let bound = self.kept().find(|bound| bound.name == column.name).and_then(|bound| self.field(bound).ok());
            bound.zip(self.field(column).ok()).is_some_and(|(bound, other)| {
                match self.is_followed() || self.settings.is_queried {
                    true => bound.data_type() != other.data_type(),
                    false => {
                        self.settings.lookup_columns.contains(&column.name)
                            && !types::are_compatible(bound.data_type(), other.data_type())
                    }
                }
            })
        };
        other.columns.iter().find(is_retyped).map(|column| &*column.name)
    }

    /// For a change that the log cannot be followed through. The next attempt replaces an upsert target with a copy. An
    /// append target would lose its history by that, so it stops.
    pub fn outgrow(&self, why: impl fmt::Display) -> Error {
        if self.mode == WriteMode::Append {
            return Error::failed(why).with_help(RESYNC);
        }
        self.is_outgrown.store(true, Ordering::Relaxed);
        Error::restart(format!("{why}, so its target is replaced"))
    }

    pub fn is_outgrown(&self) -> bool {
        self.is_outgrown.load(Ordering::Relaxed)
    }

    /// If that copy is not committed, the next attempt comes upon the cause again.
    pub(crate) fn mark_copied(&self) {
        self.is_outgrown.store(false, Ordering::Relaxed);
    }

    /// Another table of the same server, of which the spec says nothing.
    pub(crate) fn relative(&self, [namespace, name]: &[String; 2]) -> Self {
        Self {
            namespace: namespace.clone(),
            name: name.clone(),
            mode: WriteMode::Append,
            key: Vec::new(),
            settings: SourceTable::default(),
            at_start: Definition::default(),
            field_of: self.field_of,
            is_outgrown: Arc::default(),
        }
    }

    pub fn repeated_key(&self, values: &[String]) -> Error {
        Error::failed(format!("several rows have the key [{}], and would be one in the target", values.join(", "))).with_help(
            "remove one, choose another `primaryKey` or writeMode: append, or set `assumeUnique: true` to keep any of them",
        )
    }

    pub fn assumes_unique_key(&self) -> bool {
        self.settings.assume_unique
    }

    pub(crate) fn keeps(&self, column: &str) -> bool {
        self.settings.keeps(column)
    }

    pub(crate) fn reads_as_text(&self, column: &str) -> bool {
        self.settings.remedy(column) == Some(Remedy::Text)
    }

    fn field(&self, column: &SourceColumn) -> Result<Field> {
        (self.field_of)(&SourceColumn { as_text: column.as_text || self.reads_as_text(&column.name), ..column.clone() })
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
        Ok(Arc::new(Schema::new(columns.map(|column| self.field(column)).collect::<Result<Vec<_>>>()?)))
    }
}
