use std::pin::pin;
use std::time::Duration;

use pilum_core::pool;
use pyo3::prelude::*;

use crate::errors::to_python;

/// How often work that is waiting looks for Ctrl-C.
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

/// Runs `work` on the calling thread, with the GIL released.
pub fn run<T: Send>(py: Python<'_>, work: impl Future<Output = pilum::Result<T>> + Send) -> PyResult<T> {
    py.detach(|| {
        pool::block_on(async {
            let mut work = pin!(work);
            loop {
                match tokio::time::timeout(SIGNAL_CHECK, &mut work).await {
                    Ok(outcome) => return outcome.map_err(to_python),
                    Err(_) => Python::attach(|py| py.check_signals())?,
                }
            }
        })
    })
}
