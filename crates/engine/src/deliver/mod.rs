//! Writes to the targets, and decides when each commits: only where its source has marked a checkpoint.
//!
//! A mirror is committed just after its target, at the same checkpoint. If a crash comes between, the log brings it up
//! again, whereas one that was ahead could not be taken back. Only its first copy is committed before the target's.

mod deliverer;
mod idle;
mod keeper;
mod lanes;
mod mailroom;
mod open;
mod outlet;
mod pace;
mod recall;
mod unchanged;

pub use deliverer::{Commons, Deliverer};
pub use idle::Idle;
pub use lanes::deliver_all;
pub use mailroom::{Closing, Mailroom};
pub use open::{Lease, open_all, wait_for_fills};
pub use pace::Pace;
pub use recall::offer_rows;
