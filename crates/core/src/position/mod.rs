//! The stored position. Users' tables hold this JSON, so a field is never renamed or given a new meaning.
//! A change that an older release would misread gets a new version, and `Position::decode` migrates.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::settings::WriteMode;
use crate::{Error, Partitions, Result};

const VERSION: u32 = 1;
/// Adds `workers`, and offsets that are `UNREAD`. Only what a release that knows one writer must not touch has it.
const SHARED_VERSION: u32 = 2;

/// What to do when a target cannot carry on from its position.
pub const RESYNC: &str = "have the target copied afresh, with `tenon resync SPEC TARGET`";

fn is_false(flag: &bool) -> bool {
    !flag
}

/// What a target records with every commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    version: u32,
    #[serde(flatten)]
    pub contract: Contract,
    /// The run, or the group of workers, that may write.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub epochs: BTreeMap<String, Epoch>,
    /// In Iceberg, the partitions for which each worker of that group may commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub workers: BTreeMap<String, Partitions>,
    #[serde(flatten)]
    pub progress: Progress,
}

/// The settings under which a target's rows were written. Rows written under others would not fit with them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contract {
    pub pipeline: String,
    /// The database table. Files and topics have none, since they come and go under one position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    pub write_mode: WriteMode,
    /// Empty in append mode.
    pub primary_key: Vec<String>,
    /// Each step's `joinType` and `on`, such as `left customers on customer_id=id`.
    pub joins: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u64,
    /// Tells apart two writers that reached for the same number.
    pub writer: String,
}

/// How much of the source a target holds. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// Whether the target's rows are to be replaced by a fresh copy. There is then nothing else here.
    #[serde(skip_serializing_if = "is_false")]
    pub resync: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogCoordinate>,
    /// Present while a copy is owed or under way. `log` is no later than its next range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyProgress>,
    /// The source table's columns at `log`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schema: Vec<SourceColumn>,
    /// The character set that a MySQL table gives to new columns, at `log`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    /// The hash of each file that was read whole, by its name under the source's folder.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub topics: BTreeMap<String, TopicProgress>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicProgress {
    /// Tells the topic from a later one of the same name. Empty on brokers that have no ids.
    pub id: String,
    /// The next offset to read, for each partition in order.
    pub offsets: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LogCoordinate {
    /// Every transaction that the target holds, as a MySQL GTID set.
    MysqlGtids(String),
    /// Where the next transaction starts, in the log of the server with this UUID.
    MysqlFile { server: String, file: String, offset: u64 },
    /// The last transaction of each domain.
    MariadbGtids(String),
    /// The target holds the transactions whose commit records start before this.
    PostgresLsn(String),
}

/// The default is a copy that has not begun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CopyProgress {
    /// The columns that order the copy, each with its collation if it has one.
    pub key: Vec<String>,
    /// The last key copied, in the source's own encoding.
    pub after: Vec<String>,
    /// Whether the target's rows go when it begins.
    #[serde(default, skip_serializing_if = "is_false")]
    pub replaces: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub name: String,
    /// As the database spells it.
    #[serde(rename = "type")]
    pub declared_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    /// Whether `columnFilter` names it, or did under an earlier name.
    #[serde(default, skip_serializing_if = "is_false")]
    pub listed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<ColumnOrigin>,
}

/// What Postgres's catalog says of a column besides its name and type. It stands in for the statements that the log lacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnOrigin {
    /// The OIDs of the table, and of its entry in the publication if it has one.
    pub table: [u32; 2],
    pub number: i16,
    /// The type's OID and modifier, as the log gives them.
    #[serde(rename = "type")]
    pub type_id: (u32, i32),
    /// The transaction that last altered the column. Zero if only the log has shown it.
    pub version: u32,
    /// The sum of the table's file numbers, which changes when its rows are rewritten.
    pub storage: u64,
}

impl Progress {
    pub fn resync() -> Self {
        Self { resync: true, ..Default::default() }
    }

    /// Moves on to a checkpoint, and keeps what other workers have reached.
    pub fn advance(&mut self, to: &Self) {
        let earlier = std::mem::replace(self, to.clone()).topics;
        for (name, mut topic) in earlier.into_iter().filter(|_| !to.resync) {
            if let Some(later) = to.topics.get(&name) {
                topic.advance(later);
            }
            self.topics.insert(name, topic);
        }
    }

    /// Whether both stand at the same place in these partitions.
    pub fn agrees_on(&self, partitions: &Partitions, other: &Self) -> bool {
        // Another worker may add a new partition, at zero.
        let offset = |progress: &Self, topic: &str, partition: usize| {
            progress.topics.get(topic).and_then(|topic| topic.offsets.get(partition)).map_or(0, |&next| next.max(0))
        };
        self.resync == other.resync
            && partitions.iter().all(|(topic, at)| offset(self, topic, at) == offset(other, topic, at))
    }
}

impl TopicProgress {
    /// In a checkpoint, another worker's partition. In a position, one where `startFrom` has yet to be applied.
    pub const UNREAD: i64 = -1;

    /// A partition that was added to a topic that had been begun is read from its start.
    fn advance(&mut self, later: &Self) {
        if self.id.is_empty() {
            self.id.clone_from(&later.id);
        }
        self.offsets.resize(self.offsets.len().max(later.offsets.len()), 0);
        self.offsets.iter_mut().zip(&later.offsets).for_each(|(next, later)| *next = (*next).max(*later));
    }
}

