//! What is found out about a table's topics before any run: their columns, their key, and what they keep.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_schema::SchemaRef;
use tenon_codec::{Codec, Describer, Envelope, RecordFormat, Selection, schema_of};
use tenon_core::settings::{MessageKeying, Retention, SourceTable, WriteMode};
use tenon_core::{Detail, Error, ErrorKind, Name, Result, Shape, Stop, Stream};

use crate::admin::{Admin, TopicSettings};
use crate::offsets::Extent;
use crate::registry::SchemaRegistry;
use crate::resend;
use crate::sample::{Sampled, sample};

/// Of the oldest and of the newest, enough to learn which table a topic began with, and whether others have joined it.
const KEPT_SAMPLES: usize = 16;

/// The columns that a table's readers have come to, which the next attempt or plan starts from.
#[derive(Clone, Default)]
pub struct Learned(Arc<Mutex<Option<SchemaRef>>>);

impl Learned {
    pub fn get(&self) -> Option<SchemaRef> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, columns: Option<SchemaRef>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = columns;
    }
}

/// It is no part of what a spec says.
impl PartialEq for Learned {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

pub struct Surveyed {
    pub settings: SourceTable,
    pub format: RecordFormat,
    pub primary_key: Vec<String>,
    pub keys: MessageKeying,
    /// Set if the columns come from the messages' schemas.
    pub columns: Learned,
    /// In order.
    pub samples: Vec<Sampled>,
    /// Those whose settings can be seen.
    pub topics: BTreeMap<String, TopicSettings>,
}

pub struct Surveyor<'a> {
    pub admin: &'a Admin,
    pub format: &'a RecordFormat,
    pub registry: Option<&'a SchemaRegistry>,
    /// Set for a reference.
    pub learned: Option<&'a Learned>,
    /// Whether the user knows that the topics may have lost records.
    pub is_partial: bool,
    /// Topics that may be missing, because the pipeline creates them.
    pub created_topics: &'a [String],
    pub stop: &'a Stop,
}

