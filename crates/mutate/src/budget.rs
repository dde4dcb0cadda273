//! A limit on the memory that one thread holds.
//!
//! The crates that count allocations report once the code has returned. That is too late for a loop that fills the
//! machine, or for one request so large that the process aborts without saying on which input.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub struct Budget {
    limit: usize,
    overdraft: AtomicUsize,
}

thread_local! {
    /// The thread's budget, and the bytes that it holds.
    static ACCOUNT: Cell<Option<(&'static Budget, usize)>> = const { Cell::new(None) };
}

impl Budget {
    pub fn new(limit: usize) -> &'static Self {
        Box::leak(Box::new(Self { limit, overdraft: AtomicUsize::new(0) }))
    }

    /// Never returns if `work` passes the limit; another thread must watch `overdraft`.
    pub fn applied_to<T>(&'static self, work: impl FnOnce() -> T) -> T {
        ACCOUNT.set(Some((self, 0)));
        let outcome = work();
        ACCOUNT.set(None);
        outcome
    }

    /// The bytes that the thread would have held, if it passed the limit.
    pub fn overdraft(&self) -> Option<usize> {
        Some(self.overdraft.load(Ordering::Relaxed)).filter(|&bytes| bytes > 0)
    }
}

fn account(taken: usize, returned: usize) {
    let Some((budget, held)) = ACCOUNT.get() else { return };
    let held = held.saturating_sub(returned).saturating_add(taken);
    ACCOUNT.set(Some((budget, held)));
    // An allocator may not unwind, so the thread stays here.
    if held > budget.limit {
        budget.overdraft.store(held, Ordering::Relaxed);
        loop {
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

// SAFETY: each call goes to `System` unchanged, and `account` neither allocates nor unwinds.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        account(layout.size(), 0);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        account(layout.size(), 0);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        account(size, layout.size());
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        account(0, layout.size());
        unsafe { System.dealloc(block, layout) }
    }
}
