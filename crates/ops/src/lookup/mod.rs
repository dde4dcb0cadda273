//! The join: a reference image, its index, the probe, and the merge into rows or documents.
//!
//! A probe turns a batch's keys into one nullable row number for each event, and reference columns are
//! gathered from those last. An [`Image`] never changes once it is built, so a refresh builds another and a
//! batch sees only one. The price is room for two images while a refresh runs. A [`LiveImage`] is changed
//! in place instead, between batches. A join that a key alone does not answer has a sorted image, for every kind of reference.

mod ask;
mod changes;
mod changing;
mod diagnosis;
mod documents;
mod duplicates;
mod find;
mod found;
mod gather;
mod image;
mod index;
mod join;
mod key;
mod key_text;
mod live;
mod numbers;
mod on_miss;
mod operator;
mod probe;
mod read;
mod records;
mod settings;
mod sides;
mod slot;
mod sorted;
mod sql;
mod stale;
mod step;
mod trace;
mod window;

pub use changing::{Changing, Under};
pub use image::Image;
pub use join::Join;
pub use live::LiveImage;
pub use probe::{Against, Matches};
pub use read::{ENRICH, NAMED_REFERENCE, NamedReference};
pub use records::message_times;
pub use settings::{
    ColdStart, Duplicates, History, JoinSettings, JoinType, KeyPair, MESSAGE_KEY, MESSAGE_TIME, Merge, OnChange,
    Select, message_time_field,
};
pub use slot::{Load, Size, Slot};
pub use stale::Stale;
pub use step::Enrich;
pub use window::{Reading, Window};

#[cfg(test)]
mod tests;
