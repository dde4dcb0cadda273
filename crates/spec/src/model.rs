use std::path::PathBuf;
use std::time::Duration;

use tenon_core::settings::{
    CatalogSettings, Cluster, Column, CopySettings, FileOptions, IcebergSettings, JoinSettings, Name, OnChange,
    PartitionField, SourceTable, StartFrom,
};
use tenon_core::{Address, Error, Located};

/// A pipeline that passed every check that needs no server. Its paths no longer depend on the spec's folder.
#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    pub source: Located<SourceSpec>,
    pub sink: Located<SinkSpec>,
    pub commit_interval: Duration,
    pub dead_letter: Option<DeadLetterSpec>,
    pub tables: Vec<TableSpec>,
    pub warnings: Vec<Error>,
}

impl Spec {
    /// Whether several workers can divide the source. Files have one writer, and a repair rewrites the rows of any key.
    pub fn can_be_shared(&self) -> bool {
        let mut steps = self.tables.iter().flat_map(|table| &table.steps);
        self.source.cluster().is_some()
            && !matches!(*self.sink, SinkSpec::File { .. })
            && steps.all(|step| step.join.on_change == OnChange::Ignore)
    }
}

#[derive(Clone, Debug)]
pub enum SourceSpec {
    Mysql {
        address: Address,
        server_id: Option<u32>,
        copy: CopySettings,
    },
    /// A name that is absent comes from the pipeline's.
    Postgres {
        address: Address,
        slot: Option<String>,
        publication: Option<String>,
        copy: CopySettings,
    },
    /// With no group, it is the pipeline's name.
    Kafka {
        cluster: Cluster,
        enveloped: bool,
        start_from: StartFrom,
        group: Option<String>,
    },
    File {
        folder: PathBuf,
        options: FileOptions,
    },
}

impl SourceSpec {
    pub fn is_database(&self) -> bool {
        matches!(self, Self::Mysql { .. } | Self::Postgres { .. })
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        if let Self::Kafka { cluster, .. } = self { Some(cluster) } else { None }
    }

    pub fn shares_cluster_with(&self, sink: &SinkSpec) -> bool {
        self.cluster().zip(sink.cluster()).is_some_and(|(ours, theirs)| ours.brokers == theirs.brokers)
    }
}

#[derive(Clone, Debug)]
pub enum SinkSpec {
    Kafka { cluster: Cluster, enveloped: bool },
    Iceberg { catalog: CatalogSettings, namespace: Option<String>, settings: Box<IcebergSettings> },
    File { folder: PathBuf, options: FileOptions },
}

impl SinkSpec {
    pub fn cluster(&self) -> Option<&Cluster> {
        if let Self::Kafka { cluster, .. } = self { Some(cluster) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum DeadLetterSpec {
    File(PathBuf),
    Topic(String),
}

impl DeadLetterSpec {
    pub fn topic(&self) -> Option<&String> {
        if let Self::Topic(topic) = self { Some(topic) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct TableSpec {
    pub source: SourceTable,
    /// For Iceberg, with its namespace.
    pub target: Name,
    pub create: bool,
    /// Absent if the table keeps the partitioning that it has.
    pub partition_by: Option<Vec<PartitionField>>,
    pub steps: Vec<Step>,
    /// Each with the name of its column.
    pub metadata: Vec<(Fact, Name)>,
}

impl TableSpec {
    /// Where its notifications and bad records go.
    pub fn side_topics<'a>(&'a self, dead_letter: Option<&'a DeadLetterSpec>) -> impl Iterator<Item = &'a String> {
        let notified = self.steps.iter().filter_map(|step| Some(&step.on_miss.notify.as_ref()?.topic));
        notified.chain(dead_letter.and_then(DeadLetterSpec::topic))
    }
}

/// What a column of `metadata` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Op,
    CommitTime,
    IngestTime,
    Position,
    SourceTable,
    MessageKey,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub join: JoinSettings,
    pub reference: Located<ReferenceSpec>,
    pub loading: Loading,
    pub cold_start: ColdStart,
    pub on_miss: OnMiss,
    /// For a followed table: its copy in the sink, from which a later run takes it up.
    pub mirror: Option<TableSpec>,
}

#[derive(Clone, Debug, Default)]
pub struct OnMiss {
    pub notify: Option<Notify>,
    pub retry: Option<Retry>,
}

/// Where a notification goes, and the two names in it.
#[derive(Clone, Debug)]
pub struct Notify {
    pub topic: String,
    pub joiner: String,
    pub table: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Resend { interval: Duration, max_wait: Option<Duration> },
    Hold { max_wait: Duration },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReferenceSpec {
    /// A table of the pipeline's own source.
    Followed(Name),
    Topic {
        cluster: Cluster,
        topic: Name,
        enveloped: bool,
        columns: Option<Vec<Column>>,
    },
    Mysql {
        address: Address,
        query: Located<String>,
    },
    Postgres {
        address: Address,
        query: Located<String>,
    },
    Sqlite {
        path: PathBuf,
        query: Located<String>,
    },
    File {
        path: PathBuf,
        options: FileOptions,
        columns: Option<Vec<Column>>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loading {
    pub min_rows: usize,
    pub max_rows: usize,
    pub refresh: Duration,
}

/// What happens to a batch that arrives before the reference's first load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColdStart {
    Wait,
    /// After this long, batches are all misses. `pass` is a wait of zero.
    WaitAtMost(Duration),
    Drop,
}