impl Surveyor<'_> {
    pub fn survey(&self, table: &SourceTable) -> Result<(Surveyed, Stream)> {
        let topics = self.settings(table)?;
        let mut samples = self.samples(table)?;
        let mut describer = self.describe(table, &samples)?;
        let selection = Selection::of(table, false);
        let is_avro = self.format.codec == Codec::Avro;
        let described = describer.columns().filter(|_| table.columns.is_none() && (table.needs_columns || is_avro));
        let whole = match (&table.columns, &described) {
            (Some(declared), _) => describer.check(declared, &selection).map(|()| Shape::Rows(schema_of(declared)))?,
            (_, Some(described)) => Shape::Rows(described.clone()),
            _ => self.check_has_begun(table, &samples).map(|()| Shape::Documents)?,
        };
        let primary_key =
            table.declared_key().or(described.as_ref().map(|_| describer.primary_key())).unwrap_or_default();
        let keys = keying(table, &samples, &mut describer, &selection)?;

        let columns = self.learned.cloned().unwrap_or_default();
        columns.set(described.as_ref().map(|all| selection.kept_of(all)));
        let has_all = topics.len() == table.topics().count();
        let retention = Retention {
            millis: topics
                .values()
                .try_fold(0, |most, topic| Some(topic.retention_millis?.max(most)))
                .filter(|_| has_all),
            is_compacted: has_all
                && (table.more_topics.is_empty() || table.assume_unique)
                && topics.values().all(|topic| topic.compacts),
            keys,
        };
        let stream = Stream {
            // A reference's steps report a column that it lacks.
            shape: if self.learned.is_some() { whole } else { table.filtered(&whole)? },
            primary_key: primary_key.clone(),
            has_changes: describer.format.envelope == Envelope::Debezium,
            endless: true,
            replayable: true,
            gains_columns: described.is_some(),
            retention: Some(retention),
            warnings: Vec::new(),
        };
        check_order_is_free(table, &stream, topics.values().any(|topic| topic.compacts))?;
        if samples.len() > 2 * KEPT_SAMPLES {
            samples.drain(KEPT_SAMPLES..samples.len() - KEPT_SAMPLES);
        }
        let format = describer.format;
        Ok((Surveyed { settings: table.clone(), format, primary_key, keys, columns, samples, topics }, stream))
    }

    fn settings(&self, table: &SourceTable) -> Result<BTreeMap<String, TopicSettings>> {
        let mut found = BTreeMap::new();
        let mut problems = Vec::new();
        for topic in table.topics() {
            match self.admin.settings(topic)? {
                Some(settings) => {
                    problems
                        .extend(self.check_is_whole(table, topic, settings).err().map(|error| error.at(topic.span)));
                    found.insert(topic.value.clone(), settings);
                }
                None if self.created_topics.contains(topic) || self.admin.topic(topic)?.is_some() => {}
                None => problems.push(self.admin.no_such_topic(topic).at(topic.span)),
            }
        }
        Error::all(problems).map(|()| found)
    }

    /// A reference that retention has cut would turn hits into misses.
    fn check_is_whole(&self, table: &SourceTable, topic: &str, settings: TopicSettings) -> Result<()> {
        let must_be_whole = self.learned.is_some() && settings.deletes && !self.is_partial && !table.is_matched_by_time;
        if must_be_whole && Extent::measure(self.admin, topic)?.bounds.iter().any(|(first, _)| *first > 0) {
            let message = format!("the topic {topic} has lost its oldest records, and with them perhaps some keys");
            return Err(Error::new(ErrorKind::Spec, message).with_help(
                "use a topic with cleanup.policy=compact that has every key, or set partial: true if its recent records will do",
            ));
        }
        Ok(())
    }

    /// The oldest first. Documents that only pass through need none.
    fn samples(&self, table: &SourceTable) -> Result<Vec<Sampled>> {
        let is_plain = self.format.envelope == Envelope::None && self.registry.is_none();
        if is_plain && table.columns.is_none() && !table.needs_columns && table.primary_key.is_none() {
            return Ok(Vec::new());
        }
        let mut samples = Vec::new();
        for (number, topic) in table.topics().enumerate() {
            if self.admin.topic(topic)?.is_some() {
                samples.extend(sample(self.admin, &Extent::measure(self.admin, topic)?, number, self.stop)?);
            }
        }
        samples.sort_by_key(|sampled| sampled.age);
        Ok(samples)
    }

    fn describe(&self, table: &SourceTable, samples: &[Sampled]) -> Result<Describer> {
        let mut describer = Describer::new(self.format.clone());
        samples.iter().rev().try_for_each(|sampled| describer.add(sampled.record()).map(drop))?;
        if let Some(registry) = self.registry.filter(|_| describer.columns().is_none()) {
            for topic in table.topics() {
                if let Some(value) = registry.latest(&format!("{topic}-value"))? {
                    describer.add_subjects(&value, registry.latest(&format!("{topic}-key"))?.as_deref())?;
                }
            }
        }
        if let Some(learned) = self.learned.and_then(Learned::get) {
            describer.add_columns(&learned);
        }
        Ok(describer)
    }

    /// Fails, for now, if the columns are needed and the first message would bring them.
    fn check_has_begun(&self, table: &SourceTable, samples: &[Sampled]) -> Result<()> {
        let will_have_schema =
            self.format.codec == Codec::Avro || (self.format.envelope == Envelope::Debezium && samples.is_empty());
        let is_key = |name: &Name| table.lookup_columns.contains(name);
        let adds_nothing =
            self.learned.is_some() && table.column_filter.as_ref().is_some_and(|read| read.iter().all(is_key));
        if table.needs_columns && !adds_nothing && will_have_schema && !self.created_topics.contains(&table.name) {
            return Err(Error::transient(format!(
                "the topic {} has no message yet whose schema gives its columns",
                table.name
            ))
            .with_help("start its producer, or declare `columns`"));
        }
        Ok(())
    }
}

fn keying(
    table: &SourceTable,
    samples: &[Sampled],
    describer: &mut Describer,
    selection: &Selection,
) -> Result<MessageKeying> {
    for sampled in samples.iter().filter(|_| table.primary_key.is_some()) {
        if describer.has_other_key(sampled.record(), table.columns.as_deref(), selection)? {
            return Ok(MessageKeying::Other);
        }
    }
    // Two tables' topics may well have the same keys.
    let is_one_table = table.more_topics.is_empty() || table.assume_unique;
    let is_by_row = match table.primary_key {
        Some(_) => !samples.is_empty(),
        None => is_one_table && samples.iter().any(|sampled| sampled.record().key.is_some()),
    };
    Ok(if is_by_row { MessageKeying::ByRow } else { MessageKeying::Unknown })
}

fn check_order_is_free(table: &SourceTable, stream: &Stream, is_compacted: bool) -> Result<()> {
    let why = match table.write_mode(!stream.primary_key.is_empty()) {
        _ if !table.details.contains(&Detail::OriginalValue) => return Ok(()),
        _ if is_compacted => "its source is compacted",
        _ if stream.has_changes => "its source is a table's changes",
        WriteMode::Upsert => "its target is an upsert",
        WriteMode::Append => return Ok(()),
    };
    Err(resend::out_of_order(why))
}
