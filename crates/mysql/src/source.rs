use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{Address, Context, Error, Feed, LogCoordinate, Progress, Result, Shape, Source, Start, Stop, Stream};

use crate::binlog;
use crate::copy::Copier;
use crate::gtid::GtidSet;
use crate::preflight;
use crate::table::{COPY_AFRESH, Table};
use crate::wire::Connection;

pub struct SourceOptions {
    pub address: Address,
    /// Derived from the pipeline's name if absent.
    pub server_id: Option<u32>,
    pub pipeline: String,
    pub chunk_rows: u64,
    /// Whether to stop on catching up.
    pub once: bool,
}

/// Copies the tables that need it, one after another, and then follows one log for all.
pub struct MysqlSource {
    options: SourceOptions,
    /// Open only while tables are being added.
    connection: Option<Connection>,
    tables: Vec<Table>,
}

impl MysqlSource {
    pub fn connect(options: SourceOptions, stop: &Stop) -> Result<Self> {
        let mut connection = Connection::open(&options.address, stop).within(&options.address)?;
        preflight::check_server(&mut connection, &options.address, stop)?;
        Ok(Self { options, connection: Some(connection), tables: Vec::new() })
    }

    /// High in the range, away from the small numbers that people give their replicas.
    fn server_id(&self) -> u32 {
        self.options.server_id.unwrap_or_else(|| crc32fast::hash(self.options.pipeline.as_bytes()) | 1 << 31)
    }

    /// What each target holds, once the server is known to be able to carry on from there.
    fn held(&self, starts: &[Start], stop: &Stop) -> Result<Vec<Option<GtidSet>>> {
        let mut connection = Connection::open(&self.options.address, stop)?;
        let [executed, purged] = connection.values("SELECT @@GLOBAL.gtid_executed, @@GLOBAL.gtid_purged")?;
        let (executed, purged): (GtidSet, GtidSet) = (executed.parse()?, purged.parse()?);
        let held = self.tables.iter().zip(starts).map(|(table, start)| {
            let Some(progress) = &start.progress else { return Ok(None) };
            let Some(LogCoordinate::MysqlGtids(held)) = &progress.log else { return Ok(None) };
            let held: GtidSet = held.parse()?;
            if !executed.covers(&held) {
                return Err(Error::failed(format!("{table}: its target holds {held}, and the server only {executed}"))
                    .with_help(format!("let a replica catch up; after a restore, {COPY_AFRESH}")));
            }
            if !held.covers(&purged) {
                return Err(Error::failed(format!(
                    "{table}: binary logs that it needs were purged; it holds {held}, and {purged} is gone"
                ))
                .with_help(format!("{COPY_AFRESH}, and raise binlog_expire_logs_seconds")));
            }
            Ok(Some(held))
        });
        held.collect()
    }

    fn copy(
        &self,
        number: usize,
        start: &Start,
        held: Option<GtidSet>,
        feed: &mut dyn Feed,
        stop: &Stop,
    ) -> Result<GtidSet> {
        let table = &self.tables[number];
        let resume = match (held, start.progress.as_ref().and_then(|progress| progress.copy.as_ref())) {
            (Some(held), None) => return Ok(held),
            (held, copy) => held.zip(copy),
        };
        tracing::info!("{table}: copying{}", if resume.is_some() { ", from where it stopped" } else { "" });
        let emit = &mut |event| feed.send(number, event);
        let mut copier =
            Copier { address: &self.options.address, table, chunk_rows: self.options.chunk_rows, stop, emit };
        match start.mode {
            WriteMode::Upsert => copier.ranges(resume),
            WriteMode::Append => copier.snapshot(),
        }
        .within(table)
    }
}

impl Source for MysqlSource {
    fn add_table(&mut self, settings: &SourceTable) -> Result<Stream> {
        let connection = self.connection.as_mut().ok_or_else(|| Error::failed("the source is already running"))?;
        preflight::check_readable(connection, settings)?;
        let table = Table::introspect(connection, settings)?;
        let mode = settings.write_mode(!table.key.is_empty());
        preflight::check_table(connection, &table, mode)?;
        let stream = Stream {
            shape: Shape::Rows(table.schema.clone()),
            primary_key: table.names(&table.key),
            has_changes: true,
            endless: true,
            replayable: true,
            warnings: preflight::warnings(connection, &table, mode, settings.name.span)?,
        };
        self.tables.push(table);
        Ok(stream)
    }

    fn check_progress(&self, progress: &Progress) -> Result<()> {
        self.tables
            .last()
            .filter(|_| progress.log.is_some())
            .map_or(Ok(()), |table| table.compare(&progress.schema, &table.columns))
    }

    fn run(&mut self, starts: &[Start], feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        self.connection = None;
        let address = &self.options.address;
        let held = self.held(starts, stop).within(address)?.into_iter().zip(starts).enumerate();
        let held =
            held.map(|(number, (held, start))| self.copy(number, start, held, feed, stop)).collect::<Result<_>>()?;

        let follow = || {
            let mut connection = Connection::open(address, stop)?;
            // Taken after the copies, so that the replay covers whatever changed under them.
            let until = self.options.once.then(|| preflight::executed(&mut connection)).transpose()?;
            binlog::follow(connection, self.server_id(), binlog::Capture::new(&self.tables, held, feed), until, stop)
        };
        follow().within(address)
    }
}
