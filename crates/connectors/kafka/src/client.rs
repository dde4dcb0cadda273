//! Client settings, and librdkafka's errors as ours.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};
use tenon_core::{Error, ErrorKind, Result};

use crate::settings::Cluster;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub type Consumer = BaseConsumer<Observer>;

/// Keeps what librdkafka says in the background, which is often the only word on why a call timed out.
#[derive(Default)]
pub struct Observer {
    complaint: Mutex<Option<Error>>,
    undelivered: Mutex<Option<Error>>,
}

fn lock(slot: &Mutex<Option<Error>>) -> MutexGuard<'_, Option<Error>> {
    slot.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Observer {
    pub fn take_complaint(&self) -> Option<Error> {
        lock(&self.complaint).take()
    }

    /// Fails if a message has been given up on since the last call.
    pub fn check_delivered(&self) -> Result<()> {
        lock(&self.undelivered).take().map_or(Ok(()), Err)
    }
}

impl ClientContext for Observer {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        let complaint = match error.rdkafka_error_code() {
            Some(Code::Authentication | Code::SSL) => {
                Error::failed(reason).with_help("check the TLS and SASL `properties`")
            }
            Some(Code::BrokerTransportFailure | Code::Resolve) => {
                Error::transient(reason).with_help("check the URI and `security.protocol`, and that the broker is up")
            }
            _ => return,
        };
        *lock(&self.complaint) = Some(complaint);
    }
}

impl ConsumerContext for Observer {}

impl ProducerContext for Observer {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = result {
            lock(&self.undelivered)
                .get_or_insert_with(|| failure(error).within(format_args!("topic {}", message.topic())));
        }
    }
}

/// Our tuning, under the user's properties, under what the guarantees depend on.
pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    cluster: &Cluster,
    context: C,
    tuning: &[(&str, &str)],
    fixed: &[(&str, &str)],
) -> Result<T> {
    let ours = [
        ("client.id", "tenon"),
        // Starting over from the bootstrap list loses replies that a transaction then waits for without end.
        // A retry makes new clients anyway.
        ("metadata.recovery.strategy", "none"),
        // Connecting on demand adds whole seconds to a start.
        ("enable.sparse.connections", "false"),
        ("socket.keepalive.enable", "true"),
        ("socket.nagle.disable", "true"),
        ("reconnect.backoff.max.ms", "2000"),
    ];
    let theirs = cluster.properties.iter().map(|(name, value)| (name.as_str(), value.expose()));
    let mut config = ClientConfig::new();
    for (name, value) in ours.into_iter().chain(tuning.iter().copied()).chain(theirs).chain(fixed.iter().copied()) {
        config.set(name, value);
    }
    config.set("bootstrap.servers", &cluster.brokers).set("allow.auto.create.topics", "false");
    config.create_with_context(context).map_err(|error| {
        let message = match error {
            // The library's own message quotes the value.
            KafkaError::ClientConfig(_, _, name, _) => {
                format!("the Kafka property `{name}` is unknown, or has an invalid value")
            }
            KafkaError::ClientCreation(reason) => reason,
            _ => "a Kafka property is not valid text".to_owned(),
        };
        Error::new(ErrorKind::Spec, message)
            .with_help("`properties` are librdkafka's, such as sasl.username and ssl.ca.location")
    })
}

/// What a consumer is for. A broker answers nothing else while a fetch waits, which holds up one that only reads to an end.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Following,
    Committed,
    Uncommitted,
}

pub fn consumer(cluster: &Cluster, group: &str, reading: Reading) -> Result<Consumer> {
    let tuning = [
        // The default of a second starves a reader that drains its queue faster than that.
        ("fetch.queue.backoff.ms", "5"),
        ("queued.max.messages.kbytes", "8192"),
        ("queued.min.messages", "10000"),
        ("max.partition.fetch.bytes", "524288"),
        ("fetch.wait.max.ms", if reading == Reading::Following { "100" } else { "10" }),
        // Bounds how long closing waits for a broker that is down.
        ("session.timeout.ms", "6000"),
    ];
    let fixed = [
        ("group.id", group),
        ("isolation.level", if reading == Reading::Uncommitted { "read_uncommitted" } else { "read_committed" }),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "true"),
        ("auto.offset.reset", "error"),
    ];
    create(cluster, Observer::default(), &tuning, &fixed)
}

pub fn failure(error: &KafkaError) -> Error {
    let code = if let KafkaError::Transaction(error) = error { Some(error.code()) } else { error.rdkafka_error_code() };
    let help = match code {
        Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => "raise the topic's max.message.bytes",
        Some(Code::InvalidRecord) => "a compacted topic needs a key on every message",
        Some(Code::InvalidTimestamp) => "widen the topic's message.timestamp limits",
        Some(Code::InvalidTransactionTimeout) => "lower transaction.timeout.ms in the sink's `properties`",
        Some(Code::InconsistentGroupProtocol) => "another program is using the group; stop it, or change `groupId`",
        Some(Code::InvalidSessionTimeout) => {
            "set a session.timeout.ms that the broker allows in the source's `properties`"
        }
        Some(Code::GroupMaxSizeReached) => "run fewer workers",
        Some(Code::InvalidGroupId) => "change `groupId`",
        Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed | Code::ClusterAuthorizationFailed) => {
            "grant the user access to it"
        }
        Some(Code::TransactionalIdAuthorizationFailed) => {
            "let the user write to transactional ids that start with tenon/"
        }
        Some(Code::InvalidTopic | Code::PolicyViolation | Code::InvalidConfig | Code::InvalidReplicationFactor) => {
            "create the topic by hand"
        }
        Some(
            Code::UnsupportedVersion
            | Code::UnsupportedFeature
            | Code::NotImplemented
            | Code::BadCompression
            | Code::BadMessage,
        ) => "check the broker's version and the topic's data",
        _ => return Error::transient(error),
    };
    Error::failed(error).with_help(help)
}
