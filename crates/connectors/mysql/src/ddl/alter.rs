//! Applies the clauses of ALTER TABLE to a table's columns, in the order in which the server does.

use tenon_database::{Alteration, Definition, SourceColumn, Swap};

use super::column::{ColumnDefinition, Place, charset_option};
use super::tokens::{SqlMode, Tokens};
use crate::Dialect;
use crate::column_type::ColumnType;

/// What follows ADD or DROP, or starts an item of CREATE TABLE, when that is not a column.
const NOT_COLUMNS: &str =
    "INDEX|KEY|UNIQUE|FULLTEXT|SPATIAL|VECTOR INDEX|VECTOR KEY|CONSTRAINT|FOREIGN|CHECK|PRIMARY|PERIOD FOR";
const HARMLESS_CLAUSES: &str = "RENAME INDEX|RENAME KEY|ENABLE KEYS|DISABLE KEYS|ALTER|ALGORITHM|LOCK|FORCE|\
    WITH VALIDATION|WITHOUT VALIDATION|DISCARD TABLESPACE";
const TABLE_OPTIONS: &str = "DEFAULT|CHARACTER SET|CHAR SET|CHARSET|COLLATE|COMMENT|AUTO_INCREMENT|ENGINE|ROW_FORMAT|\
    KEY_BLOCK_SIZE|STATS_PERSISTENT|STATS_AUTO_RECALC|STATS_SAMPLE_PAGES|COMPRESSION|ENCRYPTION|ENCRYPTED|\
    PAGE_COMPRESSED|TABLESPACE|AUTOEXTEND_SIZE|AVG_ROW_LENGTH|MAX_ROWS|MIN_ROWS|CHECKSUM|PACK_KEYS";
/// Each of these comes last, and has commas of its own.
const HARMLESS_ENDINGS: &str = "PARTITION BY|REMOVE PARTITIONING|ORDER BY|ADD PARTITION|ANALYZE PARTITION|\
    CHECK PARTITION|OPTIMIZE PARTITION|REBUILD PARTITION|REORGANIZE PARTITION|COALESCE PARTITION";

/// A table's columns after some statements, with where each came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    columns: Vec<Column>,
    charset: Option<String>,
    /// Absent if no statement has touched it.
    pub primary_key: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Column {
    now: SourceColumn,
    /// The name that it had at first.
    origin: Option<String>,
    is_rewritten: bool,
}

#[derive(Default)]
struct Clauses {
    dropped: Vec<String>,
    renamed: Vec<(String, String)>,
    /// Each with the name of the column that it takes the place of, if any.
    defined: Vec<(Option<String>, ColumnDefinition)>,
    converts: bool,
    /// MariaDB gives a default from ALTER COLUMN to the old rows of a column that the same statement adds.
    sets_default: bool,
    added_key: Option<Vec<String>>,
}

impl Clauses {
    fn define(&mut self, from: Option<String>, definition: ColumnDefinition) {
        if definition.is_primary_key {
            self.added_key = Some(vec![definition.name.clone()]);
        }
        self.defined.push((from, definition));
    }
}

fn same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

impl Draft {
    pub fn of(definition: &Definition) -> Self {
        let column =
            |now: &SourceColumn| Column { now: now.clone(), origin: Some(now.name.clone()), is_rewritten: false };
        Self {
            columns: definition.columns.iter().map(column).collect(),
            charset: definition.charset.clone(),
            primary_key: None,
        }
    }

    /// From what follows the name in CREATE TABLE.
    pub fn created(mut tokens: Tokens<'_>, dialect: Dialect, mode: SqlMode) -> Option<Self> {
        let items = tokens.brackets()?;
        let mut draft = Self::default();
        let mut clauses = Clauses::default();
        draft.read_options(tokens.split_before("PARTITION BY").0)?;
        draft.read_additions(items, false, &mut clauses, dialect, mode)?;
        let columns = clauses
            .defined
            .iter()
            .map(|(_, column)| column.resolve(draft.charset.as_deref()))
            .collect::<Option<_>>()?;
        let draft = Self::of(&Definition { columns, charset: draft.charset, ..Default::default() });
        Some(Self { primary_key: Some(clauses.added_key.unwrap_or_default()), ..draft })
    }

