//! The engine between connectors that live in memory.

mod fake;
mod scripted;
mod simulation;
