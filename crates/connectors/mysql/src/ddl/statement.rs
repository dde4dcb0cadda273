//! What a logged statement means for a captured table.

use std::collections::HashMap;

use tenon_database::{Alteration, Definition, Swap, Table};

use super::Draft;
use super::tokens::{SqlMode, Token, Tokens, tokenize};
use crate::Dialect;

const DATA_STATEMENTS: &str = "INSERT|UPDATE|DELETE|REPLACE|LOAD|WITH|SELECT|CALL|DO";
/// Tables that are created and never dropped must not pile up.
const MOST_SHADOWS: usize = 1000;

pub enum Control {
    Begin,
    Commit,
    Rollback,
    RollbackTo,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    None,
    Truncate,
    Altered(Alteration),
    /// Another table has taken its name, and the log has not shown that table's columns.
    Swapped(Swap),
    Unhandled(&'static str),
}

/// The tables that were created while one was followed. An online schema change renames such a one into its place.
#[derive(Default)]
pub struct Shadows(HashMap<(String, String), Draft>);

pub struct Statement<'a> {
    tokens: Vec<Token>,
    /// The session's default.
    database: &'a str,
    dialect: Dialect,
    mode: SqlMode,
}

impl<'a> Statement<'a> {
    pub fn parse(sql: &str, database: &'a str, dialect: Dialect, mode: SqlMode) -> Self {
        Self { tokens: tokenize(sql, mode), database, dialect, mode }
    }

