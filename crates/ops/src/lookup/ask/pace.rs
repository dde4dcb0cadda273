//! How hard a reference's server is pressed.

use std::time::Duration;

use tenon_core::{Error, ErrorKind};

/// The least time between queries. No source sends a trickle in batches any faster, so none queues up behind this.
pub const PACE: Duration = Duration::from_millis(20);

/// A refresh that fails is tried again whatever the cause, and so is this.
pub fn passing(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Stopped => error,
        _ => error.within("asking for keys that missed").with_kind(ErrorKind::Transient),
    }
}
