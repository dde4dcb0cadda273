//! What the server says about a captured table.

use arrow_schema::SchemaRef;
use tenon_core::settings::{Name, SourceTable};
use tenon_core::{CopyProgress, Detail, Error, LogCoordinate, Progress, Result, SourceColumn, suggest, types};

use crate::gtid::GtidSet;
use crate::results::schema_of;
use crate::wire::{Connection, quote};

const TABLES: &str =
    "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = ?";
const COLUMNS: &str = "SELECT COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME FROM information_schema.COLUMNS \
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION";
const UNIQUE_KEYS: &str = "SELECT INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS \
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND NON_UNIQUE = 0 ORDER BY INDEX_NAME, SEQ_IN_INDEX";

/// What to do when a table no longer fits what its target holds.
pub const COPY_AFRESH: &str = "name a new target, or drop the Iceberg table, to have it copied afresh";

#[derive(Clone, Debug)]
pub struct Table {
    pub database: String,
    pub name: String,
    pub engine: String,
    /// Whether the server ignores case in the names of tables.
    pub folds_names: bool,
    pub columns: Vec<SourceColumn>,
    /// The columns that `columnFilter` keeps, and their types.
    pub kept: Vec<usize>,
    pub schema: SchemaRef,
    /// The table's own primary key, and every unique key.
    pub primary_key: Vec<usize>,
    pub unique_keys: Vec<Vec<usize>>,
    /// The key that the pipeline goes by.
    pub key: Vec<usize>,
    pub reports_positions: bool,
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

pub fn split_name(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or(("", name))
}

impl Table {
    pub fn introspect(connection: &mut Connection, settings: &SourceTable) -> Result<Self> {
        let folds_names = connection.values("SELECT @@lower_case_table_names")? != ["0"];
        let [database, name, _, engine] = find(connection, &settings.name, folds_names)?;
        let columns = read_columns(connection, &database, &name)?;
        let position = |name: &str| columns.iter().position(|column| column.name == name);
        let resolve = |names: &[Name]| {
            let known = || columns.iter().map(|column| column.name.as_str());
            let unknown = names.iter().filter(|name| position(name).is_none());
            Error::all(unknown.map(|name| types::no_such_column(known(), name, &format!("`{}`", settings.name))))?;
            Ok::<Vec<usize>, Error>(names.iter().filter_map(|name| position(name)).collect())
        };

        let parts = connection.query_with::<2>(UNIQUE_KEYS, &[&database, &name])?;
        // A key on an expression has a part with no column, and is of no use here.
        let columns_of =
            |parts: &[[String; 2]]| parts.iter().map(|[_, column]| position(column)).collect::<Option<Vec<_>>>();
        let keys = || parts.chunk_by(|a, b| a[0] == b[0]);
        let primary_key = keys().find(|parts| parts[0][0] == "PRIMARY").and_then(columns_of).unwrap_or_default();
        let unique_keys = keys().filter_map(columns_of).collect();
        let key = settings.primary_key.as_deref().map_or_else(|| Ok(primary_key.clone()), resolve)?;

        resolve(settings.column_filter.as_deref().unwrap_or_default())?;
        let kept: Vec<usize> = (0..columns.len()).filter(|&at| settings.keeps(&columns[at].name)).collect();
        let mut table = Self {
            schema: arrow_schema::Schema::empty().into(),
            database,
            name,
            engine,
            folds_names,
            columns,
            kept,
            primary_key,
            unique_keys,
            key,
            reports_positions: settings.details.contains(&Detail::Position),
        };
        let unhandled = |error: Error| error.with_help("leave it out with `columnFilter`");
        table.schema = schema_of(&connection.prepare(&table.select(&table.kept))?.columns).map_err(unhandled)?;
        table.kept.iter().try_for_each(|&at| Charset::of(&table.columns[at]).map(drop)).map_err(unhandled)?;
        Ok(table)
    }

    pub fn quoted(&self) -> String {
        format!("{}.{}", quote(&self.database), quote(&self.name))
    }

    pub fn column_list(&self, columns: &[usize]) -> String {
        columns.iter().map(|&at| quote(&self.columns[at].name)).collect::<Vec<_>>().join(", ")
    }

