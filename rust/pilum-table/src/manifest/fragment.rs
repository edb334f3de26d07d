//! Fragments, and the summaries of their lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use pilum_core::store::Stamp;
use pilum_core::value::{Bounds, Trust};
use pilum_core::{Error, Result, RowRanges};

use super::proto::data_file::Statistics;
use super::proto::entry::Kind;
use super::schema::{Layouts, decode_values, encode_values};
use super::{Stored, StoredSummary, check, edges, proto, ranges, required, store_and_path, uri};
use crate::deletions::{Layer, decode_rows, encode_rows};
use crate::{
    Coverage, DataFile, DeletionCopy, Deletions, FieldId, Fragment, Layout, Origin, Summary, TableFormat, Totals,
};

impl Stored for Fragment {
    fn encode(&self, layouts: &mut Layouts) -> Result<Kind> {
        encode(self, layouts).map(Kind::Fragment)
    }

    fn decode(stored: Kind, layouts: &[Arc<Layout>]) -> Result<Self> {
        let Kind::Fragment(stored) = stored else { return required(None, "fragment") };
        decode(stored, layouts)
    }
}

pub(super) fn encode(fragment: &Fragment, layouts: &mut Layouts) -> Result<proto::Fragment> {
    let Deletions { layers, recent, copies } = &fragment.deletions;
    let copy = |format| {
        let DeletionCopy { file, target_digest } = copies.get(&format)?;
        Some(proto::DeletionCopy { file: Some(file.into()), target_digest: *target_digest })
    };
    let layer = |layer: &Layer| proto::DeletionLayer { file: Some((&layer.file).into()), rows: layer.rows };
    let covering = |(&geometry_field_id, exempt): (&FieldId, &RowRanges)| proto::Covering {
        geometry_field_id,
        exempt_rows: edges(exempt.iter()),
    };
    Ok(proto::Fragment {
        id: fragment.id,
        rows: fragment.rows,
        files: fragment.files.iter().map(|file| encode_file(file, layouts)).collect::<Result<_>>()?,
        constants: encode_values(fragment.constants.iter())?,
        deletion_layers: layers.iter().map(layer).collect(),
        recent_deletions: if recent.is_empty() { Vec::new() } else { encode_rows(recent)? },
        deletion_vector: copy(TableFormat::Delta),
        position_deletes: copy(TableFormat::Iceberg),
        bounds: encode_bounds(&fragment.bounds),
        coverings: fragment.coverings.iter().map(covering).collect(),
        placements: fragment
            .placements
            .iter()
            .map(|&(index_id, first_row)| proto::Placement { index_id, first_row })
            .collect(),
        revision: fragment.revision,
        ..Default::default()
    })
}

pub(super) fn decode(mut stored: proto::Fragment, layouts: &[Arc<Layout>]) -> Result<Fragment> {
    let deletions = decode_deletions(&mut stored)?;
    let files = stored.files.into_iter().map(|file| decode_file(file, layouts)).collect::<Result<Vec<_>>>()?;
    let mut bounds = decode_bounds(&stored.bounds);
    for file in files.iter().filter(|file| file.trust == Trust::Unchecked) {
        bounds.retain(|&id, _| file.layout.locate(id).is_none());
    }
    check(
        stored.placements.iter().all(|placement| placement.first_row.checked_add(stored.rows).is_some()),
        "placement",
    )?;

    Ok(Fragment {
        id: stored.id,
        rows: stored.rows,
        files,
        constants: decode_values(stored.constants)?,
        deletions,
        bounds: Arc::new(bounds),
        coverings: stored.coverings.iter().map(|each| (each.geometry_field_id, ranges(&each.exempt_rows))).collect(),
        placements: stored.placements.iter().map(|each| (each.index_id, each.first_row)).collect(),
        revision: stored.revision,
    })
}

fn decode_deletions(stored: &mut proto::Fragment) -> Result<Deletions> {
    let of_format_1 =
        stored.deletions.take().map(|file| proto::DeletionLayer { file: Some(file), rows: stored.deleted_rows });
    let layer =
        |layer: proto::DeletionLayer| Ok(Layer { file: required(layer.file, "deletion")?.into(), rows: layer.rows });
    let layers =
        of_format_1.into_iter().chain(stored.deletion_layers.drain(..)).map(layer).collect::<Result<Vec<_>>>()?;
    let recent = match &stored.recent_deletions[..] {
        [] => RowRanges::EMPTY,
        bytes => decode_rows(bytes).map_err(Error::invalid)?,
    };

    let deleted = layers.iter().map(|layer| layer.rows).fold(recent.row_count(), u64::saturating_add);
    check(deleted.max(recent.span().end) <= stored.rows && stored.rows <= u32::MAX.into(), "row count")?;

    let copy = |(format, copy): (TableFormat, Option<proto::DeletionCopy>)| {
        let proto::DeletionCopy { file, target_digest } = copy?;
        Some((format, DeletionCopy { file: file?.into(), target_digest }))
    };
    let copies =
        [(TableFormat::Delta, stored.deletion_vector.take()), (TableFormat::Iceberg, stored.position_deletes.take())];
    Ok(Deletions { layers, recent, copies: copies.into_iter().filter_map(copy).collect() })
}

