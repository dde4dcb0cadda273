mod debezium;
mod decode;
mod read;
mod record;
mod split;
mod write;

pub use read::JsonReader;
pub use record::{Decoded, RecordDecoder};
pub use write::RecordEncoder;
