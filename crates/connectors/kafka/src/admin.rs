//! Asks about topics, and creates them.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use tenon_core::{Context, Error, ErrorKind, Result, Stop, lock, suggest};

use crate::client::{self, Consumer, Observer, REQUEST_TIMEOUT, Reading, failure};
use crate::native::{Topic, configs, describe};
use crate::settings::Cluster;

/// Asks the broker to choose a number of partitions.
pub const BROKER_DEFAULT: i32 = -1;
/// Brokers default to one, which a single disk can lose.
const MOST_REPLICAS: usize = 3;

/// What a topic keeps, and what it takes.
#[derive(Clone, Copy, Debug)]
pub struct TopicSettings {
    pub compacts: bool,
    pub deletes: bool,
    /// `None` for ever.
    pub retention_millis: Option<u64>,
    /// How long compaction leaves a tombstone.
    pub tombstone_millis: i64,
    /// Of a batch, as it is stored.
    pub max_bytes: usize,
}

/// A client that has reached its cluster, and asks about its topics.
pub struct Admin {
    pub consumer: Consumer,
    pub cluster: Cluster,
    group: String,
    /// Shared by the requests that are under way at one time.
    requester: Mutex<Weak<AdminClient<Observer>>>,
    stop: Stop,
}

impl Admin {
    pub fn connect(cluster: &Cluster, group: &str, stop: &Stop) -> Result<Self> {
        Self::connect_for(Reading::Committed, cluster, group, stop)
    }

    pub fn connect_for(reading: Reading, cluster: &Cluster, group: &str, stop: &Stop) -> Result<Self> {
        let consumer = client::consumer(cluster, group, reading)?;
        let started = Instant::now();
        let mut complaint = None;
        while consumer.client().fetch_cluster_id(Stop::POLL).is_none() {
            stop.check()?;
            while consumer.poll(Duration::from_millis(1)).is_some() {}
            complaint = consumer.context().take_complaint().or(complaint);
            if started.elapsed() > REQUEST_TIMEOUT
                || complaint.as_ref().is_some_and(|error| error.kind() == ErrorKind::Failed)
            {
                let complaint = complaint.unwrap_or_else(|| {
                    Error::transient("no answer").with_help("check the URI and `security.protocol`")
                });
                return Err(complaint.within(format_args!("cannot connect to Kafka at {}", cluster.brokers)));
            }
        }
        Ok(Self {
            consumer,
            cluster: cluster.clone(),
            group: group.to_owned(),
            requester: Mutex::default(),
            stop: stop.clone(),
        })
    }

    /// A client of the caller's own, since several threads may be asking this one.
    pub fn reader(&self, reading: Reading) -> Result<Consumer> {
        client::consumer(&self.cluster, &self.group, reading)
    }

    pub fn topic(&self, name: &str) -> Result<Option<Topic>> {
        ask_afresh(&self.consumer, name, |timeout| describe(&self.consumer, name, timeout))
            .map_err(|error| failure(&error))
            .within(format_args!("topic {name}"))
    }

