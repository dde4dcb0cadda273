//! The join: a reference image, its index, the probe, and the merge into rows or documents. No I/O.
//!
//! A probe turns a batch's keys into one nullable row number for each event, and reference columns are
//! gathered from those last. An [`Image`] never changes once it is built, so a refresh builds another and a
//! batch sees only one. The price is room for two images while a refresh runs.

mod documents;
mod image;
mod index;
mod key;
mod plan;
mod step;

pub use image::Image;
pub use plan::{Join, guess_output, wanted};
pub use step::{Lookup, Tally};

#[cfg(test)]
mod tests;
