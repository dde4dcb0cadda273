use std::sync::{Mutex, PoisonError};

use tenon_core::{BadRecord, DeadLetter, Result};

/// Where bad records go, from the stream and from live references.
pub struct Rejects {
    dead_letter: Option<Mutex<Box<dyn DeadLetter>>>,
    /// The dead-letter topic, if the stream's bad records can go there inside the sink's transaction.
    pub topic_in_transaction: Option<String>,
}

impl Rejects {
    pub fn new(dead_letter: Option<Box<dyn DeadLetter>>, topic_in_transaction: Option<String>) -> Self {
        Self { dead_letter: dead_letter.map(Mutex::new), topic_in_transaction }
    }

    pub fn stops_the_run(&self) -> bool {
        self.dead_letter.is_none()
    }

    /// Fails with the record's own error if there is no dead letter.
    pub fn set_aside(&self, record: BadRecord) -> Result<()> {
        let Some(dead_letter) = &self.dead_letter else {
            let help = record.error.help().unwrap_or("correct the record").to_owned();
            return Err(record.error.within(record.position).with_help(help + "; `deadLetter` sets bad records aside"));
        };
        dead_letter.lock().unwrap_or_else(PoisonError::into_inner).write(&record)
    }

    pub fn flush(&self) -> Result<()> {
        self.dead_letter
            .as_ref()
            .map_or(Ok(()), |dead_letter| dead_letter.lock().unwrap_or_else(PoisonError::into_inner).flush())
    }
}
