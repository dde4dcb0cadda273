//! A table at its position: its columns there, and the copy that its target is still owed.

use arrow_schema::{Schema, SchemaRef};
use tenon_core::settings::{Override, Remedy, WriteMode};
use tenon_core::{Edits, Error, Event, Name, Origins, Progress, RESYNC, Reshape, Result, types};

use crate::bookmark::{self, Bookmark, CopyProgress};
use crate::{Alteration, Contents, Definition, Hidden, Part, Point, SourceColumn, Swap, Table};

#[derive(Clone)]
pub struct Tracked<P: Point> {
    /// Its place among the source's tables.
    pub(crate) number: usize,
    pub table: Table,
    /// The transactions that have been sent, or that the target had.
    pub held: P,
    /// Of the history that `held` belongs to.
    pub landmark: Option<P::Landmark>,
    pub definition: Definition,
    /// The places of the captured columns, and their types.
    pub kept: Vec<usize>,
    pub schema: SchemaRef,
    /// The places of the key's columns. Empty while an append target's table lacks one.
    pub key: Vec<usize>,
    pub(crate) copy: Option<CopyProgress>,
    /// Whether the catalog has been seen to agree with `definition`.
    pub(crate) is_current: bool,
    /// The server's stamp of the table from just before that was seen, if it has stamps.
    pub(crate) stamp: Option<String>,
    /// Where the log stood when a copy of this run ended.
    pub(crate) copied_until: Option<P>,
    pub(crate) is_ahead: bool,
    pub(crate) has_cascades: bool,
    pub(crate) owes_sweep: bool,
}

impl<P: Point> Tracked<P> {
    pub fn new(number: usize, table: Table, held: P, definition: Definition) -> Result<Self> {
        let kept = Vec::new();
        let key = Vec::new();
        let schema = Schema::empty().into();
        let mut tracked = Self {
            number,
            table,
            held,
            landmark: None,
            definition,
            kept,
            schema,
            key,
            copy: None,
            is_current: false,
            stamp: None,
            copied_until: None,
            is_ahead: false,
            has_cascades: false,
            owes_sweep: false,
        };
        tracked.select()?;
        Ok(tracked)
    }

    /// `None` if the target holds nothing of the log.
    pub(crate) fn resume(number: usize, table: &Table, stored: &Progress) -> Result<Option<Self>> {
        let stored = bookmark::read::<P>(stored)?;
        let Some(log) = stored.log else { return Ok(None) };
        let charset = stored.charset.or_else(|| table.at_start.charset.clone());
        let mut definition =
            Definition { columns: stored.schema.clone(), charset, contents: stored.contents, ..Default::default() };
        // The spec cannot name a column that has since been dropped or renamed, so the position has to.
        let is_gone = |name: &str| table.at_start.columns.iter().all(|column| column.name != name);
        for column in &mut definition.columns {
            column.listed &= is_gone(&column.name);
            column.as_text &= is_gone(&column.name);
        }
        let mut tracked = Self::new(number, table.clone(), P::load(log)?, definition)?;
        tracked.copy = stored.copy;
        tracked.is_ahead = stored.ahead;
        tracked.landmark = stored.landmark;
        tracked.has_cascades = stored.cascades;
        tracked.owes_sweep = stored.sweep;
        let Edits { filled: mut unfilled, renamed, .. } = tracked.edits_since(&stored.schema);
        let is_new = |name: &&str| table.is_followed() && renamed.iter().all(|(_, to)| to != name);
        unfilled.extend(tracked.missing_columns().filter(is_new).map(str::to_owned));
        if !unfilled.is_empty() {
            tracked.owe_columns(unfilled);
        }
        Ok(Some(tracked))
    }

    /// Whether an upsert target with this progress has types that the pipeline, as it is bound now, cannot go on with.
    pub(crate) fn has_outgrown(&self, stored: &Progress) -> Result<bool> {
        let before = bookmark::read::<P>(stored)?.schema;
        let is_edited = self.kept.iter().any(|&at| self.definition.columns[at].as_text != before[at].as_text);
        let is_retyped = !self.table.is_followed() && self.table.retyped_since_binding(&self.definition).is_some();
        Ok(self.table.mode == WriteMode::Upsert && (is_edited || is_retyped))
    }

