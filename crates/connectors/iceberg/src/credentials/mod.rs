//! Credentials for the clouds, which `reqsign` finds and we keep: one set for the catalog and all tables, renewed
//! early, with the cause of a failure in its error.

pub mod aws;
pub mod azure;
mod environment;
pub mod google;
mod renewing;

pub use self::environment::set_header;
pub use self::renewing::{Lease, Refusal, Renewing};
