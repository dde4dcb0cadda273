//! The stored position. Users' tables hold this JSON, so a field is never renamed or given a new meaning.
//! A change that an older release would misread raises `VERSION`, and `Position::decode` migrates.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::settings::WriteMode;
use crate::{Error, Result};

const VERSION: u32 = 1;

/// What a target records with every commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    version: u32,
    #[serde(flatten)]
    pub contract: Contract,
    /// Who may write for each partition of the source.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub epochs: BTreeMap<String, Epoch>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogCoordinate>,
    /// Present while the first copy is under way; `log` is then the point from before its first range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyProgress>,
    /// The source table's columns at `log`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schema: Vec<SourceColumn>,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CopyProgress {
    /// The columns that order the copy.
    pub key: Vec<String>,
    /// The last key copied, in the source's own encoding.
    pub after: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub name: String,
    /// As the database spells it.
    #[serde(rename = "type")]
    pub declared_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
}

impl Epoch {
    /// The name of the one partition that a source has while a single worker reads it.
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

    /// Records the epoch, and returns whether it is new here.
    pub fn claim(&mut self, epoch: &Epoch) -> bool {
        self.epochs.insert(Epoch::WHOLE_SOURCE.to_owned(), epoch.clone()).as_ref() != Some(epoch)
    }

    pub fn new(contract: Contract) -> Self {
        Self { version: VERSION, contract, epochs: BTreeMap::new(), progress: Progress::default() }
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
            VERSION => serde_json::from_str(json).map_err(damaged),
            other => {
                Err(Error::failed(format!("the stored position has format {other}, and this release reads {VERSION}"))
                    .with_help("run the release of Tenon that wrote it, or a later one"))
            }
        }
    }
}

impl Contract {
    /// Fails unless a pipeline under `self` may carry on from rows written under `stored`.
    pub fn check_continues(&self, stored: &Contract) -> Result<()> {
        if self.pipeline != stored.pipeline {
            return Err(Error::failed(format!("it holds rows of another pipeline, `{}`", stored.pipeline))
                .with_help("choose another target, or give this pipeline that name to carry on from it"));
        }
        let settings = |contract: &Contract| {
            [
                ("`source`", contract.table.clone().unwrap_or_else(|| "files or topics".to_owned())),
                ("`writeMode`", contract.write_mode.name().to_owned()),
                ("`primaryKey`", format!("[{}]", contract.primary_key.join(", "))),
                ("`on` or `joinType`", format!("[{}]", contract.joins.join("; "))),
            ]
        };
        match std::iter::zip(settings(stored), settings(self)).find(|(before, now)| before != now) {
            None => Ok(()),
            Some(((setting, before), (_, now))) => {
                Err(Error::failed(format!("{setting} was {before} when its rows were written, and is now {now}"))
                    .with_help("restore the setting, or start afresh: name a new target, or drop the Iceberg table"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = concat!(
        r#"{"version":1,"pipeline":"p","table":"shop.orders","writeMode":"upsert","primaryKey":["id"],"#,
        r#""joins":["left customers on customer_id=id"],"epochs":{"all":{"number":2,"writer":"w"}},"#,
        r#""log":{"mysqlGtids":"3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5"},"#,
        r#""copy":{"key":["id"],"after":["AwAHAAAA"]},"#,
        r#""schema":[{"name":"id","type":"int"},{"name":"s","type":"text","charset":"latin1"}],"#,
        r#""files":{"a.csv":"00ff"},"#,
        r#""topics":{"orders":{"id":"7f","offsets":[4,0]}}}"#,
    );

    #[test]
    fn format_1_is_read_and_written_to_the_letter() {
        assert_eq!(Position::decode(FORMAT_1).unwrap().encode().unwrap(), FORMAT_1);
    }

    #[test]
    fn a_later_format_is_refused() {
        assert!(Position::decode(r#"{"version":2}"#).unwrap_err().message().contains("format 2"));
    }

    #[test]
    fn a_changed_setting_is_named() {
        let stored = Position::decode(FORMAT_1).unwrap().contract;
        let changed = Contract { primary_key: vec!["code".into()], ..stored.clone() };
        assert!(stored.check_continues(&stored).is_ok());
        assert!(changed.check_continues(&stored).unwrap_err().message().contains("`primaryKey` was [id]"));
    }
}