    /// A table with just these columns, whatever their values. `None` if it lacks one.
    pub(crate) fn narrowed(&self, mut table: Table, definition: &Definition, columns: Vec<&String>) -> Option<Self> {
        let names = Vec::from_iter(columns.iter().map(|name| Name::from(name.as_str())));
        let nulled = names.iter().map(|name| Override { name: name.clone(), remedy: Remedy::Null });
        table.settings.overrides.extend(nulled);
        table.settings.column_filter = Some(names);
        table.at_start = definition.clone();
        let mut definition = definition.clone();
        definition.columns.iter_mut().for_each(|column| column.listed = false);
        let narrowed = Self::new(self.number, table, self.held.clone(), definition).ok()?;
        columns.iter().all(|name| narrowed.schema.index_of(name).is_ok()).then_some(narrowed)
    }

    /// The places of the key's columns among the captured ones.
    pub(crate) fn key_in_schema(&self) -> Result<Vec<usize>> {
        Ok(self.table.key.iter().map(|name| self.schema.index_of(name)).collect::<Result<_, _>>()?)
    }

    /// How `columnFilter` has changed since a target stored this progress.
    pub(crate) fn edits(table: &Table, stored: &Progress) -> Result<Edits> {
        let before = bookmark::read::<P>(stored)?.schema;
        Ok(Self::resume(0, table, stored)?.map(|tracked| tracked.edits_since(&before)).unwrap_or_default())
    }

    /// `before` are the same columns, listed as they were.
    fn edits_since(&self, before: &[SourceColumn]) -> Edits {
        let had_filter = before.iter().any(|column| column.listed);
        let mut edits = Edits { renamed: self.renames_to_come(), ..Default::default() };
        for (at, column) in before.iter().enumerate() {
            match (column.listed || !had_filter, self.kept.contains(&at)) {
                (false, true) => edits.filled.push(column.name.clone()),
                (true, false) => edits.dropped.push(column.name.clone()),
                _ => {}
            }
        }
        edits
    }

    /// The columns of a followed or queried table that the spec knows by a name which the log has yet to give them.
    fn renames_to_come(&self) -> Vec<(String, String)> {
        let today = &self.table.at_start.columns;
        let later_name = |&at: &usize| {
            let column = &self.definition.columns[at];
            let same = match &column.origin {
                Some(own) => today.iter().find(|other| other.origin.as_ref().is_some_and(|it| it.number == own.number)),
                None => today.get(at).filter(|other| other.declared_type == column.declared_type),
            };
            let is_gone = today.iter().all(|other| other.name != column.name);
            let same = same.filter(|same| is_gone && self.missing_columns().any(|name| name == same.name))?;
            Some((column.name.clone(), same.name.clone()))
        };
        self.kept.iter().filter(|_| self.goes_by_names()).filter_map(later_name).collect()
    }

    fn goes_by_names(&self) -> bool {
        self.table.is_followed() || self.table.settings.is_queried
    }

    /// Works out from `definition` what is captured.
    fn select(&mut self) -> Result<()> {
        let table = &self.table;
        let columns = &mut self.definition.columns;
        for column in columns.iter_mut() {
            column.listed = table.has_filter() && (column.listed || table.settings.keeps(&column.name));
            column.as_text |= table.reads_as_text(&column.name);
        }
        self.kept = (0..columns.len()).filter(|&at| columns[at].listed || !table.has_filter()).collect();
        self.schema = table.schema_of(self.kept.iter().map(|&at| &columns[at]))?;
        let key = table.key.iter().map(|name| columns.iter().position(|column| column.name == *name));
        self.key = key.collect::<Option<_>>().unwrap_or_default();
        if self.kept.is_empty() || (self.key.is_empty() && table.mode == WriteMode::Upsert) {
            let message =
                format!("it has lost a column of its key [{}], or all that are captured", table.key.join(", "));
            return Err(Error::failed(message).with_help(format!("correct the spec, and {RESYNC}")));
        }
        Ok(())
    }