fn encode_bounds(bounds: &BTreeMap<FieldId, Bounds>) -> Vec<proto::FieldBounds> {
    bounds.iter().map(|(&field_id, bounds)| proto::FieldBounds { field_id, bounds: Some(bounds.into()) }).collect()
}

fn decode_bounds(stored: &[proto::FieldBounds]) -> BTreeMap<FieldId, Bounds> {
    stored.iter().filter_map(|field| Some((field.field_id, field.bounds.as_ref()?.into()))).collect()
}

fn encode_file(file: &DataFile, layouts: &mut Layouts) -> Result<proto::DataFile> {
    let mut stored = proto::DataFile {
        size: file.size,
        footer_len: file.footer_len,
        layout: layouts.position(&file.layout)?,
        page_maps: file.page_maps.as_ref().map(Into::into),
        sealed: file.is_sealed,
        row_groups: file.row_groups,
        null_counts: file.null_counts.clone(),
        ..Default::default()
    };
    match &file.origin {
        Origin::Written(checksum) => {
            stored.path = file.path.clone();
            stored.checksum = *checksum;
        }
        Origin::Adopted(stamp) => {
            let (store, path) = store_and_path(&file.path);
            stored.store = store.into();
            stored.path = path.into();
            stored.modified_ns = stamp.modified_ns;
            stored.etag = stamp.etag.clone();
            stored.set_statistics(match file.trust {
                Trust::Unchecked => Statistics::Unchecked,
                Trust::Bounding => Statistics::Bounding,
                Trust::Exact => Statistics::Exact,
                Trust::Refuted => Statistics::Refuted,
            });
        }
    }
    Ok(stored)
}

fn decode_file(stored: proto::DataFile, layouts: &[Arc<Layout>]) -> Result<DataFile> {
    let trust = match stored.statistics() {
        _ if stored.store.is_empty() => Trust::Exact,
        Statistics::Unchecked => Trust::Unchecked,
        Statistics::Bounding => Trust::Bounding,
        Statistics::Exact => Trust::Exact,
        Statistics::Refuted => Trust::Refuted,
    };
    let origin = match stored.store.as_str() {
        "" => Origin::Written(stored.checksum),
        _ => Origin::Adopted(Arc::new(Stamp { size: stored.size, modified_ns: stored.modified_ns, etag: stored.etag })),
    };
    Ok(DataFile {
        path: uri(&stored.store, stored.path),
        origin,
        size: stored.size,
        footer_len: stored.footer_len,
        layout: required(layouts.get(stored.layout as usize), "layout")?.clone(),
        page_maps: stored.page_maps.map(Into::into),
        trust,
        is_sealed: stored.sealed,
        row_groups: stored.row_groups,
        null_counts: stored.null_counts,
    })
}

impl StoredSummary for Summary {
    fn encode(&self) -> proto::ListReference {
        let mut indexed = Vec::new();
        for (&index_id, (Coverage { rows, live_rows }, spans)) in &self.indexed {
            indexed.push(proto::IndexSummary {
                index_id,
                rows: *rows,
                live_rows: *live_rows,
                row_spans: edges(spans.clone()),
            });
        }
        let totals = self.totals;
        let summary = proto::FragmentSummary {
            fragments: totals.fragments,
            rows: totals.rows,
            live_rows: totals.live_rows,
            adopted_rows: totals.adopted_rows,
            row_groups: totals.row_groups,
            uncounted_files: totals.uncounted_files,
            unchecked_files: totals.unchecked_files,
            inexact_files: totals.inexact_files,
            mostly_deleted: totals.mostly_deleted,
            id_spans: edges(self.id_spans.clone()),
            bounds: encode_bounds(&self.bounds),
            covered_geometries: self.covered_geometries.iter().copied().collect(),
            indexed,
        };
        proto::ListReference { fragments: Some(summary), ..Default::default() }
    }

    fn decode(stored: proto::ListReference) -> Result<Self> {
        let stored = required(stored.fragments, "summary")?;
        let totals = Totals {
            fragments: stored.fragments,
            rows: stored.rows,
            live_rows: stored.live_rows,
            adopted_rows: stored.adopted_rows,
            row_groups: stored.row_groups,
            uncounted_files: stored.uncounted_files,
            unchecked_files: stored.unchecked_files,
            inexact_files: stored.inexact_files,
            mostly_deleted: stored.mostly_deleted,
        };
        let is_within = |index: &proto::IndexSummary| index.rows <= totals.rows && index.live_rows <= totals.live_rows;
        check(totals.live_rows <= totals.rows && stored.indexed.iter().all(is_within), "summary")?;

        let index = |index: &proto::IndexSummary| {
            (index.index_id, (Coverage { rows: index.rows, live_rows: index.live_rows }, ranges(&index.row_spans)))
        };
        Ok(Self {
            totals,
            id_spans: ranges(&stored.id_spans),
            bounds: decode_bounds(&stored.bounds),
            covered_geometries: stored.covered_geometries.into_iter().collect(),
            indexed: stored.indexed.iter().map(index).collect(),
        })
    }
}
