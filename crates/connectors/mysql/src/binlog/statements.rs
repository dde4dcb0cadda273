//! Follows the statements in the log: those that define tables, and those that a session has logged in place of rows.

use std::collections::{HashMap, HashSet};

use tenon_core::settings::WriteMode;
use tenon_core::{Context, Error, RESYNC, Result, text};
use tenon_database::{Blame, Changes, Hidden, Redefinition};

use super::Lookups;
use super::transaction::Transaction;
use crate::Dialect;
use crate::ddl::{Draft, Effect, Shadows, Statement};
use crate::point::{Offset, Point};

/// It has the server's own tables, and those in which RDS notes its heartbeat.
const SYSTEM_SCHEMA: &str = "mysql";
const AS_STATEMENT: &str = "a change was logged under binlog_format=STATEMENT or MIXED";

pub struct StatementReader<'a> {
    dialect: Dialect,
    lookups: &'a dyn Lookups,
    shadows: HashMap<usize, Shadows>,
    /// What the catalog has said since the last statement that could change it.
    is_plain: HashMap<[String; 2], bool>,
    built_in: HashSet<String>,
}

/// Has an upsert target copied again. An append target stops, since its history would lack the changes.
pub fn miss_changes(at: usize, why: &str, changes: &mut Changes<'_, Point>) -> Result<()> {
    let table = &changes.tables[at].table;
    if table.mode == WriteMode::Append {
        return Err(Error::failed(why).with_help(RESYNC).blame(table));
    }
    changes.owe(at, Hidden::Removals, why);
    Ok(())
}

impl<'a> StatementReader<'a> {
    pub fn new(dialect: Dialect, lookups: &'a dyn Lookups) -> Self {
        Self { dialect, lookups, shadows: HashMap::new(), is_plain: HashMap::new(), built_in: HashSet::new() }
    }

    /// Returns the tables whose columns it may have changed.
    pub fn read(
        &mut self,
        statement: &Statement<'_>,
        sql: &[u8],
        open: &Transaction,
        end: &Offset,
        changes: &mut Changes<'_, Point>,
    ) -> Result<Vec<usize>> {
        let mut altered = Vec::new();
        if !statement.changes_rows() {
            self.is_plain.clear();
        }
        for at in Vec::from_iter(open.wanted_by(changes)) {
            if statement.changes_rows() {
                self.account_for_write(statement, at, changes).within(text::excerpt(sql))?;
                continue;
            }
            let followed = self.follow(statement, at, open, end, changes);
            altered.extend(followed.within(text::excerpt(sql)).blame(&changes.tables[at].table)?.then_some(at));
        }
        Ok(altered)
    }

    fn account_for_write(
        &mut self,
        statement: &Statement<'_>,
        at: usize,
        changes: &mut Changes<'_, Point>,
    ) -> Result<()> {
        let table = &changes.tables[at].table;
        let written = statement.written_tables().unwrap_or_default();
        let is_watched = |[database, name]: &[String; 2]| {
            self.dialect.is_table(table, database, name)
                || changes.watched(at).iter().any(|watched| self.dialect.is_named(&watched.name, database, name))
        };
        if written.is_empty() || written.iter().any(is_watched) {
            return miss_changes(at, AS_STATEMENT, changes);
        }
        if written.iter().all(|[database, _]| database == SYSTEM_SCHEMA) {
            return Ok(());
        }
        if self.lookups.has_unwatched_parents(table)? {
            return miss_changes(at, &format!("{AS_STATEMENT}, and may have cascaded"), changes);
        }
        if self.may_call_stored_function(statement)? {
            return miss_changes(at, &format!("{AS_STATEMENT}, and may have called a function that writes"), changes);
        }
        for name in written {
            let is_plain = self.is_plain.get(&name).copied().map_or_else(|| self.lookups.is_plain(&name), Ok)?;
            let spelled = name.join(".");
            self.is_plain.insert(name, is_plain);
            if !is_plain {
                let why = format!(
                    "{AS_STATEMENT}, and {spelled} is a view, has triggers, or needs GRANT TRIGGER for Tenon to see that it has none"
                );
                return miss_changes(at, &why, changes);
            }
        }
        Ok(())
    }

    fn may_call_stored_function(&mut self, statement: &Statement<'_>) -> Result<bool> {
        let Some(names) = statement.called_names() else { return Ok(true) };
        for name in names {
            if !self.built_in.contains(&name) && !self.lookups.is_built_in(&name)? {
                return Ok(true);
            }
            self.built_in.insert(name);
        }
        Ok(false)
    }

    fn follow(
        &mut self,
        statement: &Statement<'_>,
        at: usize,
        open: &Transaction,
        end: &Offset,
        changes: &mut Changes<'_, Point>,
    ) -> Result<bool> {
        let table = changes.tables[at].table.clone();
        let definition = &changes.tables[at].definition;
        let alteration = match statement.effect(&table, definition, self.shadows.entry(at).or_default()) {
            Effect::None => None,
            Effect::Truncate => return changes.truncate(at).map(|()| false),
            Effect::Altered(alteration) => Some(*alteration),
            Effect::Swapped(kind) => {
                let mut swap = changes.seen().clone();
                swap.pass(Some(&open.id), end);
                Some(Draft::of(&self.lookups.swapped_in(&table, &swap)?).into_alteration(definition, Some(kind)))
            }
            Effect::Hidden => {
                changes.owe(at, Hidden::Removals, "rows have come or gone with a partition or a tablespace");
                None
            }
            Effect::Vacated(how) => {
                if !self.lookups.comes_back(&table, open.time)? {
                    let message = format!("{how} has left no table in its place");
                    return Err(Error::failed(message).with_help("create it again, or remove it from the spec"));
                }
                changes.owe(at, Hidden::Removals, "another table has taken its name");
                None
            }
            Effect::Unhandled(what) => return Err(table.outgrow(format_args!("Tenon does not follow {what}"))),
        };
        let is_altered = alteration.is_some();
        alteration.map_or(Ok(()), |alteration| changes.alter(at, alteration))?;

        let is_of_itself = statement.defines(&[table.namespace.clone(), table.name.clone()]);
        // Rows may have shared the key for a while, and one of them been deleted with the other.
        if is_of_itself
            && statement.drops("INDEX|KEY|CONSTRAINT")
            && table.has_key_of_its_own()
            && !table.assumes_unique_key()
        {
            changes.catalog(at)?.map_or(Ok(()), |now| table.check(&now))?;
            changes.owe(at, Hidden::Additions, "an index that may have backed its key was dropped");
        }
        let is_of_relative = changes.watched(at).iter().skip(1).any(|watched| statement.defines(&watched.name));
        if is_of_itself || is_of_relative {
            let drops_key = statement.drops("FOREIGN KEY|CONSTRAINT");
            let change = Redefinition {
                is_of_itself,
                is_of_relative,
                drops_key,
                adds_cascade: is_of_itself && statement.adds_cascade(),
            };
            changes.redefine(at, &change, |point| point.contains(&open.id))?;
        }
        Ok(is_altered)
    }
}