    pub(crate) fn checkpoint(&self) -> Result<Event> {
        let bookmark = Bookmark {
            log: Some(self.held.store()),
            landmark: self.landmark.as_ref(),
            copy: self.copy.clone(),
            schema: self.definition.columns.clone(),
            charset: self.definition.charset.clone(),
            ahead: self.is_ahead,
            contents: self.definition.contents.clone(),
            cascades: self.has_cascades,
            sweep: self.owes_sweep,
        };
        Progress::at(&bookmark).map(Event::Checkpoint)
    }

    /// For a partition that the log shows, and that may be gone before the catalog is next read.
    pub fn note_partition(&mut self, oid: u32) {
        if let Some(Contents { parts, inherit: false, .. }) = &mut self.definition.contents
            && let Err(at) = parts.binary_search_by_key(&oid, |part| part.oid)
        {
            parts.insert(at, Part { oid, file: oid, joined: 0 });
            self.is_current = false;
        }
    }

    /// For a table that the log has not been watched for.
    pub(crate) fn unconfirmed(self) -> Self {
        Self { is_current: false, ..self }
    }

    /// Takes what else the catalog says of the same columns.
    pub(crate) fn confirm(&mut self, mut catalog: Definition) {
        catalog.columns.iter_mut().zip(&self.definition.columns).for_each(|(new, old)| new.keep_settings_of(old));
        (self.definition, self.is_current) = (catalog, true);
    }

    /// Whether this is a followed table whose image no event should see any more.
    pub(crate) fn is_outdated(&self) -> bool {
        self.table.is_followed() && self.copy.as_ref().is_some_and(|owed| !owed.waits || self.is_current)
    }

    /// The columns that the table had at the start, and has not here.
    pub(crate) fn missing_columns(&self) -> impl Iterator<Item = &str> {
        self.table.kept().map(|column| &*column.name).filter(|name| self.schema.index_of(name).is_err())
    }

    pub(crate) fn is_ready_to_copy(&self) -> bool {
        self.copy.is_some() && self.is_current
    }

    /// A history was right at its time, so an append target is owed nothing.
    fn owe_copy(&mut self, replaces: bool) {
        if self.table.mode == WriteMode::Upsert {
            let replaces = replaces || self.copy.as_ref().is_some_and(|owed| owed.replaces);
            self.copy = Some(CopyProgress { replaces, again: true, ..Default::default() });
        }
    }

    /// The copy waits for the log to be caught up with. Until then, a followed table is nearer the truth as it is.
    pub(crate) fn owe_rows(&mut self, hidden: Hidden) {
        let waits = self.table.is_followed() && self.copy.as_ref().is_none_or(|owed| owed.waits);
        self.owe_copy(hidden == Hidden::Removals);
        self.is_current = false;
        if let Some(owed) = &mut self.copy {
            owed.waits = waits;
        }
    }

    /// For a server that has begun to log cascades. Its backlog may have some from before, which nothing will trace.
    pub fn stop_tracing_cascades(&mut self) {
        if std::mem::take(&mut self.has_cascades) {
            self.owe_rows(Hidden::Removals);
        }
    }

    /// For values that the log has left out.
    pub(crate) fn owe_values(&mut self, names: Vec<String>) {
        self.owe_columns(names);
        self.is_current = false;
    }

    /// For columns whose values the target lacks. A followed table keeps its other columns as of the log, unless these
    /// are the ones by which its rows are found.
    pub(crate) fn owe_columns(&mut self, names: Vec<String>) {
        let finds_rows =
            |name: &String| self.table.key.contains(name) || self.table.settings.lookup_columns.contains(name);
        let earlier = self.copy.as_ref().map_or(Some(Vec::new()), |owed| owed.only.clone());
        let only = earlier.filter(|_| self.table.is_followed() && !names.iter().any(finds_rows));
        self.owe_copy(false);
        if let Some(owed) = &mut self.copy {
            owed.only = only.map(|earlier| [earlier, names].concat());
        }
    }

