//! Keeps the slot of each step filled with its reference.

mod demand;
mod followed;
mod live;
mod loader;
mod refresh;

pub use followed::Feeder;
pub use loader::Loaders;
