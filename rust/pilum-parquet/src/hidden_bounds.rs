//! The bounds of a chunk that has NaN, which Pilum's files keep in fields that no other reader knows.
//!
//! Bounds leave NaN out, yet other readers take them for those of every value. They would skip the chunk's rows with NaN
//! for `x > 5`, and PyArrow would for `is_nan(x)`.

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::damage::Decoded;
use crate::field_numbers::{chunk, column, file, group, statistics};
use crate::thrift::Struct;

/// A hidden field has its usual number plus this.
const HIDDEN: usize = 32_000;

fn bound_fields() -> impl Iterator<Item = usize> {
    statistics::MIN.into_iter().chain(statistics::MAX)
}

/// Hides the bounds in a chunk's `stated` statistics, if it has NaN.
///
/// Each byte becomes the character with its number, since older readers in Rust skip an unknown field only if it is text.
pub(crate) fn hide(stated: &mut Struct<'_>) {
    if stated.integer(statistics::NAN_COUNT) <= Some(0) {
        return;
    }
    for id in bound_fields() {
        if let Some(bound) = stated.bytes(id) {
            let text = String::from_iter(bound.iter().copied().map(char::from));
            stated.set_bytes(id + HIDDEN, text.as_bytes());
            stated.remove(id);
        }
    }
    statistics::IS_EXACT.into_iter().for_each(|id| stated.renumber(id, id + HIDDEN));
}

fn reveal(stated: &mut Struct<'_>) -> Decoded<()> {
    for id in bound_fields() {
        if let Some(text) = stated.bytes(id + HIDDEN) {
            let bound = Vec::from_iter(String::from_utf8_lossy(text).chars().map(|character| character as u8));
            stated.set_bytes(id, &bound);
            stated.remove(id + HIDDEN);
        }
    }
    statistics::IS_EXACT.into_iter().for_each(|id| stated.renumber(id + HIDDEN, id));
    Ok(())
}

pub(crate) fn has_nan(chunk: &ColumnChunkMetaData) -> bool {
    chunk.statistics().and_then(|stated| stated.nan_count_opt()) > Some(0)
}

/// Whether a file that Pilum wrote may have hidden any.
pub(crate) fn are_in(metadata: &ParquetMetaData) -> bool {
    metadata.row_groups().iter().flat_map(|group| group.columns()).any(has_nan)
}

/// `footer` with all bounds in their usual fields.
pub(crate) fn revealed(mut footer: &[u8]) -> Decoded<Vec<u8>> {
    let in_chunk = |each: &mut Struct<'_>| {
        each.edit_child(chunk::METADATA, |metadata| metadata.edit_child(column::STATISTICS, reveal))
    };
    let in_group =
        |each: &mut Struct<'_>| each.edit_children(group::COLUMNS, |chunks| chunks.iter_mut().try_for_each(in_chunk));

    let mut footer = Struct::take(&mut footer)?;
    footer.edit_children(file::ROW_GROUPS, |groups| groups.iter_mut().try_for_each(in_group))?;
    Ok(footer.encode())
}
