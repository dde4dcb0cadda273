//! One target table, from its creation to the claim on it.

use std::sync::Arc;

use arrow_schema::Field;
use iceberg::TableUpdate;
use iceberg::spec::FormatVersion;
use tenon_core::{
    Error, ErrorKind, Fenced, Holding, Opened, Position, Progress, Result, Resync, Share, Stop, Target, TargetPlan,
};

use crate::catalog::{Catalog, NewTable, Table};
use crate::contents::Contents;
use crate::custody::CREATED;
use crate::evolution::{self, Evolution};
use crate::ledger::Delta;
use crate::maintenance::{self, Maintainer};
use crate::open::{Open, RACES};
use crate::properties::Properties;
use crate::remote::{Outcome, Remote};
use crate::revisit::Finder;
use crate::schema::spellings;
use crate::session::{Lasting, Session};
use crate::settings::{IcebergSettings, Maintenance, PartitionField};
use crate::{partition, position};

pub struct IcebergTarget {
    /// Declared before `open`, so that its maintenance has ended when uncommitted files are discarded.
    lasting: Lasting,
    /// Kept between attempts, so that the next need read only what has changed.
    open: Option<Open>,
    new_table: NewTable,
    maintenance: Option<Maintenance>,
    /// Whether the properties of maintenance are still to be looked at.
    sets_properties: bool,
    stop: Stop,
}

impl IcebergTarget {
    pub fn new(
        catalog: Arc<dyn Catalog>,
        plan: TargetPlan,
        settings: IcebergSettings,
        partition_by: Option<Vec<PartitionField>>,
        stop: &Stop,
    ) -> Result<Self> {
        let columns =
            plan.shape.columns().ok_or_else(|| Error::failed("an Iceberg table needs typed columns"))?.clone();
        let schema = evolution::for_new_table(&columns, &plan.contract.primary_key)?;
        let fields = partition_by.as_deref().unwrap_or_default();
        partition::check(fields, &columns)?;
        let new_table = NewTable {
            partitioning: partition::spec(fields, &schema)?.unwrap_or_default(),
            schema,
            format: if settings.format_version == 3 { FormatVersion::V3 } else { FormatVersion::V2 },
            properties: settings
                .maintenance
                .map(|_| maintenance::properties_to_set(&Properties::new()))
                .unwrap_or_default(),
        };
        let lasting = Lasting {
            remote: Remote::new(catalog, plan),
            target_file_size: settings.target_file_size,
            partition_by,
            columns,
            maintainer: settings.maintenance.map(|settings| Maintainer::new(settings, stop)),
            finder: Finder::default(),
            has_warned: false,
        };
        Ok(Self {
            lasting,
            open: None,
            new_table,
            maintenance: settings.maintenance,
            sets_properties: settings.maintenance.is_some(),
            stop: stop.clone(),
        })
    }

    /// If it comes to create its table, that then says so.
    pub fn created_as(mut self, role: &str) -> Self {
        self.new_table.properties.insert(CREATED.to_owned(), role.to_owned());
        self
    }

    /// Commits a snapshot with nothing but a position. Returns whether it won the race, which it is quicker to do
    /// the more manifests are `known`.
    fn store(&self, table: &Table, before: Position, position: &Position, known: &mut Contents) -> Result<bool> {
        let mut open = Open::new(table.clone(), before, false, None)?;
        *known = known.moved_to(&table.storage, table.metadata.current_snapshot().map(|now| now.manifest_list()))?;
        open.ledger.contents = known.clone();
        Ok(matches!(open.offer(&self.lasting.remote, &Delta::default(), Some(position))?, Outcome::Landed(_)))
    }

    /// Takes one step toward a table that is there, set up and claimed, or returns it if it is.
    fn take_over(&mut self, known: &mut Contents) -> Result<Option<(Table, Position)>> {
        let Some(table) = self.lasting.remote.load()? else {
            return self
                .lasting
                .remote
                .catalog
                .create(&self.lasting.remote.target.name, &self.new_table)
                .map(|()| None);
        };
        let position = self.lasting.remote.position(&table)?;
        let metadata = &table.metadata;
        if metadata.format_version() < self.new_table.format {
            let upgrade = TableUpdate::UpgradeFormatVersion { format_version: self.new_table.format };
            return match self.lasting.remote.publish(metadata, &[upgrade])? {
                Outcome::Landed(now) if now.format_version() < self.new_table.format => {
                    Err(Error::failed("the catalog does not raise its format").with_help("remove `formatVersion`"))
                }
                _ => Ok(None),
            };
        }
        let updates = maintenance::properties_to_set(metadata.properties());
        if self.sets_properties && !updates.is_empty() {
            match self.lasting.remote.publish(metadata, &[TableUpdate::SetProperties { updates }]) {
                Ok(Outcome::Overtaken { .. }) => return Ok(None),
                Ok(Outcome::Landed(_)) => {}
                Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
                Err(error) => {
                    let name = &self.lasting.remote.target.name;
                    tracing::warn!(target = name, "{name}: old metadata files are left to the catalog: {error}");
                }
            }
            // A managed catalog may also ignore them.
            self.sets_properties = false;
            return Ok(None);
        }
        let Remote { epoch, writer, share, .. } = &self.lasting.remote;
        let epoch =
            epoch.clone().unwrap_or_else(|| position.epoch_for(&share.as_ref().map_or(writer.clone(), Share::writer)));
        let mut claimed = position.clone();
        claimed.claim(&epoch);
        share.iter().for_each(|share| claimed.assign(writer, &share.partitions));
        // A finite source claims with its first commit, so that a rerun with nothing new changes nothing.
        let is_ready = !self.lasting.remote.target.endless || claimed == position;
        if is_ready || self.store(&table, position.clone(), &claimed, known)? {
            self.lasting.remote.epoch = Some(epoch);
        }
        Ok(is_ready.then_some((table, position)))
    }

