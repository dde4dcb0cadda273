use tenon_core::{BadRecord, DeadLetter, Result};

/// Where the bad records of the stream, or of one live reference, go.
pub struct Rejects {
    dead_letter: Option<Box<dyn DeadLetter>>,
    /// The dead-letter topic, if the stream's bad records can go there inside the sink's transaction.
    pub topic_in_transaction: Option<String>,
}

impl Rejects {
    pub fn new(dead_letter: Option<Box<dyn DeadLetter>>, topic_in_transaction: Option<String>) -> Self {
        Self { dead_letter, topic_in_transaction }
    }

    pub fn stops_the_run(&self) -> bool {
        self.dead_letter.is_none()
    }

    /// Fails with the record's own error if there is no dead letter.
    pub fn set_aside(&mut self, record: BadRecord) -> Result<()> {
        let Some(dead_letter) = &mut self.dead_letter else {
            let help = record.error.help().unwrap_or("correct the record").to_owned();
            return Err(record.error.within(record.position).with_help(help + "; `deadLetter` sets bad records aside"));
        };
        dead_letter.write(&record)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.dead_letter.as_mut().map_or(Ok(()), |dead_letter| dead_letter.flush())
    }
}
