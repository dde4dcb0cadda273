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
}
