//! What the `rdkafka` crate has no safe call for. This is the binary's only unsafe code.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::time::Duration;

use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};

use rdkafka::message::BorrowedMessage;

use crate::client::Consumer;

#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    /// Empty if the broker has no ids.
    pub id: String,
    pub partitions: usize,
}

/// A pointer that librdkafka gave us to own, with the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: each `Owned` pairs a pointer with its own destructor, and is its only owner.
            unsafe { self.1(self.0) }
        }
    }
}

/// `None` if there is no such topic.
pub fn describe(consumer: &Consumer, topic: &str, timeout: Duration) -> KafkaResult<Option<Topic>> {
    let failed = |code: RDKafkaErrorCode| Err(KafkaError::MetadataFetch(code));
    let client = consumer.client().native_ptr();
    let name = CString::new(topic)?;
    // SAFETY: `client` lives as long as `consumer`. librdkafka copies the name and the collection, and counts
    // references to the queue, so a late answer is safe. All that is read belongs to `event`, which is freed
    // last, and each pointer is checked before it is followed.
    unsafe {
        let names = Owned(
            native::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1),
            native::rd_kafka_TopicCollection_destroy,
        );
        let queue = Owned(native::rd_kafka_queue_new(client), native::rd_kafka_queue_destroy);
        native::rd_kafka_DescribeTopics(client, names.0, std::ptr::null(), queue.0);
        let event =
            Owned(native::rd_kafka_queue_poll(queue.0, timeout.as_millis() as i32), native::rd_kafka_event_destroy);
        if event.0.is_null() {
            return failed(RDKafkaErrorCode::OperationTimedOut);
        }
        let code = native::rd_kafka_event_error(event.0).into();
        let result = native::rd_kafka_event_DescribeTopics_result(event.0);
        if code != RDKafkaErrorCode::NoError || result.is_null() {
            return failed(code);
        }
        let mut count = 0;
        let descriptions = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count != 1 {
            return failed(RDKafkaErrorCode::Unknown);
        }
        match native::rd_kafka_error_code(native::rd_kafka_TopicDescription_error(*descriptions)).into() {
            RDKafkaErrorCode::NoError => {}
            RDKafkaErrorCode::UnknownTopicOrPartition => return Ok(None),
            code => return failed(code),
        }
        let id = native::rd_kafka_TopicDescription_topic_id(*descriptions);
        let mut partitions = 0;
        native::rd_kafka_TopicDescription_partitions(*descriptions, &mut partitions);
        let id =
            match (native::rd_kafka_Uuid_most_significant_bits(id), native::rd_kafka_Uuid_least_significant_bits(id)) {
                (0, 0) => String::new(),
                (high, low) => format!("{high:016x}{low:016x}"),
            };
        Ok(Some(Topic { id, partitions }))
    }
}

/// Names and values as bytes. The crate's own reader panics on a name that is not UTF-8.
#[inline]
pub fn headers<'a>(message: &'a BorrowedMessage<'_>) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
    let succeeded = |code| code == native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
    let mut all = std::ptr::null_mut();
    // SAFETY: the message is live while it is borrowed, and `all` is only followed if the call has set it.
    let has_any = succeeded(unsafe { native::rd_kafka_message_headers(message.ptr(), &mut all) });
    (0..).map_while(move |at| {
        let mut name = std::ptr::null();
        let mut value = std::ptr::null();
        let mut length = 0;
        // SAFETY: on success `name` ends in a zero, and `value` is null or has `length` bytes. The message owns both.
        unsafe {
            (has_any && succeeded(native::rd_kafka_header_get_all(all, at, &mut name, &mut value, &mut length))).then(
                || {
                    (
                        CStr::from_ptr(name).to_bytes(),
                        (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), length)),
                    )
                },
            )
        }
    })
}
