use std::time::Duration;

use tenon_core::Detail;

/// What a step asks of its table's source and sink.
#[derive(Default)]
pub struct Needs {
    pub details: Vec<Detail>,
    /// The longest that an event which it sends round again waits for its next pass.
    pub resend_interval: Duration,
    /// Where it sends messages.
    pub topic: Option<String>,
    /// Whether it holds less if the events come in the order of their times.
    pub is_by_time: bool,
}

impl Needs {
    #[must_use]
    pub fn by_time(mut self, is_by_time: bool) -> Self {
        self.details.extend(is_by_time.then_some(Detail::Topic));
        Self { is_by_time, ..self }
    }
}