    /// `None` if there is no such topic, or if the user may not see its settings.
    pub fn settings(&self, name: &str) -> Result<Option<TopicSettings>> {
        let all = match ask_afresh(&self.consumer, name, |timeout| configs(&self.consumer, name, timeout)) {
            Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopicOrPartition))
                if self.topic(name)?.is_none() =>
            {
                return Ok(None);
            }
            Err(KafkaError::MetadataFetch(RDKafkaErrorCode::TopicAuthorizationFailed)) => {
                tracing::warn!(
                    topic = name,
                    "topic {name}: its retention and limits go unchecked; grant DescribeConfigs on it"
                );
                return Ok(None);
            }
            found => found.map_err(|error| failure(&error)).within(format_args!("topic {name}"))?,
        };
        let number = |name: &str| all.get(name).and_then(|value| value.parse::<u64>().ok());
        let policy = all.get("cleanup.policy").map_or("delete", String::as_str);
        let deletes = policy.contains("delete");
        Ok(Some(TopicSettings {
            compacts: policy.contains("compact"),
            deletes,
            retention_millis: number("retention.ms").filter(|_| deletes),
            tombstone_millis: number("delete.retention.ms").map_or(i64::MAX, |millis| millis as i64),
            max_bytes: number("max.message.bytes").map_or(usize::MAX, |bytes| bytes as usize),
        }))
    }

    pub fn no_such_topic(&self, name: &str) -> Error {
        let all = self.consumer.fetch_metadata(None, REQUEST_TIMEOUT).ok();
        let names =
            all.iter().flat_map(|all| all.topics()).map(|topic| topic.name()).filter(|name| !name.starts_with("__"));
        Error::new(ErrorKind::Spec, format!("there is no topic `{name}`")).with_help(suggest(name, names))
    }

    /// The first offset, and the end of what has been committed.
    pub fn offsets(&self, topic: &str, partition: usize) -> Result<(i64, i64)> {
        watermarks(&self.consumer, topic, partition)
    }

    /// Where each partition ends, open transactions included.
    pub fn written_ends(&self, topic: &str) -> Result<Vec<i64>> {
        let reader = self.reader(Reading::Uncommitted)?;
        (0..self.partitions(topic)?).map(|partition| Ok(watermarks(&reader, topic, partition)?.1)).collect()
    }

    /// Zero if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Result<usize> {
        Ok(self.topic(topic)?.map_or(0, |topic| topic.partitions))
    }

    /// The crate has these requests only on a client of another kind.
    fn request<T>(&self, send: impl AsyncFnOnce(&AdminClient<Observer>, &AdminOptions) -> KafkaResult<T>) -> Result<T> {
        let client = {
            let mut kept = lock(&self.requester);
            let client = kept
                .upgrade()
                .map_or_else(|| client::create(&self.cluster, Observer::default(), &[], &[]).map(Arc::new), Ok)?;
            *kept = Arc::downgrade(&client);
            client
        };
        let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
        futures::executor::block_on(send(&client, &options)).map_err(|error| failure(&error))
    }

    pub fn delete_topics(&self, names: &[String]) -> Result<()> {
        let names = Vec::from_iter(names.iter().map(String::as_str));
        names.chunks(100).try_for_each(|names| {
            self.request(async |client, options| {
                all_done(client.delete_topics(names, options).await?, RDKafkaErrorCode::UnknownTopicOrPartition)
                    .map(drop)
            })
        })
    }

    pub fn delete_group(&self) -> Result<()> {
        self.request(async |client, options| {
            all_done(client.delete_groups(&[&self.group], options).await?, RDKafkaErrorCode::GroupIdNotFound).map(drop)
        })
    }

    /// Returns once the topic can be seen, with whether this has created it.
    pub fn ensure_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Result<bool> {
        if self.topic(name)?.is_some() {
            return Ok(false);
        }
        let cluster = self.consumer.fetch_metadata(Some(name), REQUEST_TIMEOUT).map_err(|error| failure(&error))?;
        let replicas = cluster.brokers().len().clamp(1, MOST_REPLICAS);
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(replicas as i32));
        topic.config = settings.to_vec();
        let created = self.request(async |client, options| {
            all_done(client.create_topics([&topic], options).await?, RDKafkaErrorCode::TopicAlreadyExists)
        });
        let is_created = created.within(format_args!("cannot create the topic {name}"))?;
        if is_created {
            tracing::info!(topic = name, "created the topic {name}");
        }
        let started = Instant::now();
        while self.topic(name)?.is_none() && started.elapsed() < REQUEST_TIMEOUT {
            self.stop.sleep(Stop::POLL)?;
        }
        Ok(is_created)
    }
}

/// Returns false if any has failed with the code that says that there was nothing to do.
fn all_done(results: Vec<Result<String, (String, RDKafkaErrorCode)>>, needless: RDKafkaErrorCode) -> KafkaResult<bool> {
    let mut codes = results.into_iter().filter_map(Result::err).map(|(_, code)| code).peekable();
    let is_done = codes.peek().is_none();
    codes.find(|code| *code != needless).map_or(Ok(is_done), |code| Err(KafkaError::AdminOp(code)))
}

/// An idle client never hears that a leader or the controller has moved, and would go on asking a dead broker.
fn ask_afresh<T>(consumer: &Consumer, topic: &str, ask: impl Fn(Duration) -> KafkaResult<T>) -> KafkaResult<T> {
    ask(REQUEST_TIMEOUT / 5)
        .or_else(|_| consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT).and_then(|_| ask(REQUEST_TIMEOUT)))
}

pub fn watermarks(consumer: &Consumer, topic: &str, partition: usize) -> Result<(i64, i64)> {
    ask_afresh(consumer, topic, |timeout| consumer.fetch_watermarks(topic, partition as i32, timeout))
        .map_err(|error| failure(&error).within(format_args!("topic {topic}")))
}
