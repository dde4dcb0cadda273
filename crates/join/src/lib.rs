//! The join: a reference image, its index, the probe, and the merge into rows or documents. No I/O.
//!
//! A probe turns a batch's keys into one nullable row number for each event, and reference columns are
//! gathered from those last. An [`Image`] never changes once it is built, so a refresh builds another and a
//! batch sees only one. The price is room for two images while a refresh runs. A [`LiveImage`] is changed
//! in place instead, between batches.

mod diagnosis;
mod documents;
mod gather;
mod image;
mod index;
mod key;
mod key_text;
mod live;
mod lookup;
mod near_miss;
mod plan;
mod repair;
mod step;

pub use diagnosis::{Cause, Miss};
pub use image::Image;
pub use live::LiveImage;
pub use plan::{Join, guess_output, wanted};
pub use repair::differing_rows;
pub use step::{Lookup, Matches, Tally};

#[cfg(test)]
mod tests;
