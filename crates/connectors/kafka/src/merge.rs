//! Puts the messages of several partitions in the order of their times.
//!
//! A broker hands out each partition in large pieces, so on a backlog one runs far ahead of another, and a join by time would
//! have to hold all that lies between them. Only memory depends on this order, so a partition is not waited for long.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

/// Of all partitions together. One that has more than its part of them is paused.
const MOST_MESSAGES: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(2);

struct Lane<'a> {
    topic: String,
    partition: i32,
    messages: VecDeque<BorrowedMessage<'a>>,
    bytes: usize,
    /// Whether the broker is thought to have more of it.
    has_more: bool,
    is_paused: bool,
}

impl Lane<'_> {
    fn is_awaited(&self) -> bool {
        self.has_more && self.messages.is_empty()
    }
}

pub struct Merge<'a> {
    lanes: Vec<Lane<'a>>,
    /// The time of each lane's first message.
    heads: BinaryHeap<Reverse<(Option<i64>, usize)>>,
    /// How many lanes are awaited, and since when no message has left.
    awaited: usize,
    blocked_since: Option<Instant>,
    /// The lane of the last message that came.
    last: usize,
}

impl<'a> Merge<'a> {
    /// Takes each partition, with whether it has messages to read.
    pub fn new(partitions: impl Iterator<Item = (String, i32, bool)>) -> Self {
        let lane = |(topic, partition, has_more)| Lane {
            topic,
            partition,
            has_more,
            messages: VecDeque::new(),
            bytes: 0,
            is_paused: false,
        };
        let lanes = Vec::from_iter(partitions.map(lane));
        let awaited = lanes.iter().filter(|lane| lane.is_awaited()).count();
        Self { lanes, heads: BinaryHeap::new(), awaited, blocked_since: None, last: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn holds(&self, topic: &str, partition: i32) -> bool {
        self.lanes.iter().any(|lane| lane.partition == partition && lane.topic == topic && !lane.messages.is_empty())
    }

    /// Returns the message if it is of no lane.
    #[inline]
    pub fn push(&mut self, message: BorrowedMessage<'a>) -> Option<BorrowedMessage<'a>> {
        let is_its = |lane: &Lane<'_>| lane.partition == message.partition() && lane.topic == message.topic();
        if !self.lanes.get(self.last).is_some_and(is_its) {
            let Some(at) = self.lanes.iter().position(is_its) else { return Some(message) };
            self.last = at;
        }
        let lane = &mut self.lanes[self.last];
        self.awaited -= usize::from(lane.is_awaited());
        if lane.messages.is_empty() {
            self.heads.push(Reverse((message.timestamp().to_millis(), self.last)));
        }
        lane.has_more = true;
        lane.bytes += message.payload_len();
        lane.messages.push_back(message);
        None
    }

    /// The client does not say of which topic. With `None`, no partition is waited for any longer.
    pub fn reach_end(&mut self, partition: Option<i32>) {
        for lane in self.lanes.iter_mut().filter(|lane| partition.is_none_or(|own| own == lane.partition)) {
            self.awaited -= usize::from(lane.is_awaited());
            lane.has_more = false;
        }
    }

    /// The earliest message, unless a partition may have one before it.
    #[inline]
    pub fn pop(&mut self) -> Option<BorrowedMessage<'a>> {
        if self.awaited > 0 {
            return None;
        }
        let Reverse((_, at)) = self.heads.pop()?;
        let lane = &mut self.lanes[at];
        let message = lane.messages.pop_front()?;
        lane.bytes -= message.payload_len();
        self.heads.extend(lane.messages.front().map(|next| Reverse((next.timestamp().to_millis(), at))));
        self.awaited += usize::from(lane.is_awaited());
        self.blocked_since = None;
        Some(message)
    }

    /// Gives up on partitions that keep the others waiting. Returns those that are to be paused, or resumed.
    pub fn steer(&mut self) -> Vec<(String, i32, bool)> {
        if !self.is_empty() && self.blocked_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_WAIT {
            for lane in self.lanes.iter_mut().filter(|lane| lane.is_awaited()) {
                lane.has_more = false;
            }
            self.awaited = 0;
        }
        let count = self.lanes.len();
        let turned = self.lanes.iter_mut().filter_map(|lane| {
            let parts = count * if lane.is_paused { 2 } else { 1 };
            let is_full = lane.messages.len() > MOST_MESSAGES / parts || lane.bytes > MOST_BYTES / parts;
            (std::mem::replace(&mut lane.is_paused, is_full) != is_full)
                .then(|| (lane.topic.clone(), lane.partition, is_full))
        });
        turned.collect()
    }
}
