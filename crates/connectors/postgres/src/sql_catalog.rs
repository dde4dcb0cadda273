//! What a query has to know of the server.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use tenon_core::catalog::{self, Case, Declared, Dialect, Integer, Letters, Session, SqlColumn, SqlTable, TextType};
use tenon_core::collation::Collation;
use tenon_core::settings::{Override, Remedy};
use tenon_core::sql::Nested;
use tenon_core::types::TextKind;
use tenon_core::{Error, ErrorKind, Name, Result, Stop};
use tenon_database::{Address, SourceColumn};

use crate::catalog::Catalog;
use crate::sql::WITH_TABLE;
use crate::wire::{Connection, ResultColumn, quote};
use crate::{collation, preflight, types};

const SESSION: &str = "SELECT current_setting('TimeZone'), current_setting('server_encoding')";
/// A domain goes by its base type.
const COLUMNS: &str = ", typed AS (SELECT attnum, attname, attnotnull, attcollation, atttypid AS type, atttypmod AS modifier \
    FROM root JOIN pg_attribute ON attrelid = root.oid WHERE attnum > 0 AND NOT attisdropped \
    UNION ALL SELECT attnum, attname, attnotnull, attcollation, typbasetype, typtypmod FROM typed \
    JOIN pg_type ON oid = type AND typbasetype <> 0) \
    SELECT attname, attnotnull, nullif(collname, 'default'), typname, typtype, modifier FROM typed \
    JOIN pg_type t ON t.oid = type AND typbasetype = 0 LEFT JOIN pg_collation c ON c.oid = attcollation ORDER BY attnum";
const TYPE: &str = "SELECT typname, typtype, typcollation <> 0 FROM pg_type WHERE oid = $1";
/// Whether it is deterministic, its provider and its locale. Older versions lack the column of a database's provider.
const COLLATION: &str = "SELECT collisdeterministic, \
    CASE collprovider WHEN 'd' THEN coalesce(to_jsonb(d) ->> 'datlocprovider', 'c') ELSE collprovider::text END, \
    CASE collprovider WHEN 'd' THEN datcollate::text ELSE collcollate::text END \
    FROM pg_collation, pg_database d WHERE collname = $1 AND datname = current_database()";

pub struct SqlCatalog(RefCell<Catalog>);

impl SqlCatalog {
    pub fn open(address: &Address, publication: &str, stop: &Stop) -> Result<Self> {
        Ok(Self(Catalog::new(Connection::for_reference(address, stop)?, publication).into()))
    }

    /// Each question has a transaction of its own, since an error ends one.
    fn ask<T>(&self, question: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        let catalog = &mut *self.0.borrow_mut();
        let answer = question(catalog);
        let renewed = catalog.connection.script("ROLLBACK").and_then(|_| catalog.connection.begin_again());
        answer.and_then(|answer| renewed.map(|()| answer))
    }

    fn collation(&self, name: &str) -> Result<[String; 3]> {
        let unknown = || {
            Error::new(ErrorKind::Spec, format!("there is no collation {name}"))
                .with_help("put its name in double quotes")
        };
        self.ask(|catalog| catalog.connection.query(COLLATION, &[name]))?.pop().ok_or_else(unknown)
    }
}

fn declared(field: &Field, [collation, name, kind, modifier]: [String; 4]) -> Declared {
    match (&*name, field.data_type()) {
        ("int2", DataType::Int32) => Declared::Integer(Integer::signed(16)),
        ("text", _) => Declared::Text(TextType::Text, collation),
        ("varchar", _) => Declared::Text(TextType::Varchar, collation),
        ("citext", _) => Declared::Text(TextType::Caseless, collation),
        ("bpchar", _) => Declared::Text(
            TextType::Padded(modifier.parse::<u32>().ok().map(|bytes| bytes.saturating_sub(4))),
            collation,
        ),
        ("json" | "jsonb", _) => Declared::Json { is_binary: name == "jsonb" },
        _ if kind == "e" => Declared::Labels { name, has_one_spelling: true },
        (_, DataType::Utf8) if TextKind::of(field).is_none() => Declared::Opaque(name),
        _ => Declared::Plain,
    }
}