    /// `None` for clauses that change rows, or that are not known to be safe.
    pub fn altered(mut self, tokens: Tokens<'_>, dialect: Dialect, mode: SqlMode) -> Option<Self> {
        let mut clauses = Clauses::default();
        for clause in tokens.split_before(HARMLESS_ENDINGS).0.list() {
            self.read_clause(clause, &mut clauses, dialect, mode)?;
        }
        let mut recomputes = false;
        // Names in DROP, CHANGE and RENAME are those from before the statement, and names in AFTER those after it.
        for mut column in std::mem::take(&mut self.columns) {
            let is_it = |name: &String| same_name(name, &column.now.name);
            if clauses.dropped.iter().any(is_it) {
                continue;
            }
            if let Some((_, definition)) = clauses.defined.iter().find(|(from, _)| from.as_ref().is_some_and(is_it)) {
                let now = definition.resolve(self.charset.as_deref())?;
                // Outside strict mode, NOT NULL turns nulls into zeros. MariaDB gives a TIMESTAMP the time in any mode.
                let fills_nulls = definition.not_null
                    && (!mode.is_strict() || (dialect.is_mariadb && definition.of.base == "timestamp"));
                column.is_rewritten |= definition.of.is_generated || fills_nulls || !keeps_values(&column.now, &now);
                recomputes |= column.is_rewritten
                    || (column.now.declared_type.starts_with("float") && definition.of.base == "double");
                column.now = now;
            } else if let Some((_, to)) = clauses.renamed.iter().find(|(from, _)| is_it(from)) {
                column.now.name = to.clone();
            }
            self.columns.push(column);
        }
        for (from, definition) in &clauses.defined {
            let column = match from {
                Some(_) if definition.place == Place::Unchanged => continue,
                Some(_) => self.columns.remove(self.find(&definition.name)?),
                None => Column {
                    now: definition.resolve(self.charset.as_deref())?,
                    origin: None,
                    is_rewritten: definition.not_null
                        || definition.has_default
                        || definition.of.is_generated
                        || clauses.sets_default,
                },
            };
            let at = match &definition.place {
                Place::Unchanged => self.columns.len(),
                Place::First => 0,
                Place::After(name) => self.find(name)? + 1,
            };
            self.columns.insert(at, column);
        }
        for column in self.columns.iter_mut().filter(|_| recomputes) {
            column.is_rewritten |= ColumnType::of(&column.now).ok()?.is_generated;
        }
        self.primary_key = clauses.added_key.or(self.primary_key);
        if clauses.converts {
            self.convert()?;
        }
        Some(self)
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.now.name, name))
    }

    fn read_clause(
        &mut self,
        mut clause: Tokens<'_>,
        clauses: &mut Clauses,
        dialect: Dialect,
        mode: SqlMode,
    ) -> Option<()> {
        let whole = clause;
        let verb = ["ADD", "DROP", "MODIFY", "CHANGE", "RENAME COLUMN"].into_iter().find(|verb| clause.eat(verb));
        if verb == Some("DROP") && { clause }.eat(NOT_COLUMNS) {
            if clause.0.iter().any(|token| token.name().is_some_and(|name| same_name(name, "PRIMARY"))) {
                self.primary_key = Some(Vec::new());
            }
            return Some(());
        }
        clauses.sets_default |=
            dialect.is_mariadb && clause.starts("ALTER") && !clause.split_before("SET DEFAULT").1.0.is_empty();
        if clause.starts("PARTITION") || clause.starts("SYSTEM VERSIONING") {
            return None;
        }
        clause.eat("COLUMN");
        let is_conditional = clause.eat("IF EXISTS|IF NOT EXISTS");
        match verb {
            Some("ADD") => {
                self.read_additions(clause.brackets().unwrap_or(clause), is_conditional, clauses, dialect, mode)?
            }
            Some(verb) => {
                let name = if verb == "MODIFY" { { clause }.name() } else { clause.name() }?.to_owned();
                match verb {
                    _ if self.find(&name).is_none() => return is_conditional.then_some(()),
                    "DROP" => clauses.dropped.push(name),
                    "RENAME COLUMN" => {
                        clauses.renamed.push((name, clause.eat("TO").then(|| clause.name())??.to_owned()))
                    }
                    _ => {
                        let definition = ColumnDefinition::parse(clause, dialect, mode)?;
                        clauses.define(Some(name), definition);
                    }
                }
            }
            None if clause.eat("CONVERT TO") => {
                (clauses.converts, self.charset) = (true, Some(charset_option(&mut clause)?));
            }
            None if whole.0.is_empty() || clause.eat(HARMLESS_CLAUSES) => {}
            None if clause.eat(TABLE_OPTIONS) => self.read_options(whole)?,
            None => return None,
        }
        Some(())
    }

    /// Columns and keys, as ADD and CREATE TABLE list them.
    fn read_additions(
        &self,
        items: Tokens<'_>,
        only_if_new: bool,
        clauses: &mut Clauses,
        dialect: Dialect,
        mode: SqlMode,
    ) -> Option<()> {
        for item in items.list() {
            let key = item.split_before("PRIMARY KEY").1;
            if !{ item }.eat(NOT_COLUMNS) {
                let definition = ColumnDefinition::parse(item, dialect, mode)?;
                if !only_if_new || self.find(&definition.name).is_none() {
                    clauses.define(None, definition);
                }
            } else if let Some(parts) =
                (0..key.0.len()).find_map(|at| Tokens(&key.0[at..]).brackets()).map(Tokens::list)
            {
                clauses.added_key = Some(parts.map(|mut part| part.name().map(str::to_owned)).collect::<Option<_>>()?);
            }
        }
        Some(())
    }

    fn read_options(&mut self, mut options: Tokens<'_>) -> Option<()> {
        while !options.0.is_empty() {
            match charset_option(&mut options) {
                Some(charset) => self.charset = Some(charset).filter(|charset| !charset.is_empty()),
                None if options.eat("BLACKHOLE|SYSTEM VERSIONING") => return None,
                None => options.skip(),
            }
        }
        Some(())
    }

    fn convert(&mut self) -> Option<()> {
        for column in self.columns.iter_mut().filter(|column| column.now.charset.is_some()) {
            let of = ColumnType::of(&column.now).ok()?;
            let now = ColumnDefinition { name: column.now.name.clone(), of, ..Default::default() }
                .resolve(self.charset.as_deref())?;
            column.is_rewritten |= !keeps_values(&column.now, &now);
            column.now = now;
        }
        Some(())
    }

    /// After a swap it is another table, whose rows a tool has filled in by name.
    pub fn into_alteration(self, before: &Definition, swap: Option<Swap>) -> Alteration {
        let place = |name: &str| before.columns.iter().position(|column| same_name(&column.name, name));
        let mut lineage = Vec::from_iter(self.columns.iter().map(|column| place(column.origin.as_ref()?)));
        for (at, column) in self.columns.iter().enumerate().filter(|_| swap.is_some()) {
            if lineage[at].is_none() {
                lineage[at] = place(&column.now.name).filter(|from| !lineage.contains(&Some(*from)));
            }
        }
        let rewritten = (0..self.columns.len()).filter(|&at| self.columns[at].is_rewritten).collect();
        let columns = self.columns.into_iter().map(|column| column.now).collect();
        Alteration {
            definition: Definition { columns, charset: self.charset, ..Default::default() },
            lineage,
            rewritten,
            swap,
            hidden: None,
        }
    }
}

/// Text reaches Tenon as `utf8mb4`, so a conversion to that changes nothing.
fn keeps_values(old: &SourceColumn, new: &SourceColumn) -> bool {
    let keeps_text = old.charset == new.charset || (old.charset.is_some() && new.charset.as_deref() == Some("utf8mb4"));
    keeps_text && matches!((ColumnType::of(old), ColumnType::of(new)), (Ok(old), Ok(new)) if new.holds_all_of(&old))
}
