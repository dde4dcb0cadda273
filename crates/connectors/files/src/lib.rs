//! Files as a source, a reference and a sink.
//!
//! A source's position is the hash of each file that it has read whole, so a rerun skips what is delivered and notices
//! what has changed. The price is a second read of each file.

mod connector;
mod delivered;
mod estimate;
mod fileset;
mod keys;
mod listing;
mod mmdb;
mod naming;
mod reference;
mod sink;
mod source;

pub use connector::CONNECTOR;

#[cfg(test)]
mod tests;
