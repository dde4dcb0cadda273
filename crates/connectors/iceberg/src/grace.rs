//! After a stop the last commit is still made, but a server that does not answer must not hold the process.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::{Either, select};
use tenon_core::{Error, Result, Stop};

/// How long each request to one server may take, once the run has been asked to stop.
#[derive(Clone, Default)]
pub struct Grace {
    stop: Stop,
    time: Duration,
    /// After one request has used it up, no other is made.
    is_spent: Arc<AtomicBool>,
}

impl Grace {
    pub fn new(stop: &Stop, time: Duration) -> Self {
        Self { stop: stop.clone(), time, is_spent: Arc::default() }
    }

    pub async fn limit<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let run_out = async {
            while !self.stop.is_raised() {
                tokio::time::sleep(Stop::POLL).await;
            }
            if !self.is_spent.load(Ordering::Relaxed) {
                tokio::time::sleep(self.time).await;
            }
            self.is_spent.store(true, Ordering::Relaxed);
        };
        match select(pin!(run_out), pin!(request)).await {
            Either::Left(_) => Err(Error::transient(format!("it gave no answer within {:?} of the stop", self.time))),
            Either::Right((outcome, _)) => outcome,
        }
    }
}
