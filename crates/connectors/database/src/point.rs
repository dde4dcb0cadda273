use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tenon_core::Result;

/// A place in a log, which stands for all the transactions before it.
pub trait Point: Clone + Display + Send + Sync + Sized {
    /// Its form in a position, under names that no other kind of database has.
    type Stored: Serialize + DeserializeOwned;

    /// What tells the history that a point belongs to from another that has reached the same numbers, as a restored
    /// server does. Positions store it.
    type Landmark: Clone + Send + Sync + Serialize + DeserializeOwned;

    /// Names a transaction of the log, which queries may not see yet.
    type Transaction: Clone + Send;

    fn load(stored: Self::Stored) -> Result<Self>;

    fn store(&self) -> Self::Stored;

    fn covers(&self, other: &Self) -> bool;

    /// The transactions that both cover.
    #[must_use]
    fn intersection(&self, other: &Self) -> Self;

    #[must_use]
    fn union(&self, other: &Self) -> Self;
}
