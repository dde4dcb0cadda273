//! This worker's place in the consumer group. It reads no messages, and has a thread of its own, so it always answers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use tenon_core::{Error, ErrorKind, Group, Partitions, Result, Secret, Stop};

use crate::badge::Badge;
use crate::client::{self, REQUEST_TIMEOUT, failure};
use crate::offsets::{Offsets, for_group};
use crate::settings::Cluster;

/// How long a rebalance waits for the last commit of a partition. After that, its new reader fences this one.
const HANDOVER: Duration = Duration::from_secs(30);
/// A client that has been outside the group for this long is replaced, since its brokers may have moved.
const PATIENCE: Duration = Duration::from_secs(120);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

const TUNING: [(&str, &str); 4] = [
    // A crashed worker's partitions stand still for this long.
    ("session.timeout.ms", "10000"),
    // A worker hears of a rebalance in the answer to a heartbeat.
    ("heartbeat.interval.ms", "1000"),
    // Also the longest that the group waits for a member to join again.
    ("max.poll.interval.ms", "60000"),
    ("topic.metadata.refresh.interval.ms", "5000"),
];

pub struct Member {
    cluster: Cluster,
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
    leaving: Stop,
}

#[derive(Default)]
struct Shared {
    group: String,
    badge: Badge,
    has_joined: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    topics: Vec<String>,
    /// `None` while it is outside the group.
    owned: Option<Partitions>,
    lease: Option<Lease>,
    failure: Option<Error>,
    /// What the targets have committed.
    offsets: Offsets,
}

struct Lease {
    stop: Stop,
    is_ended: bool,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fail(&self, error: Error) {
        drop(self.change(|state| state.failure = Some(error.within(format_args!("group {}", self.group)))));
    }

    /// Ends the lease that rests on what has changed.
    fn change(&self, change: impl FnOnce(&mut State)) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        let before = state.owned.clone();
        change(&mut state);
        if (state.owned != before || state.failure.is_some())
            && let Some(lease) = &mut state.lease
        {
            lease.is_ended = true;
            lease.stop.raise();
        }
        self.changed.notify_all();
        state
    }
}

impl Member {
    /// It does not join until it is asked for a lease.
    pub fn new(cluster: Cluster, group: String, badge: Badge) -> Self {
        Self {
            cluster,
            shared: Arc::new(Shared { group, badge, ..Default::default() }),
            thread: Mutex::default(),
            leaving: Stop::default(),
        }
    }

    pub fn subscribe(&self, topic: &str) {
        let topics = &mut self.shared.lock().topics;
        if !topics.iter().any(|known| known == topic) {
            topics.push(topic.to_owned());
        }
    }

    /// For lag tools.
    pub fn report(&self, offsets: Offsets) {
        self.shared.lock().offsets = offsets;
    }

    fn join(&self) -> JoinHandle<()> {
        let cluster = self.cluster.clone();
        let shared = self.shared.clone();
        let leaving = self.leaving.clone();
        std::thread::spawn(move || {
            while !leaving.is_raised() {
                if let Err(error) = attend(&cluster, &shared, &leaving) {
                    return shared.fail(error);
                }
                drop(shared.change(|state| state.owned = None));
            }
        })
    }
}

impl Group for Member {
    fn name(&self) -> &str {
        &self.shared.group
    }

