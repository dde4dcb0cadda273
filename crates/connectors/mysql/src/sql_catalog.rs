//! What a query has to know of the server.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use tenon_core::catalog::{self, Case, Catalog, Declared, Integer, Letters, Session, SqlColumn, SqlTable, TextType};
use tenon_core::collation::Collation;
use tenon_core::settings::{Override, Remedy, SourceTable};
use tenon_core::sql::{Literal, Nested};
use tenon_core::{Context, Error, Name, Result, Stop};
use tenon_database::{Address, SourceColumn};

use crate::catalog::{definition, find, quoted};
use crate::column::field;
use crate::column_type::ColumnType;
use crate::query::collation_of;
use crate::wire::column_type::{DECIMAL, INT24, JSON, LONG, LONGLONG, SHORT, TIME, TINY};
use crate::wire::{ColumnDefinition, Connection, malformed, quote};
use crate::{Dialect, collation, preflight};

/// The range of instants has grown with the versions, to the year 3001 in MySQL and to 2106 in MariaDB.
const SESSION: &str = "SELECT @@time_zone, @@system_time_zone, @@collation_connection, @@div_precision_increment, \
    @@lc_time_names, CASE WHEN FROM_UNIXTIME(32536771199) IS NOT NULL THEN 32536771199 \
    WHEN FROM_UNIXTIME(4294967295) IS NOT NULL THEN 4294967295 ELSE 2147483647 END";
const COLUMNS: &str = "SELECT COLUMN_NAME, COLLATION_NAME, IS_NULLABLE, EXTRA FROM information_schema.COLUMNS \
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?";

pub struct SqlCatalog {
    connection: RefCell<Connection>,
    address: Address,
    dialect: Dialect,
}

impl SqlCatalog {
    pub fn open(address: &Address, dialect: Dialect, stop: &Stop) -> Result<Self> {
        let connection = Connection::for_reference(address, stop).within(address)?;
        Ok(Self { connection: connection.into(), address: address.clone(), dialect })
    }
}

fn declared(of: &ColumnType, field: &Field, collation: &str) -> Declared {
    let integer = |bits: u32| {
        let plain = if of.unsigned { Integer::unsigned(bits) } else { Integer::signed(bits) };
        Declared::Integer(Integer { has_own_text: of.zero_fill, ..plain })
    };
    match (&*of.base, field.data_type()) {
        ("tinyint", _) => integer(8),
        ("smallint", _) => integer(16),
        ("mediumint", _) => integer(24),
        ("int", _) => integer(32),
        ("bigint", _) => integer(64),
        ("year", _) => Declared::Integer(Integer::unsigned(12)),
        ("bit", _) => Declared::Integer(Integer { has_own_text: true, ..Integer::unsigned(of.size(0)) }),
        ("decimal", DataType::Utf8) => Declared::WideDecimal(of.size(0), of.size(1)),
        ("datetime" | "timestamp", DataType::Timestamp(..)) => Declared::Fraction(of.size(0)),
        ("json", _) => Declared::Json { is_binary: true },
        ("enum" | "set", _) => Declared::Text(TextType::Listed, collation.to_owned()),
        ("uuid" | "inet4" | "inet6", _) => Declared::Labels { name: of.base.clone(), has_one_spelling: false },
        (_, DataType::Utf8) if of.has_charset() => Declared::Text(TextType::Text, collation.to_owned()),
        // A float that is declared with its digits compares within them.
        ("float" | "double", _) if of.sizes.is_empty() => Declared::Plain,
        ("decimal", _) | ("date", DataType::Date32) => Declared::Plain,
        (base, DataType::Binary) if base.ends_with("binary") || base.ends_with("blob") => Declared::Plain,
        _ => Declared::Opaque(of.base.clone()),
    }
}

/// `None` for a text.
fn declared_result(column: &ColumnDefinition, field: &Field) -> Option<Declared> {
    let integer =
        |bits: u32| Declared::Integer(if column.unsigned { Integer::unsigned(bits) } else { Integer::signed(bits) });
    Some(match (column.column_type, field.data_type()) {
        (TINY | SHORT | INT24 | LONG, _) => integer(32),
        (LONGLONG, _) => integer(64),
        (DECIMAL, DataType::Utf8) => Declared::WideDecimal(column.length.min(65), column.decimals.into()),
        (JSON, _) => Declared::Json { is_binary: true },
        (TIME, _) => Declared::Opaque("time".to_owned()),
        (_, DataType::Timestamp(..)) => Declared::Fraction(column.decimals.min(6).into()),
        (_, DataType::Utf8) => return None,
        _ => Declared::Plain,
    })
}

