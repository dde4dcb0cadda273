use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tenon_core::Result;

/// A place in a log, which stands for all the transactions before it.
pub trait Point: Clone + Display + Send + Sync + Sized {
    /// Its form in a position, under names that no other kind of database has.
    type Stored: Serialize + DeserializeOwned;

    fn load(stored: Self::Stored) -> Result<Self>;

    fn store(&self) -> Self::Stored;

    fn covers(&self, other: &Self) -> bool;

    /// The transactions that both cover.
    #[must_use]
    fn intersection(&self, other: &Self) -> Self;

    #[must_use]
    fn union(&self, other: &Self) -> Self;
}
