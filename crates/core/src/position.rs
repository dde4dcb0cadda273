//! The stored position. Users' tables hold this JSON, so a field is never renamed or given a new meaning.
//! A change that an older release would misread raises `VERSION`, and `Position::decode` migrates.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::settings::WriteMode;
use crate::{Error, Result};

const VERSION: u32 = 1;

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
            VERSION => serde_json::from_str(json).map_err(damaged),
            other => {
                Err(Error::failed(format!("the stored position has format {other}, and this release reads {VERSION}"))
                    .with_help("run the release of Tenon that wrote it, or a later one"))
            }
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
    fn the_positions_of_each_database_are_read_and_written_to_the_letter() {
        for progress in [
            r#""resync":true"#,
            r#""log":{"mysqlFile":{"server":"u","file":"binlog.000002","offset":157}},"charset":"latin1""#,
            r#""log":{"mariadbGtids":"0-1-7,2-1-3"},"copy":{"key":[],"after":[],"replaces":true}"#,
            concat!(
                r#""log":{"postgresLsn":"0/16B3748"},"schema":[{"name":"id","type":"int4","listed":true,"#,
                r#""origin":{"table":[16384,16390],"number":1,"type":[23,-1],"version":731,"storage":16384}}]"#,
            ),
        ] {
            let json =
                format!(r#"{{"version":1,"pipeline":"p","writeMode":"append","primaryKey":[],"joins":[],{progress}}}"#);
            assert_eq!(Position::decode(&json).unwrap().encode().unwrap(), json);
        }
    }

    #[test]
    fn a_changed_setting_is_named_until_a_resync() {
        let stored = Position::decode(FORMAT_1).unwrap();
        let same = stored.contract.clone();
        let changed = Contract { primary_key: vec!["code".into()], ..same.clone() };
        assert!(stored.clone().continued_under(&same).is_ok());
        assert!(stored.clone().continued_under(&changed).unwrap_err().message().contains("`primaryKey` was [id]"));
        assert!(stored.clone().into_resync(&Contract { pipeline: "q".into(), ..same.clone() }).is_err());
        assert!(stored.into_resync(&same).unwrap().continued_under(&changed).is_ok());
    }
}
