//! Tables as people save and type them. Each file here has one rule, and refuses what that rule cannot settle.
//!
//! Nothing here looks at bytes to tell an encoding: a wrong guess at a code page garbles text without a sign.

mod dates;
mod delimiter;
mod header;
mod line;
mod names;
mod numbers;

pub use dates::parse_time;
pub use delimiter::find_delimiter;
pub use header::find_header;
pub use line::Line;
pub use names::NameIndex;
pub use numbers::{DecimalMark, Unread, shown_mark};
