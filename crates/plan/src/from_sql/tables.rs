//! Finds what a query's names stand for: the stream, entries of `references`, and tables of the source.

use arrow_schema::{DataType, Schema};
use tenon_core::catalog::{Catalog, SqlTable};
use tenon_core::sql::without_semicolon;
use tenon_core::types::{self, TextKind};
use tenon_core::{Error, Name, Result, Shape, Stream, declared, suggest};
use tenon_ops::Origin;
use tenon_ops::lookup::{Duplicates, History, MESSAGE_KEY, MESSAGE_TIME, NamedReference, message_time_field};
use tenon_spec::ReferenceSpec;
use tenon_sql::{Relation, Tables};

use crate::ir::TablePlan;
use crate::plan::Plan;

/// What only a connection can tell.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// Set if the source is a database.
    pub catalog: Option<&'a dyn Catalog>,
    /// Set if it is not.
    pub stream: Option<&'a Stream>,
    pub describe: Describe<'a>,
}

/// Gives all of a reference's columns, and whether it is a database.
type Describe<'a> = &'a dyn Fn(&dyn ReferenceSpec) -> Result<(Shape, bool)>;

pub struct Opened {
    pub table: SqlTable,
    /// The stream has none.
    pub reference: Option<NamedReference>,
    pub compares_keys_itself: bool,
}

pub struct Opener<'a> {
    pub plan: &'a Plan,
    pub table: &'a TablePlan,
    pub references: &'a [NamedReference],
    pub surroundings: Surroundings<'a>,
    pub opened: Vec<Opened>,
}

impl Opener<'_> {
    fn stream(&self) -> Result<SqlTable> {
        let source = &self.table.main.source;
        let Some(catalog) = self.surroundings.catalog else {
            let stream = declared(self.surroundings.stream)?;
            return Ok(SqlTable::of(declared(stream.shape.columns())?, &stream.primary_key));
        };
        let table = catalog.table(&source.name, &source.overrides)?;
        Ok(SqlTable { primary_key: source.declared_key().unwrap_or(table.primary_key), ..table })
    }

    fn reference(&self, name: &Name) -> Result<NamedReference> {
        let named = |test: &dyn Fn(&str) -> bool| self.references.iter().find(|own| test(&own.name));
        match named(&|own| own == name.value).or_else(|| named(&|own| own.eq_ignore_ascii_case(name))) {
            Some(reference) => Ok(reference.clone()),
            None if self.surroundings.catalog.is_some() => {
                Ok(NamedReference::followed(self.plan.source.spec.full_name(name.clone())?))
            }
            None => {
                let help = format!(
                    "add it to `references`, or {}",
                    suggest(name, self.plan.reference_names.iter().map(String::as_str))
                );
                Err(Error::spec(name.span, format!("there is no reference `{name}`")).with_help(help))
            }
        }
    }

    /// With whether another database says how its keys compare.
    fn describe(&self, reference: &NamedReference) -> Result<(SqlTable, bool)> {
        let spec = match &*reference.origin {
            Origin::Followed(name, overrides) => {
                return Ok((declared(self.surroundings.catalog)?.table(name, overrides)?, false));
            }
            Origin::External(spec) => spec.as_ref(),
        };
        let in_its_entry =
            |error: Error| error.within(format_args!("reference {}", reference.name)).at(reference.origin.span);
        let (Shape::Rows(schema), is_database) = (self.surroundings.describe)(spec).map_err(in_its_entry)? else {
            let error = Error::failed("a query needs columns, and its records are JSON documents");
            return Err(in_its_entry(error.with_help("declare its `columns`, as in {id: long, name: string}")));
        };
        let mut table = SqlTable::of(&schema, &[]);
        let Some((sql, catalog)) = self.plan.source.spec.own_query(spec).zip(self.surroundings.catalog) else {
            return Ok((table, is_database));
        };
        for (column, declared) in
            table.columns.iter_mut().zip(catalog.declarations(sql, &schema).map_err(in_its_entry)?)
        {
            column.declared = declared;
        }
        // It may end in a comment.
        table.spelled = Some(format!("({}\n)", without_semicolon(sql)));
        Ok((table, false))
    }
}

impl Tables for Opener<'_> {
    fn open(&mut self, name: &Name) -> Result<Relation> {
        if self.opened.is_empty() {
            let table = self.stream()?;
            self.opened.push(Opened { table: table.clone(), reference: None, compares_keys_itself: false });
            let has_messages = self.plan.ends().source_cannot(|can| can.carry_messages).is_none();
            let envelope = Vec::from_iter(has_messages.then(message_time_field));
            return Ok(Relation {
                table,
                envelope,
                is_in_catalog: self.surroundings.catalog.is_some(),
                ..Default::default()
            });
        }
        let reference = self.reference(name)?;
        let (mut table, compares_keys_itself) = self.describe(&reference)?;
        let picks_duplicates = reference.duplicates != Duplicates::Fail;
        table.spelled.take_if(|_| picks_duplicates || !reference.is_collated);
        let mut envelope = Vec::new();
        if reference.origin.is_topic() {
            envelope = vec![TextKind::Untyped.field(MESSAGE_KEY), message_time_field()];
            table.unique_keys.extend(reference.history.is_none().then(|| vec![MESSAGE_KEY.to_owned()]));
        }
        if let Some(History { time, .. }) = reference.history.as_ref().filter(|own| own.time.value != MESSAGE_TIME) {
            let columns = Schema::new(Vec::from_iter(table.columns.iter().map(|column| column.field.clone())));
            if !matches!(
                columns.field(types::find_column(&columns, time, &format!("`{name}`"))?).data_type(),
                DataType::Timestamp(..)
            ) {
                return Err(Error::spec(time.span, format!("`{time}` is no timestamp"))
                    .with_help("declare it as a timestamptz in `columns`"));
            }
        }
        let relation = Relation {
            table: table.clone(),
            is_in_catalog: reference.origin.external().is_none(),
            envelope,
            history: reference.history.as_ref().map(|history| history.time.value.clone()),
            compares_keys_itself,
            compares_keys_by_bytes: !reference.is_collated,
            picks_duplicates,
        };
        self.opened.push(Opened { table, reference: Some(reference), compares_keys_itself });
        Ok(relation)
    }
}
