mod decode;
mod key;
mod split;
mod write;

pub use decode::ObjectDecoder;
pub use key::KeyEncoder;
pub use split::Splitter;
pub use write::RecordEncoder;
