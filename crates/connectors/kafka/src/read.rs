//! Reads one partition up to its present end.

use std::time::Instant;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, TopicPartitionList};
use tenon_core::{Error, ErrorKind, Result, Stop};

use crate::client::{Consumer, REQUEST_TIMEOUT, failure};

pub fn read_to_end(
    consumer: &Consumer,
    (topic, partition): (&str, usize),
    from: i64,
    stop: &Stop,
    mut on_message: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
) -> Result<()> {
    let mut list = TopicPartitionList::new();
    let assigned =
        list.add_partition_offset(topic, partition as i32, Offset::Offset(from)).and_then(|()| consumer.assign(&list));
    assigned.map_err(|error| failure(&error))?;
    let mut last_heard = Instant::now();
    loop {
        stop.check()?;
        match consumer.poll(Stop::POLL) {
            Some(Ok(message)) => {
                on_message(&message)?;
                last_heard = Instant::now();
            }
            Some(Err(KafkaError::PartitionEOF(_))) => return consumer.unassign().map_err(|error| failure(&error)),
            Some(Err(error)) if failure(&error).kind() == ErrorKind::Failed => {
                return Err(failure(&error).within(topic));
            }
            _ if last_heard.elapsed() > REQUEST_TIMEOUT => {
                return Err(Error::transient(format!("{topic} cannot be read")));
            }
            _ => {}
        }
    }
}
