//! The operators of a query, besides its joins. Each is its own step, since the query has been bound by the time that it is made.

mod compute;
mod filter;
mod gaps;
mod project;
mod stream;

pub use compute::Compute;
pub use filter::Filter;
pub use gaps::Gaps;
pub use project::Project;
pub use stream::QueriedStream;
