//! The values that a query takes from a covering index, instead of from the data files.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::take;
use futures::future::try_join_all;
use pilum_core::types::conform;
use pilum_core::{Error, Predicate, Result, RowRanges, memory};
use pilum_index::Matches;

use super::Plan;
use super::search::search_of;

/// Some columns of the matches in one segment.
pub(super) struct StoredValues {
    /// As the segment numbers them, in increasing order.
    rows: Vec<u64>,
    /// Each column's number and values.
    columns: Vec<(usize, ArrayRef)>,
}

/// Some columns of the matches in one fragment.
#[derive(Clone)]
pub(super) struct StoredColumns {
    values: Arc<StoredValues>,
    /// The segment's number for the fragment's first row.
    first_row: u64,
}

/// For each segment of an index, `columns` of the `matches` that it has for `predicate`.
///
/// They are all held at once. So a segment gives none if they would be too many bytes, and its rows are read as usual.
pub(super) async fn fetch(
    plan: &Plan,
    index: usize,
    predicate: &Predicate,
    matches: &[Matches],
    columns: &[usize],
) -> Result<Vec<Option<Arc<StoredValues>>>> {
    let entry = &plan.snapshot.index_table[index];
    let fields = plan.snapshot.schema.fields();
    let Some(kind) = entry.kind.sorted() else { return Ok(Vec::new()) };
    let positions =
        &Vec::from_iter(columns.iter().filter_map(|column| entry.stored.iter().position(|each| each == column)));

    let room = plan.budget().bytes().unwrap_or(usize::MAX).min(memory::limit()) / 8;
    let most_bytes = room / matches.iter().filter(|found| !found.rows().is_empty()).count().max(1);
    let of_segment = |(segment, found): (usize, &Matches)| {
        let is_empty = found.rows().is_empty();
        async move {
            let search = search_of(plan, predicate, index, segment);
            let stored = if is_empty { None } else { kind.stored_rows(search, positions, most_bytes).await? };
            let Some(stored) = stored else { return Ok(None) };
            // A column may have been widened since.
            let plain =
                |(&column, array): (&usize, &ArrayRef)| Ok((column, conform(array, fields[column].plain.data_type())?));
            let columns = columns.iter().zip(&stored.columns).map(plain).collect::<Result<_>>()?;
            Ok(Some(Arc::new(StoredValues { rows: stored.rows, columns })))
        }
    };
    try_join_all(Vec::from_iter(matches.iter().enumerate().map(of_segment))).await
}

impl StoredColumns {
    pub fn new(values: Arc<StoredValues>, first_row: u64) -> Self {
        Self { values, first_row }
    }

    pub fn has(&self, column: usize) -> bool {
        self.values.columns.iter().any(|(own, _)| *own == column)
    }

    /// Those of `wanted` that it has, at `rows` of the fragment, which are among the matches.
    pub fn read(&self, rows: &RowRanges, wanted: &[usize]) -> Result<Vec<(usize, ArrayRef)>> {
        let held = &self.values.rows;
        let position = |row: u64| held.binary_search(&(self.first_row + row)).ok().map(|position| position as u64);
        let positions: Option<Vec<_>> = rows.iter().flatten().map(position).collect();
        let positions =
            positions.ok_or_else(|| Error::invalid("an index lacks the values of a match; create it again"))?;

        let positions = UInt64Array::from(positions);
        let columns = self.values.columns.iter().filter(|(column, _)| wanted.contains(column));
        columns.map(|(column, values)| Ok((*column, take(values, &positions, None)?))).collect()
    }
}
