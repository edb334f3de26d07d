//! Index descriptors and their segments.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema as ArrowSchema};
use pilum_core::Result;
use pilum_core::value::Bounds;

use super::proto::entry::Kind;
use super::schema::{Layouts, decode_arrow, encode_arrow};
use super::{Stored, StoredSummary, check, list, proto, required};
use crate::{Index, IndexDefinition, IndexedFragment, Layout, NewSegment, NewSegments, Segment, SegmentFile, Tree};

pub(super) fn encode(index: &Index) -> Result<proto::Index> {
    let segments = Some(list::encode(index.stored_segments.entries())?);
    Ok(proto::Index {
        id: index.id,
        segments,
        next_row: index.next_row,
        primary_key: index.is_primary_key,
        ..encode_definition(index)
    })
}

/// It lacks any segments that are in lists.
pub(super) fn decode(stored: proto::Index) -> Result<Index> {
    let definition = decode_definition(&stored);
    let stored_segments: Tree<Segment> = list::decode(stored.segments)?;
    let segments = stored_segments.unlisted().cloned().collect();
    Ok(Index {
        definition,
        id: stored.id,
        is_primary_key: stored.primary_key,
        segments,
        stored_segments,
        next_row: stored.next_row,
    })
}

/// With segments that name their fragments.
pub(super) fn encode_new(new: &NewSegments) -> Result<proto::Index> {
    let segment = |segment: &NewSegment| {
        let types = segment.types.iter().map(|data_type| Field::new("", data_type.clone(), true));
        Ok(proto::Segment {
            key_type: encode_arrow(&ArrowSchema::new(Vec::from_iter(types)), None)?,
            fragment_ids: segment.fragments.iter().map(|fragment| fragment.id).collect(),
            fragment_rows: segment.fragments.iter().map(|fragment| fragment.rows).collect(),
            fragment_revisions: segment.fragments.iter().map(|fragment| fragment.revision).collect(),
            ..encode_file(&segment.file)
        })
    };
    let fragment_segments = new.segments.iter().map(segment).collect::<Result<_>>()?;
    Ok(proto::Index { fragment_segments, ..encode_definition(&new.index) })
}

pub(super) fn decode_new(stored: proto::Index) -> Result<NewSegments> {
    let segment = |stored: &proto::Segment| {
        // Readers size their bitmaps by the rows of segments.
        check(stored.fragment_rows.iter().all(|&rows| rows <= u32::MAX.into()), "row count")?;
        let types =
            Vec::from_iter(decode_arrow(&stored.key_type)?.fields().iter().map(|field| field.data_type().clone()));
        check(!types.is_empty(), "key type")?;

        let revisions = stored.fragment_revisions.iter().copied().chain(std::iter::repeat(0));
        let fragments = stored.fragment_ids.iter().zip(&stored.fragment_rows).zip(revisions);
        let fragments = fragments.map(|((&id, &rows), revision)| IndexedFragment { id, rows, revision }).collect();
        Ok(NewSegment { file: decode_file(stored)?, types, fragments })
    };
    let segments = stored.fragment_segments.iter().map(segment).collect::<Result<_>>()?;
    Ok(NewSegments { index: decode_definition(&stored), segments })
}

fn encode_definition(index: &IndexDefinition) -> proto::Index {
    proto::Index {
        name: index.name.clone(),
        kind: index.kind.clone(),
        version: index.version,
        field_id: index.field,
        further_field_ids: index.further_fields.clone(),
        included_field_ids: index.included_fields.clone(),
        parameters: index.parameters.clone().into_iter().collect(),
        shared_files: index.shared_files.iter().map(Into::into).collect(),
        ..Default::default()
    }
}

fn decode_definition(stored: &proto::Index) -> IndexDefinition {
    IndexDefinition {
        name: stored.name.clone(),
        kind: stored.kind.clone(),
        version: stored.version.max(1),
        field: stored.field_id,
        further_fields: stored.further_field_ids.clone(),
        included_fields: stored.included_field_ids.clone(),
        parameters: stored.parameters.clone().into_iter().collect(),
        shared_files: stored.shared_files.iter().cloned().map(Into::into).collect(),
    }
}

fn encode_file(file: &SegmentFile) -> proto::Segment {
    proto::Segment {
        file: Some((&file.stored).into()),
        footer_len: file.footer_len,
        checksum: file.checksum,
        bounds: Some((&file.bounds).into()),
        ..Default::default()
    }
}

fn decode_file(stored: &proto::Segment) -> Result<SegmentFile> {
    Ok(SegmentFile {
        stored: required(stored.file.clone(), "index file")?.into(),
        checksum: stored.checksum,
        footer_len: stored.footer_len,
        bounds: stored.bounds.as_ref().map_or(Bounds::UNKNOWN, Into::into),
    })
}

impl Stored for Segment {
    fn encode(&self, _: &mut Layouts) -> Result<Kind> {
        let file = encode_file(&self.file);
        Ok(Kind::Segment(proto::Segment {
            first_row: self.rows.start,
            rows: self.row_count(),
            placed_rows: self.placed_rows,
            ..file
        }))
    }

    fn decode(stored: Kind, _: &[Arc<Layout>]) -> Result<Self> {
        let Kind::Segment(stored) = stored else { return required(None, "segment") };
        let end = required(stored.first_row.checked_add(stored.rows), "row count")?;
        Ok(Self { file: decode_file(&stored)?, rows: stored.first_row..end, placed_rows: stored.placed_rows })
    }
}

/// A list of segments has no summary.
impl StoredSummary for () {
    fn encode(&self) -> proto::ListReference {
        proto::ListReference::default()
    }

    fn decode(_: proto::ListReference) -> Result<Self> {
        Ok(())
    }
}
