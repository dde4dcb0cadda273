mod file;

use std::sync::Mutex;

use tenon_core::{BadRecord, Batch, DeadLetter, Detail, Error, Result, Stop, lock};
use tenon_plan::{DeadLetterPlan, Plan};
use tenon_spec::Overview;

use self::file::DeadLetterFile;

/// Where the bad records of the stream, or of one live reference, go.
#[derive(Default)]
pub struct Rejects {
    dead_letter: Option<Mutex<Box<dyn DeadLetter>>>,
    /// The dead-letter topic, if the stream's bad records can go there inside the sink's transaction.
    pub topic_in_transaction: Option<String>,
}

impl Rejects {
    /// For a dry run, the dead letter keeps nothing.
    pub fn new(plan: &Plan, overview: &Overview, is_dry_run: bool, stop: &Stop) -> Self {
        let dead_letter = plan.dead_letter.as_ref().and_then(|place| -> Option<Box<dyn DeadLetter>> {
            Some(match place {
                _ if is_dry_run => Box::new(Discard),
                DeadLetterPlan::File(path) => Box::new(DeadLetterFile::new(path.clone())),
                DeadLetterPlan::Topic(topic) => plan.ends().broker()?.dead_letter(topic, overview, stop),
            })
        });
        let topic = plan.dead_letter.as_ref().and_then(DeadLetterPlan::topic);
        Self {
            dead_letter: dead_letter.map(Mutex::new),
            topic_in_transaction: topic.filter(|_| plan.sink.kind.can.carry_messages).cloned(),
        }
    }

    pub fn stops_the_table(&self) -> bool {
        self.dead_letter.is_none()
    }

    /// Fails with the record's own error if there is no dead letter.
    pub fn set_aside(&self, record: BadRecord) -> Result<()> {
        let Some(dead_letter) = &self.dead_letter else {
            let help = record.error.help().unwrap_or("correct the record").to_owned();
            return Err(record.error.within(record.position).with_help(help + "; `deadLetter` sets bad records aside"));
        };
        lock(dead_letter).write(&record).map_err(Error::of_the_run)
    }

    pub fn flush(&self) -> Result<()> {
        self.dead_letter.as_ref().map_or(Ok(()), |dead_letter| lock(dead_letter).flush().map_err(Error::of_the_run))
    }
}

/// For an update that leaves a value as it was, in a row that is not there.
pub fn without_old_value(batch: &Batch, row: usize) -> Result<BadRecord> {
    let column = String::from_utf8_lossy(batch.details.unchanged(row).next().unwrap_or_default());
    Ok(BadRecord {
        position: batch.details.message_position(row).unwrap_or_else(|| "an update".to_owned()),
        error: Error::failed(format!("Debezium left out `{column}`, which did not change, and no earlier row has it"))
            .with_help("set REPLICA IDENTITY FULL on its table"),
        bytes: batch.data.json()?.to_vec(row),
        key: batch.details.bytes(Detail::Key)(row).map(<[u8]>::to_vec),
        headers: Default::default(),
    })
}

struct Discard;

impl DeadLetter for Discard {
    fn write(&mut self, _: &BadRecord) -> Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
