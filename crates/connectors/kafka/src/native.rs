//! What the `rdkafka` crate has no safe call for. This is the binary's only unsafe code.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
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

/// Waits for the answer to an admin request, which `send` makes with the client and a queue for the answer.
fn ask(
    consumer: &Consumer,
    timeout: Duration,
    send: impl FnOnce(*mut native::rd_kafka_t, *mut native::rd_kafka_queue_t),
) -> KafkaResult<Owned<native::rd_kafka_event_t>> {
    let client = consumer.client().native_ptr();
    // SAFETY: `client` lives as long as `consumer`. librdkafka counts references to the queue, so a late answer is safe.
    unsafe {
        let queue = Owned(native::rd_kafka_queue_new(client), native::rd_kafka_queue_destroy);
        send(client, queue.0);
        let event =
            Owned(native::rd_kafka_queue_poll(queue.0, timeout.as_millis() as i32), native::rd_kafka_event_destroy);
        match (!event.0.is_null()).then(|| native::rd_kafka_event_error(event.0).into()) {
            Some(RDKafkaErrorCode::NoError) => Ok(event),
            code => failed(code.unwrap_or(RDKafkaErrorCode::OperationTimedOut)),
        }
    }
}

fn failed<T>(code: RDKafkaErrorCode) -> KafkaResult<T> {
    Err(KafkaError::MetadataFetch(code))
}

/// A topic's settings by name. The crate's own call needs a client of another kind, which takes 100 ms to close.
pub fn configs(consumer: &Consumer, topic: &str, timeout: Duration) -> KafkaResult<HashMap<String, String>> {
    let name = CString::new(topic)?;
    // SAFETY: librdkafka copies the name and the resource. All that is read belongs to `event`, which is freed last, and
    // each pointer is checked before it is followed.
    unsafe {
        let resource = Owned(
            native::rd_kafka_ConfigResource_new(
                native::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC,
                name.as_ptr(),
            ),
            native::rd_kafka_ConfigResource_destroy,
        );
        if resource.0.is_null() {
            return failed(RDKafkaErrorCode::InvalidTopic);
        }
        let event = ask(consumer, timeout, |client, queue| {
            native::rd_kafka_DescribeConfigs(client, [resource.0].as_mut_ptr(), 1, std::ptr::null(), queue)
        })?;
        let result = native::rd_kafka_event_DescribeConfigs_result(event.0);
        if result.is_null() {
            return failed(RDKafkaErrorCode::Unknown);
        }
        let mut count = 0;
        let resources = native::rd_kafka_DescribeConfigs_result_resources(result, &mut count);
        match (count == 1).then(|| native::rd_kafka_ConfigResource_error(*resources).into()) {
            Some(RDKafkaErrorCode::NoError) => {}
            code => return failed(code.unwrap_or(RDKafkaErrorCode::Unknown)),
        }
        let entries = native::rd_kafka_ConfigResource_configs(*resources, &mut count);
        let text = |text: *const c_char| (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        let pair =
            |entry| text(native::rd_kafka_ConfigEntry_name(entry)).zip(text(native::rd_kafka_ConfigEntry_value(entry)));
        Ok((0..count).filter_map(|at| pair(*entries.add(at))).collect())
    }
}

/// `None` if there is no such topic.
pub fn describe(consumer: &Consumer, topic: &str, timeout: Duration) -> KafkaResult<Option<Topic>> {
    let name = CString::new(topic)?;
    // SAFETY: as for `configs`.
    unsafe {
        let names = Owned(
            native::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1),
            native::rd_kafka_TopicCollection_destroy,
        );
        let event = ask(consumer, timeout, |client, queue| {
            native::rd_kafka_DescribeTopics(client, names.0, std::ptr::null(), queue)
        })?;
        let result = native::rd_kafka_event_DescribeTopics_result(event.0);
        if result.is_null() {
            return failed(RDKafkaErrorCode::Unknown);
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
