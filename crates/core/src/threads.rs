use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;

/// A thread that panics ends the run by itself, so what it has left behind a lock is only ever wound down.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The results are in the order of the items. After an error, no further item is begun.
pub fn on_threads<T: Send, R: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.into_iter().enumerate());
    let drain = || {
        let results = std::iter::from_fn(|| lock(&queue).next()).map(|(at, item)| Ok((at, work(item)?)));
        results.collect::<Result<Vec<_>>>().inspect_err(|_| lock(&queue).by_ref().for_each(drop))
    };
    let shares = std::thread::scope(|scope| {
        let helpers = Vec::from_iter((0..helpers).map(|_| scope.spawn(drain)));
        let joined =
            helpers.into_iter().map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        std::iter::once_with(drain).chain(joined).collect::<Result<Vec<_>>>()
    });
    let mut results = Vec::from_iter(shares?.into_iter().flatten());
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
