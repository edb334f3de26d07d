//! Checks the covering boxes that a new file declares for its geometries.
//!
//! A covering box across the antimeridian has `xmin > xmax`, and a careless one may be null. Statistics cannot show that
//! a chunk holds such a box beside a geometry, and pruning by them would lose its row. So those rows are found once, when
//! the file joins the dataset, and are never pruned.

use std::collections::BTreeMap;

use arrow::buffer::BooleanBuffer;
use pilum_core::geo::{Boxes, GeoMetadata};
use pilum_core::store::Counters;
use pilum_core::{Result, RowRanges};
use pilum_parquet::Reader;
use pilum_table::{FieldId, Schema};

use crate::geometry;

/// The manifest lists at most this many runs of a fragment's rows. Past that, the covering does not prune the fragment.
const MOST_RUNS: usize = 256;

/// For each geometry whose covering in the file is the dataset's, the rows that it must not prune. The file's nodes have `ids`.
pub(crate) async fn exempt_rows(
    reader: &Reader,
    ids: &[FieldId],
    schema: &Schema,
) -> Result<BTreeMap<FieldId, RowRanges>> {
    let declared = geometry::coverings(schema);
    let mut exempt = BTreeMap::new();
    for (geometry, [xmin, ymin, xmax, ymax]) in
        GeoMetadata::of(reader.schema()).map(|geo| geo.coverings(reader.fields())).unwrap_or_default()
    {
        if declared.contains(&[geometry, xmin, ymin, xmax, ymax].map(|node| ids[node])) {
            exempt.extend(find(reader, geometry, [xmin, ymin, xmax, ymax]).await?.map(|rows| (ids[geometry], rows)));
        }
    }
    Ok(exempt)
}

/// The rows whose covering is inverted, or is missing beside a geometry. `None` if they make too many runs to list.
async fn find(reader: &Reader, geometry: usize, corners: [usize; 4]) -> Result<Option<RowRanges>> {
    let counters = Counters::default();
    let mut exempt = RowRanges::EMPTY;
    for morsel in reader.morsels(&(0..reader.num_rows()).into(), &corners)? {
        let read = reader.read(&morsel.rows, &corners, &counters).await?;
        let covers = Boxes::from_corners([&read[0], &read[1], &read[2], &read[3]])?;
        let rows = |picked: BooleanBuffer| morsel.rows.at_positions(&RowRanges::from_mask(0, &picked));
        let inverted = rows(covers.comparable().map(|cover| cover.is_some_and(|cover| cover.is_inverted())).collect());
        // Only a null or an empty geometry should lack a covering.
        let mut bare = rows(covers.comparable().map(|cover| cover.is_none()).collect());
        if let Ok(boxes) = Boxes::of(&reader.read(&bare, &[geometry], &counters).await?[0]) {
            bare =
                bare.at_positions(&RowRanges::from_mask(0, &boxes.comparable().map(|inner| inner.is_some()).collect()));
        }
        exempt = &exempt | &(&inverted | &bare);
        if exempt.iter().nth(MOST_RUNS).is_some() {
            return Ok(None);
        }
    }
    Ok(Some(exempt))
}
