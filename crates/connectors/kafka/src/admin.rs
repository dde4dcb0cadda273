//! Asks about topics, and creates them.

use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tenon_core::{Context, Error, ErrorKind, Result, Stop, suggest};

use crate::client::{self, Consumer, Observer, REQUEST_TIMEOUT, failure};
use crate::native::{Topic, describe};
use crate::settings::Cluster;

/// Asks the broker to choose a number of partitions or of replicas.
pub const BROKER_DEFAULT: i32 = -1;

/// A client that has reached its cluster, and asks about its topics.
pub struct Admin {
    pub consumer: Consumer,
    cluster: Cluster,
    group: String,
    stop: Stop,
}

impl Admin {
    pub fn connect(cluster: &Cluster, group: &str, stop: &Stop) -> Result<Self> {
        let consumer = client::committed_reader(cluster, group)?;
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
        Ok(Self { consumer, cluster: cluster.clone(), group: group.to_owned(), stop: stop.clone() })
    }

    pub fn uncommitted_reader(&self) -> Result<Consumer> {
        client::consumer(&self.cluster, &self.group, "read_uncommitted")
    }

    pub fn topic(&self, name: &str) -> Result<Option<Topic>> {
        describe(&self.consumer, name, REQUEST_TIMEOUT)
            .map_err(|error| failure(&error))
            .within(format_args!("topic {name}"))
    }

    pub fn no_such_topic(&self, name: &str) -> Error {
        let all = self.consumer.fetch_metadata(None, REQUEST_TIMEOUT).ok();
        let names =
            all.iter().flat_map(|all| all.topics()).map(|topic| topic.name()).filter(|name| !name.starts_with("__"));
        Error::new(ErrorKind::Spec, format!("there is no topic `{name}`")).with_help(suggest(name, names))
    }

    /// The first offset, and the end of what has been committed.
    pub fn offsets(&self, topic: &str, partition: usize) -> Result<(i64, i64)> {
        self.consumer
            .fetch_watermarks(topic, partition as i32, REQUEST_TIMEOUT)
            .map_err(|error| failure(&error).within(format_args!("topic {topic}")))
    }

    /// Returns once the topic can be seen.
    pub fn ensure_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Result<()> {
        if self.topic(name)?.is_some() {
            return Ok(());
        }
        let creator: AdminClient<Observer> = client::create(&self.cluster, Observer::default(), &[], &[])?;
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(BROKER_DEFAULT));
        topic.config = settings.to_vec();
        let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
        let created =
            futures::executor::block_on(creator.create_topics([&topic], &options)).and_then(
                |mut results| match results.pop() {
                    Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => {
                        Err(KafkaError::AdminOp(code))
                    }
                    _ => Ok(()),
                },
            );
        created.map_err(|error| failure(&error)).within(format_args!("cannot create the topic {name}"))?;
        tracing::info!(topic = name, "created the topic {name}");
        let started = Instant::now();
        while self.topic(name)?.is_none() && started.elapsed() < REQUEST_TIMEOUT {
            self.stop.sleep(Stop::POLL)?;
        }
        Ok(())
    }
}
