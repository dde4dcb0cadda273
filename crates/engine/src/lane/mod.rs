//! The way from the source to the deliverer.
//!
//! A table's operators are cut into stages before each one that may wait. Each stage has a thread, so that one can wait
//! for a key while the stage before it goes on reading and asking for later ones.

mod inlet;
mod leg;
mod names;
mod stage;

pub use inlet::Inlet;
pub use leg::split;
pub use stage::Stage;
