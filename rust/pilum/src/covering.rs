//! Checks the covering boxes that a new file declares for its geometries.
//!
//! A covering box across the antimeridian has `xmin > xmax`. Statistics cannot show that a chunk holds one, and pruning
//! by them would lose its row. So those rows are found once, when the file joins the dataset, and are never pruned.

use std::collections::BTreeMap;

use arrow::buffer::BooleanBuffer;
use pilum_core::geo::{Boxes, GeoMetadata};
use pilum_core::store::Counters;
use pilum_core::{Result, RowRanges};
use pilum_parquet::Reader;
use pilum_table::{FieldId, Schema};

/// The manifest lists at most this many runs of a fragment's rows. Past that, the covering does not prune the fragment.
const MOST_RUNS: usize = 256;

/// For each geometry whose covering in the file is the dataset's, the rows that wrap. The file's nodes have `ids`.
pub(crate) async fn wrapped_rows(
    reader: &Reader,
    ids: &[FieldId],
    schema: &Schema,
) -> Result<BTreeMap<FieldId, RowRanges>> {
    let declared = schema.coverings();
    let mut wrapped = BTreeMap::new();
    for (geometry, [xmin, ymin, xmax, ymax]) in
        GeoMetadata::of(reader.schema()).map(|geo| geo.coverings(reader.fields())).unwrap_or_default()
    {
        if declared.contains(&[geometry, xmin, ymin, xmax, ymax].map(|node| ids[node])) {
            wrapped.extend(find(reader, [xmin, xmax]).await?.map(|rows| (ids[geometry], rows)));
        }
    }
    Ok(wrapped)
}

async fn find(reader: &Reader, x_columns: [usize; 2]) -> Result<Option<RowRanges>> {
    let mut wrapped = RowRanges::EMPTY;
    for morsel in reader.morsels(&(0..reader.num_rows()).into(), &x_columns)? {
        let x = reader.read(&morsel.rows, &x_columns, &Counters::default()).await?;
        let spans = Boxes::from_corners([&x[0], &x[0], &x[1], &x[1]])?;
        let wraps: BooleanBuffer = spans.comparable().map(|span| span.is_some_and(|span| span.is_inverted())).collect();
        wrapped = &wrapped | &RowRanges::from_mask(morsel.rows.span().start, &wraps);
        if wrapped.iter().nth(MOST_RUNS).is_some() {
            return Ok(None);
        }
    }
    Ok(Some(wrapped))
}
