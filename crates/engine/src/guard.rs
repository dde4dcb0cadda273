use std::panic::{AssertUnwindSafe, catch_unwind};

use tenon_core::{Error, Result};

/// A thread that panicked must not leave the others waiting for it.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(bug()))
}

pub fn bug() -> Error {
    Error::failed("internal error").with_help("this is a bug in Tenon; what was committed is intact").of_the_run()
}
