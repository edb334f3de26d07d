//! The change record.

use std::collections::BTreeMap;
use std::fmt::Display;

use pilum_core::{Error, Result, RowRanges};

use super::{compress, decompress, edges, guarded, proto, ranges};
use crate::deletions::{decode_rows, encode_rows};
use crate::{Changes, FragmentId, FragmentIds};

pub(super) fn encode(changes: &Changes) -> Result<proto::Changes> {
    let ids = |ids: &FragmentIds| edges(ids.0.iter());
    Ok(proto::Changes {
        replaced: changes.replaced,
        added: ids(&changes.added),
        removed: ids(&changes.removed),
        deleted: encode_by_fragment(&changes.deleted)?,
        filled: encode_by_fragment(&changes.filled)?,
        moved_from: ids(&changes.moved_from),
        moved_to: ids(&changes.moved_to),
    })
}

pub(super) fn decode(stored: proto::Changes) -> Result<Changes> {
    let ids = |edges: &[u64]| FragmentIds(ranges(edges));
    Ok(Changes {
        replaced: stored.replaced,
        added: ids(&stored.added),
        removed: ids(&stored.removed),
        deleted: decode_by_fragment(&stored.deleted)?,
        filled: decode_by_fragment(&stored.filled)?,
        moved_from: ids(&stored.moved_from),
        moved_to: ids(&stored.moved_to),
    })
}

fn encode_by_fragment(rows: &BTreeMap<FragmentId, RowRanges>) -> Result<Vec<proto::FragmentRows>> {
    rows.iter().map(|(&fragment_id, rows)| Ok(proto::FragmentRows { fragment_id, rows: encode_rows(rows)? })).collect()
}

fn decode_by_fragment(stored: &[proto::FragmentRows]) -> Result<BTreeMap<FragmentId, RowRanges>> {
    stored.iter().map(|each| Ok((each.fragment_id, decode_rows(&each.rows).map_err(Error::invalid)?))).collect()
}

pub(crate) fn encode_changes(changes: &Changes) -> Result<Vec<u8>> {
    compress(&encode(changes)?)
}

pub(crate) fn decode_changes(bytes: &[u8], file: &dyn Display) -> Result<Changes> {
    guarded(file, || decode(decompress(bytes)?))
}
