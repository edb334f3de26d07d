//! What one query may take: bytes, which are checked before they are allocated, and time, until it is stopped.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

/// The limits of a query, which all its threads share. By default there are none.
#[derive(Debug, Clone, Default)]
pub struct Budget(Option<Arc<Limits>>);

#[derive(Debug)]
struct Limits {
    bytes: usize,
    stopped: AtomicBool,
}

/// Stops the queries of a budget when it is dropped.
#[derive(Debug)]
pub struct StopOnDrop(Budget);

thread_local! {
    /// The budget of the expression that this thread is planning or evaluating, and what that has spent.
    static CURRENT: RefCell<(Budget, usize)> = RefCell::default();
}

impl Budget {
    /// A budget of this many bytes, which lasts as long as the guard does.
    pub fn new(bytes: usize) -> (Self, StopOnDrop) {
        let budget = Self(Some(Arc::new(Limits { bytes, stopped: AtomicBool::new(false) })));
        (budget.clone(), StopOnDrop(budget))
    }

    /// Its bytes, if they are limited.
    pub fn bytes(&self) -> Option<usize> {
        self.0.as_ref().map(|limits| limits.bytes)
    }

    /// Fails if the query has been stopped, or may not hold `bytes`.
    pub fn admit(&self, bytes: usize) -> Result<()> {
        match self.0.as_deref() {
            Some(limits) if limits.stopped.load(Ordering::Relaxed) => Err(Error::invalid("the request was stopped")),
            Some(limits) if bytes > limits.bytes => Err(Error::invalid(format!(
                "the request needs more than its {} bytes of memory; ask for fewer or smaller values",
                limits.bytes
            ))),
            _ => Ok(()),
        }
    }

    /// Runs `work`, in which this budget is [current](Self::current) and nothing of it is [spent](Self::spend) yet.
    ///
    /// That is how it reaches SQL functions, to which DataFusion passes nothing of the query.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore((Budget, usize));
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }
        let _outer = Restore(CURRENT.replace((self.clone(), 0)));
        work()
    }

    /// The budget that this thread has entered.
    pub fn current() -> Self {
        CURRENT.with_borrow(|(budget, _)| budget.clone())
    }

    /// Counts `bytes` that are about to be allocated against the current budget.
    pub fn spend(bytes: usize) -> Result<()> {
        CURRENT.with_borrow_mut(|(budget, spent)| {
            *spent = spent.saturating_add(bytes);
            budget.admit(*spent)
        })
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Budget(Some(limits)) = &self.0 {
            limits.stopped.store(true, Ordering::Relaxed);
        }
    }
}