    /// A copy that was begun for the same columns goes on.
    pub(crate) fn owe_all_for(&mut self, columns: &Origins, is_filter_edited: bool) {
        if is_filter_edited || self.copy.as_ref().is_none_or(|owed| owed.columns.as_ref() != Some(columns)) {
            self.owe_columns(Vec::new());
            self.copy.iter_mut().for_each(|owed| owed.columns = Some(columns.clone()));
        }
    }

    /// The table after a change, and what that means for its target. Fails if the target cannot follow.
    pub(crate) fn altered(&self, alteration: Alteration) -> Result<(Self, Reshape)> {
        let Alteration { mut definition, lineage, mut rewritten, swap, hidden } = alteration;
        let old = &self.definition.columns;
        for (column, from) in definition.columns.iter_mut().zip(&lineage) {
            column.keep_settings_of(from.map_or(&SourceColumn::default(), |from| &old[from]));
        }
        let place = |from: usize| lineage.iter().position(|other| *other == Some(from));
        let is_lost = |&&from: &&usize| place(from).is_none_or(|to| definition.columns[to].name != old[from].name);
        if let Some(&lost) = self.key.iter().find(is_lost).filter(|_| self.table.mode == WriteMode::Upsert) {
            return Err(self
                .table
                .outgrow(format_args!("the key's column `{}` was dropped or renamed", old[lost].name)));
        }

        let mut next = Self { definition, is_current: false, ..self.clone() };
        next.select()?;
        let mut change = Reshape::to(next.schema.clone());
        change
            .dropped
            .extend(self.kept.iter().filter(|&&from| place(from).is_none()).map(|&from| old[from].name.clone()));
        for (&at, field) in next.kept.iter().zip(next.schema.fields()) {
            let Some(before) = self.kept.iter().position(|&from| Some(from) == lineage[at]) else {
                // It is new, or has been renamed into `columnFilter` with the values that it had.
                rewritten.extend(lineage[at].map(|_| at));
                change.added.push(field.name().clone());
                continue;
            };
            let before = self.schema.field(before);
            let from = before.data_type();
            let to = field.data_type();
            if from != to && !types::widens(from, to) && self.table.mode == WriteMode::Upsert {
                // Nobody reads a mirror, so it can do without a column for a moment, and keep its place in the log.
                if !self.table.is_followed() || next.key.contains(&at) {
                    let [from, to] = [from, to].map(types::name);
                    return Err(self.table.outgrow(format_args!("`{}` was changed from {from} to {to}", field.name())));
                }
                rewritten.push(at);
            }
            if before.name() != field.name() {
                change.renamed.push((before.name().clone(), field.name().clone()));
            }
        }
        // Names that have come round to what they were let a copy read on, and some of its rows are from afterwards.
        let was_being_copied = self.copied_until.as_ref().is_some_and(|until| !self.held.covers(until));
        // A followed table's image has its values by the names that they had at the start.
        let foreseen = self.renames_to_come();
        let is_needed = |name: &String| self.table.kept().any(|column| column.name == *name);
        let loses_names =
            change.renamed.iter().any(|rename| !foreseen.contains(rename)) || change.dropped.iter().any(is_needed);

        // Rows under keys that were rewritten would stay behind.
        let replaces = swap.is_some() || rewritten.iter().any(|at| next.key.contains(at));
        rewritten.retain(|at| next.kept.contains(at));
        if replaces || (was_being_copied && !change.renamed.is_empty()) || (self.goes_by_names() && loses_names) {
            let waits = swap == Some(Swap::Rebuilt) && !loses_names && self.copy.as_ref().is_none_or(|owed| owed.waits);
            next.owe_copy(replaces);
            if let Some(owed) = &mut next.copy {
                owed.waits = waits && self.table.is_followed();
            }
        } else if !rewritten.is_empty() || (self.table.is_followed() && !change.renamed.is_empty()) {
            // After a rename that is for no column, and only has the mirror written under the new name.
            next.owe_columns(rewritten.iter().map(|&at| next.definition.columns[at].name.clone()).collect());
        }
        if let Some(hidden) = hidden {
            next.owe_rows(hidden);
        }
        Ok((next, change))
    }
}
