//! What a logged statement means for a captured table.

use std::collections::HashMap;

use tenon_database::{Alteration, Definition, Hidden, Swap, Table};

use super::Draft;
use super::tokens::{SqlMode, Token, Tokens, tokenize};
use crate::Dialect;

const ALTER_TABLE: &str = "ALTER TABLE|ALTER ONLINE TABLE|ALTER IGNORE TABLE|ALTER ONLINE IGNORE TABLE";
/// Tables that are created and never dropped must not pile up.
const MOST_SHADOWS: usize = 1000;

/// Each comes alone, or last.
const ROW_MOVING_CLAUSES: &str = "DROP PARTITION|TRUNCATE PARTITION|EXCHANGE PARTITION|CONVERT PARTITION|CONVERT TABLE|\
    REPAIR PARTITION|DISCARD PARTITION|IMPORT PARTITION|IMPORT TABLESPACE";

/// An XA transaction's id is as its statements spell it.
pub enum Control<'a> {
    Begin,
    Commit,
    Rollback,
    Savepoint(&'a str),
    RollbackTo(&'a str),
    XaStart,
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    None,
    Truncate,
    Altered(Box<Alteration>),
    /// Another table has taken its name, and the log has not shown that table's columns.
    Swapped(Swap),
    /// Rows have come or gone.
    Hidden,
    /// It is no longer there, unless a later statement puts a table in its place.
    Vacated(&'static str),
    Unhandled(&'static str),
}

/// The tables that were created while one was followed. An online schema change renames such a one into its place.
#[derive(Default)]
pub struct Shadows(HashMap<(String, String), Draft>);

pub struct Statement<'a> {
    tokens: Vec<Token>,
    /// The session's default.
    pub(super) database: &'a str,
    dialect: Dialect,
    mode: SqlMode,
}

impl<'a> Statement<'a> {
    pub fn parse(sql: &str, database: &'a str, dialect: Dialect, mode: SqlMode) -> Self {
        Self { tokens: tokenize(sql, mode), database, dialect, mode }
    }

    pub(super) fn tokens(&self) -> Tokens<'_> {
        let mut tokens = Tokens(&self.tokens);
        if tokens.eat("SET STATEMENT") {
            tokens = tokens.split_before("FOR").1;
            tokens.skip();
        }
        tokens
    }

    pub fn control(&self) -> Option<Control<'_>> {
        let mut tokens = self.tokens();
        match () {
            () if tokens.eat("BEGIN") => Some(Control::Begin),
            () if tokens.eat("COMMIT") => Some(Control::Commit),
            () if tokens.eat("SAVEPOINT") => tokens.name().map(Control::Savepoint),
            () if tokens.eat("ROLLBACK TO") => tokens.0.last()?.name().map(Control::RollbackTo),
            () if tokens.eat("ROLLBACK") => Some(Control::Rollback),
            () if tokens.eat("XA START") => Some(Control::XaStart),
            () => (self.xa_id("END").map(Control::XaEnd))
                .or_else(|| self.xa_id("COMMIT").map(Control::XaCommit))
                .or_else(|| self.xa_id("ROLLBACK").map(Control::XaRollback)),
        }
    }

    /// The id, as text, if it is the XA statement with this verb.
    pub fn xa_id(&self, verb: &str) -> Option<String> {
        let mut tokens = self.tokens();
        (tokens.eat("XA") && tokens.eat(verb)).then(|| format!("{:?}", tokens.split_before("ONE PHASE").0.0))
    }

    /// Whether it creates, alters, renames or drops this table, or one of its indexes.
    pub fn defines(&self, [database, name]: &[String; 2]) -> bool {
        let mut tokens = self.tokens();
        let names = |at: Tokens<'_>| {
            let mut at = Tokens(at.0);
            at.table_name(self.database).is_some_and(|(own, table)| {
                self.dialect.same_name(own, database) && self.dialect.same_name(table, name)
            })
        };
        let after = |words: &str, tokens: Tokens<'_>| {
            let mut rest = tokens.split_before(words).1;
            rest.eat(words) && names(rest)
        };
        match () {
            () if tokens.eat("DROP INDEX") => after("ON", tokens),
            () if tokens.eat(ALTER_TABLE)
                || tokens
                    .eat("CREATE TABLE|CREATE OR REPLACE TABLE|DROP TABLE|DROP TABLES|RENAME TABLE|RENAME TABLES") =>
            {
                tokens.eat("IF EXISTS|IF NOT EXISTS");
                tokens.list().any(|item| names(item) || after("RENAME TO|RENAME AS|RENAME|TO", item))
            }
            () => false,
        }
    }

    /// Whether it has DROP before one of these words.
    pub fn drops(&self, what: &str) -> bool {
        (0..self.tokens.len()).map(|at| Tokens(&self.tokens[at..])).any(|mut rest| rest.eat("DROP") && rest.eat(what))
    }

    /// Whether it is an ALTER TABLE of this one that could have changed a column.
    pub fn redefines_columns(&self, table: &Table) -> bool {
        let mut tokens = self.tokens();
        let is_alter = tokens.eat(ALTER_TABLE);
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
        let only_if = |touches: bool, effect: Effect| if touches { effect } else { Effect::None };
        match () {
            () if tokens.eat("TRUNCATE TABLE|TRUNCATE") => match self.names(&mut tokens, table) {
                true => Effect::Truncate,
                false => Effect::None,
            },
            // It drops the rows that a new unique key finds twice, and cuts the values that do not fit.
            () if tokens.eat("ALTER IGNORE TABLE|ALTER ONLINE IGNORE TABLE") => {
                match self.alter(tokens, table, definition, shadows) {
                    Effect::None => {
                        only_if(self.mentions(Tokens(&tokens.0[..tokens.0.len().min(5)]), table), Effect::Hidden)
                    }
                    Effect::Altered(alteration) => {
                        Effect::Altered(Alteration { hidden: Some(Hidden::Removals), ..*alteration }.into())
                    }
                    effect => effect,
                }
            }
            () if tokens.eat("ALTER TABLE|ALTER ONLINE TABLE") => self.alter(tokens, table, definition, shadows),
            () if tokens.eat("CREATE TABLE|CREATE OR REPLACE TABLE") => self.create(tokens, table, definition, shadows),
            () if tokens.eat("RENAME TABLE|RENAME TABLES") => {
                tokens.eat("IF EXISTS");
                let pairs = tokens.list().map(|mut pair| {
                    let from = self.key(&mut pair);
                    pair = pair.split_before("TO").1;
                    pair.skip();
                    (from, self.key(&mut pair))
                });
                self.rename(pairs, table, definition, shadows)
            }
            () if tokens.eat("DROP TABLE|DROP TABLES") => {
                tokens.eat("IF EXISTS");
                tokens.list().for_each(|mut name| drop(shadows.0.remove(&self.key(&mut name))));
                only_if(self.mentions(tokens, table), Effect::Vacated("DROP TABLE"))
            }
            () if tokens.eat("DROP INDEX") => {
                let is_primary = tokens.name().is_some_and(|name| name.eq_ignore_ascii_case("PRIMARY"));
                only_if(
                    is_primary && !table.accepts_primary_key(&[]) && self.mentions(tokens, table),
                    Effect::Unhandled("a change of the primary key"),
                )
            }
            () if tokens.eat("DROP DATABASE|DROP SCHEMA|CREATE OR REPLACE DATABASE|CREATE OR REPLACE SCHEMA") => {
                tokens.eat("IF EXISTS");
                only_if(
                    tokens.name().is_some_and(|name| self.dialect.same_name(name, &table.namespace)),
                    Effect::Vacated("DROP DATABASE"),
                )
            }
            () => Effect::None,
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
        let mut renaming = tokens;
        if renaming.eat("RENAME TO|RENAME AS|RENAME")
            && let to = self.key(&mut renaming)
            && renaming.0.is_empty()
        {
            return self.rename([(key, to)].into_iter(), table, definition, shadows);
        }
        if !is_it {
            let altered = shadows.0.remove(&key).and_then(|shadow| shadow.altered(tokens, self.dialect, self.mode));
            shadows.0.extend(altered.map(|altered| (key, altered)));
            let takes_rows = self.mentions(tokens.split_before("WITH TABLE|CONVERT TABLE").1, table);
            return match self.defines(&[table.namespace.clone(), table.name.clone()]) {
                true => Effect::Swapped(Swap::Unrelated),
                false if takes_rows => Effect::Hidden,
                false => Effect::None,
            };
        }
        // A list that leaves a value out drops the rows that have it. Ranges must cover what they did.
        let lists = |at: usize| Tokens(&tokens.0[at..]).starts("VALUES IN");
        let reorganizes = !tokens.split_before("REORGANIZE PARTITION").1.0.is_empty() && (0..tokens.0.len()).any(lists);
        if reorganizes || !tokens.split_before(ROW_MOVING_CLAUSES).1.0.is_empty() {
            return Effect::Hidden;
        }
        let before = Draft::of(definition);
        match before.clone().altered(tokens, self.dialect, self.mode) {
            None => Effect::Unhandled("this ALTER TABLE"),
            Some(after) if changes_key(&after, table) => Effect::Unhandled("a change of the primary key"),
            Some(after) if after == before => Effect::None,
            Some(after) => Effect::Altered(after.into_alteration(definition, None).into()),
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
        let is_it = self.names(&mut { tokens }, table);
        let key = self.key(&mut tokens);
        let mut model = { tokens }.brackets().unwrap_or(tokens);
        let draft = match model.eat("LIKE") {
            true if self.names(&mut { model }, table) => Some(Draft::of(definition)),
            true => shadows.0.get(&self.key(&mut model)).cloned(),
            false => Draft::created(tokens, self.dialect, self.mode),
        };
        if is_it {
            return taking_its_place(draft, Swap::Unrelated, table, definition);
        }
        if shadows.0.len() >= MOST_SHADOWS {
            shadows.0.clear();
        }
        shadows.0.remove(&key);
        shadows.0.extend(draft.map(|draft| (key, draft)));
        Effect::None
    }

    fn rename(
        &self,
        pairs: impl Iterator<Item = ((String, String), (String, String))>,
        table: &Table,
        definition: &Definition,
        shadows: &mut Shadows,
    ) -> Effect {
        let own = self.key_of(&table.namespace, &table.name);
        let mut is_touched = false;
        let mut is_there = true;
        let mut swap = Swap::Unrelated;
        shadows.0.insert(own.clone(), Draft::of(definition));
        for (from, to) in pairs {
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
            _ if !is_there => Effect::Vacated("RENAME TABLE"),
            shadow => taking_its_place(shadow, swap, table, definition),
        }
    }
}

fn taking_its_place(columns: Option<Draft>, swap: Swap, table: &Table, definition: &Definition) -> Effect {
    match columns {
        Some(draft) if changes_key(&draft, table) => Effect::Unhandled("a change of the primary key"),
        Some(draft) => Effect::Altered(draft.into_alteration(definition, Some(swap)).into()),
        None => Effect::Swapped(swap),
    }
}

/// Whether it is the name that gh-ost or pt-online-schema-change gives to its copy of a table.
fn is_rebuilding(name: &str, table: &str) -> bool {
    let rest = name
        .strip_prefix('_')
        .and_then(|name| name.trim_start_matches('_').strip_prefix(table.trim_start_matches('_')));
    matches!(rest, Some("_gho" | "_new"))
}

fn changes_key(draft: &Draft, table: &Table) -> bool {
    draft.primary_key.as_ref().is_some_and(|key| !table.accepts_primary_key(key))
}
