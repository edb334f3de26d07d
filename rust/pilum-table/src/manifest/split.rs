//! Some rows of a version as bytes, with all that another process needs to read them.

use std::sync::Arc;

use pilum_core::store::Location;
use pilum_core::{Error, Result, RowRanges, checksum};
use prost::Message;

use super::{Manifest, check, edges, encode, guarded, proto, ranges};
use crate::{Fragment, Header, Snapshot};

const NAME: &str = "a split";

/// Rows that a planner has chosen for one task.
#[derive(Debug, Clone)]
pub struct SplitRows {
    /// Offsets in each of some fragments. Deleted rows may be among them.
    pub rows: Vec<(Arc<Fragment>, RowRanges)>,
    /// Whether all the live ones pass the planner's filter.
    pub is_exact: bool,
}

impl SplitRows {
    /// As bytes, with the columns of `snapshot`. Those hold nothing else of it, and no credentials.
    pub fn encode(&self, snapshot: &Snapshot) -> Result<Vec<u8>> {
        let header = Header { version: snapshot.version(), ..Header::default() };
        let mut small = Snapshot::empty(snapshot.files.clone(), header, snapshot.schema.clone());
        small.next_ids = snapshot.next_ids;
        let unindexed =
            |fragment: &Fragment| Fragment { placements: Vec::new(), bounds: Arc::default(), ..fragment.clone() };
        small.fragments = self.rows.iter().map(|(fragment, _)| Arc::new(unindexed(fragment))).collect();

        let lengths = |rows: &RowRanges| {
            let mut previous = 0;
            let lengths = edges(rows.iter()).into_iter().map(|edge| edge - std::mem::replace(&mut previous, edge));
            proto::SplitRows { lengths: lengths.collect() }
        };
        let rows = self.rows.iter().map(|(_, rows)| lengths(rows)).collect();
        Ok(checksum::seal_message(&proto::Split { manifest: encode(&small)?, rows, is_exact: self.is_exact }))
    }

    /// Reads what [`Self::encode`] gave for the dataset at `root`. The snapshot has only the fragments of the rows.
    pub async fn decode(bytes: &[u8], root: &Location) -> Result<(Self, Arc<Snapshot>)> {
        let stored = checksum::unseal(bytes.to_vec().into(), &NAME)?;
        let stored = proto::Split::decode(stored).map_err(|cause| Error::damaged(NAME, cause))?;
        let snapshot = Manifest::new(stored.manifest.into(), root.clone())?.into_snapshot(root).await?;

        let within = |(fragment, stored): (Arc<Fragment>, &proto::SplitRows)| {
            let add = |edge: &mut u64, &length: &u64| {
                *edge = edge.saturating_add(length);
                Some(*edge)
            };
            let rows: RowRanges = ranges(&Vec::from_iter(stored.lengths.iter().scan(0, add)));
            check(rows.span().end <= fragment.rows, "range of rows").map(|()| (fragment, rows))
        };
        let fragments = snapshot.all_fragments().await?;
        let rows = guarded(&NAME, || fragments.into_iter().zip(&stored.rows).map(within).collect())?;
        Ok((Self { rows, is_exact: stored.is_exact }, snapshot))
    }
}
