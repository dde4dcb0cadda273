//! The stored position. Users' tables hold this JSON, so a field is never renamed or given a new meaning.
//! A change that an older release would misread gets a new version, and `Position::decode` migrates.

mod bookmark;
mod progress;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::bookmark::Bookmark;
use self::bookmark::damaged;
pub use self::progress::{Origins, Progress, TopicProgress};
use crate::settings::WriteMode;
use crate::{Error, Partitions, Result};

const VERSION: u32 = 1;
/// Adds `workers`, and offsets that are `UNREAD`. Only what a release that knows one writer must not touch has it.
const SHARED_VERSION: u32 = 2;
/// Adds `fileLog`, without which a release would deliver those files again. Only a position with that member has it.
const FILE_LOG_VERSION: u32 = 3;
/// Adds `producer`, without which a release would not fence the last writer. Only a position with that member has it.
const PRODUCER_VERSION: u32 = 4;
const QUERY: &str = "query ";
const MIRROR: &str = "query mirror ";
/// The members that are not the source's bookmark.
const OWN_MEMBERS: [&str; 18] = [
    "version",
    "pipeline",
    "table",
    "writeMode",
    "primaryKey",
    "joins",
    "epochs",
    "workers",
    "staleBefore",
    "marksMessages",
    "producer",
    "created",
    "formerIds",
    "resync",
    "formerKey",
    "topics",
    "columns",
    "unrepaired",
];

/// What to do when a target cannot carry on from its position.
pub const RESYNC: &str = "rebuild the target with `tenon resync SPEC TARGET`";

/// What to do when a target is that of a pipeline's former name.
pub fn rename_from(former: &str) -> String {
    format!("give this pipeline that name, or run `tenon rename SPEC --from {former}`")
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
    /// The partitions for which each worker of that group may commit, if the sink fences by this.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub workers: BTreeMap<String, Partitions>,
    /// While a copy replaces the rows of a topic: where each of its partitions ended when the copy began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale_before: Vec<i64>,
    /// Whether all that the table has sent to a shared topic says whose it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub marks_messages: bool,
    /// The one transactional id that may commit on top of this, if it is not the table's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub producer: Option<String>,
    /// Whether the table has created its target, for a sink that has no other place to note that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub created: bool,
    /// The ids with which it marked its messages before its pipeline was renamed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_ids: Vec<String>,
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
    /// Each step's `joinType` and `on`, such as `left customers on customer_id=id`. Or the digest of a query.
    pub joins: Vec<String>,
    /// Whether the key is the database table's own, and so changes with that. It is not stored.
    #[serde(skip)]
    pub follows_key: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u64,
    /// Tells apart two writers that reached for the same number.
    pub writer: String,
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
                    .with_help("run one instance of a pipeline")
                    .of_the_run())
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

    /// Adds what another worker has stored apart.
    pub fn absorb(&mut self, other: Self) {
        let number = |position: &Self| position.epochs.get(Epoch::WHOLE_SOURCE).map(|epoch| epoch.number);
        self.progress.advance(&other.progress);
        self.created |= other.created;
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
            stale_before: Vec::new(),
            marks_messages: false,
            producer: None,
            created: false,
            former_ids: Vec::new(),
            progress: Progress::default(),
        }
    }

    /// Fails unless a pipeline under `contract` may carry on from here. Rows that await a resync bind it to nothing.
    pub fn continued_under(mut self, contract: &Contract) -> Result<Self> {
        contract.check_owns(&self.contract)?;
        // A run that failed before its first row leaves the joins free to be corrected.
        if self.progress.is_nothing() {
            self.contract.joins.clone_from(&contract.joins);
        }
        if contract.is_another_query_than(&self.contract) && !self.progress.resync {
            // A history keeps what the former one gave.
            if contract.write_mode == WriteMode::Upsert {
                self.progress = Progress { of_former_query: Some(self.progress.into()), ..Progress::resync() };
            }
            self.contract.joins.clone_from(&contract.joins);
        }
        if contract.follows_key && !self.progress.resync && self.contract.primary_key != contract.primary_key {
            let former_key = std::mem::replace(&mut self.contract.primary_key, contract.primary_key.clone());
            contract.check_same_settings(&self.contract)?;
            self.progress = Progress { former_key, ..Progress::resync() };
        }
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
        let bookmark = &self.progress.bookmark;
        let own = match (&self.producer, bookmark.has_file_log) {
            (Some(_), _) => serde_json::to_string(&Self { version: PRODUCER_VERSION, ..self.clone() }),
            (None, true) => serde_json::to_string(&Self { version: FILE_LOG_VERSION, ..self.clone() }),
            (None, false) => serde_json::to_string(self),
        };
        Ok(bookmark.added_to(&own.map_err(Error::failed)?))
    }

    pub fn decode(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_str::<Versioned>(json).map_err(damaged)?.version {
            VERSION..=PRODUCER_VERSION => {
                let mut position: Self = serde_json::from_str(json).map_err(damaged)?;
                position.progress.bookmark = Bookmark::within(json, &OWN_MEMBERS)?;
                if position.version >= FILE_LOG_VERSION {
                    position.version = VERSION;
                }
                Ok(position)
            }
            other => Err(Error::failed(format!(
                "the stored position has format {other}, and this release reads up to {PRODUCER_VERSION}"
            ))
            .with_help("run the release of Tenon that wrote it, or a later one")),
        }
    }
}

impl Contract {
    /// What stands in `joins` for a query.
    pub fn query(digest: u64) -> String {
        format!("{QUERY}{digest:016x}")
    }

    /// The same for a query's mirror, with a digest of all on which its rows depend.
    pub fn query_mirror(digest: u64) -> String {
        format!("{MIRROR}{digest:016x}")
    }

    fn is_another_query_than(&self, stored: &Contract) -> bool {
        let is_mirror = self.joins.iter().any(|own| own.starts_with(MIRROR));
        let is_query = |contract: &Contract| contract.joins.iter().any(|own| own.starts_with(QUERY));
        let is_alike = (&self.table, self.write_mode) == (&stored.table, stored.write_mode);
        (is_mirror || (is_alike && is_query(self) && is_query(stored))) && self.joins != stored.joins
    }

    fn check_owns(&self, stored: &Contract) -> Result<()> {
        if self.pipeline != stored.pipeline {
            return Err(Error::failed(format!("it holds rows of another pipeline, `{}`", stored.pipeline)).with_help(
                format!("choose another target; or to carry on from it, {}", rename_from(&stored.pipeline)),
            ));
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