impl Catalog for SqlCatalog {
    fn session(&self) -> Result<Session> {
        let [zone, system_zone, collation, digits, language, last_second] =
            self.connection.borrow_mut().values(SESSION)?;
        Ok(Session {
            dialect: if self.dialect.is_mariadb { catalog::Dialect::MariaDb } else { catalog::Dialect::MySql },
            // Of the system's zone the server tells only the abbreviation that holds today.
            time_zone: match (&*zone, &*system_zone) {
                ("SYSTEM", "UTC") => system_zone,
                _ => zone,
            },
            collation,
            quotient_digits: digits.parse().map_err(|_| malformed())?,
            last_second: last_second.parse().map_err(|_| malformed())?,
            has_english_months: language.starts_with("en_"),
            is_unicode: true,
        })
    }

    fn table(&self, name: &Name, overrides: &[Override]) -> Result<SqlTable> {
        let connection = &mut *self.connection.borrow_mut();
        preflight::check_readable(connection, &SourceTable { name: name.clone(), ..Default::default() }, self.dialect)?;
        let [database, name, _] = find(connection, name, self.dialect)?;
        let definition = definition(connection, &database, &name)?;
        let details = connection.query_with::<4>(COLUMNS, &[&database, &name])?;
        let column = |column: &SourceColumn| {
            let [_, collation, nullable, extra] =
                details.iter().find(|[name, ..]| *name == column.name).ok_or_else(malformed)?;
            let as_text = overrides.iter().any(|given| given.name.value == column.name && given.remedy == Remedy::Text);
            // A type that Tenon does not handle is refused only if the query reads it.
            let field = field(&SourceColumn { as_text, ..column.clone() });
            let field = field.unwrap_or_else(|_| Field::new(&column.name, DataType::Null, true));
            let declared = declared(&ColumnType::of(column)?, &field, collation);
            Ok(SqlColumn { field, declared, is_nullable: nullable == "YES", is_hidden: extra.contains("INVISIBLE") })
        };
        Ok(SqlTable {
            columns: definition.columns.iter().map(column).collect::<Result<_>>()?,
            primary_key: definition.primary_key,
            unique_keys: definition.unique_keys,
            spelled: Some(quoted(&database, &name)),
        })
    }

    fn declarations(&self, sql: &str, schema: &Schema) -> Result<Vec<Declared>> {
        let connection = &mut *self.connection.borrow_mut();
        let columns = connection.prepare(sql)?.columns;
        let nested = Nested::new(Nested::NAME, sql, columns.iter().map(|column| &column.name), quote);
        let declare = |(column, field): (&ColumnDefinition, &FieldRef)| match declared_result(column, field) {
            Some(declared) => Ok(declared),
            None => Ok(Declared::Text(TextType::Text, collation_of(connection, &nested, &column.name)?)),
        };
        columns.iter().zip(schema.fields()).map(declare).collect()
    }

    fn equality(&self, name: &str) -> Result<Option<Arc<Collation>>> {
        collation::named(&mut self.connection.borrow_mut(), &self.address, name)
    }

    fn is_binary(&self, name: &str) -> Result<bool> {
        Ok(name.ends_with("_bin") && (name.starts_with("utf8") || name.starts_with("ascii")))
    }

    fn letters(&self, name: &str, case: Case) -> Result<Letters> {
        let function = if case == Case::Lower { "LOWER" } else { "UPPER" };
        let changed = collation::changed_by(&mut self.connection.borrow_mut(), function, name)?;
        let changed = changed.into_iter().filter_map(|[from, to]| Some((from.chars().next()?, to)));
        Ok(Letters { changed: changed.collect(), has_final_sigma: false })
    }

    fn check_time_zone(&self, name: &str) -> Result<()> {
        let zone = format!("_utf8mb4 X'{}'", Literal::hex(name.as_bytes()));
        match self
            .connection
            .borrow_mut()
            .values(&format!("SELECT CONVERT_TZ('2020-01-01', '+00:00', {zone}) IS NULL"))?
            == ["0"]
        {
            true => Ok(()),
            false => Err(Error::failed("the server does not know this time zone, and would give null")
                .with_help("load its time zone tables, or write an offset such as '+02:00'")),
        }
    }

    fn check_statement(&self, sql: &str) -> Result<()> {
        self.connection.borrow_mut().prepare(sql).map(drop)
    }
}
