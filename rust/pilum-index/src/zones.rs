//! Zones: runs of a fixed number of rows, which the kinds that give supersets summarise.

use arrow::array::ArrayRef;
use futures::TryStreamExt;
use pilum_core::{Result, RowRanges};

use crate::Values;

/// Cuts a stream of values into zones.
pub(crate) struct Zones {
    values: Values,
    zone_rows: usize,
    rest: Option<ArrayRef>,
}

impl Zones {
    pub fn new(values: Values, zone_rows: u64) -> Self {
        Self { values, zone_rows: zone_rows as usize, rest: None }
    }

    /// The pieces of the next zone, or `None` after the last. Only the last can be short.
    pub async fn next(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        let (mut pieces, mut wanted) = (Vec::new(), self.zone_rows);
        while wanted > 0 {
            let array = match self.rest.take() {
                Some(rest) => rest,
                None => match self.values.try_next().await? {
                    Some(array) => array,
                    None => break,
                },
            };
            let len = wanted.min(array.len());
            self.rest = (len < array.len()).then(|| array.slice(len, array.len() - len));
            pieces.push(array.slice(0, len));
            wanted -= len;
        }
        Ok((wanted < self.zone_rows).then_some(pieces))
    }
}

/// The rows of `zones` in a segment of `rows` rows.
pub(crate) fn rows_of(zones: impl IntoIterator<Item = u64>, zone_rows: u64, rows: u64) -> RowRanges {
    let start = |zone: u64| zone.saturating_mul(zone_rows).min(rows);
    zones.into_iter().map(|zone| start(zone)..start(zone.saturating_add(1))).collect()
}