    fn lease(&self, stop: &Stop) -> Result<Partitions> {
        self.thread.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| self.join());
        let mut state = self.shared.lock();
        let mut last_word = Instant::now();
        loop {
            stop.check()?;
            state.failure.clone().map_or(Ok(()), Err)?;
            if let Some(owned) = state.owned.clone() {
                state.lease = Some(Lease { stop: stop.clone(), is_ended: false });
                return Ok(owned);
            }
            if last_word.elapsed() > WARNING_INTERVAL {
                tracing::warn!(
                    group = self.name(),
                    "waiting to join the group {} at {}",
                    self.name(),
                    self.cluster.brokers
                );
                last_word = Instant::now();
            }
            state = self.shared.changed.wait_timeout(state, Stop::POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn release(&self) -> bool {
        let lease = self.shared.lock().lease.take();
        self.shared.changed.notify_all();
        lease.is_some_and(|lease| lease.is_ended)
    }
}

/// Leaves the group, so that the others need not wait for a timeout.
impl Drop for Member {
    fn drop(&mut self) {
        self.release();
        self.leaving.raise();
        drop(self.thread.get_mut().ok().and_then(Option::take).map(JoinHandle::join));
    }
}

/// The life of one client.
fn attend(cluster: &Cluster, shared: &Arc<Shared>, leaving: &Stop) -> Result<()> {
    let client_id = shared.badge.client_id(cluster.properties.get("client.id").map(Secret::expose));
    let fixed = [
        ("client.id", client_id.as_str()),
        ("group.id", shared.group.as_str()),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("enable.auto.commit", "false"),
    ];
    let consumer: BaseConsumer<Listener> = client::create(cluster, Listener(shared.clone()), &TUNING, &fixed)?;
    let topics = shared.lock().topics.clone();
    consumer.subscribe(&Vec::from_iter(topics.iter().map(String::as_str))).map_err(|error| failure(&error))?;
    let mut last_report = Instant::now();
    let mut last_inside = Instant::now();
    let mut last_outage = None::<Instant>;
    while !leaving.is_raised() && last_inside.elapsed() < PATIENCE {
        let polled = consumer.poll(Stop::POLL).and_then(Result::err);
        if matches!(
            polled.as_ref().and_then(KafkaError::rdkafka_error_code),
            Some(Code::AllBrokersDown | Code::BrokerTransportFailure)
        ) {
            last_outage = Some(Instant::now());
        }
        match consumer.client().fatal_error() {
            // A coordinator that has crashed may remember only the run before this one.
            Some((Code::FencedInstanceId, _)) if last_outage.is_some_and(|at| at.elapsed() < PATIENCE) => break,
            Some((Code::FencedInstanceId, _)) => {
                return Err(Error::failed("this run was replaced: another has joined with its group.instance.id")
                    .with_help("give each worker an id of its own"));
            }
            Some((_, reason)) => return Err(Error::failed(reason)),
            None => polled
                .map(|error| failure(&error))
                .filter(|error| error.kind() == ErrorKind::Failed)
                .map_or(Ok(()), Err)?,
        }
        if shared.lock().owned.is_some() {
            last_inside = Instant::now();
        }
        if last_report.elapsed() >= REPORT_INTERVAL {
            send_offsets(&consumer, &Partitions::default());
            last_report = Instant::now();
        }
    }
    send_offsets(&consumer, &Partitions::default());
    Ok(())
}

/// A member that writes elsewhere would take partitions that no worker of this pipeline then reads. The newcomer leaves.
fn check_company(consumer: &BaseConsumer<Listener>) -> Result<()> {
    let Shared { group, badge, .. } = &*consumer.context().0;
    let Ok(found) = consumer.fetch_group_list(Some(group), REQUEST_TIMEOUT) else { return Ok(()) };
    match found.groups().iter().flat_map(|group| group.members()).find(|member| !badge.is_shared_by(member.client_id()))
    {
        None => Ok(()),
        Some(other) => Err(Error::failed(format!(
            "another program is using the group, or a pipeline with another name, sink or tables: `{}`",
            other.client_id()
        ))
        .with_help("stop it, or change `groupId`")),
    }
}

/// Of the partitions that it owns, or is `giving_up`. It asks the group first, since the client never tells of a commit
/// that was refused, and will not close while one waits for a broker.
fn send_offsets(consumer: &BaseConsumer<Listener>, giving_up: &Partitions) {
    let mut state = consumer.context().0.lock();
    let State { owned: Some(owned), offsets, .. } = &mut *state else { return };
    offsets.retain(|(topic, at), _| owned.contains(topic, *at) || giving_up.contains(topic, *at));
    let Ok(ours) = for_group(offsets) else { return };
    drop(state);
    if ours.count() > 0 && consumer.committed_offsets(ours.clone(), REPORT_INTERVAL).is_ok_and(|held| held != ours) {
        let _ = consumer.commit(&ours, CommitMode::Async);
    }
}

struct Listener(Arc<Shared>);

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, _: KafkaError, _: &str) {}
}

impl ConsumerContext for Listener {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let elements = list.elements();
        let moved: Partitions =
            elements.iter().map(|element| (element.topic(), element.partition() as usize)).collect();
        // The client keeps the group's assignment apart from what it fetches, which stays nothing.
        let nothing = TopicPartitionList::new();
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            if !self.0.has_joined.swap(true, Ordering::Relaxed) {
                check_company(consumer).unwrap_or_else(|error| self.0.fail(error));
            }
            drop(self.0.change(|state| {
                state.owned = Some(state.owned.iter().flat_map(Partitions::iter).chain(moved.iter()).collect())
            }));
            return drop(consumer.incremental_assign(&nothing));
        }
        // The partitions of a deleted topic count as lost too, while it keeps the others.
        let is_inside = |left: &Partitions| !(left.is_empty() && consumer.assignment_lost());
        let state = self
            .0
            .change(|state| state.owned = state.owned.take().map(|owned| owned.without(&moved)).filter(is_inside));
        drop(
            self.0
                .changed
                .wait_timeout_while(state, HANDOVER, |state| state.lease.as_ref().is_some_and(|lease| lease.is_ended)),
        );
        send_offsets(consumer, &moved);
        drop(consumer.incremental_unassign(&nothing));
    }
}