    fn tokens(&self) -> Tokens<'_> {
        let mut tokens = Tokens(&self.tokens);
        if tokens.eat("SET STATEMENT") {
            tokens = tokens.split_before("FOR").1;
            tokens.skip();
        }
        tokens
    }

    pub fn control(&self) -> Option<Control> {
        let mut tokens = self.tokens();
        match () {
            () if tokens.eat("BEGIN|XA START") => Some(Control::Begin),
            () if tokens.eat("COMMIT") => Some(Control::Commit),
            () if tokens.eat("ROLLBACK TO") => Some(Control::RollbackTo),
            () if tokens.eat("ROLLBACK") => Some(Control::Rollback),
            () => None,
        }
    }

    pub fn changes_rows(&self) -> bool {
        self.tokens().eat(DATA_STATEMENTS)
    }

    /// The id, as text, if it is the XA statement with this verb.
    pub fn xa_id(&self, verb: &str) -> Option<String> {
        let mut tokens = self.tokens();
        (tokens.eat("XA") && tokens.eat(verb)).then(|| format!("{:?}", tokens.0))
    }

    /// Whether it gives the table a foreign key whose changes will not be logged.
    pub fn adds_cascade(&self, table: &Table) -> bool {
        let mut tokens = self.tokens();
        tokens.eat("ALTER TABLE") && self.names(&mut tokens, table) && cascades(tokens)
    }

    /// The names of such keys, if it is the CREATE TABLE that the server shows.
    pub fn cascading_keys(&self) -> Vec<String> {
        let mut tokens = self.tokens();
        let items = tokens.eat("CREATE TABLE").then(|| tokens.name().and_then(|_| tokens.brackets())).flatten();
        let keys = items.into_iter().flat_map(Tokens::list).filter(|item| cascades(*item));
        keys.filter_map(|mut key| key.eat("CONSTRAINT").then(|| key.name())?.map(str::to_owned)).collect()
    }

    /// Whether it is an ALTER TABLE of this one that could have changed a column.
    pub fn redefines_columns(&self, table: &Table) -> bool {
        let mut tokens = self.tokens();
        let is_alter = tokens.eat("ALTER TABLE|ALTER ONLINE TABLE");
        tokens.eat("IF EXISTS");
        is_alter && self.names(&mut tokens, table) && !tokens.split_before("MODIFY|CHANGE|CONVERT|IF").1.0.is_empty()
    }

    /// Reads a table's name, and says whether it is this one's.
    fn names<'t>(&'t self, tokens: &mut Tokens<'t>, table: &Table) -> bool {
        tokens.table_name(self.database).is_some_and(|(database, name)| self.dialect.is_table(table, database, name))
    }

    fn mentions(&self, tokens: Tokens<'_>, table: &Table) -> bool {
        let starts = (0..tokens.0.len()).filter(|&at| at == 0 || tokens.0[at - 1] != Token::Symbol('.'));
        starts.into_iter().any(|at| self.names(&mut Tokens(&tokens.0[at..]), table))
    }

    /// Reads a table's name as `Shadows` has it.
    fn key<'t>(&'t self, tokens: &mut Tokens<'t>) -> (String, String) {
        let (database, name) = tokens.table_name(self.database).unwrap_or_default();
        self.key_of(database, name)
    }

    fn key_of(&self, database: &str, name: &str) -> (String, String) {
        [database, name].map(|part| if self.dialect.folds_names { part.to_lowercase() } else { part.to_owned() }).into()
    }

    pub fn effect(&self, table: &Table, definition: &Definition, shadows: &mut Shadows) -> Effect {
        let mut tokens = self.tokens();
        let stops_if = |touches: bool, what| if touches { Effect::Unhandled(what) } else { Effect::None };
        match () {
            () if tokens.eat("TRUNCATE TABLE|TRUNCATE") => match self.names(&mut tokens, table) {
                true => Effect::Truncate,
                false => Effect::None,
            },
            () if tokens.eat("ALTER IGNORE TABLE|ALTER ONLINE IGNORE TABLE") => {
                shadows.0.remove(&self.key(&mut { tokens }));
                stops_if(self.mentions(Tokens(&tokens.0[..tokens.0.len().min(5)]), table), "ALTER IGNORE TABLE")
            }
            () if tokens.eat("ALTER TABLE|ALTER ONLINE TABLE") => self.alter(tokens, table, definition, shadows),
            () if tokens.eat("CREATE TABLE|CREATE OR REPLACE TABLE") => self.create(tokens, table, definition, shadows),
            () if tokens.eat("RENAME TABLE|RENAME TABLES") => self.rename(tokens, table, definition, shadows),
            () if tokens.eat("DROP TABLE|DROP TABLES") => {
                tokens.eat("IF EXISTS");
                tokens.list().for_each(|mut name| drop(shadows.0.remove(&self.key(&mut name))));
                stops_if(self.mentions(tokens, table), "DROP TABLE")
            }
            () if tokens.eat("DROP INDEX") => {
                let is_primary = tokens.name().is_some_and(|name| name.eq_ignore_ascii_case("PRIMARY"));
                stops_if(
                    is_primary && table.check_primary_key(&[]).is_err() && self.mentions(tokens, table),
                    "a change of the primary key",
                )
            }
            () if tokens.eat("DROP DATABASE|DROP SCHEMA|CREATE OR REPLACE DATABASE|CREATE OR REPLACE SCHEMA") => {
                tokens.eat("IF EXISTS");
                stops_if(
                    tokens.name().is_some_and(|name| self.dialect.same_name(name, &table.namespace)),
                    "DROP DATABASE",
                )
            }
            () => {
                // What an INSERT selects from, it only reads.
                let written = if { tokens }.eat("INSERT|REPLACE") { tokens.split_before("SELECT").0 } else { tokens };
                stops_if(
                    self.changes_rows() && self.mentions(written, table),
                    "a change logged under binlog_format=STATEMENT or MIXED",
                )
            }
        }
    }

    fn alter<'t>(
        &'t self,
        mut tokens: Tokens<'t>,
        table: &Table,
        definition: &Definition,
        shadows: &mut Shadows,
    ) -> Effect {
        tokens.eat("IF EXISTS");
        let is_it = self.names(&mut { tokens }, table);
        let key = self.key(&mut tokens);
        if tokens.eat("WAIT") {
            tokens.skip();
        }
        tokens.eat("NOWAIT");
        if !is_it {
            let altered = shadows.0.remove(&key).and_then(|shadow| shadow.altered(tokens, self.dialect, self.mode));
            shadows.0.extend(altered.map(|altered| (key, altered)));
            let takes_rows = self.mentions(tokens.split_before("WITH TABLE|CONVERT TABLE").1, table);
            return if takes_rows { Effect::Unhandled("an exchange with a partition") } else { Effect::None };
        }
        let before = Draft::of(definition);
        match before.clone().altered(tokens, self.dialect, self.mode) {
            None => Effect::Unhandled("this ALTER TABLE"),
            Some(after) if changes_key(&after, table) => Effect::Unhandled("a change of the primary key"),
            Some(after) if after == before => Effect::None,
            Some(after) => Effect::Altered(after.into_alteration(definition, None)),
        }
    }

    fn create<'t>(
        &'t self,
        mut tokens: Tokens<'t>,
        table: &Table,
        definition: &Definition,
        shadows: &mut Shadows,
    ) -> Effect {
        // It is logged even if the table was there, with other columns.
        if tokens.eat("IF NOT EXISTS") {
            return Effect::None;
        }
        if self.names(&mut { tokens }, table) {
            return Effect::Unhandled("a table that is created in its place");
        }
        let key = self.key(&mut tokens);
        let mut model = { tokens }.brackets().unwrap_or(tokens);
        let draft = match model.eat("LIKE") {
            true if self.names(&mut { model }, table) => Some(Draft::of(definition)),
            true => shadows.0.get(&self.key(&mut model)).cloned(),
            false => Draft::created(tokens, self.dialect, self.mode),
        };
        if shadows.0.len() >= MOST_SHADOWS {
            shadows.0.clear();
        }
        shadows.0.remove(&key);
        shadows.0.extend(draft.map(|draft| (key, draft)));
        Effect::None
    }

    fn rename<'t>(
        &'t self,
        mut tokens: Tokens<'t>,
        table: &Table,
        definition: &Definition,
        shadows: &mut Shadows,
    ) -> Effect {
        tokens.eat("IF EXISTS");
        let own = self.key_of(&table.namespace, &table.name);
        let mut is_touched = false;
        let mut is_there = true;
        let mut swap = Swap::Unrelated;
        shadows.0.insert(own.clone(), Draft::of(definition));
        for mut pair in tokens.list() {
            let from = self.key(&mut pair);
            pair = pair.split_before("TO").1;
            pair.skip();
            let to = self.key(&mut pair);
            is_touched |= from == own || to == own;
            if to == own && is_rebuilding(&from.1, &own.1) {
                swap = Swap::Rebuilt;
            }
            is_there = (is_there && from != own) || to == own;
            match shadows.0.remove(&from) {
                Some(moved) => shadows.0.insert(to, moved),
                None => shadows.0.remove(&to),
            };
        }
        match shadows.0.remove(&own) {
            _ if !is_touched => Effect::None,
            _ if !is_there => Effect::Unhandled("RENAME TABLE with no table to take its place"),
            Some(shadow) if changes_key(&shadow, table) => Effect::Unhandled("a change of the primary key"),
            Some(shadow) => Effect::Altered(shadow.into_alteration(definition, Some(swap))),
            None => Effect::Swapped(swap),
        }
    }
}

/// Whether it is the name that gh-ost or pt-online-schema-change gives to its copy of a table.
fn is_rebuilding(name: &str, table: &str) -> bool {
    let rest = name
        .strip_prefix('_')
        .and_then(|name| name.trim_start_matches('_').strip_prefix(table.trim_start_matches('_')));
    matches!(rest, Some("_gho" | "_new"))
}

fn cascades(tokens: Tokens<'_>) -> bool {
    !tokens.split_before("REFERENCES").1.split_before("CASCADE|SET NULL").1.0.is_empty()
}

fn changes_key(draft: &Draft, table: &Table) -> bool {
    draft.primary_key.as_ref().is_some_and(|key| table.check_primary_key(key).is_err())
}
