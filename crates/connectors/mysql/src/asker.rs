//! Answers what the log's decoder has to ask the server.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tenon_core::{ErrorKind, Result, ServerCode, Stop, now_micros};
use tenon_database::{Definition, Table, Tracked};

use crate::binlog::{self, Lookups, OnEntry};
use crate::catalog;
use crate::charset::Charset;
use crate::column::agree;
use crate::instance::Instance;
use crate::point::Point;

/// A swap in two steps leaves the name free for a moment.
const LONGEST_ABSENCE: Duration = Duration::from_secs(5);
/// Bad syntax, and the wrong arguments for a native function.
const BUILT_IN_REFUSALS: [ServerCode; 3] =
    [ServerCode::Number(1064), ServerCode::Number(1582), ServerCode::Number(1583)];

/// Those that have been learned from the server.
pub type Charsets = Mutex<HashMap<String, Charset>>;

pub struct Asker<'a> {
    pub instance: &'a Instance,
    pub charsets: &'a Charsets,
    pub logs_cascades: bool,
    pub stop: &'a Stop,
}

impl Asker<'_> {
    fn definition(&self, table: &Table) -> Result<Definition> {
        self.instance.ask(self.stop, |connection| catalog::definition(connection, &table.namespace, &table.name))
    }
}

impl Lookups for Asker<'_> {
    fn charset(&self, name: &str) -> Result<Charset> {
        let mut known = self.charsets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(charset) = Charset::built_in(name).or_else(|| known.get(name).cloned()) {
            return Ok(charset);
        }
        let learned = Charset::learn(&mut self.instance.open(self.stop)?, name)?;
        Ok(known.entry(name.to_owned()).or_insert(learned).clone())
    }

    fn charset_of_collation(&self, number: u16) -> Result<Charset> {
        let sql = format!("SELECT CHARACTER_SET_NAME FROM information_schema.COLLATIONS WHERE ID = {number}");
        let names = self.instance.ask(self.stop, |connection| connection.query(&sql))?.concat();
        self.charset(names.first().map_or("utf8mb4", String::as_str))
    }

    fn replay_xa(&self, id: &str, before: &Point, on_entry: OnEntry<'_>) -> Result<bool> {
        let files = self.instance.ask(self.stop, |connection| connection.query("SHOW BINARY LOGS"))?;
        for file in files.iter().rev().filter_map(|row| row.first()) {
            if let Some(start) =
                binlog::find_xa(self.instance.open(self.stop)?, file, id, before, self.instance.dialect)?
            {
                return binlog::replay_transaction(self.instance.open(self.stop)?, &start, on_entry).map(|()| true);
            }
        }
        Ok(false)
    }

    fn is_plain(&self, table: &[String; 2]) -> Result<bool> {
        self.instance.ask(self.stop, |connection| catalog::is_plain(connection, table, self.instance.dialect))
    }

    fn has_unwatched_parents(&self, table: &Table) -> Result<bool> {
        let name = [table.namespace.clone(), table.name.clone()];
        let keys = || self.instance.ask(self.stop, |connection| catalog::cascading_keys(connection, &name));
        Ok(self.logs_cascades && keys()?.is_some_and(|keys| !keys.is_empty()))
    }

    /// No function takes a named argument, so nothing is run. The refusal says what kind of name it is.
    fn is_built_in(&self, name: &str) -> Result<bool> {
        self.instance.ask(self.stop, |connection| match connection.query(&format!("SELECT {name}(0 AS a) LIMIT 0")) {
            Err(error) if error.kind() != ErrorKind::Failed => Err(error),
            answer => {
                Ok(answer.err().and_then(|error| error.code()).is_some_and(|code| BUILT_IN_REFUSALS.contains(&code)))
            }
        })
    }

    fn comes_back(&self, table: &Table, micros: i64) -> Result<bool> {
        let name = [table.namespace.clone(), table.name.clone()];
        let age = Duration::from_micros(now_micros().saturating_sub(micros).max(0) as u64);
        let started = Instant::now();
        while self.instance.ask(self.stop, |connection| catalog::cascading_keys(connection, &name))?.is_none() {
            // A pattern takes it again if it does.
            if table.settings.is_matched
                || started.elapsed() > LONGEST_ABSENCE.saturating_sub(age).max(LONGEST_ABSENCE / 5)
            {
                return Ok(false);
            }
            self.stop.sleep(Stop::POLL)?;
        }
        Ok(true)
    }

    fn has_changed(&self, tracked: &Tracked<Point>) -> Result<bool> {
        Ok(!agree(&tracked.definition, &self.definition(&tracked.table)?))
    }

    fn swapped_in(&self, table: &Table, swap: &Point) -> Result<Definition> {
        let now = self.definition(table)?;
        table.check(&now)?;
        if binlog::changes_columns_after(
            self.instance.open(self.stop)?,
            swap,
            self.instance.dialect,
            self,
            table,
            &now,
        )? {
            return Err(table.outgrow(
                "another table took its name, and has changed again since, so its columns then are not known",
            ));
        }
        Ok(now)
    }
}
