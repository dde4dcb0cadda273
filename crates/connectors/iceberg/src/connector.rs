//! Iceberg in a spec.

use std::sync::{Arc, OnceLock};

use arrow_schema::{Schema, SchemaRef};
use tenon_core::{Name, OnBatch, Result, Scan, SinkCustody, Stop, Target, TargetPlan};
use tenon_spec::{
    About, Connector, Overview, Section, SinkCapabilities, SinkKind, SinkSpec, TableOverview, TargetSpec, Value,
};

use crate::adopt::adopt;
use crate::catalog::{self, Catalog};
use crate::custody::{AS_MIRROR, AS_TARGET, LakeCustody};
use crate::keys;
use crate::live_rows::read_table;
use crate::settings::{CatalogSettings, IcebergSettings, Maintenance, PartitionField};
use crate::target::IcebergTarget;

const COMMIT_INTERVAL: &str = "10s";
/// It takes no metadata file above 1 MB.
const MOST_SNAPSHOTS_IN_BIGLAKE: usize = 300;
const FILE_EXTENSIONS: [&str; 6] = [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".gz"];

const CAPABILITIES: SinkCapabilities =
    SinkCapabilities { upsert: true, take_workers: true, revisit: true, be_scanned: true, ..SinkCapabilities::NONE };

pub const CONNECTOR: Connector = Connector {
    sources: &[],
    references: &[],
    sinks: &[
        SinkKind {
            about: About {
                name: "iceberg+rest",
                title: "Iceberg",
                called: "an Iceberg sink",
                uris: &["http://", "https://"],
                keys: &[keys::REST, keys::TABLES],
            },
            commit_interval: COMMIT_INTERVAL,
            table_keys: keys::TABLE,
            can: CAPABILITIES,
            read: |sink| Lake::read(sink, keys::rest(sink)),
        },
        SinkKind {
            about: About {
                name: "iceberg",
                title: "Iceberg",
                called: "the embedded Iceberg catalog",
                uris: &[""],
                keys: &[keys::EMBEDDED, keys::TABLES],
            },
            commit_interval: COMMIT_INTERVAL,
            table_keys: keys::TABLE,
            can: CAPABILITIES,
            read: |sink| Lake::read(sink, keys::embedded(sink)),
        },
    ],
};

#[derive(Clone)]
struct Lake {
    catalog: CatalogSettings,
    namespace: String,
    settings: IcebergSettings,
    /// All targets share one client, and with it its tokens.
    client: Arc<OnceLock<Result<Arc<dyn Catalog>>>>,
}

impl Lake {
    fn read(sink: &Section<'_>, catalog: Option<CatalogSettings>) -> Option<Arc<dyn SinkSpec>> {
        let namespace = sink.read("namespace", Value::text)?;
        let mut settings = keys::settings(sink)?;
        if let (Some(CatalogSettings::Rest(rest)), Some(maintenance)) = (&catalog, &mut settings.maintenance)
            && rest.uri.contains("//biglake.")
        {
            maintenance.most_snapshots = MOST_SNAPSHOTS_IN_BIGLAKE;
        }
        Some(Arc::new(Self { catalog: catalog?, namespace, settings, client: Arc::default() }))
    }

    /// It outlasts a pipeline that is bound anew, so it heeds only the stop of the whole run.
    fn client(&self, stop: &Stop) -> Result<Arc<dyn Catalog>> {
        self.client.get_or_init(|| catalog::connect(&self.catalog, stop.root())).clone()
    }
}

impl SinkSpec for Lake {
    fn target(&self, value: Value<'_>, table: &Section<'_>) -> Option<(Name, Arc<dyn TargetSpec>)> {
        let partition_by = table.read("partitionBy", keys::partition_by);
        let written = value.name()?;
        let name = if written.contains('.') { written.value.clone() } else { format!("{}.{written}", self.namespace) };
        if FILE_EXTENSIONS.iter().any(|extension| name.ends_with(extension)) || written.value == "-" {
            return value.refuse(
                "this looks like a file, and the sink is Iceberg",
                "add sink: {type: file}, or write namespace.table",
            );
        }
        if name.split('.').any(str::is_empty) || name.contains(char::is_control) {
            return value.refuse(format!("`{name}` is not a table's name"), "write namespace.table");
        }
        Some((Name { value: name, ..written }, Arc::new(LakeTable { lake: self.clone(), partition_by })))
    }

    fn address(&self) -> String {
        match &self.catalog {
            CatalogSettings::Rest(rest) => format!("{} {:?}", rest.uri, rest.warehouse),
            CatalogSettings::Embedded { folder } => {
                std::path::absolute(folder).unwrap_or_default().display().to_string()
            }
        }
    }

    fn mirror(&self, _: &str, target: &str, step: &str) -> Option<(String, Arc<dyn TargetSpec>)> {
        Some((format!("{target}__{step}"), Arc::new(LakeTable { lake: self.clone(), partition_by: None })))
    }

    /// A dot would begin another level.
    fn fit_name(&self, name: &str) -> String {
        name.replace(|c: char| c == '.' || c.is_control(), "_")
    }

    fn custody(&self, _: &Overview, stop: &Stop) -> Result<Box<dyn SinkCustody>> {
        Ok(Box::new(LakeCustody(self.client(stop)?)))
    }

    fn adopt(&self, report: &mut dyn FnMut(String)) -> Option<Result<()>> {
        let CatalogSettings::Embedded { folder } = &self.catalog else { return None };
        Some(adopt(folder, report))
    }

    fn scanner(&self) -> Option<&dyn Scan> {
        Some(self)
    }
}

impl Scan for Lake {
    fn scan(&self, target: &str, wanted: Option<&Schema>, on_rows: OnBatch<'_>) -> Result<SchemaRef> {
        read_table(self.client(&Stop::default())?.as_ref(), target, wanted, on_rows)
    }
}

struct LakeTable {
    lake: Lake,
    /// Absent if the table keeps the partitioning that it has.
    partition_by: Option<Vec<PartitionField>>,
}

impl TargetSpec for LakeTable {
    fn connect(
        &self,
        plan: TargetPlan,
        table: &TableOverview<'_>,
        overview: &Overview,
        stop: &Stop,
    ) -> Result<Box<dyn Target>> {
        let mut settings = self.lake.settings;
        if let Some(Maintenance { orphans_after: Some(age), .. }) = &mut settings.maintenance
            && overview.can_be_shared
        {
            // Another worker's files wait this long for their commit.
            *age += overview.commit_interval;
        }
        let target = IcebergTarget::new(self.lake.client(stop)?, plan, settings, self.partition_by.clone(), stop)?;
        Ok(Box::new(target.created_as(if table.source.is_followed() { AS_MIRROR } else { AS_TARGET })))
    }
}