impl catalog::Catalog for SqlCatalog {
    fn session(&self) -> Result<Session> {
        let [zone, encoding] = self.ask(|catalog| catalog.connection.values(SESSION, &[]))?;
        Ok(Session {
            dialect: Dialect::Postgres,
            // A bare offset is POSIX's, which counts to the west.
            time_zone: if zone.starts_with(['+', '-']) { format!("UTC{zone}") } else { zone },
            collation: "default".to_owned(),
            quotient_digits: 0,
            last_second: 0,
            has_english_months: true,
            is_unicode: encoding == "UTF8",
        })
    }

    fn table(&self, name: &Name, overrides: &[Override]) -> Result<SqlTable> {
        self.ask(|catalog| {
            let [schema, table] = preflight::find(&mut catalog.connection, name)?;
            let definition = catalog.definition(&schema, &table)?;
            let column = |[name, is_required, details @ ..]: [String; 6]| {
                let as_text = overrides.iter().any(|given| given.name.value == name && given.remedy == Remedy::Text);
                // One that the log lacks is refused only if the query reads it.
                let field = match definition.columns.iter().find(|column| column.name == name) {
                    Some(column) => types::field(&SourceColumn { as_text, ..column.clone() })?,
                    None => types::field_of(&name, &details[1], 0),
                };
                Ok(SqlColumn {
                    declared: declared(&field, details),
                    field,
                    is_nullable: is_required != "t",
                    is_hidden: false,
                })
            };
            let columns = catalog.connection.query(&format!("{WITH_TABLE}{COLUMNS}"), &[&schema, &table])?;
            Ok(SqlTable {
                columns: columns.into_iter().map(column).collect::<Result<_>>()?,
                primary_key: definition.primary_key,
                unique_keys: definition.unique_keys,
                spelled: Some(format!("{}.{}", quote(&schema), quote(&table))),
            })
        })
    }

    fn declarations(&self, sql: &str, schema: &Schema) -> Result<Vec<Declared>> {
        self.ask(|Catalog { connection, .. }| {
  let columns = connection.describe(sql)?;
  let nested = Nested::new(Nested::NAME, sql, columns.iter().map(|column| &column.name), quote);
  let declare = |(column, field): (&ResultColumn, &FieldRef)| {
   let (oid, modifier) = column.type_id;
   let [name, kind, is_collated] = connection.values(TYPE, &[&oid.to_string()])?;
   let mut collation = String::new();
   if is_collated == "t" {
    let value = nested.select(nested.column(&column.name)?, "false");
    [collation] = connection.values(&format!("SELECT nullif(collname, 'default') FROM pg_collation WHERE oid = pg_collation_for(({value}))::regcollation"), &[])?;
   }
   Ok(declared(field, [collation, name, kind, modifier.to_string()]))
  };
  columns.iter().zip(schema.fields()).map(declare).collect()
 })
    }

    fn equality(&self, name: &str) -> Result<Option<Arc<Collation>>> {
        match self.collation(name)?[0] == "t" {
            true => Ok(None),
            false => Err(Collation::unmatched(&format!("the nondeterministic collation {name}"))),
        }
    }

    fn is_binary(&self, name: &str) -> Result<bool> {
        let [_, provider, locale] = self.collation(name)?;
        Ok(provider == "b" || (provider == "c" && ["C", "POSIX", "C.UTF-8", "C.utf8"].contains(&&*locale)))
    }

    fn letters(&self, name: &str, case: Case) -> Result<Letters> {
        self.ask(|catalog| collation::letters(&mut catalog.connection, name, case))
    }

    fn check_statement(&self, sql: &str) -> Result<()> {
        self.ask(|catalog| catalog.connection.describe(sql)).map(drop)
    }
}