    pub fn names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&at| self.columns[at].name.clone()).collect()
    }

    pub fn select(&self, columns: &[usize]) -> String {
        format!("SELECT {} FROM {}", self.column_list(columns), self.quoted())
    }

    pub fn is_in(&self, database: &str) -> bool {
        same_name(&self.database, database, self.folds_names)
    }

    pub fn is_named(&self, database: &str, name: &str) -> bool {
        self.is_in(database) && same_name(&self.name, name, self.folds_names)
    }

    pub fn progress(&self, held: &GtidSet, copy: Option<CopyProgress>) -> Progress {
        let log = Some(LogCoordinate::MysqlGtids(held.to_string()));
        Progress { log, copy, schema: self.columns.clone(), ..Default::default() }
    }

    /// Fails if the table has other columns now than when it was introspected.
    pub fn check_unchanged(&self, connection: &mut Connection) -> Result<()> {
        let now = read_columns(connection, &self.database, &self.name)?;
        self.compare(&self.columns, &now).map_err(|error| error.with_help("start the run again"))
    }

    pub fn compare(&self, before: &[SourceColumn], now: &[SourceColumn]) -> Result<()> {
        let spell = |column: Option<&SourceColumn>| {
            column.map_or("absent".to_owned(), |column| {
                let charset = column.charset.as_ref().map(|charset| format!(" in {charset}")).unwrap_or_default();
                format!("`{}` {}{charset}", column.name, column.declared_type)
            })
        };
        match (0..before.len().max(now.len())).find(|&at| before.get(at) != now.get(at)) {
            None => Ok(()),
            Some(at) => Err(Error::failed(format!(
                "{self} was changed by ALTER TABLE, which Tenon does not follow: column {} was {}, and is now {}",
                at + 1,
                spell(before.get(at)),
                spell(now.get(at))
            ))
            .with_help(COPY_AFRESH)),
        }
    }
}

fn same_name(a: &str, b: &str, fold: bool) -> bool {
    a == b || fold && a.to_lowercase() == b.to_lowercase()
}

fn find(connection: &mut Connection, wanted: &Name, fold: bool) -> Result<[String; 4]> {
    let (database, name) = split_name(wanted);
    let tables = connection.query_with::<4>(TABLES, &[database])?;
    match tables.iter().find(|table| same_name(&table[1], name, fold)) {
        Some(table) if table[2] == "BASE TABLE" => Ok(table.clone()),
        Some(_) => Err(Error::spec(wanted.span, format!("`{wanted}` is a view, which has no changes of its own"))
            .with_help("capture the table behind it")),
        None => Err(Error::spec(wanted.span, format!("there is no table `{wanted}`"))
            .with_help(suggest(name, tables.iter().map(|table| table[1].as_str())))),
    }
}

fn read_columns(connection: &mut Connection, database: &str, name: &str) -> Result<Vec<SourceColumn>> {
    let column = |[name, declared_type, charset]: [String; 3]| SourceColumn {
        name,
        declared_type,
        charset: Some(charset).filter(|charset| !charset.is_empty() && charset != "binary"),
    };
    Ok(connection.query_with(COLUMNS, &[database, name])?.into_iter().map(column).collect())
}

/// How the log's text must be converted. The copy leaves that to the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charset {
    Unchanged,
    /// MySQL's latin1 is Windows-1252.
    Latin1,
}

impl Charset {
    pub fn of(column: &SourceColumn) -> Result<Self> {
        match column.charset.as_deref() {
            None | Some("utf8mb4" | "utf8mb3" | "utf8" | "ascii") => Ok(Self::Unchanged),
            Some("latin1") => Ok(Self::Latin1),
            Some(other) => Err(Error::failed(format!(
                "column `{}` has the character set {other}, which Tenon does not handle",
                column.name
            ))),
        }
    }

    #[inline]
    pub fn to_utf8<'a>(self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if self == Self::Unchanged || text.is_ascii() {
            return text;
        }
        scratch.resize(text.len() * 3, 0);
        let mut decoder = encoding_rs::WINDOWS_1252.new_decoder_without_bom_handling();
        let (_, _, written, _) = decoder.decode_to_utf8(text, scratch, true);
        &scratch[..written]
    }
}

/// The labels of an ENUM or a SET, from its declared type.
pub fn labels(declared_type: &str) -> Vec<String> {
    let (mut labels, mut characters) = (Vec::new(), declared_type.chars().peekable());
    while characters.any(|c| c == '\'') {
        let mut label = String::new();
        while let Some(c) = characters.next() {
            label.push(match c {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => match characters.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('0') => '\0',
                    other => other.unwrap_or(c),
                },
                _ => c,
            });
        }
        labels.push(label);
    }
    labels
}

/// The catalog shows a character of four bytes as `?`, so such labels have to come from the log itself.
pub fn has_doubtful_labels(column: &SourceColumn) -> bool {
    column.charset.as_deref() == Some("utf8mb4") && column.declared_type.contains('?')
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_are_unescaped() {
        assert_eq!(super::labels(r"enum('2','a,b','it''s','','\\n\n')"), ["2", "a,b", "it's", "", "\\n\n"]);
    }
}
