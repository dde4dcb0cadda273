//! Writes to the targets, and decides when each commits: only where its source has marked a checkpoint.
//!
//! A mirror is committed just after its target, at the same checkpoint. If a crash comes between, the log brings it up
//! again, whereas one that was ahead could not be taken back. Only its first copy is committed before the target's.

mod deliverer;
mod idle;
mod keeper;
mod open;
mod outlet;
mod recall;
mod unchanged;

pub use deliverer::Deliverer;
pub use idle::Idle;
pub use open::{Lease, open_all, wait_for_fills};
pub use recall::offer_rows;
