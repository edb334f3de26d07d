//! Cuts a column into pieces that can be inverted in parallel within the memory limit.

use arrow::array::ArrayRef;
use futures::{Stream, stream};
use pilum_core::size::unpacked_bytes;
use pilum_core::{Result, memory, pool};

/// The pieces of `array`, where inverting holds at worst `growth` bytes for each byte of a piece.
pub(crate) fn pieces(array: ArrayRef, growth: usize) -> impl Stream<Item = Result<ArrayRef>> {
    let row_bytes = unpacked_bytes(&array) / array.len().max(1) + 1;
    let rows = (memory::limit() / (growth * (pool::threads() + 1) * row_bytes)).max(1);
    stream::iter((0..array.len()).step_by(rows).map(move |start| Ok(array.slice(start, rows.min(array.len() - start)))))
}
