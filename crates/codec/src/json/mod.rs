mod decode;
mod descent;
mod key;
pub mod nested;
mod rows;
mod split;
mod write;

pub use decode::ObjectDecoder;
pub use descent::records_help;
pub use key::KeyEncoder;
pub use split::Splitter;
pub use write::RecordEncoder;
