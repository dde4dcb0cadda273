use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};
use tenon_core::{Error, Headers, Message, Result, Stop, on_threads};

use crate::client::{self, Observer, REQUEST_TIMEOUT, failure};
use crate::settings::Cluster;

const TUNING: [(&str, &str); 6] = [
    // As Java clients do, so that our output can be joined with theirs.
    ("partitioner", "murmur2_random"),
    ("compression.type", "lz4"),
    ("queue.buffering.max.kbytes", "32768"),
    ("queue.buffering.max.messages", "16384"),
    // The topic's own limit decides.
    ("message.max.bytes", "67108864"),
    ("delivery.report.only.error", "true"),
];

/// A message whose parts are borrowed.
#[derive(Clone, Copy, Default)]
pub struct Record<'a> {
    pub topic: &'a str,
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// As `Headers` holds them.
    pub headers: &'a [u8],
    pub time: Option<i64>,
}

impl Record<'_> {
    #[inline]
    pub fn size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.len()
    }
}

impl<'a> From<&'a Message> for Record<'a> {
    fn from(message: &'a Message) -> Self {
        let Message { topic, partition, key, value, headers, time, .. } = message;
        Self { topic, partition: *partition, key: key.as_deref(), value: Some(value), headers: &headers.0, time: *time }
    }
}

/// How long a transaction may stay open, and how large a batch may be.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub timeout: Duration,
    pub batch_bytes: usize,
}

impl Bounds {
    /// The longest that brokers allow by default, and librdkafka's own size of a batch.
    pub const USUAL: Self = Self { timeout: Duration::from_secs(15 * 60), batch_bytes: 1_000_000 };
}

pub struct Producer {
    pub client: BaseProducer<Observer>,
    /// Its transactional id, without the prefix.
    pub name: String,
    stop: Stop,
}

impl Producer {
    pub fn new(cluster: &Cluster, tuning: &[(&str, &str)], name: Option<&str>, stop: &Stop) -> Result<Self> {
        let mut fixed = vec![("enable.idempotence", "true")];
        let id = name.map(|name| format!("tenon/{name}"));
        fixed.extend(id.as_deref().map(|id| ("transactional.id", id)));
        client::create(cluster, Observer::default(), &[&TUNING, tuning].concat(), &fixed).map(|client| Self {
            client,
            name: name.unwrap_or_default().to_owned(),
            stop: stop.clone(),
        })
    }

    /// Returns once any other producer with this name can commit no more, and its transaction has ended.
    pub fn transactional(cluster: &Cluster, name: &str, bounds: Bounds, stop: &Stop) -> Result<Self> {
        let timeout = bounds.timeout.as_millis().to_string();
        let tuning = [("transaction.timeout.ms", &*timeout), ("batch.size", &bounds.batch_bytes.to_string())];
        let producer = Self::new(cluster, &tuning, Some(name), stop)?;
        // Asked before there is a connection, the client backs off for half a second.
        producer.client.client().fetch_cluster_id(REQUEST_TIMEOUT);
        producer.persist(|| producer.client.init_transactions(REQUEST_TIMEOUT)).map(|()| producer)
    }

    /// Several at a time, so that the first does not come back before the last is gone.
    pub fn fence(cluster: &Cluster, names: Vec<String>, bounds: Bounds, stop: &Stop) -> Result<()> {
        on_threads(8, names, |name| Self::transactional(cluster, &name, bounds, stop).map(drop)).map(drop)
    }

    pub fn begin(&self) -> Result<()> {
        self.checked(self.client.begin_transaction())
    }

    pub fn commit(&self) -> Result<()> {
        self.flush()?;
        self.persist(|| self.client.commit_transaction(REQUEST_TIMEOUT))
    }

    /// Returns whether the producer can go on.
    pub fn abort(&self) -> bool {
        self.client.purge(PurgeConfig::default().queue().inflight());
        let started = Instant::now();
        while self.client.flush(Duration::ZERO).is_err() && started.elapsed() < REQUEST_TIMEOUT {
            self.client.poll(Duration::from_millis(1));
        }
        let _ = self.client.context().check_delivered();
        self.client.abort_transaction(REQUEST_TIMEOUT).is_ok()
    }

    /// Repeats a step of a transaction until its outcome is known, or the run is stopped.
    fn persist(&self, step: impl Fn() -> KafkaResult<()>) -> Result<()> {
        loop {
            match step() {
                Err(KafkaError::Transaction(error)) if error.is_retriable() && !self.stop.is_raised() => {
                    tracing::warn!("waiting for Kafka: {error}");
                    std::thread::sleep(Stop::POLL);
                }
                outcome => return self.checked(outcome),
            }
        }
    }

    /// Waits while the client's queue is full.
    #[inline]
    pub fn send(&self, Record { topic, partition, key, value, headers, time }: Record<'_>) -> Result<()> {
        let add = |all: Option<OwnedHeaders>, (name, value)| {
            Some(all.unwrap_or_default().insert(Header { key: &String::from_utf8_lossy(name), value }))
        };
        let headers = Headers::read(headers).fold(None, add);
        let mut record =
            BaseRecord { topic, partition, key, payload: value, timestamp: time, headers, delivery_opaque: () };
        let mut waiting_since = None;
        loop {
            match self.client.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), returned)) => {
                    if self.client.in_flight_count() == 0
                        && waiting_since.is_some_and(|since: Instant| since.elapsed() > Stop::POLL)
                    {
                        return Err(Error::failed(format!(
                            "topic {topic}: a message is larger than the producer's whole queue"
                        ))
                        .with_help("leave out large columns, or raise queue.buffering.max.kbytes in `properties`"));
                    }
                    record = returned;
                }
                Err((error, _)) => return Err(self.explain(&error)),
            }
            self.wait(&mut waiting_since)?;
        }
    }

    /// One short step of a wait for the broker, which a stop ends after a while.
    fn wait(&self, since: &mut Option<Instant>) -> Result<()> {
        self.client.poll(Duration::from_millis(1));
        // After one refusal the client sends nothing more, and holds the rest until they time out.
        self.client.context().check_delivered()?;
        if since.get_or_insert_with(Instant::now).elapsed() > REQUEST_TIMEOUT {
            if self.stop.is_raised() {
                return Err(Error::transient("Kafka did not take the last messages before the stop"));
            }
            tracing::warn!("waiting for Kafka to take messages");
            *since = None;
        }
        Ok(())
    }

    /// Waits for every message to be delivered or given up on.
    pub fn flush(&self) -> Result<()> {
        // The library's own wait is in steps of 100 ms.
        let mut waiting_since = None;
        while self.client.flush(Duration::ZERO).is_err() {
            self.wait(&mut waiting_since)?;
        }
        self.client.context().check_delivered()
    }

    /// A message that the broker refused is a better reason than the state that it left the client in.
    fn explain(&self, error: &KafkaError) -> Error {
        self.client.poll(Duration::from_millis(10));
        self.client.context().check_delivered().err().unwrap_or_else(|| failure(error))
    }

    fn checked<T>(&self, result: KafkaResult<T>) -> Result<T> {
        result.map_err(|error| self.explain(&error))
    }
}