    fn open(&mut self) -> Result<(Session<'_>, Progress)> {
        let mut known = self.open.as_ref().map(|open| open.ledger.contents.clone()).unwrap_or_default();
        let (table, position) = until_won(|| self.take_over(&mut known))?;
        let open = Open::new(table, position, self.maintenance.is_some(), self.open.take())?;
        let open = self.open.insert(open);
        open.catch_up()?;
        let progress = open.position.progress.clone();
        Ok((Session::new(&mut self.lasting, open), progress))
    }

    /// Takes up the last attempt again, for a test that has several writers take turns.
    #[cfg(test)]
    pub fn session(&mut self) -> Session<'_> {
        Session::new(&mut self.lasting, self.open.as_mut().expect("it has been opened"))
    }
}

fn until_won<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let won = (0..RACES).find_map(|_| attempt().transpose());
    won.unwrap_or_else(|| Err(Error::transient("other writers kept committing to it")))
}

impl Target for IcebergTarget {
    fn check(&mut self) -> Result<Option<Holding>> {
        let Lasting { remote, columns, .. } = &self.lasting;
        let Some(table) = remote.load()? else { return Ok(None) };
        let Position { progress, epochs, .. } = remote.position(&table)?;
        if progress.resync {
            return Ok((!progress.awaits_resync()).then_some(Holding { progress, ..Default::default() }));
        }
        // The log may yet bring the table to the columns that a database has today, unless a user has made the table.
        let is_unsettled = |name: &str| !epochs.is_empty() && remote.target.follows_type_of(name);
        Evolution::of(&table.metadata).check(columns, is_unsettled)?;
        // It shows whether storage can be reached.
        if let Some(current) = table.metadata.current_snapshot() {
            table.storage.read(current.manifest_list())?;
        }
        let schema = table.metadata.current_schema();
        let ours = spellings(schema, columns.fields().iter().map(|field| field.name()).chain(progress.columns.keys()));
        let mut holding = Holding::default();
        for field in schema.as_struct().fields() {
            let name = ours.get(&field.id).copied().unwrap_or(&field.name);
            holding.columns.push(name.clone());
            holding.readable.extend(crate::schema::stored_type(field).ok().map(|of| Field::new(name, of, true).into()));
        }
        Ok(Some(Holding { progress, ..holding }))
    }

    fn open_as_guest(&mut self) -> Result<Opened<'_>> {
        let remote = &self.lasting.remote;
        let table = remote.load()?.ok_or_else(|| Error::failed("there is no such table yet"))?;
        let position = remote.position(&table)?;
        let open = Open::new(table, position, false, self.open.take())?;
        let open = self.open.insert(open);
        open.catch_up()?;
        let progress = Some(open.position.progress.clone());
        Ok(Opened { writer: Box::new(Session::new(&mut self.lasting, open).into_guest()), progress })
    }

    /// A commit that loses its race fails by itself, so the fence is the claim that opening stores.
    fn fence(&mut self, share: Option<&Share>) -> Result<Fenced<'_>> {
        self.lasting.remote.share = share.cloned();
        if share.is_some_and(|share| !share.leads) {
            // That ends the task of a worker that no longer leads.
            self.lasting.maintainer = self.maintenance.map(|settings| Maintainer::new(settings, &self.stop));
        }
        if share.is_some_and(|share| share.partitions.is_empty()) {
            self.open = None;
        }
        Ok(Fenced::new(|| {
            let (session, progress) = self.open()?;
            Ok(Opened { writer: Box::new(session), progress: Some(progress) })
        }))
    }

    fn request_resync(&mut self) -> Result<Resync> {
        let remote = &self.lasting.remote;
        let mut known = Contents::default();
        until_won(|| {
            let Some(table) = remote.load()? else { return Ok(Some(Resync::Requested)) };
            let position = remote.own_position(&table, position::newest(&table.metadata)?)?;
            let marked = position.clone().into_resync(&remote.target.contract)?;
            Ok(self.store(&table, position, &marked, &mut known)?.then_some(Resync::Requested))
        })
    }
}