impl Epoch {
    /// The one key of `epochs`.
    pub const WHOLE_SOURCE: &str = "all";

    pub fn new_writer() -> String {
        uuid::Uuid::new_v4().to_string()
    }
}

impl Position {
    /// Fails if another writer has reached the epoch that this one holds.
    pub fn check_not_replaced(&self, ours: &Epoch) -> Result<()> {
        match self.epochs.get(Epoch::WHOLE_SOURCE) {
            Some(stored) if stored.writer != ours.writer && stored.number >= ours.number => {
                Err(Error::failed("this run was replaced: another has taken over the target")
                    .with_help("run one copy of a pipeline"))
            }
            _ => Ok(()),
        }
    }

    /// The epoch that `writer` has here, or else the next one.
    pub fn epoch_for(&self, writer: &str) -> Epoch {
        let number =
            self.epochs.get(Epoch::WHOLE_SOURCE).map_or(1, |stored| stored.number + u64::from(stored.writer != writer));
        Epoch { number, writer: writer.to_owned() }
    }

    pub fn is_claimed_by(&self, epoch: &Epoch) -> bool {
        self.epochs.get(Epoch::WHOLE_SOURCE).is_some_and(|stored| stored.writer == epoch.writer)
    }

    /// Records the epoch, and returns whether its writer is new here.
    pub fn claim(&mut self, epoch: &Epoch) -> bool {
        let is_new = !self.is_claimed_by(epoch);
        if is_new {
            self.epochs.insert(Epoch::WHOLE_SOURCE.to_owned(), epoch.clone());
            self.workers.clear();
        }
        is_new
    }

    /// Takes these partitions from the workers that had them. It gives up any others of its own.
    pub fn assign(&mut self, worker: &str, partitions: &Partitions) {
        self.workers.values_mut().for_each(|theirs| *theirs = theirs.without(partitions));
        self.workers.insert(worker.to_owned(), partitions.clone());
        self.workers.retain(|_, theirs| !theirs.is_empty());
        self.mark_shared();
    }

    pub fn mark_shared(&mut self) {
        self.version = SHARED_VERSION;
    }

    pub fn is_shared(&self) -> bool {
        self.version == SHARED_VERSION
    }

    /// Adds what another worker has stored apart.
    pub fn absorb(&mut self, other: Self) {
        let number = |position: &Self| position.epochs.get(Epoch::WHOLE_SOURCE).map(|epoch| epoch.number);
        self.progress.advance(&other.progress);
        if number(&other) > number(self) {
            self.epochs = other.epochs;
        }
    }

    pub fn new(contract: Contract) -> Self {
        Self {
            version: VERSION,
            contract,
            epochs: BTreeMap::new(),
            workers: BTreeMap::new(),
            progress: Progress::default(),
        }
    }

    /// Fails unless a pipeline under `contract` may carry on from here. Rows that await a resync bind it to nothing.
    pub fn continued_under(self, contract: &Contract) -> Result<Self> {
        contract.check_owns(&self.contract)?;
        if !self.progress.resync {
            contract.check_same_settings(&self.contract)?;
        }
        Ok(Self { contract: contract.clone(), ..self })
    }

    /// Keeps the epochs, so that a running writer carries on with the copy.
    pub fn into_resync(self, contract: &Contract) -> Result<Self> {
        Self { progress: Progress::resync(), ..self }.continued_under(contract)
    }

    pub fn encode(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::failed)
    }

    pub fn decode(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error| Error::failed(format!("the stored position is damaged: {error}"));
        match serde_json::from_str::<Versioned>(json).map_err(damaged)?.version {
            VERSION | SHARED_VERSION => serde_json::from_str(json).map_err(damaged),
            other => Err(Error::failed(format!(
                "the stored position has format {other}, and this release reads up to {SHARED_VERSION}"
            ))
            .with_help("run the release of Tenon that wrote it, or a later one")),
        }
    }
}

impl Contract {
    fn check_owns(&self, stored: &Contract) -> Result<()> {
        if self.pipeline != stored.pipeline {
            return Err(Error::failed(format!("it holds rows of another pipeline, `{}`", stored.pipeline))
                .with_help("choose another target, or give this pipeline that name to carry on from it"));
        }
        Ok(())
    }

    fn check_same_settings(&self, stored: &Contract) -> Result<()> {
        let settings = |contract: &Contract| {
            [
                ("`source`", contract.table.clone().unwrap_or_else(|| "files or topics".to_owned())),
                ("`writeMode`", contract.write_mode.name().to_owned()),
                ("`primaryKey`", format!("[{}]", contract.primary_key.join(", "))),
                ("`on` or `joinType`", format!("[{}]", contract.joins.join("; "))),
            ]
        };
        let changed = std::iter::zip(settings(stored), settings(self)).filter(|(before, now)| before != now);
        let changed = Vec::from_iter(changed.map(|((setting, before), (_, now))| {
            format!("{setting} was {before} when its rows were written, and is now {now}")
        }));
        if changed.is_empty() {
            return Ok(());
        }
        Err(Error::failed(changed.join("; ")).with_help(format!("restore what it was, or {RESYNC}")))
    }
}

#[cfg(test)]
mod tests;
